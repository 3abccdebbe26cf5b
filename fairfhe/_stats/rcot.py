"""The default test: whether features of the score and of the sensitive feature correlate beyond what is given.

It follows RCoT (Strobl et al., 2019), with features of ranks and a null law that holds for rare events.
docs/parity.md has the method. The two sides are built apart, so that two parties can hold them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._errors import InputError
from .._types import Bools, Floats
from .arrays import Data, testable
from .blocks import LazyMatrix
from .given import given_basis
from .parity_result import InsufficientEvidence, ParityTest, given_cautions, group_cautions
from .ranks import Features, features_of
from .tails import jump_tail, simes

GIVEN_FEATURES = 100
NULL = "skellam"
# A basis that is not exact leaves a bias that no number of rows removes. Gaps up to this size, in standard
# deviations of the score's feature, are put down to it.
_MARGIN = 0.003
_LEAST_VARIANCE = 0.2  # of the mean: a fitted variance near zero would make one event look decisive
_LEAST_OVERLAP = 1e-3  # the share of a sensitive feature's variance that what is given must leave
_INTERPLAY_SHARE = 0.15  # of the significance level, for gaps that change with what is given
_NEGLIGIBLE = 1e-12  # a variance that is only round-off


@dataclass(frozen=True)
class ScoreShape:
    """All that the sensitive side needs to know of the score's features, beyond sums."""

    moments: Floats  # the second, third and fourth, in rows
    shares: Floats
    margin: float


@dataclass(frozen=True)
class ScoreSide:
    residuals: Floats  # U: the score's features, less what is given explains
    variances: Floats  # W: of each residual, given its row's place in what is given
    basis: Floats  # Q
    shape: ScoreShape


@dataclass(frozen=True)
class VarianceVectors(LazyMatrix):
    """E = diag(w)Q − ½Q(Qᵀdiag(w)Q), for one column w of the variances."""

    variance: Floats
    basis: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.basis), self.basis.shape[1]

    @cached_property
    def _half_products(self) -> Floats:
        return np.asarray(self.basis.T @ (self.variance[:, None] * self.basis) / 2)

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        rows, columns = part
        weighted = self.variance[rows, None] * self.basis[rows, columns]
        return np.asarray(weighted - self.basis[rows] @ self._half_products[:, columns])

    def sums(self, sensitive: Floats) -> Floats:
        """EᵀG."""
        fitted = self.basis @ (self.basis.T @ sensitive)
        return np.asarray(self.basis.T @ (self.variance[:, None] * (sensitive - fitted / 2)))


@dataclass(frozen=True)
class ParitySums:
    """The sums behind the test, with G the sensitive features and V = G − QQᵀG."""

    cross: Floats  # UᵀG
    variance: Floats  # WᵀV², that of each entry of `cross` under the null
    overlap: Floats  # the squared length of each column of V


def rcot(
    score: Data,
    sensitive: Data,
    given: Data | None = None,
    *,
    features: int = GIVEN_FEATURES,
    joint: bool = False,
    seed: int = 0,
) -> ParityTest:
    """Tests whether the score is independent of the sensitive feature, given `given`.

    It looks at the score's level, spread and tails, and at whether a gap changes along what is given: along one
    direction, or with `joint=True` along every column. `features` random features, drawn from `seed`, stand for
    the interplay of several given columns. Raises InputError, starting "Insufficient evidence", where no test is valid.
    """
    score, sensitive, given = testable(score, sensitive, given)
    side = score_side(score, given, features=features, joint=joint, seed=seed)
    described = features_of(sensitive, "The sensitive feature")
    sums = plain_sums(side, described.values)
    statistic, p = conclude(sums, side.shape, described)
    warnings = (*given_cautions(given), *group_cautions(sensitive), *overlap_cautions(sums, described))
    return ParityTest("rcit" if joint else "rcot", statistic, p, len(side.basis), NULL, seed, warnings)


