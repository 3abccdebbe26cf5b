"""A search on split data: ML fits the candidates in plain, and sums their approvals by Comp's encrypted groups."""

from collections.abc import Sequence

from .._errors import PeerError
from .._protocol import messages as m
from .._search.comp.trials import Entry, Groups, Trials
from .._search.holder.trial import OWN, SHARED
from .._types import Floats
from .sums.comp import Exchange


class SplitTrials(Trials):
    def __init__(self, exchange: Exchange, columns: Sequence[int], training: Groups, test: Groups | None) -> None:
        super().__init__(training, test)
        self._link, self._columns = exchange.session.link, tuple(columns)
        in_training = exchange.send(training.matrix.toarray())
        self._encrypted = {
            "choosing": in_training,
            "test": exchange.send(test.matrix.toarray()) if test else in_training,
        }

    def run(self, stage: m.Stage, entries: Sequence[Entry]) -> tuple[Sequence[m.TrialOutline], Floats]:
        groups, candidates = self._encrypted[stage], tuple(entry.candidate for entry in entries)
        self._link.send(m.TryCandidates(model=self._columns, stage=stage, candidates=candidates, groups=groups.columns))
        outlines = self._link.receive(m.Tried).outlines
        if len(outlines) != len(entries):
            raise PeerError("ML tried the wrong number of candidates.")
        return outlines, groups.receive_totals(len(SHARED) + len(OWN) * len(entries))
