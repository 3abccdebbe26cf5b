"""The bytes of a text file, which may be compressed."""

import io
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZipFile

from pandas.io.common import get_handle, infer_compression

from ..._errors import InputError, listing
from .delimited import DELIMITERS
from .size import SizeLimit

_CHUNK_BYTES = 1 << 22
_WINDOWS_EXTRAS = ("thumbs.db", "desktop.ini")
_ENCRYPTED = 0x1  # the first of a zip entry's general purpose flags


def is_packed(path: Path) -> bool:
    return infer_compression(path, "infer") is not None


def unpacked(path: Path, limit: SizeLimit) -> bytes:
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
