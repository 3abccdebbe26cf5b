"""A shard's chunks of rows: in memory up to a budget, and on disk beyond it."""

import tempfile
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import IO

from .._ckks.cipher import Cipher


class ChunkStore:
    def __init__(self, parse: Callable[[Sequence[bytes]], list[Cipher]], memory: int) -> None:
        self._parse, self._room = parse, memory
        self._held: dict[int, list[Cipher]] = {}
        self._spilled: dict[int, tuple[int, list[int]]] = {}  # offset, and the size of each part

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - nameless, so it vanishes however the process ends
        weakref.finalize(self, file.close)
        return file

    def put(self, chunk: int, parts: Sequence[bytes]) -> None:
        blocks, sizes = self._parse(parts), [len(part) for part in parts]
        self._room -= sum(sizes)
        if self._room >= 0:
            self._held[chunk] = blocks
        else:
            self._spilled[chunk] = self._file.seek(0, 2), sizes
            self._file.writelines(parts)
            self._file.flush()

    def __getitem__(self, chunk: int) -> list[Cipher]:
        if chunk in self._held:
            return self._held[chunk]
        offset, sizes = self._spilled[chunk]
        self._file.seek(offset)
        return self._parse([self._file.read(size) for size in sizes])
