"""The evidence on a score against every sensitive feature, as Comp reads it from sums by group."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from .._errors import AuditError, RunStatus
from .._limits import LEAST_JUDGED_SHARE
from .._protocol.questions import BinFacts, BinsQuestion, ExplainFacts, ExplainQuestion, ScoreFacts, ScoreQuestion
from .._protocol.source import CompColumns, Reply, Sums, SumSource
from .._protocol.vectors import ColumnSet, VectorName
from .._records.base import ScoreTraits
from .._records.evidence import CalibrationPoint, Disparity, Evaluation, Group, Quality, Unevenness
from .._rows.groups import GroupColumns, Grouping, Groups
from .._scenario.settings import Scenario
from .._stats.codes import codes_in
from .._stats.figures import Z_95, put_interval, rounded_sums
from .._stats.labels import SMALL_GROUPS, is_comparator, is_elderly, is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._stats.ranks import auc_of_counts
from .._tables.columns import Levels
from .._types import Bools, Floats
from .._wording import first_names
from .adjusted import FEW_ROWS_PER_TERM, Adjustment, Regressing, kind_of_errors
from .parity_test import Quantities, Tested, parity_result, uneven_p, where_uneven
from .proxies import ProxyStrength, joint_proxy, proxy_strength, with_drivers
from .segments import GroupComparer, Segmenter, group_records, with_segments
from .subgroups import Subgroups

_PLACES = 4  # of an outcome's figures, which is far above the noise of an encrypted sum
_NEGLIGIBLE = 1e-7  # of a group's weight

BinCounts = Mapping[str, Floats]  # for each column, each group's rows in each of its bins
PowerLost = Mapping[str, Mapping[str, float]]  # by sensitive feature, then by column


@dataclass(frozen=True)
class Examination:
    """What a job wants done with each score."""

    odds_ratios: bool = True
    test_digits: int = 4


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

    def _examiner(self, score: ScoreQuestion, wanted: Examination) -> "ScoreExaminer":
        return ScoreExaminer(self._source, score, self._examined.layout, self._quantities, self._scenario, wanted)

    def disparities(self, score: ScoreQuestion, wanted: Examination) -> dict[str, Disparity]:
        """The groups' figures and the parity test alone, for a score whose columns are not known."""
        examiner = self._examiner(score, wanted)
        found = {name: examiner.examine(groups, {}, {}) for name, groups in self._examined.features.items()}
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
            sensitive[name] = examiner.examine(groups, strengths, (power_lost or {}).get(name, {}))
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


