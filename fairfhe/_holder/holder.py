"""The holder's answers to Comp's questions. They are the same whether the sums are then plain or encrypted."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cached_property

from .._errors import PeerError
from .._evidence.holder.bins import bins_of
from .._evidence.holder.score import ExaminedScore
from .._evidence.holder.segments import segment_sizes, terms_by_cut_off, terms_by_segment
from .._evidence.holder.vectors import ScoreVectors
from .._ml.trainer import Trainer
from .._protocol.questions import (
    BinsQuestion,
    CutOffFacts,
    CutOffsQuestion,
    ExpansionQuestion,
    GradientQuestion,
    Question,
    ScoreQuestion,
    SegmentsQuestion,
    TrialsQuestion,
)
from .._scenario.settings import Scenario
from .._search.holder.candidates import CandidateFitter
from .._stats.binned import BinnedValues, narrowed
from .._sums.vectors import Answer, Matrix, Vectors
from .._tables.columns import Column
from .._threads import in_threads
from .._types import JobKind
from .audit_rows import AuditRows
from .review_rows import ReviewRows
from .rows import ColumnGate, HeldRows, OfferedTable
from .score_rows import ScoreRows

_ROWS: dict[JobKind, type[HeldRows]] = {"audit": AuditRows, "review": ReviewRows, "score test": ScoreRows}


class Holder:
    def __init__(
        self, job: JobKind, offered: OfferedTable, scenario: Scenario, gate: ColumnGate, trainer: Trainer | None = None
    ) -> None:
        self.rows = _ROWS[job](offered, scenario, gate)
        self._gate, self._trainer = gate, trainer
        self._last: tuple[ScoreQuestion, ScoreVectors] | None = None
        self._fitter: CandidateFitter | None = None
        self._ahead: list[Future[ScoreVectors]] = []

    @property
    def audit_rows(self) -> AuditRows:
        if not isinstance(self.rows, AuditRows):
            raise PeerError("Comp asked for a model or for test rows, having announced no audit.")
        return self.rows

    def answer(self, question: Question, visible: Mapping[str, Matrix]) -> Answer:
        """`visible` has Comp's columns on a pooled table, where a reweighted refit may read them."""
        if isinstance(question, ScoreQuestion):
            return self.vectors_of(question).answer
        if isinstance(question, ExpansionQuestion):
            return self.vectors_of(question.score).expansion(question)
        if isinstance(question, SegmentsQuestion) and question.score:
            segments = self.rows.segments_of(question.column) if question.column else None
            return terms_by_segment(self.vectors_of(question.score).terms, segments)
        if isinstance(question, SegmentsQuestion):
            return segment_sizes(self.rows.segments_of(question.column))
        if isinstance(question, CutOffsQuestion) and self.rows.scenario.segments:
            return self._by_cut_off(self.vectors_of(question.score).examined)
        if isinstance(question, BinsQuestion):
            return self._bins
        if isinstance(question, TrialsQuestion):
            self._fitter = self._fitter or CandidateFitter(
                self.rows.search_data(question.model), self._trainer, self._gate.smallest_bin
            )
            return self._fitter.answer(question, visible.get("training groups"))
        if isinstance(question, GradientQuestion) and self._fitter:
            return self._fitter.gradient(question)
        raise PeerError("Comp asked a question that is no part of this job.")

    @cached_property
    def _bins(self) -> Answer:
        """The indicators of each feature's bins, which each sensitive feature asks for in turn."""

        def indicators(column: Column) -> BinnedValues:
            return BinnedValues(narrowed(self._gate.bins(bins_of(column))))

        features = self.rows.features
        by_feature = zip(features, in_threads(indicators, list(features.values())), strict=True)
        vectors = [Vectors(name, "groups", matrix) for name, matrix in by_feature]
        return Answer(None, vectors, vectors[0].matrix.shape[0] if vectors else 0)

    def _by_cut_off(self, examined: ExaminedScore) -> Answer:
        """The gate refuses stated cut-offs that are too close, and thins the deciles."""
        scenario = self.rows.scenario
        answer = terms_by_cut_off(examined, scenario)
        assert scenario.segments is not None and isinstance(answer.facts, CutOffFacts)
        in_use = [] if examined.cut_off is None else [examined.cut_off]
        wanted, stated = answer.facts.cut_offs, scenario.segments.cut_offs is not None
        allowed = self._gate.cut_offs(examined.score, [*in_use, *wanted], required=stated)[len(in_use) :]
        if len(allowed) == len(wanted):
            return answer
        segments = scenario.segments.model_copy(update={"cut_offs": allowed})
        return terms_by_cut_off(examined, scenario.model_copy(update={"segments": segments}))

    def work_ahead(self, question: ScoreQuestion) -> None:
        """Begins on a score's vectors in another thread. A fault is met again, and raised, when Comp asks for them."""
        thread = ThreadPoolExecutor(1)
        self._ahead = [thread.submit(self._kept_or_new, question)]
        thread.shutdown(wait=False)

    def vectors_of(self, question: ScoreQuestion) -> ScoreVectors:
        wait(self._ahead)
        self._ahead = []
        return self._kept_or_new(question)

    def _kept_or_new(self, question: ScoreQuestion) -> ScoreVectors:
        """The last score's are kept, since each sensitive feature asks for them in turn."""
        if self._last is None or self._last[0] != question:
            self._last = None  # so that two are never in memory
            examined, gate = self.rows.passed_score(question), self._gate
            vectors = ScoreVectors(
                examined,
                self.rows.scenario,
                rotates_levels=gate.rotates_levels,
                expands=gate.expands,
                smallest_bin=gate.smallest_bin,
            )
            self._last = question, vectors
        return self._last[1]
