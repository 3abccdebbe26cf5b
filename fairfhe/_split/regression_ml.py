"""ML's side of a regression on its own columns X and Comp's encrypted columns S."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from .._ckks.backend import deep, open_backend
from .._ckks.cipher import Engine
from .._errors import PeerError
from .._evidence.score_vectors import ScoreVectors
from .._limits import MAX_TERMS_SPLIT_LOGISTIC, MAX_TERMS_WHITENED
from .._protocol import messages as m
from .._protocol.responder import KEY_NAMES, Responder
from .._stats.blocks import RotatedIndicators
from .._stats.logistic import (
    LevelLikelihood,
    Likelihood,
    PlainFit,
    fit_with_levels,
    shrinking_factors,
)
from .._types import Floats, Ints
from .packing import Placement
from .regression_layout import DEEP, SERIES, DeepLayout, RegressionPlan, RowsAtMl
from .regression_rows import RegressionShard, SandwichShard
from .sums_ml import Blocks, concealed

# Of the mean slope. Without it, a column whose rows are all but settled would be long enough to magnify the noise.
_LEAST_SLOPE = 0.02
_DEPENDENT = 1e-7  # the length below which a control only repeats the levels and the other controls


@dataclass(frozen=True)
class WhitenedFit:
    """ML's plain fit with fixed effects or many terms, in a basis that hides each level.

    Its Hessian is close to `curvature` times the identity, and never above that, so it need not be summed.
    """

    likelihood: Likelihood
    coef: Floats
    curvature: float


def whitened_fit(likelihood: LevelLikelihood, most_terms: int) -> WhitenedFit | None:
    """The fit with its levels secretly rotated, or None if it has too many terms or no level with both outcomes."""
    likelihood = likelihood.without_one_sided_levels()
    target, weights = likelihood.columns.target, likelihood.columns.weights
    fitted_levels = np.unique(likelihood.levels[weights > 0])
    if not 0 < len(fitted_levels) <= most_terms - len(likelihood.columns.penalty):
        return None
    effects, slopes = np.split(fit_with_levels(likelihood).coef, [likelihood.count])
    predictor = effects[likelihood.levels] + likelihood.columns.x(slice(None)) @ slopes
    factors = shrinking_factors((2 * target - 1) * predictor) * (weights > 0)
    slope = expit(factors * predictor) * expit(-factors * predictor)
    curvature = float(np.average(slope, weights=weights))
    whitening_weights = weights * (slope / curvature + _LEAST_SLOPE)
    metric = whitening_weights * factors**2  # for the rows before they are shrunk

    level_weights = np.asarray(np.bincount(likelihood.levels, metric), float)
    level_weights[level_weights == 0] = 1  # such a level has no column
    controls = _within_levels(likelihood, metric, level_weights)
    places = np.searchsorted(fitted_levels, likelihood.levels) * (weights > 0)
    indicators = RotatedIndicators.drawn(places, level_weights[fitted_levels] ** -0.5)
    terms = len(fitted_levels) + controls.shape[1]

    def x(rows: slice) -> Floats:
        return np.asarray(np.hstack([controls[rows], indicators[rows, :]]) * factors[rows, None])

    rotated = Likelihood(x, target, weights, np.zeros(terms), np.full(terms, len(target) ** -0.5))
    weighted_predictor = whitening_weights * factors * predictor
    coef = np.sum([weighted_predictor[rows] @ block for rows, block in rotated.blocks()], axis=0)
    return WhitenedFit(rotated, coef, curvature * (1 + _LEAST_SLOPE))


def _within_levels(likelihood: LevelLikelihood, metric: Floats, level_weights: Floats) -> Floats:
    """A basis of what the levels leave of the controls, orthonormal under the metric."""
    controls = likelihood.columns.x(slice(None))
    means = likelihood.totals(metric, controls) / level_weights[:, None]
    within = controls - means[likelihood.levels]
    _, lengths, axes = np.linalg.svd(within * np.sqrt(metric)[:, None], full_matrices=False)
    kept = lengths > _DEPENDENT
    return np.asarray(within @ (axes[kept].T / lengths[kept]))


@dataclass(frozen=True)
class _Base:
    """ML's last fit without Comp's columns."""

    likelihood: Likelihood
    coef: Floats
    pairs: Ints  # of the columns whose products a whole Hessian has
    placement: Placement


class RegressionServer:
    """Fits ML's own columns in plain, and hands each block of Comp's to the worker that has those rows."""

    def __init__(self, responder: Responder) -> None:
        self._responder, self.link, self.pool = responder, responder.link, responder.pool
        self.begin_review()

    def begin_review(self) -> None:
        """Forgets all but the keys."""
        self.guard = self._responder.guard
        self._base: _Base | None = None
        self._blocks: Blocks | None = None

    @cached_property
    def deep(self) -> Engine:
        return Engine(open_backend(deep(self._responder.job.backend)))

    def answer(self, request: m.DeepKeys | m.Regression | m.Shift) -> None:
        if isinstance(request, m.DeepKeys):
            for name in KEY_NAMES:
                self.pool.everyone(RegressionShard.load_deep_key, name, list(self._responder.key_pieces(DEEP + name)))
            self.deep.backend.load_key("public", self._responder.key_pieces(DEEP + "public"))
        elif isinstance(request, m.Regression):
            self._begin(request)
        else:
            self._shift(request)

    @property
    def base(self) -> tuple[Likelihood, Floats]:
        """The rows and the coefficients of the last fit without Comp's columns."""
        if self._base is None:
            raise PeerError("Comp asked about a fit that there is not.")
        return self._base.likelihood, self._base.coef

    def fit_approvals(self, vectors: ScoreVectors, placement: Placement) -> None:
        """Sends the fit of a score's approvals on the controls."""
        likelihood, absorbed = vectors.approval_likelihood(), vectors.controls.absorbed
        if absorbed:
            self._fit_whitened(LevelLikelihood(likelihood, absorbed.codes), placement)
        elif len(likelihood.penalty) > MAX_TERMS_SPLIT_LOGISTIC:
            self._fit_whitened(LevelLikelihood(likelihood, np.zeros(len(likelihood.target), int)), placement)
        else:
            self.fit_base(*vectors.approvals_fitted, placement)

    def _fit_whitened(self, likelihood: LevelLikelihood, placement: Placement) -> None:
        if (fit := whitened_fit(likelihood, MAX_TERMS_WHITENED)) is None:
            self._base = None
            self.link.send(m.WhitenedBase(rows=len(likelihood.levels), terms=0, curvature=0.0))
            return
        self._base = _Base(fit.likelihood, fit.coef, np.zeros((0, 2), int), placement)
        self.link.send(m.WhitenedBase(rows=len(likelihood.levels), terms=len(fit.coef), curvature=fit.curvature))

    def fit_base(self, likelihood: Likelihood, fit: PlainFit, placement: Placement) -> None:
        """Sends the fit without Comp's columns. ML's have length 1 under the weights, whose mean is 1."""
        shared_rows = np.zeros(fit.hessian.shape)
        for _, x in likelihood.blocks():
            present = (x != 0).astype(np.float32)
            shared_rows += present.T @ present
        meeting = np.triu(shared_rows > 0)
        self._base = _Base(likelihood, fit.coef, np.argwhere(meeting), placement)
        fitted = m.FittedBase(
            rows=len(likelihood.target),
            coef=m.as_values(fit.coef),
            score=m.as_values(fit.score),
            hessian=tuple(map(m.as_values, fit.hessian)),
            meeting=np.packbits(meeting).tobytes(),
            drifting=tuple(fit.drifting),
        )
        self.link.send(fitted)

    def _begin(self, request: m.Regression) -> None:
        if (base := self._base) is None:
            raise PeerError("Comp asked to add its columns to no fit.")
        layout = DeepLayout(self.deep.parameters, base.placement.rows, len(base.coef))
        self._blocks = blocks = Blocks(self.pool, self.deep, layout.rows, layout.block_rows)
        self._plan = RegressionPlan(
            layout, base.pairs, request.columns, request.disjoint, request.masked, request.hessian
        )
        blocks.begin(RegressionShard.begin_regression, self._plan, request.probe)
        for block, parts in self.receive_blocks(blocks, request.columns + request.masked):
            own = RowsAtMl.of(base.likelihood, base.coef, base.placement, blocks.rows_of(block))
            blocks.call(RegressionShard.keep_block, block, own, parts)
        blocks.begin(RegressionShard.begin_unshifted)
        for block in blocks.numbers:
            blocks.call(RegressionShard.add_unshifted, block)
        self._send_totals(blocks, self._plan.first_hessian)

    def _shift(self, request: m.Shift) -> None:
        if (blocks := self._blocks) is None or request.series >= len(SERIES):
            raise PeerError("Comp asked for a series or a fit that there is not.")
        blocks.begin(RegressionShard.begin_point, SERIES[request.series], request.hessian, request.coef)
        for block, (part,) in self.receive_blocks(blocks, 1):
            blocks.call(RegressionShard.add_block, block, part)
        self._send_totals(blocks, request.hessian)

    def _send_totals(self, blocks: Blocks, hessian: m.Hessians) -> None:
        plan = self._plan
        self.guard.count(plan.totals(hessian), figures=True)
        totals = blocks.folded(
            blocks.finish(RegressionShard.finish_point), RegressionShard.fold_deep, plan.periods(hessian)
        )
        self.link.send_parts(m.Sums, concealed(totals))

    def receive_blocks(self, blocks: Blocks, count: int) -> Iterator[tuple[int, list[bytes]]]:
        for block in blocks.numbers:
            yield block, list(self.link.receive_parts(m.RowBlock, count))
            self.link.send(m.Ready())