def score_side(
    score: Data, given: Data | None, *, features: int = GIVEN_FEATURES, joint: bool = False, seed: int = 0
) -> ScoreSide:
    described = features_of(score, "The score")
    spread = described.values.std(axis=0)
    if not spread.any():
        raise InputError("The score is constant, so there is nothing to test.")
    values = described.values[:, spread > 0] / spread[spread > 0]
    context = given_basis(given, values[:, 0], features, seed)
    basis = context.basis
    residuals, shares = _unexplained(values, basis), described.shares[spread > 0]
    directions = context.columns if joint else context.lead
    if count := directions.shape[1]:
        residuals = np.hstack([residuals, _unexplained(2 * directions * residuals[:, :1], basis)])
        shares = np.concatenate([shares * (1 - _INTERPLAY_SHARE), np.full(count, _INTERPLAY_SHARE / count)])
    squares = residuals * residuals
    moments = np.array([squares, squares * residuals, squares * squares]).mean(axis=1)
    shape = ScoreShape(moments, shares, margin=0.0 if context.exact else _MARGIN)
    return ScoreSide(residuals, _variances(squares, basis), basis, shape)


def _unexplained(values: Floats, basis: Floats) -> Floats:
    return np.asarray(values - basis @ (basis.T @ values))


def _variances(squares: Floats, basis: Floats) -> Floats:
    """Fitted over all groups, as the null allows. A group's own rows would give zero when it has no events."""
    leverage = np.einsum("ij,ij->i", basis, basis)
    unbiased = squares / np.maximum(1 - leverage, 0.1)[:, None]
    return np.asarray(np.maximum(basis @ (basis.T @ unbiased), _LEAST_VARIANCE * unbiased.mean(axis=0)))


def plain_sums(side: ScoreSide, sensitive: Floats) -> ParitySums:
    squares = _unexplained(sensitive, side.basis) ** 2
    return ParitySums(side.residuals.T @ sensitive, side.variances.T @ squares, squares.sum(axis=0))


def _determined(sums: ParitySums, sensitive: Features) -> Bools:
    return np.asarray(sums.overlap < _LEAST_OVERLAP * len(sensitive.values) * sensitive.values.var(axis=0))


def overlap_cautions(sums: ParitySums, sensitive: Features) -> list[str]:
    names = dict.fromkeys(
        name for name, lost in zip(sensitive.names, _determined(sums, sensitive), strict=True) if lost
    )
    return [f"Insufficient evidence about {name!r}: what is given determines it, so it is untested." for name in names]


def conclude(sums: ParitySums, shape: ScoreShape, sensitive: Features) -> tuple[float, float]:
    """The largest squared z-score of any pair of features, and the p-value of all pairs together."""
    centred = sensitive.values - sensitive.values.mean(axis=0)
    squares = centred * centred
    moments = np.array([squares, squares * centred, squares * squares]).mean(axis=1)
    comparable = np.flatnonzero((moments[0] > 0) & ~_determined(sums, sensitive))
    if not len(comparable):
        raise InsufficientEvidence("what is given determines the sensitive feature, so no rows can be compared.")
    statistic, p_values, shares = 0.0, [], []
    for i in np.flatnonzero(shape.moments[0] > _NEGLIGIBLE):
        for j in comparable:
            cross, variance = float(sums.cross[i, j]), float(sums.variance[i, j])
            beyond_margin = np.sign(cross) * max(0.0, abs(cross) - shape.margin * sums.overlap[j])
            statistic = max(statistic, cross**2 / variance)
            p_values.append(jump_tail(beyond_margin, variance, *(shape.moments[:, i] * moments[:, j])))
            shares.append(shape.shares[i] * sensitive.shares[j])
    if not p_values:  # what is given determines the score, so parity holds
        return 0.0, 1.0
    return statistic, simes(np.array(p_values), np.array(shares))
