"""Parquet files."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from ..threads import BYTES_FOR_THREADS
from .size import SizeLimit, require_room_to_read

_ROWS_PER_BATCH = 1024  # few enough that a batch of megabyte cells still fits in memory


def read_parquet(content: bytes, limit: SizeLimit) -> pd.DataFrame:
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
    """A type that keeps whole numbers exact.

    By default, whole numbers beside a null become floats, which round a long id.
    """
    return pd.ArrowDtype(stored) if pa.types.is_integer(stored) or pa.types.is_nested(stored) else None
