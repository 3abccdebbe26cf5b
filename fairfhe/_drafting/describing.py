"""`fairfhe describe`: ML's table as a catalogue.

The steps that draft a pooled table run here on a copy that has no rare label, so no guess or reason can quote one.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Literal

import numpy as np

from .._errors import InputError, listing
from .._limits import MIN_CELL
from .._tables import vocabulary
from .._tables.columns import Levels, Numbers
from .._tables.table import Table
from .._types import Floats
from . import hmda
from .catalogue import Catalogue, ColumnEntry, MlPart, Request, Review, Role
from .draft import plan_columns, read_columns
from .outcome import is_decision
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan
from .programme import plan_reviews
from .reading import MOST_LEVELS, UNREADABLE, find_named

_FEW_NUMBERS = 12  # so few distinct numbers may be labels
_MOST_REVIEWED = 6  # the columns for which drafts are prepared unasked
_SCORE = "score(card)?|pd|prob|probability|pred|predicted|prediction|risk"
_STEPS = (0, -0.01, 0.01, -0.02, 0.02, -0.05, 0.05)  # by which a bin's edge may move off a rare value


def describe(table: Table, request: Request | None = None, min_cell: int = MIN_CELL) -> Catalogue:
    """The catalogue, with ML's part of the draft for one `request`, or else for all that the columns' names suggest."""
    described = _Described(table, max(min_cell, MIN_CELL), request or Request())
    parts: list[MlPart] = []
    refusals = []
    for wanted in [request] if request else described.likely_requests():
        # Comp may be the one who knows which direction is good.
        for favourable in (wanted.favourable,) if wanted.favourable else (None, "high", "low"):
            try:
                parts = _with_part(parts, described.part(wanted.model_copy(update={"favourable": favourable})))
            except InputError as error:
                refusals.append(error)
    if request and not parts:
        raise refusals[0]
    columns = list(map(described.entry, described.columns))
    return Catalogue(format=1, min_cell=described.floor, columns=columns, hmda_races=described.races, drafts=parts)


def _with_part(parts: list[MlPart], new: MlPart) -> list[MlPart]:
    """The parts with one more, unless it only repeats the last."""
    if parts and parts[-1].model_copy(update={"requests": new.requests}) == new:
        return [*parts[:-1], new.model_copy(update={"requests": [*parts[-1].requests, *new.requests]})]
    return [*parts, new]


def likely_reviewed(columns: Sequence[CandidateColumn]) -> list[str]:
    """The columns that look like a decision, a price or a score, in that order."""
    usable = [column for column in columns if column.column is not None and column.distinct > 1]
    names = [c.name for c in usable if hmda.is_action(c.name)] + [c.name for c in usable if is_decision(c)]
    numbers = [c.name for c in usable if isinstance(c.column, Numbers)]
    names += filter(vocabulary.names_price, numbers)
    names += [c.name for c in usable if c.name in numbers and not c.left_out and vocabulary.mentions(c.name, _SCORE)]
    return list(dict.fromkeys(names))[:_MOST_REVIEWED]


def is_key(table: Table, name: str) -> bool:
    """Whether no two rows share a value of the column."""
    with suppress(InputError):
        return len(table.ids(name, [])[1]) > 0
    return False


class _Described:
    """ML's `file`, and the `table` in which each column's commonest label stands in for its rare ones."""

    def __init__(self, file: Table, floor: int, request: Request) -> None:
        self.file, self.floor = file, floor
        self.races = dict(hmda.race_codes(file)) if hmda.is_lenders_part(file.names) else None
        true = read_columns(file, self.races)
        # With --positive, any number of values may be taken for labels.
        named = [name for name in (request.score, request.target) if name and name in file and request.positive]
        labelled = find_named(file, true, named)
        self.with_rare_labels: list[str] = []
        self.with_rare_codes: list[str] = []
        self.table = self._without_rare_labels([c for c in true if c in labelled or _may_hold_labels(file, c)])
        self.columns = read_columns(self.table, self.races)
        for column, whole in zip(self.columns, true, strict=True):
            self._withhold(column, whole)

    def _without_rare_labels(self, columns: Sequence[CandidateColumn]) -> Table:
        cells = self.file.cells()
        for name in (column.name for column in columns):
            labels = self.file.levels(name)
            counts = np.bincount(labels.codes[labels.present], minlength=1)
            is_rare = labels.present & (counts[labels.codes] < self.floor)
            if not is_rare.any():
                continue
            self.with_rare_labels.append(name)
            if counts.max() < self.floor:
                cells[name] = None
            else:
                rows = np.where(is_rare, np.argmax(labels.codes == counts.argmax()), np.arange(len(cells)))
                cells[name] = cells[name].take(rows).reset_index(drop=True)
        return self.file.with_cells(cells, self.file.digest) if self.with_rare_labels else self.file

    def _withhold(self, column: CandidateColumn, whole: CandidateColumn) -> None:
        """Takes out a column's rare codes, and leaves it out for any reason that only the `whole` file shows."""
        held = self.file.which(column.name, whole.codes) if whole.codes else np.zeros(0)
        rare = [code for place, code in enumerate(whole.codes) if (held == place).sum() < self.floor]
        column.codes, column.is_date = [code for code in column.codes if code not in rare], whole.is_date
        column.basis = column.basis or whole.basis
        if whole.left_out:
            column.left_out = UNREADABLE if whole.is_unreadable else whole.left_out
        elif not all(code.lstrip("-").isdigit() for code in rare):  # a run refuses a word that it is not told of
            column.column, column.left_out = None, "a few of its cells hold a word. Ask ML to empty those cells"
        elif isinstance(whole.column, Levels) and 2 * self._rare_rows(whole.column) > self.file.rows:
            column.left_out = "most of its levels are rare"
        elif column.name in self.with_rare_labels and column.distinct == 1:
            column.left_out = f"only one of its labels has {self.floor} rows"
        if rare:
            self.with_rare_codes.append(column.name)

    def _rare_rows(self, labels: Levels) -> int:
        counts = np.bincount(labels.codes[labels.present])
        return int(counts[counts < self.floor].sum())

    def entry(self, column: CandidateColumn) -> ColumnEntry:
        kind: Literal["numbers", "labels", "dates", "other"] = "dates" if column.is_date else "other"
        labels = []
        if isinstance(column.column, Numbers):
            kind = "numbers"
        elif isinstance(column.column, Levels) and not column.is_date:
            kind, labels = "labels", list(replace(column, merge={}).level_counts())[:MOST_LEVELS]
        unique = is_key(self.file, column.name)
        return ColumnEntry(name=column.name, kind=kind, labels=labels, codes=column.codes, unique=unique)

    def likely_requests(self) -> Iterator[Request]:
        """An audit, a review of each column that looks like a decision, a price or a score, and HMDA's programme."""
        yield Request()
        yield from (Request(score=name) for name in likely_reviewed(self.columns))
        if self.races:
            yield Request(programme=True)

    def part(self, request: Request) -> MlPart:
        options = DraftOptions(request.target, (), request.positive, request.favourable, score=request.score)
        plan, reviews = (
            plan_reviews(self.table, options, self._plan) if request.programme else (self._plan(options), [])
        )
        review = plan.review and vars(plan.review) | {"given": [column.name for column in plan.review.given]}
        return MlPart.model_validate(
            {
                **{key: getattr(plan, key) for key in ("outcome", "weights", "ridge", "approval_rate")},
                "requests": [request],
                "review": review and {key: review[key] for key in Review.model_fields},
                "others": list(map(Role.model_validate, plan.others)),
                "doubts": {doubt: texts for doubt, texts in plan.doubts.items() if texts},
                "reviews": reviews,
            }
        )

    def _plan(self, options: DraftOptions) -> DraftPlan:
        columns = [replace(each, merge=deepcopy(each.merge), codes=list(each.codes)) for each in self.columns]
        plan = plan_columns(self.table, columns, "", options, is_hmda=bool(self.races), ml_file=self.file)
        for column in plan.features:
            if isinstance(column.column, Levels):
                column.summary = f"labels such as {listing(list(column.level_counts())[:4])}"
            else:
                column.summary = "numbers"
                column.bins = self._safe_edges(column) if column.bins else []
        review = plan.review
        judged = [plan.outcome.name, *([*review.only, review.target and review.target.name] if review else [])]
        unnamed = {*self.with_rare_labels, *self.with_rare_codes}
        for doubt, names in ((Doubt.RESULT, judged), (Doubt.FEATURES, [column.name for column in plan.features])):
            if found := [name for name in dict.fromkeys(names) if name and name in unnamed]:
                plan.caution(
                    doubt,
                    f"The draft cannot name the labels or codes of {listing(found, 20)} that under {self.floor} rows "
                    "have, so no setting lists them. Ask ML whether any matters.",
                )
        return plan

    def _safe_edges(self, column: CandidateColumn) -> list[float]:
        """The edges, such that none is the value of a few rows, and no bin has only a few."""
        whole = self.file.column(column.name, _words_in(self.file, column.name), categorical=False)
        assert isinstance(whole, Numbers)
        values, edges = whole.quantities, [-np.inf]
        for edge in column.bins:
            near = (float(f"{edge * (1 + step):.3g}") if step else edge for step in _STEPS)
            edges += [each for each in near if self._is_safe(values, edges[-1], each)][:1]
        return edges[1:]

    def _is_safe(self, values: Floats, previous: float, edge: float) -> bool:
        sides = ((values >= previous) & (values < edge)).sum(), (values >= edge).sum()
        return bool(min(sides) >= self.floor and not 0 < (values == edge).sum() < self.floor)


def _words_in(table: Table, name: str) -> list[str]:
    return read_columns(table.keeping([name]), None)[0].codes


def _may_hold_labels(table: Table, column: CandidateColumn) -> bool:
    if table.is_nested(column.name):
        return False
    is_quantity = isinstance(column.column, Numbers) and column.distinct > _FEW_NUMBERS
    return not is_quantity or hmda.is_action(column.name)
