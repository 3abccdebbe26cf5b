"""Wald tests on fitted regressions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ._types import Correction, Floats

__all__ = ["Fit"]


@dataclass(frozen=True)
class Fit:
    """A regression's coefficients and their covariance, in the order of `terms`."""

    terms: tuple[str, ...]
    coef: Floats
    covariance: Floats

    @property
    def se(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))


def _shifts(without: Fit, added: Fit) -> dict[str, tuple[float, float]]:
    """Algorithm 1: W and p for how far each coefficient moves when a sensitive feature is added."""
    rows = [added.terms.index(term) for term in without.terms]
    wald = (added.coef[rows] - without.coef) ** 2 / (added.se[rows] ** 2 + without.se**2)
    tests = zip(without.terms, wald.tolist(), chdtrc(1, wald).tolist(), strict=True)
    return {term: (w, p) for term, w, p in tests if term != "intercept"}


def _adjusted(p: Floats, correction: Correction) -> Floats:
    """P-values to compare with alpha after a correction for multiple tests."""
    count, order = len(p), np.argsort(p)
    ranked = p[order]
    if correction == "bonferroni":
        ranked = ranked * count
    elif correction == "holm":
        ranked = np.maximum.accumulate(ranked * np.arange(count, 0, -1))
    elif correction == "fdr":
        ranked = np.minimum.accumulate((ranked * count / np.arange(1, count + 1))[::-1])[::-1]
    return np.minimum(ranked, 1.0)[np.argsort(order)]
