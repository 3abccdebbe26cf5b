"""Comparative file review: each group's files that were treated worst, matched to files of the reference."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, get_args

import numpy as np
import pandas as pd

from .._errors import InputError, listing
from .._holder import HeldRows
from .._records.evidence import Evaluation
from .._report.spreadsheet import MatchedFiles
from .._rows.encoding import Encoding
from .._rows.groups import Grouping, Groups
from .._rows.reviewed import read_score
from .._rows.roles import ControlColumns
from .._rows.selection import RowSelection, in_range, read_weights
from .._scenario.policy import Conclusion
from .._scenario.settings import FileReview, Scenario
from .._stats.figures import approvals
from .._stats.pairs import SHARE_OF_SIZE, Likeness, Matcher, Profiles, Quantity, Ranking
from .._tables.columns import Column, Numbers, as_series
from .._tables.table import Table
from .._types import Bools, Floats, Ints

_LEAST_SHARE = 0.8  # of membership, for a file to count as a group's
_PAIR_COLUMNS = ["sensitive", "group", "reference", "row", "match", "distance"]
_FOR_REVIEWER = ["reviewer", "explanation", "conclusion"]
_DISTANCE = (
    "The nearest match is taken. The squared distance is the squared difference in the fit, plus the mean squared "
    "difference in the controls that may differ. The fit is in standard deviations, a number is in interquartile "
    "ranges of its real values, and another level counts as 1."
)
_ORDER = (
    "A file with no match is passed over. A match is used once for each sensitive feature, and the smallest group "
    "chooses first. Non-answers and groups with too few rows get no pairs."
)
_CAUTION = (
    "This workbook names people. The pairs are the most extreme, and fair lending yields some too: each is a "
    "question for a reviewer, and not a finding."
)


class FileReviewer:
    """Making one reads the files' columns, and refuses bad ids and settings."""

    def __init__(self, held: HeldRows, scenario: Scenario, settings: FileReview) -> None:
        self._scenario, self._settings = scenario, settings
        selection, encoding = held.files[0], Encoding.of(scenario.data)
        table, used = selection.eligible_table(), np.flatnonzero(selection.used[selection.eligible])
        ids = _read_ids(table.take(used), settings.id, scenario) if settings.id else selection.positions + 1
        exact = [encoding.read(table, name, categorical=True).take(used) for name in settings.exact]
        read = ControlColumns.of(held.given, scenario.parity)
        controls = pd.concat([read.given, read.absorbed], axis=1)
        needed = [column.take(used) for column in _real_controls(table, scenario)]
        complete = np.logical_and.reduce([column.present for column in (*needed, *exact)])
        if not complete.any():
            raise InputError(f"[files]: no row of {table.origin} has every control and every column of files.exact.")
        by_id = np.argsort(ids, kind="stable")  # so that ties fall alike however the table is sorted
        self._rows = rows = by_id[complete[by_id]]  # among the review's rows
        self._positions = selection.positions[rows]
        self._incomplete = len(used) - len(rows)
        self._ids = np.array([str(each) for each in ids[rows]], object)
        self._profiles = Profiles.of(controls.iloc[rows])
        self._likeness, self._tolerances = _likeness(
            [column.take(rows) for column in needed], [column.take(rows) for column in exact], scenario, settings
        )
        self._score = read_score(table, scenario).values[used[rows]]
        weights = read_weights(table, scenario.data.weights, encoding)
        self._weights = weights.values[used[rows]] if weights else np.ones(len(rows))
        self._shown = {name: cells.iloc[used[rows]] for name, cells in _shown_columns(table, scenario, settings)}

    def match(self, review: Evaluation, grouping: Grouping) -> MatchedFiles:
        cut_off = None if self._scenario.pricing else review.cut_off
        fitted, ranking = self._rank(cut_off)
        pairs: list[tuple[str, str, str, int, int, float]] = []
        counts: list[dict[str, str | int]] = []
        for name, found in review.sensitive.items():
            reference = next((group.group for group in found.groups if group.reference), "")
            matcher = Matcher(self._likeness, fitted, ranking, self._members(grouping.features[name], reference))
            judged = [group for group in found.groups if group.is_judged and not group.reference]
            for group in sorted(judged, key=lambda group: group.size):
                members = self._members(grouping.features[name], group.group)
                matched = list(islice(matcher.pairs(members), self._settings.pairs))
                pairs += [(name, group.group, reference, *pair) for pair in matched]
                counts.append(
                    {
                        "Sensitive feature": name,
                        "Group": group.group,
                        "Reference": reference,
                        "Files": int(members.sum()),
                        "Questioned": int((members & ranking.questioned).sum()),
                        "Pairs wanted": self._settings.pairs,
                        "Pairs found": len(matched),
                    }
                )
        shares = [name for name, groups in grouping.features.items() if groups.membership.probabilistic]
        table = self._side_by_side(pd.DataFrame(pairs, columns=_PAIR_COLUMNS), fitted)
        return MatchedFiles(table, counts, dict(self._method(cut_off, shares)))

    def _rank(self, cut_off: float | None) -> tuple[Floats, Ranking]:
        favourable = self._scenario.parity.favourable
        if cut_off is not None:
            approved = approvals(self._score, cut_off, favourable)
            fitted = self._profiles.fit(approved, self._weights)
            return fitted, Ranking.of_decisions(approved, fitted)
        fitted = self._profiles.fit(self._score, self._weights)
        sign = 1 if favourable == "low" else -1
        return fitted, Ranking.of_prices(sign * self._score, sign * fitted)

    def _members(self, groups: Groups, group: str) -> Bools:
        shares = groups.matrix(groups.mixing[:, groups.names.index(group)])
        return np.asarray(shares[self._positions].round(9) >= _LEAST_SHARE)

    def _side_by_side(self, pairs: pd.DataFrame, fitted: Floats) -> pd.DataFrame:
        """A row for each pair, with each value of the questioned file beside its match's."""
        rows: Ints = pairs["row"].to_numpy(np.int64)
        matches: Ints = pairs["match"].to_numpy(np.int64)
        columns: dict[str, Any] = {name: pairs[name] for name in ("sensitive", "group", "reference")}
        recorded = {(each.id, each.matched_id): each.model_dump() for each in self._settings.conclusions}
        said = [recorded.get(ids, {}) for ids in zip(self._ids[rows], self._ids[matches], strict=True)]
        last: dict[str, Any] = {"distance": pairs["distance"].astype(float)}
        last |= {name: pd.Series([each.get(name, "") for each in said], dtype=str) for name in _FOR_REVIEWER}
        shown = [(name, cells.to_numpy()) for name, cells in self._shown.items()]
        for name, values in [("id", self._ids), ("fit", fitted), *shown]:
            while {name, f"matched_{name}"} & {*columns, *last}:
                name += " (column)"
            columns[name], columns[f"matched_{name}"] = values[rows], values[matches]
        return pd.DataFrame(columns | last)

    def _method(self, cut_off: float | None, shares: list[str]) -> Iterator[tuple[str, str]]:
        scenario, exact = self._scenario, self._settings.exact
        assert scenario.review is not None
        score, is_high = scenario.review.score, scenario.parity.favourable == "high"
        fitted = score if cut_off is None else "approval (1) or denial (0)"
        fitted = "the event (0) or its absence (1)" if scenario.event else fitted
        squares = "weighted least squares" if scenario.data.weights else "least squares"
        yield "Fit", f"The fit is of {fitted} on {', '.join(scenario.parity.held_equal)}, by {squares}, without groups."
        if cut_off is None:
            beyond, better = ("below", "higher") if is_high else ("above", "lower")
            yield "Questioned", f"Each group's files whose {score} is {beyond} the fit are taken, furthest first."
            match = f"A match is a file of the reference whose {score} is {better}, and not {beyond} its fit."
            yield "Match", f"{match} Its fit is no {better} than the questioned file's."
        elif scenario.event:
            yield "Questioned", "Each group's files that had the event are taken, from the highest fit down."
            yield "Match", "A match is a file of the reference that did not have it, and whose fit is no higher."
        else:
            if not scenario.review.approved:
                yield "Approval", f"A file is approved if {score} is {'at least' if is_high else 'below'} {cut_off}."
            yield "Questioned", "Each group's denials are taken, from the highest fit down."
            yield "Match", "A match is an approved file of the reference whose fit is no higher."
        if exact:
            yield "Equal", f"The two files are equal on {', '.join(exact)}."
        for name, tolerance in self._tolerances.items():
            yield f"Within: {name}", tolerance
        if not self._settings.id:
            yield "Ids", "An id is a row's number in the table, where the first row under the header is 1."
        yield "Distance", _DISTANCE
        yield "Order", _ORDER
        if shares:
            yield "Shares", f"By {', '.join(shares)}, a file is a group's if its share is at least {_LEAST_SHARE}."
        if self._incomplete:
            yield "Left out", f"Files that lack a control or a column of files.exact: {self._incomplete:,}."
        yield "Caution", _CAUTION


