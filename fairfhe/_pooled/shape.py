"""The shape that both halves derive."""

from collections.abc import Sequence

from .._algebra.shape import TableShape
from .._ckks.parameters import Parameters
from .._needs import Needs


def shape_of(needs: Needs, parameters: Parameters, rows: int, sources: Sequence[int]) -> TableShape:
    return TableShape(
        parameters, rows, tuple(sources), reweighted=needs.kind == "logistic", inverted=needs.solve == "ml"
    )
