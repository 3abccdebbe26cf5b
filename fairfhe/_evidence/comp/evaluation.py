"""The evidence on a score against every sensitive feature."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Literal

from ..._protocol.questions import BinsQuestion, ScoreFacts, ScoreQuestion
from ..._report.evidence_record import Disparity, Evaluation, Quality
from ..._scenario.settings import Scenario
from ..._sums.comp import CompColumns, Reply, SumSource
from ..._tables.columns import Levels
from ..._types import Bools, Floats
from .examiner import ColumnFacts, Examination, FeatureExaminer
from .expanding import ExpansionFitter
from .groups import SummedGroups
from .membership import Membership
from .proxies import proxy_strength
from .segments import Segmenter

BinCounts = Mapping[str, Floats]  # for each column, each group's rows in each of its bins
PowerLost = Mapping[str, Mapping[str, float]]  # by sensitive feature, then by column


class ScoreEvaluator:
    """Examines scores on one set of rows. Proxies are judged on the `training` rows, if those are others.

    `segments` has the segments that Comp holds. Without it, [segments] plays no part.
    """

    def __init__(
        self,
        source: SumSource,
        scenario: Scenario,
        wanted: Examination,
        examined: Mapping[str, Membership],
        controlled: Bools,
        training: Mapping[str, Membership] | None = None,
        segments: Mapping[str, Levels] | None = None,
    ) -> None:
        self._source, self._scenario, self._rows = source, scenario, len(controlled)
        self.examiners = {
            name: FeatureExaminer(membership, controlled, source, scenario, wanted)
            for name, membership in examined.items()
        }
        self._training = {
            name: SummedGroups(training[name], source.smallest_group) if training else examiner.groups
            for name, examiner in self.examiners.items()
        }
        self._segmenters = {
            name: Segmenter(examiner.groups, source, scenario.segments, segments)
            for name, examiner in self.examiners.items()
            if scenario.segments and segments is not None and len(examiner.groups.names) > 1
        }
        self._score_notes: list[str] = []

    @property
    def columns(self) -> list[CompColumns]:
        """All of Comp's columns that it may send."""
        examined = [columns for examiner in self.examiners.values() for columns in examiner.columns.values()]
        examined += [columns for segmenter in self._segmenters.values() for columns in segmenter.columns]
        return [*examined, *(groups.columns for groups in self._training.values())]

    @property
    def notes(self) -> list[str]:
        return [*self._score_notes, *(note for examiner in self.examiners.values() for note in examiner.notes)]

    def disparities(self, score: ScoreQuestion) -> dict[str, Disparity]:
        """The groups' figures and the parity test alone, for a score whose columns are not known."""
        replies, expanding = self._replies(score), self._expansion_fitter(score)
        return {
            name: examiner.examine(score, replies[name], ColumnFacts(), expanding)
            for name, examiner in self.examiners.items()
        }

    def _expansion_fitter(self, score: ScoreQuestion) -> ExpansionFitter:
        awaited = [columns for examiner in self.examiners.values() if (columns := examiner.expanded_columns)]
        return ExpansionFitter(self._source, score, awaited)

    def _replies(self, score: ScoreQuestion) -> dict[str, Reply]:
        replies = self._source.ask_each(score, [examiner.columns for examiner in self.examiners.values()])
        return dict(zip(self.examiners, replies, strict=True))

    @cached_property
    def _bin_counts(self) -> dict[str, BinCounts]:
        counts: dict[str, BinCounts] = {name: {} for name in self._training}
        summed = {name: {"groups": groups.columns} for name, groups in self._training.items() if groups.columns.count}
        for name, reply in zip(summed, self._source.ask_each(BinsQuestion(), list(summed.values())), strict=True):
            counts[name] = {column: reply[column] for column in reply.sums}
        return counts

    def evaluate(
        self,
        score: ScoreQuestion,
        on: Literal["training", "test", "all"],
        power_lost: PowerLost | None = None,
        as_read: Callable[[BinCounts], BinCounts] = dict,
        step: Callable[[str], None] = lambda _: None,
    ) -> Evaluation:
        """All the evidence. `as_read` turns the features' bins into a model's own, and `step` names each stage."""
        settings, sensitive = self._scenario.parity, {}
        step("Counting the groups in each feature's bins")
        bin_counts = self._bin_counts
        step("Examining the score")
        replies, expanding = self._replies(score), self._expansion_fitter(score)
        for name, examiner in self.examiners.items():
            step(f"Comparing the groups of {name}")
            counts, groups = as_read(bin_counts[name]), self._training[name].names
            strengths = {column: proxy_strength(each, groups, settings.seed) for column, each in counts.items()}
            known, facts = ColumnFacts(strengths, (power_lost or {}).get(name, {})), replies[name].facts_of(ScoreFacts)
            sensitive[name] = examiner.examine(score, replies[name], known, expanding)
            if name in self._segmenters:
                sensitive[name] = self._segmenters[name].extended(sensitive[name], score, facts)
        self._score_notes += facts.notes
        return Evaluation(
            on=on,
            rows=self._rows,
            training=None if facts.training_quality is None else Quality(**facts.training_quality),
            outlying_rows=facts.traits.outlying_rows,
            traits=facts.traits,
            gap_scale=facts.scale,
            surrogate_r2=facts.surrogate_r2,
            cut_off=facts.cut_off,
            favourable=settings.favourable,
            given=settings.held_equal,
            sensitive=sensitive,
            **facts.quality,
        )