def conclusion_notes(files: MatchedFiles) -> list[str]:
    """The counts of the reviewers' conclusions, if there are any. They name no file and no group."""
    counts = Counter(filter(None, files.pairs["conclusion"]))
    kinds = ", ".join(f"{counts[kind]:,} {kind}" for kind in get_args(Conclusion) if counts[kind])
    note = f"Matched pairs with a reviewer's conclusion: {counts.total():,} of {len(files.pairs):,} ({kinds})."
    return [note] if counts else []


def overridden_files(table: Table, scenario: Scenario) -> pd.DataFrame:
    """The files that passed and were denied, and then those that did not pass and were approved, furthest first."""
    data, overrides, files = scenario.data, scenario.overrides, scenario.files or FileReview()
    assert overrides is not None
    selection = RowSelection(table)
    selection.filter(data, data.filtered_columns, check=False)
    table = selection.eligible_table()
    result = read_score(table, scenario).values
    worst, best = sorted([np.nanmin(result), np.nanmax(result)], reverse=scenario.parity.favourable == "low")
    (denied, passing), (_, failing) = overrides.sides().items()
    kinds = np.select(
        [
            in_range(table, overrides.score, side, data) & (result == each)
            for side, each in ((passing, worst), (failing, best))
        ],
        [denied, "exception granted"],
        "",
    )
    rows = np.flatnonzero(kinds != "")
    scores = as_series(table.column(overrides.score, Encoding.of(data).no_quantity(overrides.score))).to_numpy(float)
    rows = rows[np.lexsort([-np.abs(scores[rows] - overrides.cut_off), kinds[rows]])]
    named_by = files.id or data.id
    ids = table.raw(named_by).to_numpy()[rows] if named_by else selection.positions[rows] + 1
    stated = [name for name in (*data.sensitive, *data.parts, *data.share_columns) if name in table]
    shown = _shown_columns(table, scenario, FileReview(show=[overrides.score, *stated, *files.show]))
    columns = [
        ("override", kinds[rows]),
        ("id", list(map(str, ids))),
        *((name, cells.to_numpy()[rows]) for name, cells in shown),
    ]
    columns += [(name, np.full(len(rows), "")) for name in _FOR_REVIEWER]
    return pd.concat([pd.Series(values, name=name, dtype=object) for name, values in columns], axis=1)