class ScoreExaminer:
    """Asks once for a score's sums by every feature's columns, and reads each feature's evidence from them."""

    def __init__(
        self,
        source: SumSource,
        score: ScoreQuestion,
        groups: GroupColumns,
        quantities: Quantities,
        scenario: Scenario,
        wanted: Examination,
    ) -> None:
        self._source, self._score, self._quantities = source, score, quantities
        self._scenario, self._wanted = scenario, wanted
        self._reply = source.ask(score, {ColumnSet.GROUPS: groups.columns, **quantities.columns})
        self.facts = facts = self._reply.facts_of(ScoreFacts)
        self.notes = list(map(str, facts.notes))
        self._grouped = self._reply.by_groups.times(groups.of_grouped[:, None])
        self.totals = self._grouped.of(VectorName.FIGURES).table
        self._wants_odds = wanted.odds_ratios and facts.cut_off is not None
        self._ways, self._explained = None, None
        if scenario.parity.explain and facts.controls:
            self._explained = source.ask(ExplainQuestion(score=score), {ColumnSet.GROUPS: groups.columns})
        if facts.controls:
            self._ways = Regressing(source, score, facts)

    @property
    def traits(self) -> ScoreTraits:
        """The holder's, but with the approval rate of the rows that have a group."""
        sums = rounded_sums(self.totals)
        if "approved" not in sums:
            return self.facts.traits
        rate = min(1.0, (sums["approved"] / sums.get("weight", sums["rows"])).item())  # noise can take it beyond
        return self.facts.traits.model_copy(update={"approval_rate": round(rate, 6)})

    def examine(
        self, groups: Groups, strengths: Mapping[str, ProxyStrength | None], power_lost: Mapping[str, float]
    ) -> Disparity:
        """One feature's evidence. The two mappings have what is known of the score's columns, as its proxies."""
        facts, membership, scenario, reply = self.facts, groups.membership, self._scenario, self._reply
        by_group, products = reply.by_groups.times(groups.mixing), self._quantities.cross_products(groups, reply)
        comparer = GroupComparer(groups, by_group, products, facts, self._by_influence)
        figures = comparer.against(groups.reference)
        against_best = comparer.against_best(figures) if membership.reference is None else None
        _add_outcomes(figures, by_group)
        if self._ways:
            self._adjust(figures, groups, products, self._ways)
        if facts.traits.is_decision and facts.cut_off is not None and not facts.noise and "adjusted_gap" in figures:
            rate = facts.traits.approval_rate or 0.0
            step = facts.merit_scale[1] / (math.sqrt(rate * (1 - rate)) or 1.0)  # in the score, from denial to approval
            figures["excess_denials"] = (-figures["adjusted_gap"] / step * figures["rows"]).round()
        figures["undecided"] = groups.undecided
        if VectorName.COSTS in by_group and "adjusted_gap" in figures:
            for bound in ("", "_low", "_high"):
                figures[f"harm{bound}"] = figures[f"adjusted_gap{bound}"] * by_group[VectorName.COSTS][0]
        tested, number = self._quantities.tested(groups, reply), membership.number
        may_hold_codes = scenario.data.codes.get(membership.feature) != []
        found = Disparity(
            groups=group_records(figures),
            joined={label: host for label, host in groups.joined.items() if label != SMALL_GROUPS},
            against_best=group_records(against_best),
            unjudged=next(iter(group_records(comparer.unjudged(figures))), None),
            unrecognised=groups.unrecognised,
            unknown=next(iter(group_records(comparer.unjudged(figures, groups.unrecognised))), None),
            cut_at_median=membership.cut_at_median,
            holds_codes=number is not None and may_hold_codes and bool(codes_in(number)),
            parity_test=parity_result(facts, tested, self._grouped, scenario.parity.seed, self._wanted.test_digits),
            deviation=comparer.score_deviation,
            is_decision=facts.traits.is_decision,
            probabilistic=membership.probabilistic,
            randomised=facts.noise > 0,
        )
        if facts.controls:
            found = found.model_copy(update={"errors": kind_of_errors(scenario, membership)})
            if clusters := facts.controls.clusters:
                found = found.model_copy(update={"clusters": clusters.count, "effective_clusters": clusters.effective})
        # The parity test does not hold fixed effects equal, so it would take the dealers' own levels for a disparity.
        if facts.controls and scenario.parity.given and not scenario.parity.absorb:
            found = found.model_copy(update={"unevenness": self._unevenness(groups, found, by_group)})
        moments = self._quantities.moments(groups, reply)
        if moments is not None and (correlation := comparer.correlation(moments)) is not None:
            sign = 1 if scenario.parity.favourable == "high" else -1
            found = found.model_copy(update={"score_correlation": sign * correlation})
        if VectorName.WHOLE in by_group:
            found = with_drivers(found, figures, by_group, facts, strengths, power_lost, scenario.policy)
        return found

    def _unevenness(self, groups: Groups, found: Disparity, by_group: Sums) -> Unevenness | None:
        """The parity test among the groups that must be cleared. A number is tested as such if all its groups must."""
        least, feature = max(SMALL_GROUP, LEAST_JUDGED_SHARE * groups.rows), groups.membership.feature
        sign = 1 if self._scenario.parity.favourable == "high" else -1

        def is_favoured(group: Group) -> bool:
            gap = group.adjusted_gap
            return bool(gap and sign * gap.value > 0 and gap.is_clearly_not(0)) and is_elderly(feature, group.group)

        judged = [
            n
            for n, each in enumerate(found.groups)
            if each.size >= least and is_comparator(each.group) and not is_favoured(each)
        ]
        base = next(n for n, each in enumerate(found.groups) if each.reference)
        if len(judged) == len(found.groups) or groups.membership.probabilistic:
            tested, among = self._quantities.tested(groups, self._reply), self._grouped
        else:
            tested = Tested.of_groups(groups, self._reply.by_groups, judged)
            among = self._reply.by_groups.times(groups.mixing[:, judged].sum(axis=1, keepdims=True))
        gaps = [gap.value for n in judged if (gap := found.groups[n].adjusted_gap) and gap.is_clearly_not(0)]
        widest = np.ptp([0, *gaps]) / (found.deviation or np.inf)
        if tested is None or (p := uneven_p(self.facts, tested, among, widest)) is None:
            return None
        return Unevenness(p, where_uneven(by_group, groups.names, judged, base))

    def _by_influence(self, columns: CompColumns) -> Sums:
        return self._source.ask(self._score, {ColumnSet.INFLUENCE: columns}).sums[ColumnSet.INFLUENCE]

    def _adjust(self, figures: pd.DataFrame, groups: Groups, products: Floats, ways: Regressing) -> None:
        """Adds the figures that hold the controls equal."""
        reference = str(figures["reference"].idxmax())
        adjustment = Adjustment(groups, reference, products, self._reply.by_groups, ways, self._scenario)
        adjustment.add_gaps(figures)
        if self._wants_odds:
            self._add_odds_ratios(figures, groups.membership.feature, adjustment)
        if (wider := self._explained) and isinstance(wider.facts, ExplainFacts) and "adjusted_gap" in figures:
            ways = replace(ways, facts=self.facts.model_copy(update={"controls": wider.facts.controls}))
            Adjustment(groups, reference, products, wider.by_groups, ways, self._scenario).add_explained_gaps(figures)

    def _add_odds_ratios(self, figures: pd.DataFrame, name: str, adjustment: Adjustment) -> None:
        try:
            adjustment.add_odds_ratios(figures)
        except AuditError as error:
            if error.status == RunStatus.CHECK_FAILED:
                raise
            self.notes.append(f"{name} has no odds ratios. {error}")
        else:
            if adjustment.inflates_odds:
                self.notes.append(
                    f"The odds ratios of {name} are likely to lie too far from 1, because there are under "
                    f"{FEW_ROWS_PER_TERM} rows for each fixed effect or other control. The adjusted gaps have no "
                    "such bias. Join small levels, or absorb a coarser column."
                )


