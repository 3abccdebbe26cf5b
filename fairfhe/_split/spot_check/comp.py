"""The spot check, which rides on the questions that give the group figures."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..._errors import AuditError, RunStatus
from ..._protocol.questions import ScoreFacts, ScoreQuestion
from ..._report.record import SpotCheck
from ..._stats.figures import BY_SQUARE
from ..._sums.comp import CompColumns, Reply
from ..._sums.vectors import dense
from ..._types import Bools, Favourable, Ints
from ..sums.comp import Exchange
from .known import Known
from .probes import Probes


class SpotCheckFailed(AuditError):
    """Sums that differ from the results that Comp knows."""


class SpotChecker:
    """Puts the probes in one set with each feature's groups.

    The set's secret mix then binds ML to one vector for both, so it cannot answer them from different files.
    """

    def __init__(self, known: Known, offered: Bools, used: Ints, favourable: Favourable) -> None:
        self._known, self._favourable = known.take(used), favourable
        self._known.require_enough("that both sides can use")
        self._rows = int(self._known.present.sum())
        self.dropped = int((known.present & offered).sum()) - self._rows
        self._drawn: tuple[ScoreFacts, Probes] | None = None
        self.record: SpotCheck | None = None

    def ask(self, exchange: Exchange, columns: Mapping[str, CompColumns]) -> Reply:
        """The reply on the reviewed score, once its sums have matched the known results."""
        if self._drawn is None:  # the weights depend on the cut-off, which ML may have set from an approval rate
            facts = exchange.ask(ScoreQuestion(), {}).facts_of(ScoreFacts)
            rng = np.random.default_rng()  # never seeded, so that ML cannot know the weights
            self._drawn = facts, Probes(self._known, facts.cut_off, self._favourable, facts.noise, rng)
        (first, probes), groups = self._drawn, columns["groups"]
        joined = CompColumns(np.hstack([dense(groups.matrix), probes.columns]))
        reply = exchange.ask(ScoreQuestion(), {**columns, "groups": joined})
        facts = reply.facts_of(ScoreFacts)
        figures = dict(zip(reply.sums["figures"].index, reply["figures"][:, groups.count :], strict=True))
        squares = facts.totals.get("weight" + BY_SQUARE, len(self._known.values))
        finding = probes.judge(figures, facts.merit_scale, squares)
        passed = finding.passed and (facts.cut_off, facts.noise) == (first.cut_off, first.noise)
        self.record = SpotCheck(
            passed=passed,
            rows=self._rows,
            dropped=self.dropped,
            caught_share=finding.caught_share,
            smallest_change=finding.smallest_change,
            within_noise=first.noise > 0,
        )
        if not passed:
            raise SpotCheckFailed(
                f"ML's file failed the spot check: it does not give the {self._rows:,} results in split.known. "
                "Either ML used other results, or some of the known ones are wrong or in other units.",
                RunStatus.CHECK_FAILED,
            )
        sums = {
            name: table.iloc[:, : groups.count] if reply.against[name] == "groups" else table
            for name, table in reply.sums.items()
        }
        return replace(reply, sums=sums)
