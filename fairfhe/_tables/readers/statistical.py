"""The files of SAS and Stata."""

import io
import math
from typing import Any

import pandas as pd

from ..._errors import InputError

SUFFIXES = (".sas7bdat", ".xpt", ".xport", ".dta")
_XPORT_ZERO = 16.0**-65  # what pandas makes of the zero of IBM's floating point: 5.4e-79


def read_statistical(content: bytes, suffix: str, origin: str) -> pd.DataFrame:
    try:
        return _read(io.BytesIO(content), suffix)
    except MemoryError:
        raise
    except Exception as error:  # these readers have no error of their own for damage, and raise nearly any kind
        cause = " ".join(str(error).split())[:200] or "it has no rows"
        raise InputError(f"{origin} cannot be read as a {suffix} file: {cause}. Export it again, or as CSV.") from error


def _read(file: io.BytesIO, suffix: str) -> pd.DataFrame:
    if suffix == ".dta":
        return pd.read_stata(file)
    if suffix == ".sas7bdat":
        return pd.read_sas(file, format="sas7bdat", encoding="infer")
    # The format records no encoding. pandas' stubs lack the reader's attributes.
    reader: Any = pd.read_sas(file, format="xport", encoding="windows-1252", iterator=True)
    with reader:
        # pandas takes blank text near the end for padding, and so loses the last rows.
        filled_bytes = len(file.getvalue()[reader.record_start :].rstrip(b" "))
        reader.nobs = math.ceil(filled_bytes / reader.record_length)
        frame: pd.DataFrame = reader.read()
    return frame.replace([_XPORT_ZERO, -_XPORT_ZERO], 0.0)
