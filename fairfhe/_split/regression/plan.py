"""ML's side of a regression, as it goes to the workers."""

from dataclasses import dataclass

from ..._protocol.messages import Hessians
from ..._stats.logistic import Likelihood
from ..._types import Floats, Ints
from ..padding import Placement
from .layout import DeepLayout, encrypted_pairs, first_hessian


@dataclass(frozen=True)
class RegressionPlan:
    layout: DeepLayout
    own_pairs: Ints  # of ML's columns that meet in some row
    columns: int  # of Comp's, whose last is the check
    disjoint: bool  # whether no two of the others meet in a row
    masked: bool  # whether Comp leaves some rows out, by an encrypted mask
    whitened: bool  # whether ML's columns are, so that their own pairs are never summed

    @property
    def encrypted_pairs(self) -> list[tuple[int, int]]:
        return encrypted_pairs(self.columns, disjoint=self.disjoint)

    @property
    def first_hessian(self) -> Hessians:
        return first_hessian(masked=self.masked, whitened=self.whitened)

    def totals(self, hessian: Hessians) -> int:
        """How many numbers one point gives Comp."""
        crossing = len(self.encrypted_pairs) + self.columns * self.layout.terms if hessian != "none" else 0
        return 1 + self.columns + self.layout.terms + crossing + (len(self.own_pairs) if hessian == "whole" else 0)

    def periods(self, hessian: Hessians) -> list[int]:
        return self.layout.periods(self.columns, len(self.encrypted_pairs), len(self.own_pairs), hessian)


@dataclass(frozen=True)
class RowsAtMl:
    """One block of ML's rows."""

    x: Floats
    predictor: Floats  # of the fit without Comp's columns
    target: Floats
    weights: Floats

    @classmethod
    def of(cls, likelihood: Likelihood, coef: Floats, placement: Placement, rows: slice) -> "RowsAtMl":
        """A named row that ML does not use has a weight of 0."""
        own = placement.own(rows)
        x, target, weights = likelihood.x(own), likelihood.target[own], likelihood.weights[own]
        return cls(*(placement.spread(each, rows) for each in (x, x @ coef, target, weights)))
