"""Frames cut into fragments. A full fragment says that more follow, so a short frame travels as it is."""

from collections.abc import Iterator

from fairfhe._protocol.frames import MAX_FRAME


class Fragments:
    def __init__(self, size: int) -> None:
        self.size = size
        self._held: list[memoryview] = []

    def cut(self, frame: bytes) -> Iterator[memoryview]:
        """The last fragment is never full, and may be empty."""
        for start in range(0, len(frame) + 1, self.size):
            yield memoryview(frame)[start : start + self.size]

    @property
    def within_frame(self) -> bool:
        return bool(self._held)

    def join(self, fragment: memoryview) -> memoryview | None:
        """The frame that this fragment completes. One above the limit is handed on at once, to be refused."""
        self._held.append(fragment)
        if len(fragment) == self.size and len(self._held) * self.size <= MAX_FRAME:
            return None
        held, self._held = self._held, []
        return fragment if len(held) == 1 else memoryview(b"".join(held))
