"""What a worker keeps of the rows: in memory up to a budget, and on disk beyond it."""

import tempfile
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import IO, Generic, TypeVar

T = TypeVar("T")


class Budget:
    """An allowance of memory in bytes, which several stores may share."""

    def __init__(self, room: int) -> None:
        self._room = room

    def grants(self, size: int) -> bool:
        if size > self._room:
            return False
        self._room -= size
        return True


class Store(Generic[T]):
    def __init__(self, parse: Callable[[Sequence[bytes]], T], budget: Budget) -> None:
        self._parse, self._budget = parse, budget
        self._held: dict[Hashable, T] = {}
        self._spilled: dict[Hashable, tuple[int, list[int]]] = {}  # offset, and the size of each part

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - nameless, so it vanishes however the process ends
        weakref.finalize(self, file.close)
        return file

    def put(self, key: Hashable, parts: Sequence[bytes]) -> None:
        parsed, sizes = self._parse(parts), [len(part) for part in parts]
        if self._budget.grants(sum(sizes)):
            self._held[key] = parsed
        else:
            self._spilled[key] = self._file.seek(0, 2), sizes
            self._file.writelines(parts)
            self._file.flush()

    def __getitem__(self, key: Hashable) -> T:
        if key in self._held:
            return self._held[key]
        offset, sizes = self._spilled[key]
        self._file.seek(offset)
        return self._parse([self._file.read(size) for size in sizes])
