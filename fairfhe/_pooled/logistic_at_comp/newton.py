"""Quasi-Newton steps that spare Hessians, and start from the nearest finished model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..._design.matrix import DesignMatrix
from ..._fitting.check import Estimate, invert
from ..._fitting.convergence import bfgs, not_converged
from ..._types import Floats
from ..convergence import CONVERGED, distance

_MOST_STEPS = 80
_STEPS_PER_HESSIAN = 5  # a Hessian costs about as much as four gradients
_LONGEST_STEP = 4.0  # in log-odds, for a typical value of any one term


@dataclass(frozen=True)
class _Finished:
    """The likelihood near an optimum, over all columns and without the penalty."""

    columns: frozenset[int]
    coef: Floats
    score: Floats
    hessian: Floats


class Newton:
    def __init__(self, design: DesignMatrix, score: Callable[[Floats], Floats], hessian: Callable[[], Floats]) -> None:
        """`score` is the likelihood's gradient at a point, and `hessian` its curvature at the last such point."""
        self._design, self._score, self._hessian = design, score, hessian
        self._finished: list[_Finished] = []

    def solve(self, columns: Sequence[int]) -> Estimate:
        chosen, design = list(columns), self._design
        penalty, block = design.penalty[chosen], np.ix_(chosen, chosen)
        coef, hessian = self._start(chosen)
        score = self._score(coef)
        exact = hessian is None
        hessian = self._hessian() if hessian is None else hessian
        inverse, age = invert(hessian[block] + np.diag(penalty)), 0
        for _ in range(_MOST_STEPS):
            gradient = score[chosen] - penalty * coef[chosen]
            remaining = distance(design, chosen, inverse @ gradient, gradient)
            if remaining <= CONVERGED and exact:
                self._finished.append(_Finished(frozenset(chosen), coef, score, hessian))
                return Estimate(coef[chosen], inverse, variance=1 / design.weight_scale)
            stale = age >= (_STEPS_PER_HESSIAN if remaining > 0.1 else 2 * _STEPS_PER_HESSIAN)
            if stale or remaining <= CONVERGED:
                hessian = self._hessian()
                inverse, exact, age = invert(hessian[block] + np.diag(penalty)), True, 0
                continue
            step, coef, score = self._search(chosen, coef, inverse @ gradient, gradient)
            inverse = bfgs(inverse, step, gradient - score[chosen] + penalty * coef[chosen])
            exact, age = False, age + 1
        raise not_converged(f"it was still moving after {_MOST_STEPS} steps")

    def _start(self, chosen: list[int]) -> tuple[Floats, Floats | None]:
        """The optimum of the quadratic that the nearest finished model left."""
        coef = np.zeros(len(self._design.terms))
        if not self._finished:
            if self._design.terms[0].column is None:  # the intercept alone
                share = np.average(self._design.sample.target, weights=self._design.weights)
                coef[0] = np.log(share / (1 - share)) * self._design.scale[0]
            return coef, None
        near = min(self._finished, key=lambda done: len(done.columns ^ set(chosen)))
        square = near.hessian[np.ix_(chosen, chosen)] + np.diag(self._design.penalty[chosen])
        coef[chosen] = invert(square) @ (near.hessian @ near.coef + near.score)[chosen]
        if np.abs((coef - near.coef) * self._design.typical).max() > 2 * _LONGEST_STEP:
            return 0 * coef, None  # too far for that quadratic to be trusted
        return coef, near.hessian

    def _search(self, chosen: list[int], coef: Floats, step: Floats, gradient: Floats) -> tuple[Floats, Floats, Floats]:
        """Shortens the step while it overshoots badly. Returns it, with the new point and its score."""
        step = step / max(1.0, np.abs(step * self._design.typical[chosen]).max() / _LONGEST_STEP)
        for _ in range(8):
            moved = coef.copy()
            moved[chosen] += step
            score = self._score(moved)
            before, after = gradient @ step, (score - self._design.penalty * moved)[chosen] @ step
            if after > -0.8 * before:
                return step, moved, score
            step = step * max(0.1, float(before / (before - after)))
        raise not_converged("no step improves the likelihood")
