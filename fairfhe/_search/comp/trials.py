"""Each candidate's approvals, summed by the groups of every sensitive feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._errors import PeerError
from ..._evidence.comp.membership import Membership
from ..._protocol.questions import Candidate, CandidateFacts, TrialsFacts, TrialsQuestion
from ..._report.evidence_record import Evaluation
from ..._stats.labels import is_non_answer
from ..._stats.parity_result import SMALL_GROUP
from ..._sums.comp import CompColumns, Reply, SumSource
from ..._types import Ints


@dataclass(frozen=True)
class Entry:
    """A candidate, under its name in the report."""

    name: str
    candidate: Candidate


@dataclass(frozen=True)
class Groups:
    """The groups of all sensitive features side by side, over one sample's rows."""

    names: list[tuple[str, str]]  # the feature, and its group
    reference: Ints  # the place of each one's reference group
    columns: CompColumns


def _groups_of(memberships: Mapping[str, Membership], final: Evaluation) -> Groups | None:
    """The groups that are known and large enough to be compared, with the references of the report."""
    names: list[tuple[str, str]] = []
    reference, columns = [], []
    for feature, membership in memberships.items():
        base = next((group.group for group in final.sensitive[feature].groups if group.reference), "")
        sizes = zip(membership.names, membership.sizes, strict=True)
        large = [name for name, size in sizes if size >= SMALL_GROUP and (name == base or not is_non_answer(name))]
        if base in large and len(large) > 1:
            reference += [len(names) + large.index(base)] * len(large)
            names += [(feature, name) for name in large]
            columns.append(membership.matrix[:, [membership.names.index(name) for name in large]])
    return Groups(names, np.array(reference), CompColumns(sparse.csr_array(sparse.hstack(columns)))) if names else None


@dataclass(frozen=True)
class Trials:
    """Puts candidates to the holder."""

    source: SumSource
    model: tuple[int, ...]  # the columns of an audit's accepted model
    training: Groups
    measured: Groups  # of the test rows, if there are any
    has_test_rows: bool

    @classmethod
    def of(
        cls,
        source: SumSource,
        model: Sequence[int],
        final: Evaluation,
        training: Mapping[str, Membership],
        test: Mapping[str, Membership] | None = None,
    ) -> "Trials | None":
        """None where no two groups can be compared."""
        in_training = _groups_of(training, final)
        in_test = _groups_of(test, final) if test else in_training
        if in_training is None or in_test is None:
            return None
        return cls(source, tuple(model), in_training, in_test, test is not None)

    def run(self, entries: Sequence[Entry]) -> Reply:
        return self._ask(entries, {"groups": self.measured.columns}, deploys=False)

    def deployed(self, entries: Sequence[Entry]) -> dict[Entry, CandidateFacts]:
        """Has these candidates fitted on all training rows, and saved."""
        if not entries:
            return {}
        return dict(zip(entries, self._ask(entries, {}, deploys=True).facts_of(TrialsFacts).candidates, strict=True))

    def _ask(self, entries: Sequence[Entry], columns: Mapping[str, CompColumns], *, deploys: bool) -> Reply:
        candidates, references = tuple(entry.candidate for entry in entries), tuple[int, ...]()
        if any(candidate.method == "reweight" for candidate in candidates):
            columns = {**columns, "training groups": self.training.columns}
            references = tuple(self.training.reference.tolist())
        question = TrialsQuestion(model=self.model, deploys=deploys, references=references, candidates=candidates)
        reply = self.source.ask(question, columns)
        if len(reply.facts_of(TrialsFacts).candidates) != len(entries):
            raise PeerError("ML tried the wrong number of candidates.")
        return reply
