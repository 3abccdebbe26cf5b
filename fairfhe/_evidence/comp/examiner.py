"""The evidence on any score against one sensitive feature, from sums by group."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from ..._errors import AuditError, RunStatus
from ..._protocol.questions import ControlFacts, ScoreFacts, ScoreQuestion, ScoreTraits
from ..._protocol.vectors import ColumnSet, VectorName
from ..._report.evidence_record import Disparity
from ..._scenario.settings import Scenario
from ..._stats.codes import codes_in
from ..._stats.figures import rounded_sums
from ..._stats.labels import SMALL_GROUPS
from ..._sums.comp import CompColumns, Sums, SumSource
from ..._tables.names import setting_for
from .adjustment import Adjustment, Regressing, kind_of_errors
from .comparing import GroupComparer
from .drivers import with_drivers
from .expanding import ExpansionFitter
from .groups import GroupColumns, Groups
from .outcomes import add_outcomes
from .parity_test import parity_result
from .proxies import ProxyStrength
from .quantities import Quantities
from .segments import group_records

_FEW_ROWS_PER_LEVEL = 10  # below which a logistic fit with fixed effects is biased by over about a tenth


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
        self._ways = None
        if facts.controls:
            self._ways = Regressing(source, score, facts, ExpansionFitter(source, score, facts, groups.columns))
            if not all(membership.probabilistic for membership in groups.memberships.values()):
                robust = scenario.parity.errors == "robust" and facts.controls.residual_squares > 0
                self._ways.expanding.ask_for_first(odds=self._wants_odds, robust=robust)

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
        figures = comparer.against(membership.reference)
        against_best = comparer.against_best(figures) if membership.reference is None else None
        add_outcomes(figures, by_group)
        if self._ways:
            reference = str(figures["reference"].idxmax())
            self._adjust(
                figures, groups, Adjustment(groups, reference, products, reply.by_groups, self._ways, scenario)
            )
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
            cut_at_median=membership.cut_at_median,
            holds_codes=number is not None and may_hold_codes and bool(codes_in(number)),
            parity_test=parity_result(facts, tested, self._grouped, scenario.parity.seed, self._wanted.test_digits),
            probabilistic=membership.probabilistic,
            randomised=facts.noise > 0,
        )
        if facts.controls:
            found = found.model_copy(update=self._errors(groups, facts.controls))
        moments = self._quantities.moments(groups, reply)
        if moments is not None and (correlation := comparer.correlation(moments)) is not None:
            sign = 1 if scenario.parity.favourable == "high" else -1
            found = found.model_copy(update={"score_correlation": sign * correlation})
        if VectorName.WHOLE in by_group:
            found = with_drivers(found, figures, by_group, facts, known.strengths, known.power_lost, scenario.policy)
        return found

    def _by_influence(self, columns: CompColumns) -> Sums:
        return self._source.ask(self._score, {ColumnSet.INFLUENCE: columns}).sums[ColumnSet.INFLUENCE]

    def _errors(self, groups: Groups, controls: ControlFacts) -> dict[str, str | int]:
        """The fields that say which errors the adjusted figures have."""
        fields: dict[str, str | int] = {"errors": kind_of_errors(self._scenario, groups.membership)}
        if clusters := controls.clusters:
            fields |= {"clusters": clusters.count, "effective_clusters": clusters.effective}
        return fields

    def _adjust(self, figures: pd.DataFrame, groups: Groups, adjustment: Adjustment) -> None:
        assert self.facts.controls is not None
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
            if self._scenario.parity.absorb and self.facts.rows < _FEW_ROWS_PER_LEVEL * self.facts.controls.terms:
                self.notes.append(
                    f"The odds ratios of {name} are likely to lie too far from 1, because parity.absorb leaves under "
                    f"{_FEW_ROWS_PER_LEVEL} rows for each fixed effect or other control. The adjusted gaps have no "
                    "such bias. Join small levels, or absorb a coarser column."
                )
