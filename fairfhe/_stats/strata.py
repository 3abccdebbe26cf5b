"""One group against the reference in each of several segments: tests, and a summary across them.

Each array has an entry for each segment. Counts may be effective ones, under weights or shares.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri, stdtr

from .._types import Bools, Floats
from .figures import Z_95

_LEAST_VARIANCE = 1e-12
_UNUSUAL = 0.01  # over all segments


@dataclass(frozen=True)
class Approvals:
    """The approvals and rows of a group and of the reference."""

    hits: Floats
    rows: Floats
    base_hits: Floats
    base_rows: Floats

    def parity_p(self) -> Floats:
        """Fisher's exact test in each segment, as twice the smaller tail."""
        from scipy.stats import hypergeom  # slow to load

        hits, rows, base_hits, base_rows = (np.round(each) for each in vars(self).values())
        drawn = hypergeom(rows + base_rows, hits + base_hits, rows)
        return np.asarray(np.minimum(1, 2 * np.minimum(drawn.cdf(hits), drawn.sf(hits - 1))))

    def _terms(self) -> Floats:
        """Each segment's part of the numerator and of the denominator of Mantel and Haenszel's ratio, and of its
        variance by Greenland and Robins."""
        both = self.rows + self.base_rows
        scatter = self.rows * self.base_rows * (self.hits + self.base_hits) - self.hits * self.base_hits * both
        return np.array([self.hits * self.base_rows / both, self.base_hits * self.rows / both, scatter / both**2])

    def common_ratio(self) -> tuple[float, float, float] | None:
        """Mantel and Haenszel's ratio, with its 95 % interval."""
        top, bottom, scatter = self._terms().sum(axis=1)
        if not (top and bottom):
            return None
        reach = np.exp(Z_95 * np.sqrt(max(scatter, 0) / (top * bottom)))
        return top / bottom, top / bottom / reach, top / bottom * reach

    def differs_p(self) -> float:
        """The score test that the segments' ratios differ."""
        top, bottom, _ = self._terms().sum(axis=1)
        return float(chdtrc(len(self.rows) - 1, np.sum(self._scores(top / bottom, np.zeros(1)) ** 2)))

    def unlike_p(self, usual: Bools) -> Floats:
        """Each segment's p-value in the score test that its ratio is that of the other `usual` segments."""
        terms = self._terms() * usual
        top, bottom, scatter = terms.sum(axis=1, keepdims=True) - terms
        return np.asarray(2 * ndtr(-np.abs(self._scores(top / bottom, scatter * top / bottom**3))))

    def _scores(self, ratio: Floats, ratio_variance: Floats) -> Floats:
        """How many standard errors each segment lies from that ratio. The errors are those under that ratio."""
        base_rate = ((self.hits + self.base_hits) / (ratio * self.rows + self.base_rows)).clip(0, 1)
        rate = (ratio * base_rate).clip(0, 1)
        variance = rate * (1 - rate) / self.rows + ratio**2 * base_rate * (1 - base_rate) / self.base_rows
        variance += base_rate**2 * ratio_variance
        distance = self.hits / self.rows - ratio * self.base_hits / self.base_rows
        least = self.rows**-2  # one row is never a clear difference
        return np.asarray(distance / np.sqrt(np.maximum(variance, least)))


@dataclass(frozen=True)
class MeanGaps:
    """A group's mean less the reference's, for a score with no cut-off."""

    gaps: Floats
    variances: Floats
    rows: Floats  # of the smaller of the two

    def parity_p(self) -> Floats:
        return self._two_sided(self.gaps, self.variances)

    def common_ratio(self) -> None:
        """There are no approvals, and so no ratio."""

    def differs_p(self) -> float:
        """Cochran's test that the segments' gaps differ."""
        common = np.average(self.gaps, weights=self._precisions)
        return float(chdtrc(len(self.gaps) - 1, self._precisions @ (self.gaps - common) ** 2))

    def unlike_p(self, usual: Bools) -> Floats:
        precisions = self._precisions * usual
        weighted, others = precisions * self.gaps, precisions.sum() - precisions
        return self._two_sided(self.gaps - (weighted.sum() - weighted) / others, self.variances + 1 / others)

    @property
    def _precisions(self) -> Floats:
        return 1 / np.maximum(self.variances, _LEAST_VARIANCE)

    def _two_sided(self, distances: Floats, variances: Floats) -> Floats:
        errors = np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
        return np.asarray(2 * stdtr(self.rows - 1, -np.abs(distances) / errors))


def unlike_the_rest_p(strata: Approvals | MeanGaps) -> Floats:
    """Each segment against the others. An extreme one is set aside, or it would make the others look unusual too."""
    usual = np.ones(len(strata.rows), bool)
    while True:
        p = strata.unlike_p(usual)
        furthest = np.where(usual, np.nan_to_num(p, nan=1), np.inf).argmin()
        if not p[furthest] * len(p) < _UNUSUAL or usual.sum() - 1 <= len(usual) / 2:
            return p
        usual[furthest] = False


def outliers(estimates: Floats, errors: Floats, level: float) -> list[int]:
    """Which of independent estimates differ from the others' weighted mean, each by a two-sided test at `level`.

    The furthest is set aside before the rest are tested again, so that one shift does not make them all look odd.
    """
    critical, kept, found = -ndtri(level / 2), np.arange(len(estimates)), list[int]()
    while len(kept) > 1:
        values, weights = estimates[kept], errors[kept] ** -2.0
        others = 1 - np.eye(len(kept))
        means = others @ (weights * values) / (others @ weights)
        distances = np.abs(values - means) / np.sqrt(1 / weights + 1 / (others @ weights))
        if distances.max() <= critical:
            break
        if len(kept) == 2:  # nothing says which of two is the odd one
            return sorted(found + kept.tolist())
        found.append(int(kept[distances.argmax()]))
        kept = np.delete(kept, distances.argmax())
    return sorted(found)
