"""One lender's share of business in some tracts against its peers' shares, in one area or across several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, stdtr

from .._types import Floats
from .figures import Z_95, ratio_interval
from .strata import Approvals

_ALMOST_NONE = 1e-6  # stands for a count of 0, whose interval is sought in logarithms
_PEERS_DIFFER = 0.05  # the p-value under which they do


@dataclass(frozen=True)
class Market:
    """One area's counts by lender: the examined one first, and then its peers."""

    hits: Floats
    rows: Floats

    def logits(self) -> tuple[Floats, Floats]:
        """Each lender's log odds, and its variance by chance at the peers' rate, so that a low share gains none."""
        rate = (self.hits[1:].sum() + 0.5) / (self.rows[1:].sum() + 1)
        return np.log((self.hits + 0.5) / (self.rows - self.hits + 0.5)), 1 / (self.rows * rate * (1 - rate))


def _tables(markets: Sequence[Market]) -> Approvals:
    counts = [(each.hits[0], each.rows[0], each.hits[1:].sum(), each.rows[1:].sum()) for each in markets]
    return Approvals(*np.array(counts).T)


def share_ratio(markets: Sequence[Market]) -> tuple[float, float, float]:
    """The lender's share over its peers', with Koopman's interval. Across areas it is Mantel and Haenszel's ratio."""
    tables = _tables(markets)
    if len(markets) > 1 and (common := tables.common_ratio()):
        return float(common[0]), float(common[1]), float(common[2])
    hits, rows, base_rows = (each.sum(keepdims=True) for each in (tables.hits, tables.rows, tables.base_rows))
    expected = tables.rows @ (tables.base_hits / tables.base_rows)
    low, high = ratio_interval(hits.clip(_ALMOST_NONE), rows, expected / rows * base_rows, base_rows, Z_95)
    return float(hits[0] / expected), float(low[0]) if hits[0] else 0.0, float(high[0])


def shortfall(markets: Sequence[Market]) -> float:
    """What the lender lacks in those tracts, at its peers' share in each area."""
    tables = _tables(markets)
    return max(0.0, float(tables.rows @ (tables.base_hits / tables.base_rows) - tables.hits.sum()))


def equal_shares_p(markets: Sequence[Market]) -> float:
    """Fisher's two-sided test or, across areas, that of Cochran, Mantel and Haenszel."""
    from scipy.stats import fisher_exact  # slow to load

    hits, rows, base_hits, base_rows = vars(_tables(markets)).values()
    if len(markets) == 1:
        return float(fisher_exact(np.array([[hits, rows - hits], [base_hits, base_rows - base_hits]], int)[..., 0])[1])
    both = rows + base_rows
    rate = (hits + base_hits) / both
    variance = np.sum(rows * base_rows * rate * (1 - rate) / (both - 1))
    return float(chdtrc(1, np.sum(hits - rows * rate) ** 2 / variance)) if variance else 1.0


@dataclass(frozen=True)
class Spread:
    """How much peers differ from one another, beyond chance. Fisher's test takes it that they do not."""

    variance: float  # of their log odds
    freedom: int

    @classmethod
    def among(cls, markets: Sequence[Market]) -> "Spread | None":
        """DerSimonian and Laird's estimate over all areas, or None if Cochran's test finds no such differences."""
        scatter, scale, freedom = 0.0, 0.0, 0
        for market in markets:
            logits, variances = (each[1:] for each in market.logits())
            weights = 1 / variances
            scatter += float(weights @ (logits - np.average(logits, weights=weights)) ** 2)
            scale += weights.sum() - weights @ weights / weights.sum()
            freedom += len(logits) - 1
        if not freedom or chdtrc(freedom, scatter) >= _PEERS_DIFFER:
            return None
        return cls((scatter - freedom) / scale, freedom)

    def lower_p(self, markets: Sequence[Market]) -> float:
        """The chance that one more such lender lies as far below the peers. Its own habit goes with it to each area."""
        distances, by_chance, by_habit = np.zeros((3, len(markets)))
        for place, market in enumerate(markets):
            logits, variances = market.logits()
            weights = 1 / (variances[1:] + self.variance)
            weights /= weights.sum()
            distances[place] = logits[0] - weights @ logits[1:]
            by_chance[place] = variances[0] + weights**2 @ variances[1:]
            by_habit[place] = self.variance * (1 + weights @ weights)
        weights = 1 / (by_chance + by_habit)
        weights /= weights.sum()
        return float(stdtr(self.freedom, weights @ distances / np.sqrt(weights**2 @ by_chance + weights @ by_habit)))