def _real_controls(table: Table, scenario: Scenario) -> Iterator[Column]:
    """The controls without their bins, in which two far values would be equal."""
    encoding, parity = Encoding.of(scenario.data), scenario.parity
    unbinned = replace(
        encoding, bins={}, categorical=[name for name in encoding.categorical if name not in encoding.bins]
    )
    for name in parity.held_equal:
        if name in parity.given or name in encoding.bins:
            yield unbinned.read_control(table, name)
        else:
            yield encoding.read(table, name, categorical=True)


def _likeness(
    controls: list[Column], exact: list[Column], scenario: Scenario, settings: FileReview
) -> tuple[Likeness, dict[str, str]]:
    """What makes two files alike, and each control's tolerance in words."""
    names = scenario.parity.held_equal
    if unknown := [name for name in settings.within if name not in names]:
        raise InputError(f"files.within: {unknown[0]!r} is no control. The controls are {listing(names)}.")
    quantities, loose, words = [], [], {}
    equal = [pd.factorize(as_series(column))[0] for column in exact]
    equal += [column.states.codes for column in (*controls, *exact) if isinstance(column, Numbers) and column.states]
    for name, column in zip(names, controls, strict=True):
        within = 0 if name in settings.exact else settings.within.get(name)
        words[name] = "The two files are equal."
        if isinstance(column, Numbers):
            quantities.append(quantity := Quantity.of(column.values, within))
            if quantity.within:
                relative = f", and by at most {100 * SHARE_OF_SIZE:g} % of the larger" if quantity.is_relative else ""
                words[name] = f"The two files differ by at most {quantity.within:,.15g}{relative}."
        elif (name not in scenario.parity.given) if within is None else within >= 1:
            loose.append(column.codes)
            words[name] = "The two files may differ."
        else:
            equal.append(column.codes)
            if scenario.data.merge.get(name):
                words[name] = "The two files are equal, or in levels that data.merge joins."
    return Likeness(quantities, equal, loose, len(controls[0].present)), words


