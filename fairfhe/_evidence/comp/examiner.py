"""The evidence on any score against one sensitive feature, from sums by group."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ..._errors import AuditError, RunStatus
from ..._limits import LEAST_JUDGED_SHARE
from ..._protocol.questions import ControlFacts, ExplainFacts, ExplainQuestion, ScoreFacts, ScoreQuestion, ScoreTraits
from ..._protocol.vectors import ColumnSet, VectorName
from ..._report.evidence_record import Disparity, Group, Unevenness
from ..._scenario.settings import Scenario
from ..._stats.ages import is_elderly
from ..._stats.codes import codes_in
from ..._stats.figures import rounded_sums
from ..._stats.labels import SMALL_GROUPS, is_comparator
from ..._stats.parity_result import SMALL_GROUP
from ..._sums.comp import CompColumns, Sums, SumSource
from ..._tables.names import setting_for
from .adjustment import FEW_ROWS_PER_TERM, Adjustment, Regressing, kind_of_errors
from .comparing import GroupComparer
from .drivers import with_drivers
from .expanding import ExpansionFitter
from .groups import GroupColumns, Groups
from .outcomes import add_outcomes
from .parity_test import Tested, parity_result, uneven_p, where_uneven
from .proxies import ProxyStrength
from .quantities import Quantities
from .segments import group_records


@dataclass(frozen=True)
class Examination:
    """What a job wants done with each score."""

    odds_ratios: bool = True
    test_digits: int = 4


@dataclass(frozen=True)
class ColumnFacts:
    """What is known already of the columns behind a score, as proxies for one sensitive feature."""

    strengths: Mapping[str, ProxyStrength | None] = field(default_factory=dict)
    power_lost: Mapping[str, float] = field(default_factory=dict)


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
            self._ways = Regressing(source, score, facts, ExpansionFitter(source, score, facts, groups.columns))
            if not all(membership.probabilistic for membership in groups.memberships.values()):
                robust = scenario.parity.errors == "robust" and facts.controls.residual_squares > 0
                self._ways.expanding.ask_for_first(odds=self._wants_odds, robust=robust)

    @property
    def _step(self) -> float:
        """The change in a score of two values, from denial to approval. Its deviation and its rate give that."""
        rate = self.facts.traits.approval_rate or 0.0
        return self.facts.merit_scale[1] / (math.sqrt(rate * (1 - rate)) or 1.0)

    @property
    def traits(self) -> ScoreTraits:
        """The holder's, but with the approval rate of the rows that have a group."""
        sums = rounded_sums(self.totals)
        if "approved" not in sums:
            return self.facts.traits
        rate = min(1.0, (sums["approved"] / sums.get("weight", sums["rows"])).item())  # noise can take it beyond
        return self.facts.traits.model_copy(update={"approval_rate": round(rate, 6)})

    def examine(self, groups: Groups, known: ColumnFacts) -> Disparity:
        facts, membership, scenario, reply = self.facts, groups.membership, self._scenario, self._reply
        by_group, products = reply.by_groups.times(groups.mixing), self._quantities.cross_products(groups, reply)
        comparer = GroupComparer(groups, by_group, products, facts, self._by_influence)
        figures = comparer.against(groups.reference)
        against_best = comparer.against_best(figures) if membership.reference is None else None
        add_outcomes(figures, by_group)
        if self._ways:
            reference = str(figures["reference"].idxmax())
            self._adjust(
                figures, groups, Adjustment(groups, reference, products, reply.by_groups, self._ways, scenario)
            )
            if (
                self._explained
                and isinstance(wider := self._explained.facts, ExplainFacts)
                and "adjusted_gap" in figures
            ):
                ways = replace(self._ways, facts=facts.model_copy(update={"controls": wider.controls}))
                Adjustment(groups, reference, products, self._explained.by_groups, ways, scenario).add_explained_gaps(
                    figures
                )
        if facts.traits.is_decision and facts.cut_off is not None and not facts.noise and "adjusted_gap" in figures:
            figures["excess_denials"] = (-figures["adjusted_gap"] / self._step * figures["rows"]).round()
        figures["undecided"] = groups.undecided
        if VectorName.COSTS in by_group and "adjusted_gap" in figures:
            for bound in ("", "_low", "_high"):
                figures[f"harm{bound}"] = figures[f"adjusted_gap{bound}"] * by_group[VectorName.COSTS][0]
        tested, number = self._quantities.tested(groups, reply), membership.number
        may_hold_codes = setting_for(membership.feature, scenario.data.codes) != []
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
            found = found.model_copy(update=self._errors(groups, facts.controls))
        # The parity test does not hold fixed effects equal, so it would take the dealers' own levels for a disparity.
        if facts.controls and scenario.parity.given and not scenario.parity.absorb:
            found = found.model_copy(update={"unevenness": self._unevenness(groups, found, by_group)})
        moments = self._quantities.moments(groups, reply)
        if moments is not None and (correlation := comparer.correlation(moments)) is not None:
            sign = 1 if scenario.parity.favourable == "high" else -1
            found = found.model_copy(update={"score_correlation": sign * correlation})
        if VectorName.WHOLE in by_group:
            found = with_drivers(found, figures, by_group, facts, known.strengths, known.power_lost, scenario.policy)
        return found

    def _unevenness(self, groups: Groups, found: Disparity, by_group: Sums) -> Unevenness | None:
        """The parity test among the groups that must be cleared. A number is tested as such if all its groups must."""
        least, feature = max(SMALL_GROUP, LEAST_JUDGED_SHARE * groups.rows), groups.membership.feature
        sign = 1 if self._scenario.parity.favourable == "high" else -1

        def is_favoured(group: Group) -> bool:
            is_ahead = (
                group.adjusted_gap and sign * group.adjusted_gap.value > 0 and group.adjusted_gap.is_clearly_not(0)
            )
            return bool(is_ahead) and is_elderly(feature, group.group)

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

    def _errors(self, groups: Groups, controls: ControlFacts) -> dict[str, str | int]:
        """The fields that say which errors the adjusted figures have."""
        fields: dict[str, str | int] = {"errors": kind_of_errors(self._scenario, groups.membership)}
        if clusters := controls.clusters:
            fields |= {"clusters": clusters.count, "effective_clusters": clusters.effective}
        return fields

    def _adjust(self, figures: pd.DataFrame, groups: Groups, adjustment: Adjustment) -> None:
        adjustment.add_gaps(figures)
        if not self._wants_odds:
            return
        name = groups.membership.feature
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
