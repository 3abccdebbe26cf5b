"""What Comp works out in plain arithmetic: P, whether ML has converged, and whether it can. None of it is a result."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._design.matrix import DesignMatrix
from ..._errors import AuditError, RunStatus
from ..._fitting.check import invert
from ..._types import Floats
from .steps import MOST_STEPS, REACH, step_size, steps_before_look

# Both leave room within the tolerance of Comp's check. A standard error moves by at most half as much as the log-odds.
_MOST_COEF_ERROR = 5e-3  # in standard errors
_MOST_LOG_ODDS_ERROR = 1.2e-3
_OTHER_MODE = 'use refresh = "interactive"'


class PlainLikelihood:
    """The penalised likelihood of some of the design's columns. Coefficients cover all of its columns."""

    def __init__(self, design: DesignMatrix, columns: Sequence[int]) -> None:
        self._design, self._columns = design, list(columns)
        self._x, self._penalty = design.matrix[:, self._columns], design.penalty[self._columns]
        self.preconditioner = np.zeros((len(design.terms),) * 2)
        self.preconditioner[np.ix_(self._columns, self._columns)] = invert(self._hessian(design.weights / 4))

    def _hessian(self, weights: Floats) -> Floats:
        return np.asarray((self._x.T @ (sparse.diags_array(weights) @ self._x)).toarray() + np.diag(self._penalty))

    def is_in_reach(self, coef: Floats) -> bool:
        """False too for what is no number."""
        return bool(np.abs(self._design.matrix @ coef).max() <= REACH)

    def has_converged(self, coef: Floats) -> bool:
        """Whether Newton's next step would be negligible."""
        weights, own = self._design.weights, coef[self._columns]
        miss = expit(-(self._x @ own))
        gradient = self._x.T @ (weights * miss) - self._penalty * own
        step = invert(self._hessian(weights * miss * (1 - miss))) @ gradient
        in_errors = np.sqrt(abs(step @ gradient) * self._design.weight_scale)
        return bool(in_errors <= _MOST_COEF_ERROR and np.abs(self._x @ step).max() <= _MOST_LOG_ODDS_ERROR)

    def rehearse(self, start: Floats | None) -> tuple[int, Floats]:
        """How many steps ML will take, and about where they end. It refuses at once what would fail after hours."""
        points, taken = self._points(start), 0
        while taken < MOST_STEPS:
            for _ in range(steps_before_look(taken, from_zero=start is None)):
                coef, taken = next(points), taken + 1
                if not self.is_in_reach(coef):
                    raise self._out_of_reach(coef)
            if self.has_converged(coef):
                return taken, coef
        raise still_moving()

    def _points(self, start: Floats | None) -> Iterator[Floats]:
        design = self._design
        update = np.zeros(len(design.terms))
        coef, unused = update if start is None else start, np.diag(self.preconditioner) == 0
        for rate, momentum in map(step_size, count()):
            gradient = design.matrix.T @ (design.weights * expit(-(design.matrix @ coef))) - design.penalty * coef
            update = momentum * update + rate * (self.preconditioner @ gradient - unused * coef)
            coef = coef + update
            yield coef

    def _out_of_reach(self, coef: Floats) -> AuditError:
        design = self._design
        furthest = int(np.abs(design.matrix @ coef).argmax())
        term = design.terms[int(np.abs(design.matrix[[furthest]].toarray()[0] * coef).argmax())]
        return AuditError(
            f"The logistic fit leaves the sigmoid's range: a row's log-odds pass ±{REACH:.0f}, mostly through "
            f"{term.name!r}. There is no verdict. Cut extreme values into bins with data.bins, set a larger "
            f"model.ridge, or {_OTHER_MODE}, whose range is far wider.",
            RunStatus.NOT_CONVERGED,
        )


def still_moving() -> AuditError:
    return AuditError(
        f"The logistic fit does not converge in {MOST_STEPS} bootstrapped steps, as the likelihood is nearly flat in "
        "some direction. There is no verdict. Set a larger model.ridge, join rare levels with data.merge, or "
        f"{_OTHER_MODE}.",
        RunStatus.NOT_CONVERGED,
    )
