"""Matched pairs of files: one that was treated worse than its controls suggest, and the nearest treated better."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr
from scipy.spatial import KDTree

from .._types import Bools, Floats, Ints
from .arrays import standardised

_NOISE = 1e-7  # in a fit, over the standard deviation of what is fitted
_MOST_STEPS = 20_000
_ROUNDING = 1 + 1e-9  # so that 80.2 is within 0.1 of 80.1
_SHARE_OF_SPREAD = 0.25  # the default tolerance, as a share of the interquartile range
SHARE_OF_SIZE = 0.2  # and of the larger value, since $20,000 is much on a small loan and little on a large one


@dataclass(frozen=True)
class Profiles:
    """The controls of complete rows, as the fit reads them."""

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


@dataclass(frozen=True)
class Quantity:
    """A control's real values, and how far apart those of two like files may be."""

    values: Floats  # 0 where there is none
    scale: float  # the unit of distance
    within: float
    is_relative: bool  # whether they must also be within `SHARE_OF_SIZE` of the larger

    @classmethod
    def of(cls, values: Floats, within: float | None) -> "Quantity":
        """Quartiles set the scale and the default tolerance, so that a wild value widens neither."""
        known = values[~np.isnan(values)]
        low, first, third = np.quantile(known, [0.05, 0.25, 0.75]) if len(known) else (0, 0, 0)
        spread = float(third - first)
        scale = spread or float(np.nan_to_num(values).std()) or 1.0
        if within is not None:
            return cls(np.nan_to_num(values), scale, within, is_relative=False)
        return cls(np.nan_to_num(values), scale, float(f"{_SHARE_OF_SPREAD * spread:.2g}"), bool(low >= 0))

    def is_near(self, row: int, others: Ints) -> Bools:
        own, theirs = self.values[row], self.values[others]
        apart = np.abs(theirs - own) / _ROUNDING
        near = apart <= self.within
        if self.is_relative:
            near &= apart <= SHARE_OF_SIZE * np.maximum(abs(own), np.abs(theirs))
        return np.asarray(near)


class Likeness:
    """Which files are alike, and how far apart they are.

    Each of `equal` and `loose` has a code for every file. Like files share the first, and may differ in the second.
    """

    def __init__(self, quantities: Sequence[Quantity], equal: Sequence[Ints], loose: Sequence[Ints], rows: int) -> None:
        self._quantities, self._loose = quantities, loose
        same = [np.zeros(rows), *equal, *(each.values for each in quantities if not each.within)]
        strata = np.unique(np.column_stack(same), axis=0, return_inverse=True)[1].ravel()
        steps = [(each.values - np.median(each.values)) / each.within for each in quantities if each.within]
        self.places = np.column_stack([3.0 * strata, *steps])  # those of like files differ by at most 1 on each axis

    def within_tolerances(self, row: int, others: Ints) -> Ints:
        for quantity in self._quantities:
            others = others[quantity.is_near(row, others)]
        return others

    def mean_squares(self, row: int, others: Ints) -> Floats:
        """The mean squared difference in the controls that may differ, where another level counts as 1."""
        squares = [((each.values[others] - each.values[row]) / each.scale) ** 2 for each in self._quantities]
        squares += [1.0 * (codes[others] != codes[row]) for codes in self._loose]
        return np.asarray(np.mean(squares, axis=0)) if squares else np.zeros(len(others))


@dataclass(frozen=True)
class Ranking:
    """Which files are questioned, in what order, and which may be set against each."""

    questioned: Bools  # every other file may be a match
    urgency: Floats  # the highest comes first
    cost: Floats  # a file's match has a lower one
    strength: Floats  # how well the fit treats a file. Its match is no stronger, or the controls would explain the pair
    noise: float  # in `strength`

    @classmethod
    def of_decisions(cls, approved: Floats, fitted: Floats) -> "Ranking":
        """The denials that look strongest, against approvals that look no stronger."""
        return cls(approved == 0, fitted, -approved, fitted, _NOISE * float(approved.std()))

    @classmethod
    def of_prices(cls, prices: Floats, fitted: Floats) -> "Ranking":
        """The largest overcharges, against lower prices that are no overcharge, of files that look no stronger."""
        overcharge, noise = prices - fitted, _NOISE * float(prices.std())
        return cls(overcharge > noise, overcharge, prices, -fitted, noise)

    def fared_better(self, row: int, others: Ints) -> Bools:
        is_no_stronger = self.strength[others] <= self.strength[row] + self.noise
        return np.asarray(is_no_stronger & (self.cost[others] < self.cost[row]))


class Matcher:
    """Matches files to those of one reference group, each of which is used once."""

    def __init__(self, likeness: Likeness, fitted: Floats, ranking: Ranking, reference: Bools) -> None:
        self._likeness, self._ranking = likeness, ranking
        self._fitted = standardised(fitted[:, None])[:, 0]
        self._free = reference & ~ranking.questioned
        self._pool = np.flatnonzero(self._free)
        self._tree = KDTree(likeness.places[self._pool])  # most files may have no match, and must be quick to pass

    def pairs(self, members: Bools) -> Iterator[tuple[int, int, float]]:
        """Each questioned member that has a match, most urgent first, with that match and its distance."""
        ranking, likeness = self._ranking, self._likeness
        questioned = np.flatnonzero(members & ranking.questioned)
        for row in questioned[np.argsort(-ranking.urgency[questioned], kind="stable")].tolist():
            near = self._pool[self._tree.query_ball_point(likeness.places[row], 1.001, p=np.inf, return_sorted=True)]
            allowed = likeness.within_tolerances(row, near[self._free[near] & ranking.fared_better(row, near)])
            if not len(allowed):
                continue
            squares = (self._fitted[allowed] - self._fitted[row]) ** 2 + likeness.mean_squares(row, allowed)
            match = int(allowed[squares.argmin()])
            self._free[match] = False
            yield row, match, float(np.sqrt(squares.min()))
