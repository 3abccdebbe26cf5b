"""What a draft has guessed so far, as data. text.py writes it as a scenario."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

import numpy as np

from .._tables.columns import Column, Levels, Numbers
from .._types import Favourable, Floats, Ints


@dataclass(frozen=True)
class DraftOptions:
    """What the user has said. The rest is guessed."""

    target: str | None = None
    sensitive: tuple[str, ...] = ()
    positive: tuple[str, ...] = ()
    favourable: Favourable | None = None
    sheet: str | None = None
    header_row: int | None = None
    score: str | None = None  # the column to review, in place of training a model


@dataclass(eq=False)
class CandidateColumn:
    """A column, with the settings drafted for it."""

    name: str
    column: Column | None = None  # None if it is not worth reading. A code is NaN here
    left_out: str | None = None  # why it is no feature
    cautioned: bool = False  # whether a caution already says that it is left out
    basis: str | None = None  # what it tells about a person that the law protects
    distinct: int = 0  # values in the whole table, missing ones aside
    is_date: bool = False
    is_unreadable: bool = False  # if so, `left_out` may quote a cell
    summary: str = ""  # what it holds, for a column of ML's, whose rows Comp lacks
    categorical: bool = False  # whether the scenario must say so
    codes: list[str] = field(default_factory=list)
    code_of_row: Ints | None = None  # a position in `codes`, or −1
    bins: list[float] = field(default_factory=list)
    merge: dict[str, list[str]] = field(default_factory=dict)
    baseline: str | None = None
    cut: float | None = None
    parts: list["CandidateColumn"] = field(default_factory=list)  # of a crossed feature, which the table lacks

    def keep_rows(self, rows: Ints) -> None:
        if isinstance(self.column, Numbers):
            self.column = self.column.take(rows)
        elif isinstance(self.column, Levels):
            self.column = Levels(self.name, self.column.codes[rows], self.column.levels)
        if self.code_of_row is not None:
            self.code_of_row = self.code_of_row[rows]

    def level_counts(self) -> dict[str, int]:
        """The count of rows by level, after merging and without missing values. The largest comes first."""
        assert isinstance(self.column, Levels)
        merged = self.column.merged(self.merge)
        counts = np.bincount(merged.codes[merged.present], minlength=len(merged.levels))
        return {merged.levels[i]: int(counts[i]) for i in np.argsort(-counts, kind="stable") if counts[i]}

    def groups(self) -> Ints:
        """A number from 0 for each level, bin, code and "missing". Plain quantities all have 0."""
        assert self.column is not None
        if isinstance(self.column, Levels):
            return self.column.merged(self.merge).codes + 1
        absent = len(self.bins) + 1
        groups = np.zeros(len(self.column.values), np.int64)
        for bound in self.bins:  # quicker than a search, for so few
            groups += self.column.values >= bound
        groups[~self.column.present] = absent
        if self.code_of_row is not None:
            groups += self.code_of_row + 1
        return groups

    def quantity(self) -> Floats | None:
        """The values, if the model reads them as one number."""
        if isinstance(self.column, Numbers) and not self.bins:
            return self.column.values
        return None

    def terms(self) -> int:
        indicators = int(np.count_nonzero(np.bincount(self.groups()))) - 1
        return indicators if self.quantity() is None else indicators + 1

    @property
    def quantities(self) -> Floats:
        """The values of a column of numbers, without its codes and empty cells."""
        assert isinstance(self.column, Numbers)
        return self.column.quantities


def labelled(levels: Iterable[str], merge: Mapping[str, Sequence[str]]) -> list[str]:
    """The levels under the names that a merge gives them."""
    names = {level: name for name, members in merge.items() for level in members}
    return list(dict.fromkeys(names.get(level, level) for level in levels))


@dataclass
class DraftTarget:
    name: str
    values: Floats  # 0 and 1 for a yes/no target; NaN where a row has no outcome
    positive: list[str] = field(default_factory=list)  # empty for a numeric target
    negative: list[str] = field(default_factory=list)  # empty unless some label is neither
    missing: list[str] = field(default_factory=list)
    favourable: Favourable | None = None  # None until the name, the labels or the user settle it
    remark: str = ""
    only: list[str] = field(default_factory=list)  # the labels to keep, if others are left out on purpose
    cautions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DraftPricing:
    unit: Literal["percent", "bp", "amount"]
    amount: str | None = None
    months: str | None = None
    rate: str | None = None
    fractions: bool | None = None  # stated where the values are small enough to leave a doubt


@dataclass
class DraftReview:
    """What only a review has. The reviewed column is the plan's `outcome`, where a decision's 1 is an approval."""

    kind: Literal["score", "decision", "price"]
    only: dict[str, list[str]] = field(default_factory=dict)  # the labels to keep, by column
    labels: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # of the codes in a decision's column
    contributions: str | None = None
    target: DraftTarget | None = None
    given: list[CandidateColumn] = field(default_factory=list)
    explain: list[str] = field(default_factory=list)  # the lender's own choices
    caveats: list[str] = field(default_factory=list)
    cover: dict[str, str] = field(default_factory=dict)  # further keys of [report]
    cluster: str | None = None
    pricing: DraftPricing | None = None
    application_id: str | None = None


class Doubt(Enum):
    """What a wrong guess could change, with its heading. The gravest comes first."""

    RESULT = "What is judged, and on which rows"
    GROUPS = "Who is compared"
    CONTROLS = "What is held equal"
    SIZES = "Weights, intervals and harm in money"
    FEATURES = "Which columns are examined"


@dataclass
class DraftPlan:
    path: str
    options: DraftOptions
    outcome: DraftTarget
    sensitive: list[CandidateColumn]
    others: list[CandidateColumn]  # the features, and the columns that are left out
    review: DraftReview | None  # None for an audit
    split: bool  # if so, a plan has the rows of one team's columns only
    key: str | None = None
    ml_path: str | None = None
    weights: str | None = None
    ridge: float = 0.0
    approval_rate: float | None = None
    doubts: dict[Doubt, list[str]] = field(default_factory=lambda: {doubt: [] for doubt in Doubt})

    def caution(self, doubt: Doubt, *texts: str) -> None:
        """Records guesses that the user should confirm."""
        self.doubts[doubt] += [text for text in texts if text not in self.doubts[doubt]]

    @property
    def features(self) -> list[CandidateColumn]:
        return [candidate for candidate in self.others if not candidate.left_out]

    @property
    def logistic(self) -> bool:
        return bool(self.outcome.positive)

    @property
    def rows(self) -> int:
        return len(self.outcome.values)
