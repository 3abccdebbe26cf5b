"""The one place where tables come in: files and DataFrames become a Table of cells."""

import hashlib
import io
import lzma
import tarfile
import zlib
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pandas.io.common import get_handle, infer_compression
from zstandard import ZstdError

from .._errors import InputError, listing
from .._limits import SizeLimit, require_room_to_read
from .._threads import BYTES_FOR_THREADS
from . import statistical
from .cells import Grid
from .columns import match_key, tidy
from .delimited import DELIMITERS, from_text
from .table import Table, holds_collections
from .texts import as_utf8
from .workbook import from_workbook

_CHUNK_BYTES = 1 << 22
_WINDOWS_EXTRAS = ("thumbs.db", "desktop.ini")
_ENCRYPTED = 0x1  # the first of a zip entry's general purpose flags
_ROWS_PER_BATCH = 1024  # few enough that a batch of megabyte cells still fits in memory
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
    """Reads a file as a table. `sheet` applies to workbooks, and `header_row`, counted from 1, to text as well."""
    table = _read_or_refuse(path, sheet, header_row)
    pa.default_memory_pool().release_unused()  # what the readers worked with
    if path.is_file():  # a pipe can be read only once
        table.grid.read_again = partial(_read_again, path.absolute(), sheet, header_row, table.digest)
    return table


def from_parquet(content: bytes, origin: str) -> Table:
    """The table of a Parquet file that is held in memory."""
    frame = _read_parquet(content, SizeLimit(origin, len(content)))
    table = from_frame(frame, origin, hashlib.sha256(content).hexdigest())
    table.grid.read_again = lambda: from_parquet(content, origin).grid
    return table


def _read_again(path: Path, sheet: str | None, header_row: int | None, digest: str) -> Grid:
    table = _read_or_refuse(path, sheet, header_row)
    if table.digest != digest:
        raise InputError(f"{path} was changed while it was in use. Run the job again.")
    return table.grid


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
        return from_frame(_read_parquet(content, limit), path.name, digest)
    if kind in statistical.SUFFIXES:
        return from_frame(statistical.read_statistical(content, kind, limit), path.name, digest)
    if kind in (".xlsx", ".xlsm"):
        return from_workbook(content, path.name, digest, limit, sheet, header_row)
    if infer_compression(path, "infer"):
        content = _unpacked(path, limit)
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


def _unpacked(path: Path, limit: SizeLimit) -> bytes:
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive, archive.open(_only_file(archive, path.name)) as member:
            return _read_within(member, limit)
    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        return _read_within(file.handle, limit)


def _only_file(archive: ZipFile, origin: str) -> str:
    names = [entry.filename for entry in archive.infolist() if not entry.is_dir() and not _is_extra(entry.filename)]
    if not names:
        raise InputError(f"{origin} holds no file.")
    if len(names) > 1:
        raise InputError(f"{origin} holds {len(names):,} files: {listing(names, 4)}. Unpack it and name the table.")
    if archive.getinfo(names[0]).flag_bits & _ENCRYPTED:
        raise InputError(f"{origin} has a password. Unpack it and name the table.")
    return names[0]


def _is_extra(name: str) -> bool:
    """Whether Finder or Explorer added this entry by itself."""
    path = PurePosixPath(name.lower())
    return "__macosx" in path.parts or path.name.startswith(("._", ".ds_store")) or path.name in _WINDOWS_EXTRAS


def _read_within(file: IO[bytes], limit: SizeLimit) -> bytes:
    content = io.BytesIO()
    rows = cells = 0
    while chunk := file.read(_CHUNK_BYTES):
        content.write(chunk)
        lines = max(chunk.count(b"\n"), chunk.count(b"\r"))
        rows += lines
        cells += lines + max(map(chunk.count, DELIMITERS.encode()))
        limit.check(rows=rows, cells=cells, unpacked_bytes=content.tell())
    return content.getvalue()


def _read_parquet(content: bytes, limit: SizeLimit) -> pd.DataFrame:
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    _check_size(file, limit)
    table = file.read(use_threads=len(content) > BYTES_FOR_THREADS)
    table.validate(full=True)  # damaged text would otherwise fail only when its column is used
    # Complete numbers stay where they are, and any other column is freed once it is converted.
    frame: pd.DataFrame = table.to_pandas(
        types_mapper=_exact_type, use_threads=False, split_blocks=True, self_destruct=True
    )
    return frame


def _check_size(file: pyarrow.parquet.ParquetFile, limit: SizeLimit) -> None:
    stated = file.metadata
    stored_bytes = sum(stated.row_group(i).total_byte_size for i in range(stated.num_row_groups))
    limit.check_columns(stated.num_columns)
    limit.check(rows=stated.num_rows, cells=stated.num_rows * stated.num_columns, unpacked_bytes=stored_bytes)
    row_bits = sum(field.type.bit_width for field in file.schema_arrow if _has_fixed_size(field.type))
    require_room_to_read(limit.origin, limit.file_bytes + stated.num_rows * row_bits / 8)
    # A long text that is stored once unpacks anew in every row. Only reading shows how large that gets.
    growing = [field.name for field in file.schema_arrow if not _has_fixed_size(field.type)]
    if not growing:
        return
    unpacked_bytes = 0
    for batch in file.iter_batches(_ROWS_PER_BATCH, columns=growing, use_threads=False):
        unpacked_bytes += batch.nbytes
        limit.check(unpacked_bytes=unpacked_bytes)


def _has_fixed_size(stored: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(stored) or pa.types.is_dictionary(stored))


def _exact_type(stored: pa.DataType) -> pd.ArrowDtype | None:
    """A type that keeps whole numbers exact. By default, those beside a null become floats, which round a long id."""
    return pd.ArrowDtype(stored) if pa.types.is_integer(stored) or pa.types.is_nested(stored) else None