def _add_outcomes(figures: pd.DataFrame, by_group: Sums) -> None:
    """Adds the AUC and the calibration of each group that has enough known outcomes."""
    if VectorName.KNOWN_OUTCOMES not in by_group:
        return
    sums = {str(name): values.to_numpy() for name, values in by_group.of(VectorName.KNOWN_OUTCOMES).table.iterrows()}
    figures["known_outcomes"] = rows = np.abs(sums["rows"].round(_PLACES))
    shown = (rows >= SMALL_GROUP) & (sums["weight"] > 0)
    weight = np.where(shown, sums["weight"], np.nan)
    figures["observed"] = _rate(sums["observed"] / weight)
    if VectorName.POSITIVES_BY_RANK in by_group:
        figures["auc"] = list(_aucs(by_group, shown))
    if "expected" in sums:
        figures["expected"] = _rate(sums["expected"] / weight)
        _put_calibration(figures, sums, weight)
    if VectorName.CURVE_ROWS in by_group:
        curves = [list(_curve(by_group, group)) for group in range(len(figures))]
        figures["calibration_curve"] = pd.Series(curves, figures.index, dtype=object)


def _rate(values: Floats) -> Floats:
    return np.abs(values.round(_PLACES))


def _aucs(by_group: Sums, shown: Bools) -> Iterator[float]:
    positives, negatives = by_group[VectorName.POSITIVES_BY_RANK], by_group[VectorName.NEGATIVES_BY_RANK]
    for hits, misses, is_shown in zip(positives.T, negatives.T, shown, strict=True):
        has_both = min(hits.sum(), misses.sum()) > _NEGLIGIBLE * (hits.sum() + misses.sum())
        yield round(abs(auc_of_counts(hits, misses)), _PLACES) if is_shown and has_both else np.nan


def _put_calibration(figures: pd.DataFrame, sums: dict[str, Floats], weight: Floats) -> None:
    gap = (sums["observed"] - sums["expected"]) / weight
    scatter = sums["squared residual"] - 2 * gap * sums["residual"] + gap**2 * sums["squared weight"]
    # Where a rare outcome happens not to occur, the residuals hardly vary, and alone would give a false precision.
    reach = Z_95 * np.sqrt(np.maximum(scatter, sums["binomial variance"]).clip(0)) / weight
    value, low, high = np.round([gap, gap - reach, gap + reach], _PLACES)
    put_interval(figures, "calibration", value, low, high)


def _curve(by_group: Sums, group: int) -> Iterator[CalibrationPoint]:
    weighing = VectorName.CURVE_WEIGHT if VectorName.CURVE_WEIGHT in by_group else VectorName.CURVE_ROWS
    names = VectorName.CURVE_ROWS, weighing, VectorName.CURVE_EXPECTED, VectorName.CURVE_OBSERVED
    for rows, weight, *sums in zip(*(by_group[name][:, group] for name in names), strict=True):
        if round(rows, _PLACES) >= SMALL_GROUP and weight > 0:
            expected, observed = _rate(np.array(sums) / weight).tolist()
            yield CalibrationPoint(rows=round(rows), expected=expected, observed=observed)


def noise_widths(noise: float, grouping: Grouping) -> Iterator[str]:
    """How wide a randomised copy makes each feature's intervals. `noise` is the variance in each row's score."""
    for name, groups in grouping.features.items():
        pairs = zip(groups.names, groups.sizes, strict=True)
        sizes = {group: size for group, size in pairs if size >= SMALL_GROUP and not is_non_answer(group)}
        if len(sizes) < 2:
            continue
        largest = sizes.pop(max(sizes, key=sizes.__getitem__))
        reach = {group: Z_95 * np.sqrt(noise / size + noise / largest) for group, size in sizes.items()}
        widths = first_names([f"±{each:.2g} for “{group}”" for group, each in reach.items()])
        yield (
            f"ML's noise alone gives a gap by {name}, from the largest group, a 95 % interval of {widths}. "
            "That is in the score's units, or in the rate of a decision. Weights, shares and controls widen it."
        )
