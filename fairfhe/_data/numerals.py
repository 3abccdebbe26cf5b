"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from .._types import Floats

_DECORATION = re.compile(r"[$€£%]|^\((?=.*\)$)|\)$")
_STYLES = {
    point: re.compile(rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)(\{point}\d*)?|\{point}\d+)([eE][+-]?\d+)?")
    for point, group in ((".", ","), (",", "."))
}


def bare(text: str) -> str:
    """Without currency or percent signs, and with an accountant's brackets as a minus."""
    signed = ("-" if text.startswith("(") and text.endswith(")") else "") + text.replace("−", "-")
    return re.sub(r"^([+-]) ", r"\1", _DECORATION.sub("", signed.replace("-(", "-")).strip())


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some text can only be read with."""
    readings = ({point for point, style in _STYLES.items() if style.fullmatch(bare(text))} for text in texts)
    return {point for reading in readings if len(reading) == 1 for point in reading}


def plain(texts: Sequence[str]) -> Floats:
    """NaN for whatever is not a programmer's number."""
    return pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy(dtype=float)


def styled(texts: Sequence[str], point: str) -> Floats:
    """NaN for whatever is not a number with this decimal mark. Percentages become fractions."""

    def value(text: str) -> float:
        if not _STYLES[point].fullmatch(digits := bare(text)):
            return np.inf if text.lower().lstrip("+-") in ("inf", "infinity") else np.nan
        return float(re.sub(rf"[^\deE+{point}-]", "", digits).replace(",", ".")) / (100 if "%" in text else 1)

    return np.array([value(text) for text in texts])
