"""Each candidate's approvals, summed by the groups of every sensitive feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._errors import PeerError
from ..._evidence.comp.groups import Grouping
from ..._protocol.questions import Candidate, CandidateFacts, Question, TrialsFacts, TrialsQuestion
from ..._protocol.vectors import ColumnSet
from ..._report.evidence_record import Evaluation
from ..._stats.labels import is_non_answer
from ..._stats.parity_result import SMALL_GROUP
from ..._sums.comp import CompColumns, Reply, SumSource
from ..._types import Floats, Ints


@dataclass(frozen=True)
class Entry:
    """A candidate, under its name in the report."""

    name: str
    candidate: Candidate


@dataclass(frozen=True)
class Compared:
    """The groups of all sensitive features side by side, over one sample's rows."""

    names: list[tuple[str, str]]  # the feature, and its group
    reference: Ints  # the place of each one's reference group
    columns: CompColumns
    mixing: Floats  # which turns those columns into these groups


def _compared(grouping: Grouping, final: Evaluation) -> Compared | None:
    """The groups that are known and large enough to be compared, with the references of the report."""
    names: list[tuple[str, str]] = []
    reference, mixings = [], []
    for feature, groups in grouping.features.items():
        base = next((group.group for group in final.sensitive[feature].groups if group.reference), "")
        sizes = zip(groups.names, groups.sizes, strict=True)
        large = [name for name, size in sizes if size >= SMALL_GROUP and (name == base or not is_non_answer(name))]
        if base in large and len(large) > 1:
            reference += [len(names) + large.index(base)] * len(large)
            names += [(feature, name) for name in large]
            mixings.append(groups.mixing[:, [groups.names.index(name) for name in large]])
    return Compared(names, np.array(reference), grouping.layout.columns, np.hstack(mixings)) if names else None


@dataclass(frozen=True)
class Trials:
    """Puts candidates to the holder."""

    source: SumSource
    model: tuple[int, ...]  # the columns of an audit's accepted model
    training: Compared
    measured: Compared  # of the test rows, if there are any
    has_test_rows: bool

    @classmethod
    def of(
        cls,
        source: SumSource,
        model: Sequence[int],
        final: Evaluation,
        training: Grouping,
        examined: Grouping,
    ) -> "Trials | None":
        """None where no two groups can be compared."""
        in_training, in_examined = _compared(training, final), _compared(examined, final)
        if in_training is None or in_examined is None:
            return None
        return cls(source, tuple(model), in_training, in_examined, examined is not training)

    def ask(self, question: Question, columns: Mapping[ColumnSet, CompColumns] | None = None) -> Reply:
        """The reply, with its sums by the measured groups."""
        reply = self.source.ask(question, {ColumnSet.GROUPS: self.measured.columns, **(columns or {})})
        return Reply(reply.facts, {ColumnSet.GROUPS: reply.by_groups.times(self.measured.mixing)})

    def run(self, entries: Sequence[Entry], *, deploys: bool = False) -> Reply:
        candidates, references, columns = tuple(entry.candidate for entry in entries), tuple[int, ...](), {}
        if any(candidate.method == "reweight" for candidate in candidates):
            groups = self.training.columns.matrix @ sparse.csr_array(self.training.mixing)
            columns[ColumnSet.TRAINING_GROUPS] = CompColumns(groups)
            references = tuple(self.training.reference.tolist())
        question = TrialsQuestion(model=self.model, deploys=deploys, references=references, candidates=candidates)
        reply = self.source.ask(question, columns) if deploys else self.ask(question, columns)
        if len(reply.facts_of(TrialsFacts).candidates) != len(entries):
            raise PeerError("ML tried the wrong number of candidates.")
        return reply

    def deployed(self, entries: Sequence[Entry]) -> dict[Entry, CandidateFacts]:
        """Has these candidates fitted on all training rows, and saved."""
        if not entries:
            return {}
        return dict(zip(entries, self.run(entries, deploys=True).facts_of(TrialsFacts).candidates, strict=True))
