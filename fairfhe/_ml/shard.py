"""One worker's share of the work that grows with the rows. Arguments and results are bytes."""

from collections.abc import Sequence

from .._ckks.backend import Raw, open_backend
from .._ckks.cipher import Cipher, Engine
from .._errors import PeerError
from .._protocol.layout import Product
from .._protocol.messages import Job


class Shard:
    def __init__(self, job: Job) -> None:
        self._layout = job.layout
        self._engine = Engine(open_backend(job.parameters))
        self._plan: Sequence[Product] = ()
        self._sums: list[Raw] = []

    def load_key(self, name: str, data: bytes) -> None:
        self._engine.backend.load_key(name, data)

    def begin_sums(self, plan: Sequence[Product]) -> None:
        self._plan, self._sums = plan, []

    def add_rows(self, parts: Sequence[bytes]) -> None:
        """Adds a chunk's cross-products to the running sums, and forgets the chunk."""
        blocks = self._blocks(parts)
        self._add_products(blocks, blocks)

    def finish_sums(self, count: int) -> list[bytes]:
        """The next `count` sums; none if this worker was given no rows."""
        backend = self._engine.backend
        done, self._sums = self._sums[:count], self._sums[count:]
        return [backend.dump(backend.finish(total)) for total in done]

    def _blocks(self, parts: Sequence[bytes]) -> list[Cipher]:
        chunk, groups = self._engine.load(parts), self._layout.groups
        if chunk._level != self._engine.parameters.levels:
            raise PeerError("Comp sent rows that are not freshly encrypted.")
        return [chunk[:groups], chunk[groups:]]

    def _add_products(self, left: list[Cipher], right: list[Cipher]) -> None:
        # The real part of (a + ib)(c − id) is ac + bd, so one product serves both blocks. Decryption,
        # which every sum meets next, drops the imaginary part.
        a, b, c, d = (block._lowered(1) for block in (*left, *right))
        self._accumulate(a + b._times_i(), c - d._times_i())

    def _accumulate(self, left: Cipher, right: Cipher) -> None:
        layout, backend = self._layout, self._engine.backend
        lefts, rights = {0: left}, {0: right}
        for shift in range(1, layout.giant_step):
            lefts[shift] = lefts[shift - 1].rotate(layout.lane_size)
        for shift in range(layout.giant_step, layout.lanes, layout.giant_step):
            rights[shift] = rights[shift - layout.giant_step].rotate(layout.giant_step * layout.lane_size)
        products = (
            backend.multiply(lefts[key.left_shift]._parts[key.left], rights[key.right_shift]._parts[key.right])
            for key in self._plan
        )
        self._sums = list(map(backend.accumulate, self._sums, products) if self._sums else products)
