"""The files of SAS, SPSS and Stata, and the labels that the last two give to a column's codes."""

import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from .._limits import SizeLimit
from .._stats.arrays import widened
from .columns import tidy
from .texts import as_utf8

SUFFIXES = (".sas7bdat", ".xpt", ".xport", ".dta", ".sav", ".zsav")
_XPORT_MEMBER = re.compile(rb"HEADER RECORD\*{7}(?:MEMBER|MEMBV8)  HEADER RECORD!{7}")
_CPORT = b"**COMPRESSED**"
_BYTE_FOR_BYTE = "iso-8859-1"
_BOUND = re.compile(
    r"\d ?\+|[<>≤≥]|\bat (least|most)\b|\b(or|and|&) (more|over|older|above|higher|greater|up|less|fewer|under|younger"
    r"|below|lower)\b",
    re.IGNORECASE,
)
_TOP_CODE = re.compile(r"\b(top|bottom)[- ]?cod", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def read_statistical(content: bytes, suffix: str, limit: SizeLimit) -> pd.DataFrame:
    try:
        return _read(content, suffix, limit)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # these readers raise nearly any kind of error for damage
        cause = " ".join(str(error).split())[:200] or "it has no rows"
        raise InputError(
            f"{limit.origin} cannot be read as a {suffix} file: {cause}. Export it again, or as CSV."
        ) from error


def _read(content: bytes, suffix: str, limit: SizeLimit) -> pd.DataFrame:
    import pyreadstat  # slow to load, and most tables are in other formats

    if suffix in (".xpt", ".xport"):
        return _decoded(_read_xport(pyreadstat.read_xport, content, limit), limit.origin)
    if suffix == ".sas7bdat":
        return _read_within(pyreadstat.read_sas7bdat, content, limit)
    if suffix != ".dta":
        return _read_within(pyreadstat.read_sav, content, limit)
    # pandas keeps float32 and reads all of Stata's dates, but does not say which column has which labels.
    frame = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
    _, stated = pyreadstat.read_dta(io.BytesIO(content), metadataonly=True)
    return _labelled(frame, stated.variable_value_labels)


def _read_xport(reader: Callable[..., Any], content: bytes, limit: SizeLimit) -> pd.DataFrame:
    if content.startswith(_CPORT):
        raise InputError(
            f"{limit.origin} was written by PROC CPORT, which only SAS reads. Export it as sas7bdat, or as CSV."
        )
    members = len(_XPORT_MEMBER.findall(content))
    if members > 1:  # the reader would take the later ones for rows of the first
        raise InputError(f"{limit.origin} holds {members} data sets. Export the table to a file of its own.")
    try:
        return _read_within(reader, content, limit, encoding=_BYTE_FOR_BYTE)
    except OverflowError:  # a number under a date's format is beyond the calendar
        return _read_within(reader, content, limit, encoding=_BYTE_FOR_BYTE, disable_datetime_conversion=True)


def _decoded(frame: pd.DataFrame, origin: str) -> pd.DataFrame:
    """An XPORT file's frame with its names and text decoded as a text file is, since the format records no encoding."""
    worded = [name for name in frame.columns if pd.api.types.infer_dtype(frame[name]) == "string"]
    stored = [*frame.columns, *(cell for name in worded for cell in frame[name].dropna().unique())]
    utf8 = as_utf8(json.dumps(stored, ensure_ascii=False).encode(_BYTE_FOR_BYTE), origin)
    text_of = dict(zip(stored, json.loads(utf8), strict=True))
    for name in worded:
        frame[name] = frame[name].map(text_of)
    return frame.rename(columns=text_of)


def _read_within(reader: Callable[..., Any], content: bytes, limit: SizeLimit, **options: object) -> pd.DataFrame:
    _, stated = reader(io.BytesIO(content), metadataonly=True, **options)
    columns, row_bytes = stated.number_columns, sum(stated.variable_storage_width.values())

    def check(rows: int) -> None:
        limit.check(rows=rows, cells=rows * columns, unpacked_bytes=rows * row_bytes)

    limit.check_columns(columns)
    check(stated.number_rows or 0)
    # Some files do not state their length, so reading stops one row past the limit.
    frame, _ = reader(io.BytesIO(content), row_limit=limit.most_rows(columns, row_bytes) + 1, **options)
    check(len(frame))
    return _labelled(frame.mask(frame == ""), stated.variable_value_labels)


def _labelled(frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]]) -> pd.DataFrame:
    """The frame with labels in the place of codes. Codes that share a label become one level."""
    for name, by_code in labels.items():
        frame[name] = _with_labels(widened(frame[name]), by_code)
    return frame


def _with_labels(cells: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    positions, distinct = pd.factorize(cells)
    codes = distinct.tolist()
    used = {code: labels[code] for code in codes if labels.get(code)}
    if len(used) < len(codes):
        used = {code: label for code, label in used.items() if not _is_bound(code, label)}
    if not used:
        return cells
    texts = np.array([*(used.get(code, tidy(code)) for code in codes), None], dtype=object)
    return pd.Series(texts[positions], cells.index)


def _is_bound(code: float | str, label: str) -> bool:
    """Whether the code is a quantity, as 90 is with the label "90 or more", and 99 is not with "99 Refused"."""
    names_code = any(float(number) == code for number in _NUMBER.findall(label.replace(",", "")))
    return bool(_TOP_CODE.search(label) or (names_code and _BOUND.search(label)))
