"""The holder's answers to Comp's questions. They are the same whether the sums are then plain or encrypted."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from .._design.selection import RowSelection
from .._errors import PeerError
from .._evidence.holder.bins import bins_of, joint_terms
from .._evidence.holder.segments import terms_by_cut_off, terms_by_level, terms_by_segment
from .._evidence.holder.vectors import ScoreVectors
from .._ml.trainer import Trainer
from .._protocol.questions import (
    BinsQuestion,
    CountsQuestion,
    CutOffsQuestion,
    ExpansionQuestion,
    ExplainQuestion,
    GradientQuestion,
    Question,
    ScoreQuestion,
    SegmentsQuestion,
    SubgroupsQuestion,
    TermsQuestion,
    TrialsQuestion,
)
from .._protocol.vectors import VectorName
from .._scenario.settings import Scenario
from .._search.holder.candidates import CandidateFitter
from .._stats.binned import BinnedValues
from .._stats.blocks import Matrix
from .._sums.vectors import Answer, Vectors
from .._tables.table import Table
from .._threads import in_threads
from .._types import Bools, Ints, JobKind
from .audit_rows import AuditRows
from .review_rows import ReviewRows
from .rows import HeldRows, Holding
from .score_rows import ScoreRows

_ROWS: dict[JobKind, type[HeldRows]] = {"audit": AuditRows, "review": ReviewRows, "score test": ScoreRows}


def filtered(table: Table, scenario: Scenario, ranks: Ints | None = None, *, testing: bool) -> RowSelection:
    """The rows of one of the holder's files that pass its own filters."""
    selection = RowSelection(table, ranks)
    selection.keep_only(scenario.data.only, scenario.data.merge, check=not testing)
    return selection


class Holder:
    def __init__(
        self,
        job: JobKind,
        files: Sequence[RowSelection],
        scenario: Scenario,
        holding: Holding,
        trainer: Trainer | None = None,
    ) -> None:
        self.rows = _ROWS[job](files, scenario, holding)
        self._segments = self.rows.read_segments()
        self._holding, self._trainer = holding, trainer
        self._last: tuple[ScoreQuestion, ScoreVectors] | None = None
        self._fitter: CandidateFitter | None = None
        self._ahead: list[Future[ScoreVectors]] = []

    @property
    def audit_rows(self) -> AuditRows:
        if not isinstance(self.rows, AuditRows):
            raise PeerError("Comp asked for a model, having announced no audit.")
        return self.rows

    def rows_for(self, question: Question) -> Bools:
        """The rows for which the vectors of the answer have an entry. They count as 0 in the file's other rows."""
        if isinstance(question, CountsQuestion):
            return np.ones(self.rows.files[-question.testing].source.rows, bool)
        return self.rows.training if isinstance(question, BinsQuestion | TermsQuestion) else self.rows.examined

    def answer(self, question: Question, training_groups: Matrix | None = None) -> Answer:
        """Answers one question. Only a pooled table has `training_groups`, which a reweighted refit reads."""
        if isinstance(question, CountsQuestion):
            return self.rows.counts[-question.testing]
        if isinstance(question, ScoreQuestion):
            return self.vectors_of(question).answer
        if isinstance(question, ExpansionQuestion):
            return self.vectors_of(question.score).expansion(question)
        if isinstance(question, SegmentsQuestion) and question.column in ("", *self._segments):
            return terms_by_segment(self.vectors_of(question.score).segment_terms, self._segments.get(question.column))
        if isinstance(question, SubgroupsQuestion):
            return terms_by_level(self.vectors_of(ScoreQuestion()).segment_terms, self.rows.with_few_levels())
        if isinstance(question, ExplainQuestion):
            return self.vectors_of(question.score).explained()
        if isinstance(question, CutOffsQuestion) and self.rows.scenario.segments:
            return terms_by_cut_off(self.vectors_of(question.score).examined, self.rows.scenario)
        if isinstance(question, BinsQuestion):
            return self._bins()
        if isinstance(question, TrialsQuestion):
            self._fitter = self._fitter or CandidateFitter(
                self.rows.search_data(question.model), self._trainer, self._holding.floor
            )
            return self._fitter.answer(question, training_groups)
        if isinstance(question, GradientQuestion) and self._fitter:
            return self._fitter.gradient(question)
        raise PeerError("Comp asked a question that is no part of this job.")

    def _bins(self) -> Answer:
        """The indicators of each feature's bins."""
        features = self.rows.features
        bins = dict(zip(features, in_threads(bins_of, list(features.values())), strict=True))
        vectors = [Vectors(VectorName.BINS, BinnedValues(each), part=name) for name, each in bins.items()]
        return Answer(joint_terms(features, bins), vectors)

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
        """The last score's are kept, since several questions need them."""
        if self._last is None or self._last[0] != question:
            self._last = None  # so that two are never in memory
            vectors = ScoreVectors(self.rows.score(question), self.rows.scenario, encrypted=self._holding.encrypted)
            self._last = question, vectors
        return self._last[1]
