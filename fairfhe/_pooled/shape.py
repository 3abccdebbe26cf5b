"""The shape that both halves derive."""

from collections.abc import Sequence

from .._algebra.shape import TableShape
from .._ckks.parameters import Parameters
from .._errors import PeerError
from .._ml.half import MlHalf
from .._needs import Needs
from .._protocol import messages as m


def shape_of(needs: Needs, parameters: Parameters, rows: int, sources: Sequence[int]) -> TableShape:
    return TableShape(
        parameters, rows, tuple(sources), reweighted=needs.kind == "logistic", inverted=needs.solve == "ml"
    )


def receive_shape(half: MlHalf) -> tuple[m.Terms, TableShape]:
    """The terms that Comp announces to ML, and their shape, if the method can take so many."""
    terms = half.link.receive(m.Terms)
    if reason := half.needs.refusal(half.job.backend, half.job.refresh, len(terms.names) - 1):
        raise PeerError(reason)
    return terms, shape_of(half.needs, half.parameters, terms.rows, terms.sources)
