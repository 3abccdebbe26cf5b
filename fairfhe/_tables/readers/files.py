"""The one place where tables come in: files and DataFrames become a Table of cells."""

import hashlib
import lzma
import tarfile
import zlib
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from zstandard import ZstdError

from ..._errors import InputError
from ..names import match_key, tidy
from ..table import Table, holds_collections
from . import statistical
from .archives import is_packed, unpacked
from .delimited import as_utf8, from_text
from .parquet import read_parquet
from .size import SizeLimit, require_room_to_read
from .workbook import from_workbook

_DAMAGED = (
    ValueError,
    EOFError,
    KeyError,
    NotImplementedError,  # a zip method that Python lacks
    BadZipFile,
    lzma.LZMAError,
    tarfile.TarError,
    zlib.error,
    ZstdError,
    pa.ArrowException,
)


def read_table(path: Path, sheet: str | None = None, header_row: int | None = None) -> Table:
    """Reads a file as a table.

    `sheet` applies to workbooks, and `header_row`, counted from 1, to workbooks and text.
    """
    table = _read_or_refuse(path, sheet, header_row)
    pa.default_memory_pool().release_unused()  # what the readers worked with
    if path.is_file():  # a pipe can be read only once
        table.can_be_read_again(partial(_read_again, path.absolute(), sheet, header_row, table.digest))
    return table


def _read_again(path: Path, sheet: str | None, header_row: int | None, digest: str) -> Table:
    table = _read_or_refuse(path, sheet, header_row)
    if table.digest != digest:
        raise InputError(f"{path} was changed while it was in use. Run the job again.")
    return table


def _read_or_refuse(path: Path, sheet: str | None, header_row: int | None) -> Table:
    try:
        return _read(path, sheet, header_row)
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Remove unused columns, or use a larger machine.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except _DAMAGED as error:
        raise InputError(f"{path} cannot be read as a table: {str(error).strip()[:200]}.") from error


def _read(path: Path, sheet: str | None, header_row: int | None) -> Table:
    require_room_to_read(path.name, 2 * path.stat().st_size)  # for its bytes and its cells
    content = path.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    limit = SizeLimit(path.name, len(content))
    kind = path.suffix.lower()
    if kind in (".parquet", ".pq"):
        return from_frame(read_parquet(content, limit), path.name, digest)
    if kind in statistical.SUFFIXES:
        return from_frame(statistical.read_statistical(content, kind, limit), path.name, digest)
    if kind in (".xlsx", ".xlsm"):
        return from_workbook(content, path.name, digest, limit, sheet, header_row)
    if is_packed(path):
        content = unpacked(path, limit)
    content = as_utf8(content, path.name)  # under one name, as a large table should not be in memory twice
    return from_text(content, path.name, digest, limit, header_row)


def from_frame(frame: pd.DataFrame, origin: str = "The table", digest: str | None = None) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A DataFrame is needed, not {type(frame).__name__}.")
    index = _named_index(frame)
    cells = frame.reset_index(drop=True)
    if not index.columns.empty:
        cells = pd.concat([index, cells], axis=1)
    table = Table(cells, origin, digest or _digest(cells))
    table.index_names = [tidy(name) for name in index.columns]
    return table


def _named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The levels of the index that have a name, unless a column has it too."""
    taken = set(map(match_key, frame.columns))
    levels = {}
    for position, name in enumerate(frame.index.names):
        if name is not None and tidy(name) and match_key(name) not in taken:
            taken.add(match_key(name))
            levels[name] = pd.Series(frame.index.get_level_values(position))
    return pd.DataFrame(levels)


def _digest(cells: pd.DataFrame) -> str:
    columns = [column.map(repr) if holds_collections(column) else column for _, column in cells.items()]
    hashable = pd.DataFrame(dict(enumerate(columns)))
    return hashlib.sha256(pd.util.hash_pandas_object(hashable, index=False).to_numpy().tobytes()).hexdigest()