def answer_sandwich(server: RegressionServer, request: m.Sandwich, vectors: ScoreVectors, placement: Placement) -> None:
    count = len(request.mix)
    if len(request.coef) != count + 1:
        raise PeerError("Comp sent the wrong number of coefficient vectors.")
    controls, levels = vectors.controls, None
    if request.logistic:
        likelihood, base = server.base  # ML's fit on the controls alone, from which Comp's coefficients are a shift
    else:
        likelihood = vectors.residual_likelihood()
        base = np.zeros(len(likelihood.penalty))
        levels = _spread(controls.absorbed.rotated, placement) if controls.absorbed else None
    clusters = _spread(controls.clusters.rotated_anew(), placement) if controls.clusters else None
    terms = len(base) if request.logistic else controls.terms
    layout = DeepLayout(server.deep.parameters, placement.rows, terms)
    columns = count + 1 + request.logistic
    blocks = Blocks(server.pool, server.deep, layout.rows, layout.block_rows)
    blocks.begin(SandwichShard.begin_sandwich, layout, request, levels, clusters)
    for block, parts in server.receive_blocks(blocks, columns):
        blocks.call(
            SandwichShard.add_squares, block, RowsAtMl.of(likelihood, base, placement, blocks.rows_of(block)), parts
        )
    totals = clusters.shape[1] if clusters else 1  # for each variance
    server.guard.count(count * totals, figures=True)
    periods = [layout.packing.period(len(each)) for each in layout.packing.bundles(totals)] if clusters else [1]
    finishing = blocks.finish(SandwichShard.finish_sandwich)
    folded = blocks.folded(finishing, SandwichShard.fold_deep, np.repeat(periods, count + 1).tolist())
    server.link.send_parts(m.Sums, concealed(folded))


def _spread(indicators: RotatedIndicators, placement: Placement) -> RotatedIndicators:
    """The indicators of all named rows. One that ML does not use has no weight, so any level serves it."""
    return replace(indicators, places=placement.spread(indicators.places))
