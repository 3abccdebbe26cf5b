"""ML's side of a regression, as it goes to the workers."""

from dataclasses import dataclass

from ..._protocol.messages import Hessians
from ..._stats.logistic import Likelihood
from ..._types import Floats, Ints
from .layout import DeepLayout, first_hessian


@dataclass(frozen=True)
class RegressionPlan:
    layout: DeepLayout
    own_pairs: Ints  # of ML's columns that meet in some row
    columns: int  # of Comp's, whose last is the check
    encrypted_pairs: tuple[tuple[int, int], ...]
    masked: bool  # whether Comp leaves some rows out, by an encrypted mask
    whitened: bool  # whether ML's columns are, so that their own pairs are never summed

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
    def of(cls, likelihood: Likelihood, coef: Floats, rows: slice) -> "RowsAtMl":
        x = likelihood.x(rows)
        return cls(x, x @ coef, likelihood.target[rows], likelihood.weights[rows])
