"""The labels that Stata and SPSS give to a column's codes."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._decimals import widened
from ..names import tidy

_BOUND = re.compile(
    r"\d ?\+|[<>≤≥]|\bat (least|most)\b|\b(or|and|&) (more|over|older|above|higher|greater|up|less|fewer|under|younger"
    r"|below|lower)\b",
    re.IGNORECASE,
)
_TOP_CODE = re.compile(r"\b(top|bottom)[- ]?cod", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def labelled(frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]]) -> pd.DataFrame:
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
