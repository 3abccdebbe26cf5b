"""How a pooled table lies in ciphertexts, and the steps of a bootstrapped fit. Both parties derive them.

Each update is  μ × the last update + α × P × the gradient,  where P inverts a matrix that no Hessian exceeds. The
momentum μ grows from step to step, so that no one need know how flat the likelihood is.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .._ckks.backend import Parameters
from .._ckks.functions import Diagonals
from .._ckks.layout import TableShape
from .._errors import PeerError
from .._stats.blocks import row_blocks
from . import messages as m
from .method import Method
from .responder import Responder

REACH = 16.0  # the largest log-odds for which the sigmoid's series holds
SERIES_LEVELS = 6  # a series of degree 63
STEPS_FROM_ZERO = 9  # before Comp first looks at a fit
STEPS_FROM_A_FIT = 6
FURTHER_STEPS = 3  # before each later look
MOST_STEPS = 150

_HALFWAY = 7  # the step at which the root of the momentum is one half
_MOST_ROOT = 0.9
_SAFETY = 0.9  # of the longest rate at which every direction still converges as fast as the momentum allows


def shape_of(method: Method, parameters: Parameters, rows: int, sources: Sequence[int]) -> TableShape:
    return TableShape(
        parameters, rows, tuple(sources), reweighted=method.kind == "logistic", inverted=method.solve == "ml"
    )


def receive_shape(responder: Responder) -> tuple[m.Terms, TableShape]:
    """The terms that Comp announces to ML, and their shape, if the method can take so many."""
    terms = responder.link.receive(m.Terms)
    if reason := responder.method.refusal(responder.job.backend, responder.job.refresh, len(terms.names) - 1):
        raise PeerError(reason)
    return terms, shape_of(responder.method, responder.parameters, terms.rows, terms.sources)


class StepSize(NamedTuple):
    rate: float
    momentum: float


def step_size(taken: int) -> StepSize:
    """The size of the step that follows so many of the same fit."""
    root = min(taken / (taken + _HALFWAY), _MOST_ROOT)
    return StepSize(rate=max(1.0, _SAFETY * (1 + root) ** 2), momentum=root**2)


def steps_before_look(taken: int, *, from_zero: bool) -> int:
    """How many more steps ML takes before it sends its coefficients."""
    if taken:
        return FURTHER_STEPS
    return STEPS_FROM_ZERO if from_zero else STEPS_FROM_A_FIT


def nearest(finished: Collection[frozenset[int]], columns: Sequence[int]) -> frozenset[int] | None:
    """The finished fit from which a fit of these columns starts."""
    return min(finished, key=lambda done: len(done ^ set(columns)), default=None)


@dataclass(frozen=True)
class SteppedShape:
    """How the table lies in ciphertexts for a bootstrapped fit, and the level at which each copy of it is needed.

    A step takes nine levels: one for the log-odds, six for the sigmoid, one for the gradient and one for P. The tenth
    is the bootstrap's own. Comp encrypts each factor at its level, where it is smallest and quickest to multiply.
    """

    table: TableShape  # of the copy from which the Hessian is summed

    @cached_property
    def diagonals(self) -> Diagonals:
        return Diagonals(self.table.parameters.slots, self.table.layout.width)

    @property
    def parts(self) -> list[slice]:
        """The rows of each tall vector."""
        return row_blocks(self.table.rows, self.table.parameters.slots)

    @property
    def rotation_steps(self) -> list[int]:
        return sorted(self.diagonals.rotation_steps | set(self.table.rotation_steps) - {0})

    @property
    def forward_level(self) -> int:
        return self.table.parameters.levels

    @property
    def backward_level(self) -> int:
        return self.forward_level - 1 - SERIES_LEVELS

    @property
    def preconditioner_level(self) -> int:
        return self.backward_level - 1

    @property
    def blocks_level(self) -> int:
        """The sigmoid loses a level as it is spread over a block's lanes."""
        return self.backward_level - 1