def _read_ids(table: Table, name: str, scenario: Scenario) -> "np.ndarray[Any, Any]":
    """Each row's id as text, in the table's own spelling."""
    try:
        keys = table.positions_by_key(name, scenario.data.missing).index
    except InputError as error:
        raise InputError(f"files.id: {error}") from error
    if lacking := table.rows - len(keys):
        raise InputError(
            f"files.id: {table.origin} has no {name!r} in {lacking:,} of the reviewed rows. Each row needs its own."
        )
    return np.array(
        [cell if isinstance(cell, str) else key for cell, key in zip(table.raw(name), keys, strict=True)], object
    )


def _shown_columns(table: Table, scenario: Scenario, settings: FileReview) -> Iterator[tuple[str, "pd.Series[Any]"]]:
    """The result, the controls and files.show as a file has them: with its own codes and dates, and not in bins."""
    assert scenario.review is not None
    data, review = scenario.data, scenario.review
    decisions = review.columns if review.has_labels else []
    needed = [*review.columns, *scenario.parity.held_equal, *settings.exact]
    labels = {*decisions, *scenario.parity.absorb, *settings.exact, *data.declared_categorical}
    labels |= {name for name in settings.show if name not in needed and _is_shown_as_text(table, name)}
    for name in dict.fromkeys([*needed, *settings.show]):
        column = table.column(name, Encoding.of(data).no_quantity(name), categorical=name in labels or None)
        cells = as_series(column).astype(float if isinstance(column, Numbers) else object)
        if not column.present.all():
            cells = cells.astype(object).where(
                column.present, as_series(table.column(name, categorical=True)).astype(object)
            )
        yield name, cells


def _is_shown_as_text(table: Table, name: str) -> bool:
    """Whether a column of files.show has words among its numbers, or digits that a number would lose."""
    try:
        cells = table.raw(name).dropna().astype(str).str.strip()
    except InputError as error:
        raise InputError(f"files.show: {error}") from error
    try:
        table.column(name)
    except InputError:
        return True
    return bool(cells.str.fullmatch(r"0\d+|\d{16,}").any())
