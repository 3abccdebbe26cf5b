"""The default test of parity: whether features of the score and the sensitive one correlate beyond what is given.

It follows RCoT (Strobl et al., 2019), with features of ranks and a null law that holds for rare events.
docs/reference/parity.md has the method. The two sides are built apart, so that two parties can hold them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._errors import InputError
from .._types import Bools, Floats
from .arrays import Data, testable
from .blocks import ByRows, LazyMatrix, Matrix, dense, for_each_block, formed, gram, summed
from .given import given_basis
from .parity_result import InsufficientEvidence, ParityTest, given_cautions, group_cautions, jump_tail, simes
from .ranks import Features, features_of

GIVEN_FEATURES = 100
NULL = "skellam"
# A basis that is not exact leaves a bias that no number of rows removes. Gaps up to this size, in standard
# deviations of the score's feature, are put down to it.
_MARGIN = 0.003
_LEAST_VARIANCE = 0.2  # of the mean: a fitted variance near zero would make one event look decisive
_LEAST_OVERLAP = 1e-3  # the share of a sensitive feature's variance that what is given must leave
_INTERPLAY_SHARE = 0.15  # of the significance level, for gaps that change with what is given
_NEGLIGIBLE = 1e-12  # a variance that is only round-off
_IN_CACHE = 512  # rows of the basis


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
class SensitiveShape:
    """All that the test needs to know of the sensitive features, beyond their sums with the score's side."""

    rows: int
    moments: Floats  # the second, third and fourth about the mean, in rows
    shares: Floats
    names: Sequence[str]

    @classmethod
    def of(cls, features: Features) -> "SensitiveShape":
        values, means = features.values, features.values.mean(axis=0)
        moments = _moments(len(values), lambda rows: values[rows] - means)
        return cls(len(values), moments, features.shares, features.names)

    @classmethod
    def of_groups(cls, sizes: Floats, rows: int, names: Sequence[str]) -> "SensitiveShape":
        """The same for the indicators of groups, which their sizes determine."""
        inside, outside = sizes / rows, 1 - sizes / rows
        moments = np.array([inside * outside**power + outside * (-inside) ** power for power in (2, 3, 4)])
        return cls(rows, moments, np.full(len(sizes), 1 / len(sizes)), names)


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
    sums, shape = plain_sums(side, described.values), SensitiveShape.of(described)
    statistic, p = conclude(sums, side.shape, shape)
    warnings = (*map(str, given_cautions(given)), *group_cautions(sensitive), *overlap_cautions(sums, shape))
    return ParityTest("rcot", statistic, p, len(side.basis), NULL, seed, warnings)


def score_side(
    score: Data, given: Data | None, *, features: int = GIVEN_FEATURES, joint: bool = False, seed: int = 0
) -> ScoreSide:
    described = features_of(score, "The score")
    values, shares = described.values, described.shares
    spread = np.array([column.std() for column in values.T])
    if not spread.any():
        raise InputError("The score is constant, so there is nothing to test.")
    if not spread.all():
        values, shares, spread = values[:, spread > 0], shares[spread > 0], spread[spread > 0]
    values /= spread
    context = given_basis(given, values[:, 0], features, seed)
    basis, rows = context.basis, len(values)
    _take_out(basis, values)
    interplay = formed(rows, context.columns) if joint else context.lead
    margin = 0.0 if context.exact else _MARGIN
    residuals = values
    if count := interplay.shape[1]:
        interplay = 2 * interplay * values[:, :1]
        _take_out(basis, interplay)
        residuals = np.hstack([values, interplay])
        shares = np.concatenate([shares * (1 - _INTERPLAY_SHARE), np.full(count, _INTERPLAY_SHARE / count)])
    del described, values, interplay, context  # to make room for the variances
    shape = ScoreShape(_moments(rows, residuals.__getitem__), shares, margin)
    return ScoreSide(residuals, _variances(residuals, basis), basis, shape)


def _take_out(basis: Floats, values: Floats) -> None:
    """Leaves in `values` only what the basis does not explain."""
    coef = summed(len(values), lambda rows: basis[rows].T @ values[rows])

    def subtract(rows: slice) -> None:
        values[rows] -= basis[rows] @ coef

    for_each_block(len(values), subtract)


def _moments(rows: int, block_of: ByRows) -> Floats:
    """The mean of each column's second, third and fourth power."""

    def powers(some: slice) -> Floats:
        values = np.asfortranarray(block_of(some))
        squares = values * values
        return np.array([power.sum(axis=0) for power in (squares, squares * values, squares * squares)])

    return summed(rows, powers) / rows


