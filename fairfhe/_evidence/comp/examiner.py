"""The evidence on any score against one sensitive feature, from sums by group."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..._errors import AuditError, RunStatus
from ..._protocol.questions import ControlFacts, ScoreFacts, ScoreQuestion
from ..._report.evidence_record import Disparity, Group
from ..._scenario.settings import Scenario
from ..._stats.arrays import standardised
from ..._stats.codes import codes_in
from ..._sums.comp import CompColumns, Reply, SumSource
from ..._tables.names import setting_for
from ..._types import Bools
from .adjustment import Adjustment, kind_of_errors
from .comparing import GroupComparer
from .drivers import with_drivers
from .expanding import ExpansionFitter
from .groups import SummedGroups
from .membership import Membership
from .outcomes import add_outcomes
from .parity_test import FeatureUnderTest
from .proxies import ProxyStrength
from .segments import group_records, withheld_group

_FEW_ROWS_PER_LEVEL = 10  # below which a logistic fit with fixed effects is biased by over about a tenth


@dataclass(frozen=True)
class Examination:
    """What a job wants done with each score."""

    odds_ratios: bool = True
    numbers_by_groups: bool = False  # whether the parity test takes a number's groups, which need fewer columns
    test_digits: int = 4


@dataclass(frozen=True)
class ColumnFacts:
    """What is known already of the columns behind a score, as proxies for one sensitive feature."""

    strengths: Mapping[str, ProxyStrength | None] = field(default_factory=dict)
    power_lost: Mapping[str, float] = field(default_factory=dict)


class FeatureExaminer:
    """Holds Comp's columns for one sensitive feature, so that they are encrypted once for any number of scores."""

    def __init__(
        self, membership: Membership, controlled: Bools, source: SumSource, scenario: Scenario, wanted: Examination
    ) -> None:
        self._source, self._scenario, self._wanted = source, scenario, wanted
        self.notes: list[str] = []
        self.groups = self._controlled = groups = SummedGroups(membership, source.smallest_group)
        groups.require_reference()
        if not controlled.all():
            self._controlled = SummedGroups(membership.take(controlled), source.smallest_group)
        self._tested = FeatureUnderTest(self._controlled, by_groups=wanted.numbers_by_groups)
        columns = {"groups": groups.columns, "controlled groups": self._controlled.columns, **self._tested.columns}
        if membership.probabilistic and scenario.data.weights:
            columns |= {"pairs": groups.pairs, "controlled pairs": self._controlled.pairs}
        self._holds_codes = False
        if membership.number is not None:
            declared = setting_for(membership.feature, scenario.data.codes)
            self._holds_codes = declared != [] and bool(codes_in(membership.number))
            number = standardised(membership.number[:, None])
            columns["number"] = CompColumns(np.hstack([number, number**2]))
        self.columns = {name: each for name, each in columns.items() if each.count}

    @property
    def expanded_columns(self) -> CompColumns | None:
        """The columns by which its expansions are summed, if those are known before any figure is."""
        groups = self._controlled
        is_known = not groups.membership.probabilistic and not len(groups.withheld)
        return groups.columns if is_known and len(groups.names) > 1 else None

    def examine(self, score: ScoreQuestion, reply: Reply, known: ColumnFacts, expanding: ExpansionFitter) -> Disparity:
        """The evidence from the reply to `score` for this feature's columns."""
        facts, membership = reply.facts_of(ScoreFacts), self.groups.membership
        figures, against_best, unjudged = pd.DataFrame(), None, None
        if "groups" in self.columns:
            comparer = GroupComparer(self.groups, self._source, score, reply)
            figures = comparer.against(membership.reference)
            against_best = comparer.against_best(figures) if membership.reference is None else None
            unjudged = comparer.unjudged(figures)
            add_outcomes(figures, reply)
        if facts.controls and len(figures) > 1:
            self._adjust(figures, reply, score, expanding)
        if "costs" in reply.sums and "adjusted_gap" in figures:
            for bound in ("", "_low", "_high"):
                figures[f"harm{bound}"] = figures[f"adjusted_gap{bound}"] * reply["costs"][0]
        found = Disparity(
            groups=[*group_records(figures), *self._withheld()],
            against_best=group_records(against_best),
            unjudged=next(iter(group_records(unjudged)), None),
            cut_at_median=membership.cut_at_median,
            holds_codes=self._holds_codes,
            parity_test=self._tested.result(facts, reply, self._scenario.parity.seed, self._wanted.test_digits),
            probabilistic=membership.probabilistic,
            randomised=facts.noise > 0,
        )
        if facts.controls:
            found = found.model_copy(update=self._errors(facts.controls))
        if "moments" in reply.sums and facts.totals["merit_squared"]:
            found = found.model_copy(update={"score_correlation": self._correlation(facts, reply.sums["moments"])})
        if "whole" in reply.sums:
            found = with_drivers(found, figures, reply, known.strengths, known.power_lost, self._scenario.policy)
        return found

    def _errors(self, controls: ControlFacts) -> dict[str, str | int]:
        """The fields that say which errors the adjusted figures have."""
        fields: dict[str, str | int] = {"errors": kind_of_errors(self._scenario, self.groups.membership)}
        if clusters := controls.clusters:
            fields |= {"clusters": clusters.count, "effective_clusters": clusters.effective}
        return fields

    def _withheld(self) -> list[Group]:
        names, sizes = self.groups.membership.names, self.groups.membership.sizes
        return [withheld_group(names[group], sizes[group]) for group in self.groups.withheld.tolist()]

    def _adjust(self, figures: pd.DataFrame, reply: Reply, score: ScoreQuestion, expanding: ExpansionFitter) -> None:
        facts, groups, reference = reply.facts_of(ScoreFacts), self._controlled, str(figures["reference"].idxmax())
        if facts.controls is None or reference not in groups.names or len(groups.names) < 2:
            return
        adjustment = Adjustment(groups, reference, facts.controls, reply, self._scenario)
        adjustment.add_gaps(figures, self._source, score, expanding)
        if facts.cut_off is None or not self._wanted.odds_ratios:
            return
        name = groups.membership.feature
        try:
            adjustment.add_odds_ratios(figures, self._source, score, expanding)
        except AuditError as error:
            if error.status == RunStatus.CHECK_FAILED:
                raise
            self.notes.append(f"{name} has no odds ratios. {error}")
        else:
            if len(groups.withheld):
                self.notes.append(
                    f"In the odds ratios of {name}, groups under {groups.smallest} rows join the reference."
                )
            if self._scenario.parity.absorb and groups.membership.rows < _FEW_ROWS_PER_LEVEL * facts.controls.terms:
                self.notes.append(
                    f"The odds ratios of {name} are likely to lie too far from 1, because parity.absorb leaves under "
                    f"{_FEW_ROWS_PER_LEVEL} rows for each fixed effect or other control. The adjusted gaps have no "
                    "such bias. Join small levels, or absorb a coarser column."
                )

    def _correlation(self, facts: ScoreFacts, moments: pd.DataFrame) -> float:
        """The weighted correlation of the score with a sensitive number."""
        weight = facts.totals.get("weight", facts.totals["rows"])
        merit, merit_squared = facts.totals["merit"] / weight, facts.totals["merit_squared"] / weight
        number, number_squared = moments.loc["weight"].to_numpy() / weight
        covariance = moments.loc["merit"].to_numpy()[0] / weight - merit * number
        correlation = covariance / np.sqrt((merit_squared - merit**2) * (number_squared - number**2))
        return round(float(correlation if self._scenario.parity.favourable == "high" else -correlation), 4)
