"""ML sends the cross-products, which it summed as the rows arrived."""

from collections.abc import Sequence

from ..._protocol import messages as m
from ..ml import PooledMl


class CrossProductsMl(PooledMl):
    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        if isinstance(request, m.CrossProducts):
            self.send(m.Sums, self.table.weighted_sums(None))
        else:
            super().answer(request, columns)
