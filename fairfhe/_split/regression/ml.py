"""ML fits its own columns in plain, and hands each block of Comp's to the worker that has those rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._ckks.backend import open_backend
from ..._ckks.cipher import Engine
from ..._ckks.parameters import deep
from ..._errors import PeerError
from ..._evidence.holder.absorbed import Absorbed
from ..._limits import MAX_TERMS_SPLIT_LOGISTIC, MAX_TERMS_WHITENED
from ..._ml.half import KEY_NAMES, MlHalf
from ..._protocol import messages as m
from ..._stats.logistic import Likelihood, PlainFit, fit_logistic
from ..._stats.logistic_levels import LevelLikelihood
from ..._types import Floats, Ints
from ..padding import Placement
from ..privacy.concealing import concealed
from ..sums.blocks import Blocks
from .layout import DEEP, SERIES, DeepLayout
from .plan import RegressionPlan, RowsAtMl
from .saturation import with_saturated_rows_shrunk
from .share import RegressionShare
from .whitening import whitened_fit


@dataclass(frozen=True)
class _Base:
    """ML's last fit without Comp's columns."""

    likelihood: Likelihood
    coef: Floats
    pairs: Ints  # of the columns whose products a whole Hessian has
    whitened: bool
    placement: Placement


class RegressionServer:
    def __init__(self, half: MlHalf) -> None:
        self._half, self.link, self.crew, self.guard = half, half.link, half.crew, half.guard
        self._base: _Base | None = None
        self._blocks: Blocks | None = None

    @cached_property
    def deep(self) -> Engine:
        return Engine(open_backend(deep(self._half.job.backend)))

    def answer(self, request: m.DeepKeys | m.Regression | m.Shift) -> None:
        if isinstance(request, m.DeepKeys):
            for name in KEY_NAMES:
                self.crew.everyone(RegressionShare.load_deep_key, name, list(self._half.key_pieces(DEEP + name)))
            self.deep.backend.load_key("public", self._half.key_pieces(DEEP + "public"))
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

    def fit_approvals(self, likelihood: Likelihood, absorbed: Absorbed | None, placement: Placement) -> None:
        """Sends the fit of a score's approvals on the controls."""
        if absorbed:
            self._fit_whitened(LevelLikelihood(likelihood, absorbed.codes), placement)
        elif len(likelihood.penalty) > MAX_TERMS_SPLIT_LOGISTIC:
            self._fit_whitened(LevelLikelihood(likelihood, np.zeros(len(likelihood.target), int)), placement)
        else:
            self.fit_base(*with_saturated_rows_shrunk(likelihood, fit_logistic(likelihood)), placement)

    def _fit_whitened(self, likelihood: LevelLikelihood, placement: Placement) -> None:
        if (fit := whitened_fit(likelihood, MAX_TERMS_WHITENED)) is None:
            self._base = None
            self.link.send(m.WhitenedBase(rows=len(likelihood.levels), terms=0, curvature=0.0))
            return
        self._base = _Base(fit.likelihood, fit.coef, np.zeros((0, 2), int), whitened=True, placement=placement)
        self.link.send(m.WhitenedBase(rows=len(likelihood.levels), terms=len(fit.coef), curvature=fit.curvature))

    def fit_base(self, likelihood: Likelihood, fit: PlainFit, placement: Placement) -> None:
        """Sends the fit without Comp's columns. ML's have length 1 under the weights, whose mean is 1."""
        shared_rows = np.zeros(fit.hessian.shape)
        for _, x in likelihood.blocks():
            present = (x != 0).astype(np.float32)
            shared_rows += present.T @ present
        meeting = np.triu(shared_rows > 0)
        self._base = _Base(likelihood, fit.coef, np.argwhere(meeting), whitened=False, placement=placement)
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
        self._blocks = blocks = Blocks(self.crew, self.deep, layout.rows, layout.block_rows)
        self._plan = RegressionPlan(
            layout, base.pairs, request.columns, request.disjoint, request.masked, base.whitened
        )
        blocks.begin(RegressionShare.begin_regression, self._plan, request.probe)
        for block, parts in self.receive_blocks(blocks, request.columns + request.masked):
            own = RowsAtMl.of(base.likelihood, base.coef, base.placement, blocks.rows_of(block))
            blocks.call(RegressionShare.keep_block, block, own, parts)
        blocks.begin(RegressionShare.begin_unshifted)
        for block in blocks.numbers:
            blocks.call(RegressionShare.add_unshifted, block)
        self._send_totals(blocks, self._plan.first_hessian)

    def _shift(self, request: m.Shift) -> None:
        if (blocks := self._blocks) is None or request.series >= len(SERIES):
            raise PeerError("Comp asked for a series or a fit that there is not.")
        blocks.begin(RegressionShare.begin_point, SERIES[request.series], request.hessian, request.coef)
        for block, (part,) in self.receive_blocks(blocks, 1):
            blocks.call(RegressionShare.add_block, block, part)
        self._send_totals(blocks, request.hessian)

    def _send_totals(self, blocks: Blocks, hessian: m.Hessians) -> None:
        plan = self._plan
        self.guard.count(plan.totals(hessian), figures=True)
        totals = blocks.folded(
            blocks.finish(RegressionShare.finish_point), RegressionShare.fold_deep, plan.periods(hessian)
        )
        self.link.send_parts(m.Sums, concealed(totals))

    def receive_blocks(self, blocks: Blocks, count: int) -> Iterator[tuple[int, list[bytes]]]:
        for block in blocks.numbers:
            yield block, list(self.link.receive_parts(m.RowBlock, count))
            self.link.send(m.Ready())
