"""Which of a table's rows are used, and why each of the others is not, with the weights and the target's coding."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pandas as pd

from .._errors import InputError, concerning, listing, suggestion
from .._notes import Code, Note
from .._scenario.data import Data, Range
from .._scenario.settings import ModelSettings, Scenario
from .._tables.columns import Column, Numbers, as_frame, as_series, match_key, setting_for
from .._tables.table import Table
from .._types import Bools, Floats, Ints
from .encoding import Encoding

_KEEPS = {"start": np.greater_equal, "above": np.greater, "to": np.less_equal, "below": np.less}


class NothingToCompare(InputError):
    """The filters leave no row, or only rows of one result or of one group."""


@dataclass
class RowSelection:
    """Rows are first filtered, on purpose. Of the eligible ones, some are then lost to missing values."""

    source: Table
    ranks: Ints | None = None  # which order rows that hold the same, if the table's own order is not to
    passing: Bools = field(init=False)  # the rows that no filter excludes
    eligible: Bools = field(init=False)  # those of them that are read
    used: Bools = field(init=False)
    reasons: dict[Note, Bools] = field(default_factory=dict)  # each row that is left out has one
    lacking: dict[str, Bools] = field(default_factory=dict)  # the eligible rows that lack each column

    def __post_init__(self) -> None:
        self.passing = self.eligible = self.used = np.ones(self.source.rows, dtype=bool)

    @property
    def used_ranks(self) -> Ints:
        return self.positions if self.ranks is None else self.ranks[self.used]

    @property
    def positions(self) -> Ints:
        return np.flatnonzero(self.used)

    def filter(self, data: Data, columns: Collection[str], *, check: bool = True) -> None:
        """Applies data.only and data.range to these columns."""
        self.keep_only({name: kept for name, kept in data.only.items() if name in columns}, data.merge, check=check)
        for name, kept in data.range.items():
            if name in columns:
                passes = self._among_all(in_range(self.eligible_table(), name, kept, data))
                self.passing = self.passing & passes
                self.lose(~passes, Note(code=Code.FILTERED, column=name, words=str(kept)))

    def keep_only(
        self,
        only: Mapping[str, Sequence[str]],
        merge: Mapping[str, Mapping[str, Sequence[str]]] | None = None,
        *,
        check: bool = True,
    ) -> None:
        """Applies data.only, where a name that data.merge gives stands for its levels.

        A test file needs no `check` of the labels, which the training rows have had.
        """
        for name, labels in only.items():
            groups = setting_for(name, merge or {}) or {}
            levels = [level for label in labels for level in setting_for(label, groups) or [label]]
            if check:
                self.source.notes += check_labels(self.source, name, levels, f"data.only.{name}")
            passes = self.source.which(name, levels) >= 0
            self.passing = self.passing & passes
            self.lose(~passes, Note(code=Code.FILTERED, column=name, words=" or ".join(labels)))

    def keep_labelled(self, data: Data) -> None:
        """Loses the rows that a fit cannot use for their label."""
        self.lose(~is_labelled(self.source, data), Note(code=Code.UNLABELLED, column=data.target))

    def lose(self, rows: Bools, reason: Note) -> None:
        """Leaves these rows unread."""
        self._leave_out(rows, reason)
        self.eligible = self.eligible & ~rows
        if not self.used.any():
            last = self.reasons[reason].sum()
            raise NothingToCompare(f"{self.source.origin} has no row left: in the last {last:,}, {reason}.")

    def eligible_table(self) -> Table:
        """The eligible rows. Cells of the others are never read, so they may hold anything. Notes go to the source."""
        if self.eligible.all():
            return self.source
        table = self.source.take(np.flatnonzero(self.eligible))
        table.notes = self.source.notes
        return table

    def keep_complete(self, columns: Sequence[Column], weights: Numbers | None = None) -> Bools:
        """Drops the rows that lack one of these columns of the eligible rows. Returns which of those are used."""
        columns = [*columns, weights] if weights else columns
        complete = np.ones(int(self.eligible.sum()), dtype=bool)
        for column in columns:
            present = column.present
            complete &= present
            if not present.all():
                self.lacking[column.name] = self._among_all(~present)
        if not (complete & self.used[self.eligible]).any():
            emptiest = max(self.lacking, key=lambda name: self.lacking[name].sum())
            raise InputError(
                f"{self.source.origin} has no complete row; column {emptiest!r} has the most missing values. "
                'Leave it out, or set on_missing = "level".'
            )
        self._leave_out(self._among_all(~complete), Note(code=Code.INCOMPLETE))
        if weights:
            self._leave_out(self._among_all(weights.values == 0), Note(code=Code.WEIGHTLESS))
            if not self.used.any():
                raise InputError(f"{self.source.origin}: every complete row has a weight of 0.")
        return self.used[self.eligible]

    def _among_all(self, among_eligible: Bools) -> Bools:
        rows = np.zeros(len(self.eligible), dtype=bool)
        rows[self.eligible] = among_eligible
        return rows

    def _leave_out(self, rows: Bools, reason: Note) -> None:
        if (newly := rows & self.used).any():
            self.reasons[reason] = newly | self.reasons.get(reason, False)
            self.used = self.used & ~rows


def in_range(table: Table, name: str, kept: Range, data: Data) -> Bools:
    """The rows whose number or date is in the range. A missing value or a code is in none."""
    table.require(name)
    absent = Encoding.of(data).no_quantity(name)
    with concerning(name):
        if not kept.is_of_dates:
            if table.holds_dates(name, absent) and not isinstance(table.column(name, absent), Numbers):
                raise InputError(f"data.range.{name}: the column holds dates, so write each bound as 2025-01-31.")
            values = as_series(table.column(name, absent, categorical=False)).to_numpy(float)
        elif (days := table.days(name, absent)) is None:
            raise InputError(f"data.range.{name}: the bounds are dates, and column {name!r} holds none.")
        else:
            values = np.floor(days)
    bounds = {
        key: (each - date(1970, 1, 1)).days if isinstance(each, date) else each for key, each in kept.bounds.items()
    }
    return np.asarray(np.logical_and.reduce([_KEEPS[key](values, bound) for key, bound in bounds.items()]))


def check_labels(table: Table, name: str, labels: Sequence[str], where: str, also: Sequence[str] = ()) -> list[str]:
    """Refuses a label that looks misspelt, and notes one that is merely absent. It may be in a column of `also`."""
    found = {position for each in (name, *also) for position in np.unique(table.which(each, labels)).tolist()}
    absent = [label for position, label in enumerate(labels) if position not in found]
    if not absent:
        return []
    levels = list(dict.fromkeys(level for each in (name, *also) for level in table.levels(each).levels))
    listed = set(map(match_key, labels))
    others = [level for level in levels if match_key(level) not in listed]
    for label in absent:
        hint = "" if label.isdigit() else suggestion(label, others)  # similar codes are no sign of a typo
        if hint or len(absent) == len(labels):
            lacks = (
                f"none of {listing([name, *also])} has {label!r}; they hold"
                if also
                else f"column {name!r} has no {label!r}; it holds"
            )
            with concerning(name):
                raise InputError(f"{where}: {lacks} {listing(levels)}.{hint}")
    return [f"{where} lists {listing(absent)}, which no row has."]


def read_weights(table: Table, name: str | None, encoding: Encoding) -> Numbers | None:
    if name is None:
        return None
    weights = encoding.read_numbers(table, name)
    if (negative := weights.values < 0).any():
        raise InputError(f"{table.origin}: the weights in {name!r} are negative in {negative.sum():,} rows.")
    return weights


def mean_one(weights: Floats) -> Floats:
    return np.asarray(weights / weights.mean())


def check_target_labels(table: Table, data: Data) -> None:
    """Refuses a `positive` or `negative` that looks misspelt."""
    if data.negative is not None and data.target not in data.merge:
        table.notes += check_labels(table, data.target, data.positives, "data.positive")
        table.notes += check_labels(table, data.target, data.negative, "data.negative")


def is_labelled(table: Table, data: Data) -> Bools:
    """False in each row that has a label besides those of `positive` and `negative`, if `negative` is set."""
    if data.negative is None:
        return np.ones(table.rows, bool)
    outcome = Encoding.of(data).read_levels(table, data.target)
    return outcome.among([*data.positives, *data.negative]) | ~outcome.present


def coded_target(outcome: Column, data: Data, model: ModelSettings) -> Floats:
    signed = model.target_coding == "-1/+1"
    if isinstance(outcome, Numbers):
        if (signed or model.kind == "logistic") and not np.isin(outcome.values, (0, 1)).all():
            raise InputError(f"Target {outcome.name!r} is not 0 or 1. Set `positive` to the label that counts as 1.")
        return 2 * outcome.values - 1 if signed else outcome.values
    labels = f"Target {outcome.name!r} has the labels {listing(outcome.levels)}"
    hit = outcome.among(data.positives)
    others = len(np.unique(outcome.codes[~hit]))
    if data.positive is None and others <= 2:
        raise InputError(f"{labels}. Set `positive` to the one that counts as 1.")
    if others == 2 and not hit.any() and data.negative is None:
        raise InputError(f"{labels}; `positive` is {data.positive!r}.{suggestion(data.positives[0], outcome.levels)}")
    if others > 1 and data.negative is None:
        raise InputError(
            f"{labels}, and only two are allowed. List those that count as 1 in `positive` and as 0 in `negative`, "
            "or correct them."
        )
    return np.where(hit, 1.0, -1.0 if signed else 0.0)


@dataclass(frozen=True)
class Picked:
    """A few columns of a table, in the rows that have them all, for the commands that train nothing."""

    selection: RowSelection
    columns: dict[str, Column]
    weights: Floats | None

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns, indexed by the rows' numbers in the table."""
        positions = self.selection.positions
        return as_frame([self.columns[name] for name in names], len(positions)).set_axis(pd.Index(positions))


def pick(
    selection: RowSelection,
    encoding: Encoding,
    *,
    strict: Sequence[str],
    others: Sequence[str],
    weights: str | None = None,
) -> Picked:
    """Narrows the selection to the rows that have these columns. In a `strict` one, a missing value is no level."""
    eligible = selection.eligible_table()
    columns = {name: encoding.read_control(eligible, name) for name in others}
    columns |= {name: encoding.read_strictly(eligible, name) for name in strict}
    weighting = read_weights(eligible, weights, encoding)
    used = selection.keep_complete(list(columns.values()), weighting)
    taken = {name: column.take(used) for name, column in columns.items()}
    return Picked(selection, taken, mean_one(weighting.values[used]) if weighting else None)


def release_cells(table: Table, scenario: Scenario) -> None:
    """Keeps only the columns that a job still reads after its rows are chosen."""
    if scenario.files:  # the file review quotes cells
        return
    table.release_all_but([*scenario.further_scores, *scenario.segment_columns])
