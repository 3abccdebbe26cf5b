"""Matched pairs of files: one that was treated worse than its controls suggest, and the nearest treated better."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from .._types import Bools, Floats, Ints
from .arrays import standardised

_NOISE = 1e-7  # in a fit, over the standard deviation of what is fitted
_MOST_STEPS = 20_000


@dataclass(frozen=True)
class Profiles:
    """The controls of complete rows."""

    numbers: Floats  # standardised
    levels: Ints  # a column of codes for each control that is no number

    @classmethod
    def of(cls, controls: pd.DataFrame) -> "Profiles":
        numbers = controls.select_dtypes("number")
        codes = [pd.factorize(column)[0] for _, column in controls.drop(columns=numbers.columns).items()]
        levels = np.array(codes, np.int64).reshape(len(codes), len(controls)).T
        return cls(standardised(numbers.to_numpy(float)), levels)

    def fit(self, values: Floats, weights: Floats) -> Floats:
        """The fitted values of least squares. Indicators are sparse, so a control may have any number of levels."""
        ones, rows = np.ones(len(values)), np.arange(len(values))
        indicators = [sparse.csr_array((ones, (rows, codes))) for codes in self.levels.T]
        design = sparse.hstack([sparse.csr_array(np.column_stack([ones, self.numbers])), *indicators], format="csr")
        lengths = np.sqrt(design.power(2).T @ weights)
        design = design @ sparse.diags_array(1 / np.where(lengths > 0, lengths, 1))  # so that few steps are needed
        mean, roots = np.average(values, weights=weights), np.sqrt(weights)
        weighted = sparse.diags_array(roots) @ design
        coef = lsqr(weighted, roots * (values - mean), atol=1e-13, btol=1e-13, iter_lim=_MOST_STEPS)[0]
        return np.asarray(mean + design @ coef)

    def mean_squares(self, row: int, others: Ints) -> Floats:
        """The mean squared difference in the controls, where another level counts as 1."""
        squares = np.sum((self.numbers[others] - self.numbers[row]) ** 2, axis=1)
        unlike = np.sum(self.levels[others] != self.levels[row], axis=1)
        return np.asarray((squares + unlike) / (self.numbers.shape[1] + self.levels.shape[1]))


@dataclass(frozen=True)
class Ranking:
    """Which files are questioned, in what order, and which may be set against each."""

    questioned: Bools  # every other file may be a match
    urgency: Floats  # the highest comes first
    standing: Floats
    ceiling: Floats  # a file's match has a standing of at most this

    @classmethod
    def of_decisions(cls, approved: Floats, fitted: Floats) -> "Ranking":
        """The denials that look strongest, against approvals that look no stronger."""
        return cls(approved == 0, fitted, fitted, fitted + _NOISE * approved.std())

    @classmethod
    def of_prices(cls, prices: Floats, fitted: Floats) -> "Ranking":
        """The largest overcharges, against lower prices that are no overcharge."""
        overcharge = prices - fitted
        return cls(overcharge > _NOISE * prices.std(), overcharge, prices, np.nextafter(prices, -np.inf))


class Matcher:
    """Matches files to those of one reference group, each of which is used once."""

    def __init__(self, profiles: Profiles, fitted: Floats, ranking: Ranking, strata: Ints, reference: Bools) -> None:
        self._profiles, self._ranking, self._strata = profiles, ranking, strata
        self._fitted = standardised(fitted[:, None])[:, 0]
        self._free = reference & ~ranking.questioned

    @cached_property
    def _pools(self) -> dict[Hashable, tuple[Ints, Floats]]:
        """Each stratum's possible matches with their standings, in rising order."""
        rows, standing = np.flatnonzero(self._free), self._ranking.standing
        rows = rows[np.argsort(standing[rows], kind="stable")]
        by_stratum = pd.Series(rows).groupby(self._strata[rows]).indices
        return {stratum: (rows[places], standing[rows[places]]) for stratum, places in by_stratum.items()}

    def pairs(self, members: Bools) -> Iterator[tuple[int, int, float]]:
        """Each questioned member that has a match, most urgent first, with that match and its distance."""
        ranking = self._ranking
        questioned = np.flatnonzero(members & ranking.questioned)
        for row in questioned[np.argsort(-ranking.urgency[questioned], kind="stable")].tolist():
            if self._strata[row] not in self._pools:
                continue
            pool, standings = self._pools[self._strata[row]]
            allowed = pool[: np.searchsorted(standings, ranking.ceiling[row], side="right")]
            allowed = allowed[self._free[allowed]]
            if not len(allowed):
                continue
            squares = (self._fitted[allowed] - self._fitted[row]) ** 2 + self._profiles.mean_squares(row, allowed)
            match = int(allowed[squares.argmin()])
            self._free[match] = False
            yield row, match, float(np.sqrt(squares.min()))
