"""How Comp gets each candidate's approvals by group, whether it holds the rows or ML does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ..._evidence.comp.membership import Membership
from ..._protocol.messages import Candidate, Stage, TrialOutline
from ..._report.record import Evaluation
from ..._stats.figures import is_unknown
from ..._stats.parity_result import SMALL_GROUP
from ..._types import Floats, Ints
from ..holder.candidates import Workshop
from ..holder.data import Material
from .reweight import Reweighting


@dataclass(frozen=True)
class Entry:
    """A candidate, with what only Comp knows of it."""

    name: str
    candidate: Candidate
    lift: float | None = None  # of a reweighted refit: how much of the way to parity it aims to go


@dataclass(frozen=True)
class Groups:
    """Of all sensitive features side by side, over one sample's rows."""

    names: list[tuple[str, str]]  # the feature, and its group
    reference: Ints  # the place of each one's reference group
    matrix: sparse.csr_array


def _groups_of(memberships: Mapping[str, Membership], final: Evaluation) -> Groups | None:
    """Those that are known and large enough to be compared, with the references of the report."""
    names: list[tuple[str, str]] = []
    reference, columns = [], []
    for feature, membership in memberships.items():
        base = next((group.group for group in final.sensitive[feature].groups if group.reference), "")
        sizes = zip(membership.names, membership.sizes, strict=True)
        large = [name for name, size in sizes if size >= SMALL_GROUP and (name == base or not is_unknown(name))]
        if base in large and len(large) > 1:
            reference += [len(names) + large.index(base)] * len(large)
            names += [(feature, name) for name in large]
            columns.append(membership.matrix[:, [membership.names.index(name) for name in large]])
    return Groups(names, np.array(reference), sparse.csr_array(sparse.hstack(columns))) if names else None


def both_groups(
    training: Mapping[str, Membership], test: Mapping[str, Membership] | None, final: Evaluation
) -> tuple[Groups, Groups | None] | None:
    in_training, in_test = _groups_of(training, final), _groups_of(test, final) if test else None
    return None if in_training is None or (test and in_test is None) else (in_training, in_test)


class Trials(ABC):
    def __init__(self, training: Groups, test: Groups | None) -> None:
        self.has_test_rows = test is not None
        self.groups: dict[Stage, Groups] = {"choosing": training, "test": test or training}

    @abstractmethod
    def run(self, stage: Stage, entries: Sequence[Entry]) -> tuple[Sequence[TrialOutline], Floats]:
        """The sums have a row for each of the trials' vectors, and a column for each group."""


class PooledTrials(Trials):
    def __init__(self, material: Material, training: Groups, test: Groups | None) -> None:
        super().__init__(training, test)
        self._workshops = {stage: Workshop(material, stage) for stage in self.groups}
        sign = 1.0 if material.scenario.parity.favourable == "high" else -1.0
        self._reweighting = {stage: Reweighting(training.matrix, training.reference, sign) for stage in self.groups}

    def run(self, stage: Stage, entries: Sequence[Entry]) -> tuple[Sequence[TrialOutline], Floats]:
        workshop, reweighting = self._workshops[stage], self._reweighting[stage]
        trials = [
            workshop.trial(entry.candidate, None if entry.lift is None else partial(reweighting.refit, entry.lift))
            for entry in entries
        ]
        return [trial.outline for trial in trials], (workshop.vectors(trials).T @ self.groups[stage].matrix).toarray()