def _variances(residuals: Floats, basis: Floats) -> Floats:
    """Fitted over all groups, as the null allows. A group's own rows would give zero when it has no events."""

    def unbiased(rows: slice) -> Floats:
        leverage = np.einsum("ij,ij->i", basis[rows], basis[rows])
        return np.asarray(residuals[rows] ** 2 / np.maximum(1 - leverage, 0.1)[:, None])

    variances = formed(len(basis), unbiased)
    coef = summed(len(basis), lambda rows: basis[rows].T @ variances[rows])
    least = _LEAST_VARIANCE * variances.mean(axis=0)

    def fit(rows: slice) -> None:
        variances[rows] = np.maximum(basis[rows] @ coef, least)

    for_each_block(len(basis), fit)
    return variances


def plain_sums(side: ScoreSide, sensitive: Floats) -> ParitySums:
    squares = sensitive.copy()
    _take_out(side.basis, squares)
    squares *= squares
    return ParitySums(side.residuals.T @ sensitive, side.variances.T @ squares, squares.sum(axis=0))


def _determined(sums: ParitySums, sensitive: SensitiveShape) -> Bools:
    return np.asarray(sums.overlap < _LEAST_OVERLAP * sensitive.rows * sensitive.moments[0])


def overlap_cautions(sums: ParitySums, sensitive: SensitiveShape) -> list[str]:
    names = dict.fromkeys(
        name for name, lost in zip(sensitive.names, _determined(sums, sensitive), strict=True) if lost
    )
    return [f"Insufficient evidence about {name!r}: what is given determines it, so it is untested." for name in names]


def conclude(sums: ParitySums, shape: ScoreShape, sensitive: SensitiveShape) -> tuple[float, float]:
    """The largest squared z-score of any pair of features, and the p-value of all pairs together."""
    moments = sensitive.moments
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


class _SharedSums:
    """QᵀG, and EᵀG for every column of the variances. Together they take two passes over Q."""

    def __init__(self, variances: Floats, basis: Floats) -> None:
        self._variances, self._basis = variances, basis
        self._last: tuple[Matrix, Floats, Floats] | None = None

    def of(self, sensitive: Matrix) -> tuple[Floats, Floats]:
        """The axes of the second are the columns of Q, of the variances, and of G."""
        if self._last is not None and self._last[0] is sensitive:
            return self._last[1:]
        basis, variances = self._basis, self._variances
        coef = summed(len(basis), lambda rows: dense(sensitive[rows]).T @ basis[rows]).T
        half_coef = coef.T / 2

        def in_block(rows: slice) -> Floats:
            left = np.ascontiguousarray(dense(sensitive[rows]).T) - half_coef @ basis[rows].T
            weighted = np.ascontiguousarray(variances[rows].T)[:, None] * left
            return np.asarray(weighted.reshape(-1, left.shape[1]) @ basis[rows])

        of_variances = summed(len(basis), in_block).T.reshape(basis.shape[1], variances.shape[1], -1)
        self._last = sensitive, coef, of_variances
        return coef, of_variances


@dataclass(frozen=True)
class BasisVectors(LazyMatrix):
    """Q, whose plain sums come with those of the variance vectors."""

    basis: Floats
    shared: _SharedSums

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.basis), self.basis.shape[1]

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        return self.basis[part]

    def sums(self, columns: Matrix) -> Floats:
        return self.shared.of(columns)[0]

    def lengths(self) -> Floats:
        return np.ones(self.basis.shape[1])


@dataclass(frozen=True)
class VarianceVectors(LazyMatrix):
    """E = diag(w)Q − ½Q(Qᵀdiag(w)Q), for one column w of the variances.

    The sums of these vectors give the test's variances. docs/method/split.md has the algebra.
    """

    variance: Floats
    basis: Floats
    number: int  # of that column
    shared: _SharedSums

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.basis), self.basis.shape[1]

    @cached_property
    def _half_products(self) -> Floats:
        return gram(len(self.basis), lambda rows: np.sqrt(self.variance[rows, None]) * self.basis[rows]) / 2

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        rows, columns = part
        variance, basis, half = self.variance[rows, None], self.basis[rows], self._half_products[:, columns]
        return formed(len(basis), lambda some: variance[some] * basis[some, columns] - basis[some] @ half, _IN_CACHE)

    def sums(self, columns: Matrix) -> Floats:
        return self.shared.of(columns)[1][:, self.number]

    def lengths(self) -> Floats:
        """Since Q is orthonormal, EᵀE = Qᵀdiag(w²)Q − ¾(Qᵀdiag(w)Q)²."""
        squares = summed(len(self.basis), lambda rows: self.variance[rows] ** 2 @ self.basis[rows] ** 2)
        return np.asarray(np.sqrt(squares - 3 * np.sum(self._half_products**2, axis=0)))


def variance_vectors(variances: Floats, basis: Floats) -> list[VarianceVectors]:
    shared = _SharedSums(variances, basis)
    return [VarianceVectors(variance, basis, number, shared) for number, variance in enumerate(variances.T)]
