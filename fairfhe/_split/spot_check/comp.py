"""The spot check, which rides on the questions that give the group figures."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..._errors import AuditError, RunStatus
from ..._evidence.comp.groups import GroupColumns
from ..._protocol.questions import ScoreFacts, ScoreQuestion
from ..._protocol.vectors import ColumnSet, VectorName
from ..._report.record import SpotCheck
from ..._stats.blocks import dense
from ..._sums.comp import CompColumns, Reply
from ..._types import Favourable
from ..sums.comp import Exchange
from .known import Known, require_enough
from .probes import Probes


class SpotCheckFailed(AuditError):
    """Sums that differ from the results that Comp knows."""


class SpotChecker:
    """Puts the probes in one set with the groups.

    The set's secret mix then binds ML to one vector for both, so it cannot answer them from different files.
    """

    def __init__(self, known: Known, layout: GroupColumns, favourable: Favourable) -> None:
        self._known, self._favourable = known.at(layout.places_among(np.arange(len(known.values)))), favourable
        self._offered = int(np.sum(known.present & layout.offered))
        require_enough(int(self._known.present.sum()), "that both sides can use")
        self.record: SpotCheck | None = None

    def ask(self, exchange: Exchange, columns: Mapping[ColumnSet, CompColumns]) -> Reply:
        """The reply on the reviewed score, once its sums have matched the known results."""
        # The weights depend on the cut-off, which ML may have set from an approval rate.
        first, groups = exchange.ask(ScoreQuestion(), {}).facts_of(ScoreFacts), columns[ColumnSet.GROUPS]
        rng = np.random.default_rng()  # never seeded, so that ML cannot know the weights
        probes = Probes(self._known, first.cut_off, self._favourable, first.noise, rng)
        joined = CompColumns(np.hstack([dense(groups.matrix), probes.columns]))
        reply = exchange.ask(ScoreQuestion(), {**columns, ColumnSet.GROUPS: joined})
        facts, table = reply.facts_of(ScoreFacts), reply.by_groups.of(VectorName.FIGURES).table
        figures = {str(name): sums.to_numpy()[groups.count :] for name, sums in table.iterrows()}
        require_enough(rows := probes.rows_used(figures), "that both sides can use")
        finding = probes.judge(figures, facts.merit_scale, facts.weight_squares)
        passed = finding.passed and (facts.cut_off, facts.noise) == (first.cut_off, first.noise)
        self.record = SpotCheck(
            passed=passed,
            rows=rows,
            dropped=self._offered - rows,
            caught_share=finding.caught_share,
            smallest_change=finding.smallest_change,
            within_noise=first.noise > 0,
        )
        if not passed:
            raise SpotCheckFailed(
                f"ML's file failed the spot check: it does not give the {rows:,} results in split.known. "
                "Either ML used other results, or some of the known ones are wrong or in other units.",
                RunStatus.CHECK_FAILED,
            )
        by_groups = reply.by_groups.times(np.eye(joined.count, groups.count))
        return replace(reply, sums={**reply.sums, ColumnSet.GROUPS: by_groups})
