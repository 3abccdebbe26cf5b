"""The evidence on a score against every sensitive feature."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Literal

from ..._protocol.questions import BinFacts, BinsQuestion, ScoreQuestion
from ..._protocol.vectors import ColumnSet, VectorName
from ..._report.evidence_record import Disparity, Evaluation, Quality
from ..._scenario.settings import Scenario
from ..._sums.comp import CompColumns, Reply, SumSource
from ..._tables.columns import Levels
from ..._types import Floats
from .examiner import ColumnFacts, Examination, ScoreExaminer
from .groups import Grouping
from .proxies import joint_proxy, proxy_strength
from .quantities import Quantities
from .segments import Segmenter, with_segments
from .subgroups import Subgroups

BinCounts = Mapping[str, Floats]  # for each column, each group's rows in each of its bins
PowerLost = Mapping[str, Mapping[str, float]]  # by sensitive feature, then by column


class ScoreEvaluator:
    """Examines scores on one set of rows. Proxies are judged on the `training` rows, which may be others.

    `segments` has the segments that Comp holds.
    """

    def __init__(
        self,
        source: SumSource,
        scenario: Scenario,
        examined: Grouping,
        training: Grouping,
        segments: Mapping[str, Levels],
    ) -> None:
        self._source, self._scenario, self._examined, self._training = source, scenario, examined, training
        self._quantities = Quantities(examined.layout)
        self._segmenter = Segmenter(source, examined.layout, scenario.segment_columns, segments)
        self._subgroups: Subgroups | None = None
        self.notes: list[str] = []

    def look_at_subgroups(self) -> None:
        """Adds the groups that nobody named to the evidence on the reviewed score."""
        self._subgroups = Subgroups(self._source, self._scenario, self._examined)
        self.notes += self._subgroups.notes

    @property
    def columns(self) -> list[CompColumns]:
        """The sets of Comp's columns that every score needs."""
        groups = [self._examined.layout.columns, self._training.layout.columns]
        groups += self._subgroups.columns.values() if self._subgroups else []
        return [*groups, *self._quantities.columns.values(), *self._segmenter.columns.values()]

    def _examiner(self, score: ScoreQuestion, wanted: Examination) -> ScoreExaminer:
        return ScoreExaminer(self._source, score, self._examined.layout, self._quantities, self._scenario, wanted)

    def disparities(self, score: ScoreQuestion, wanted: Examination) -> dict[str, Disparity]:
        """The groups' figures and the parity test alone, for a score whose columns are not known."""
        examiner = self._examiner(score, wanted)
        found = {name: examiner.examine(groups, ColumnFacts()) for name, groups in self._examined.features.items()}
        self.notes += examiner.notes
        return found

    @cached_property
    def _bins(self) -> Reply:
        return self._source.ask(BinsQuestion(), {ColumnSet.GROUPS: self._training.layout.columns})

    def evaluate(
        self,
        score: ScoreQuestion,
        on: Literal["training", "test", "all"],
        wanted: Examination,
        power_lost: PowerLost | None = None,
        as_read: Callable[[BinCounts], BinCounts] = dict,
        step: Callable[[str], None] = lambda _: None,
    ) -> Evaluation:
        """All the evidence. `as_read` turns the features' bins into a model's own, and `step` names each stage."""
        settings, sensitive = self._scenario.parity, {}
        step("Counting the groups in each feature's bins")
        bins, joint = self._bins.by_groups.parts(VectorName.BINS), self._bins.facts_of(BinFacts)
        step("Examining the score")
        examiner = self._examiner(score, wanted)
        facts = examiner.facts
        segmented = self._segmenter.sums(score) if self._scenario.segments else None
        for name, groups in self._examined.features.items():
            step(f"Comparing the groups of {name}")
            trained = self._training.features[name]
            counts = as_read({column: each.values @ trained.mixing for column, each in bins.items()})
            strengths = {column: proxy_strength(each, trained.names, settings.seed) for column, each in counts.items()}
            sensitive[name] = examiner.examine(groups, ColumnFacts(strengths, (power_lost or {}).get(name, {})))
            if together := joint_proxy(counts, joint, trained.names, settings.seed):
                sensitive[name] = sensitive[name].model_copy(update={"joint_proxy": together})
            if segmented and len(groups.names) > 1:
                sensitive[name] = with_segments(sensitive[name], groups, segmented, facts, examiner.totals)
        references = {name: each.group for name, found in sensitive.items() for each in found.groups if each.reference}
        subgroups = self._subgroups.compare(references, facts) if self._subgroups else []
        self.notes += examiner.notes
        return Evaluation(
            subgroups=subgroups,
            on=on,
            rows=self._examined.rows,
            training=None if facts.training_quality is None else Quality(**facts.training_quality),
            outlying_rows=facts.traits.outlying_rows,
            traits=examiner.traits,
            gap_scale=facts.scale,
            surrogate_r2=facts.surrogate_r2,
            cut_off=facts.cut_off,
            favourable=settings.favourable,
            given=settings.held_equal,
            sensitive=sensitive,
            **facts.quality,
        )
