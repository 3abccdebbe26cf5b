"""Reading a file into a table of cells."""

import hashlib
from pathlib import Path

import pandas as pd

from .._errors import InputError
from .table import Table


def read_table(path: Path) -> Table:
    try:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except ValueError as error:
        raise InputError(f"{path} cannot be read as a table: {str(error).strip()}.") from error
    return Table(cells.iloc[1:].set_axis(list(cells.iloc[0]), axis=1), path.name, digest)
