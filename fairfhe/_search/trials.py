"""Puts candidates to the holder, and turns their approvals by group into ratios beside the current model's.

The intervals are paired, since both models judge the same people.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from .._errors import PeerError
from .._protocol.questions import Candidate, CandidateFacts, Question, TrialsFacts, TrialsQuestion
from .._protocol.source import CompColumns, Reply, SumSource
from .._protocol.vectors import ColumnSet, VectorName
from .._records.base import Interval
from .._records.evidence import Evaluation
from .._records.search import GroupChange
from .._rows.groups import Grouping
from .._stats.figures import Z_95
from .._stats.labels import is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._types import Floats, Ints

_COUNT_PLACES = 4  # far above CKKS's noise

Counts = Mapping[str, Floats]  # each term's sums by group
Excused = frozenset[tuple[str, str | None]]  # the features and groups whose shortfall the policy does not mind


@dataclass(frozen=True)
class Entry:
    """A candidate, under its name in the report."""

    name: str
    candidate: Candidate


@dataclass(frozen=True)
class Measured:
    """A candidate with its figures."""

    entry: Entry
    facts: CandidateFacts
    groups: list[GroupChange]  # references too
    z: float = Z_95  # the half width of its intervals, in standard errors
    excused: Excused = frozenset()

    @property
    def compared(self) -> list[GroupChange]:
        return [group for group in self.groups if not group.reference]

    @property
    def aimed_at(self) -> list[GroupChange]:
        """The groups that the policy minds, or all if it minds none."""
        return [group for group in self.compared if (group.sensitive, group.group) not in self.excused] or self.compared

    @property
    def air(self) -> float | None:
        return min((group.after for group in self.aimed_at), default=None)

    @property
    def merit(self) -> float:
        """Nothing is gained beyond parity."""
        return min(1.0, self.air or 0.0)

    @property
    def is_its_baseline(self) -> bool:
        """Whether it ranks the rows just as the model does that it is compared with."""
        return self.facts.auc == self.facts.baseline_auc and self.facts.auc_error == 0

    @property
    def loss(self) -> float:
        """The AUC that it gives up."""
        return self.facts.baseline_auc - self.facts.auc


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
        cls, source: SumSource, model: Sequence[int], final: Evaluation, training: Grouping, examined: Grouping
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

    def _run(self, entries: Sequence[Entry], *, deploys: bool = False) -> Reply:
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
        return dict(zip(entries, self._run(entries, deploys=True).facts_of(TrialsFacts).candidates, strict=True))

    def measure(self, entries: Sequence[Entry], excused: Excused) -> list[Measured]:
        """Tries these candidates out of sample."""
        reply, found = self._run(entries), []
        sums = reply.by_groups

        def counts(name: VectorName, part: int | str = "") -> Counts:
            table = sums.of(name, part).table
            return {str(label): np.abs(each.to_numpy().round(_COUNT_PLACES)) for label, each in table.iterrows()}

        for number, facts in enumerate(reply.facts_of(TrialsFacts).candidates):
            has_own = str(number) in sums.parts(VectorName.BASELINE)
            baseline = counts(VectorName.BASELINE, number) if has_own else counts(VectorName.CURRENT)
            changes = group_changes(baseline, counts(VectorName.CANDIDATE, number), self.measured)
            found.append(Measured(entries[number], facts, changes, excused=excused))
        return found


def simultaneous(tried: Sequence[Measured]) -> list[Measured]:
    """The candidates with intervals that hold all at once, by Bonferroni's rule, so that any may be picked."""
    z = float(ndtri(1 - 0.025 / max(1, len(tried))))

    def widened(group: GroupChange) -> GroupChange:
        value, reach = group.change.value, (group.change.high - group.change.low) / 2 * z / Z_95
        return group.model_copy(update={"change": Interval(value, round(value - reach, 4), round(value + reach, 4))})

    return [replace(each, groups=list(map(widened, each.groups)), z=z) for each in tried]


def group_changes(current: Counts, candidate: Counts, groups: Compared) -> list[GroupChange]:
    """Each group's ratio before and after, from the sums of the terms in candidates.py."""
    rows, weight, base = current["rows"], current["weight"], groups.reference
    everyone = np.arange(len(base))
    judged = (rows >= SMALL_GROUP) & (rows[base] >= SMALL_GROUP) & (current["approved"][base] > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        old_rate = current["approved"] / weight
        new_rate = np.maximum(candidate["approved"], 0.5 * (base == everyone)) / weight  # a reference may lose them all

        def variance(place: Ints, of_old: Floats, of_new: Floats) -> Floats:
            """The variance of a group's mean of (of_new × new approval − of_old × old approval)."""
            old, new = current["approved squared"][place], candidate["approved squared"][place]
            weight_squared = current["weight squared"][place]
            mean = of_new * new_rate[place] - of_old * old_rate[place]
            squares = of_new**2 * new + of_old**2 * old - 2 * of_old * of_new * candidate["both squared"][place]
            squares += mean**2 * weight_squared - 2 * mean * (of_new * new - of_old * old)
            one_more_row = of_old * of_new * weight_squared / rows[place]  # keeps a few rows from seeming sure
            return np.asarray((np.abs(squares) + one_more_row) / weight[place] ** 2)

        before, after = old_rate / old_rate[base], new_rate / new_rate[base]
        own_part = variance(everyone, 1 / old_rate[base], 1 / new_rate[base])
        reach = Z_95 * np.sqrt(own_part + variance(base, before / old_rate[base], after / new_rate[base]))
    change, reach = after - before, np.where(base == everyone, 0.0, reach)
    return [
        GroupChange(
            sensitive=groups.names[g][0],
            group=groups.names[g][1],
            reference=bool(base[g] == g),
            rows=round(rows[g]),
            before=round(before[g], 4),
            after=round(after[g], 4),
            change=Interval(*(round(change[g] + side * reach[g], 4) + 0.0 for side in (0, -1, 1))),
            more_approved=round(candidate["approved"][g] - current["approved"][g]),
        )
        for g in np.flatnonzero(judged).tolist()
    ]
