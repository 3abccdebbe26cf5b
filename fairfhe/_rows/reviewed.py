"""The rows of a review: an existing score, with the columns that may drive it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._errors import InputError, listing
from .._notes import Code, Note
from .._scenario.data import Data
from .._scenario.settings import ModelSettings, Review, Scenario
from .._tables.columns import Column, Levels, Numbers, match_key
from .._tables.table import Table
from .._types import Floats, Ints
from .encoding import Encoding
from .roles import price_in_its_unit, read_controls, read_unit_costs, require_known_unit
from .sample import feature_names, is_constant, read_challengers
from .selection import (
    NothingToCompare,
    RowSelection,
    check_labels,
    check_target_labels,
    coded_target,
    is_labelled,
    mean_one,
    read_weights,
)
from .terms import check_merges, varies_in_few

_MOST_LABELS = 20  # of a decision


@dataclass(frozen=True)
class Reviewed:
    """The columns of a review, in the rows that it uses."""

    name: str  # of the score's column
    ranks: Ints  # as in a Sample
    score: Floats
    features: dict[str, Column]
    contributions: dict[str, Floats]  # by feature, if the table has them
    given: pd.DataFrame
    weights: Floats | None
    target: Floats | None  # NaN where it is not known, as for a denied applicant
    binary: bool
    is_price: bool
    challengers: dict[str, Floats]
    date_formats: dict[str, str]
    unit_costs: Floats | None  # of a price, times the weights as they were given


def read_review(selection: RowSelection, scenario: Scenario, required: Sequence[str] = ()) -> Reviewed:
    """The rows that have the score, and those that `required` names. They may lack a feature, control or target."""
    assert scenario.review is not None
    data, encoding = scenario.data, Encoding.of(scenario.data)
    check_merges(selection.source, data, data.merge)
    check_target_labels(selection.source, data)
    if scenario.review.approved:
        _keep_decided(selection, scenario.review, encoding)
    if not set(scenario.review.columns) & set(encoding.merge):
        first, *others_named = scenario.review.columns
        for event, labels in scenario.review.events.items():
            selection.source.notes += check_labels(
                selection.source, first, labels, f"review.events.{event}", others_named
            )
    table = selection.eligible_table()
    score = read_score(table, scenario)
    parts = [encoding.read_numbers(table, name) for name in contribution_names(table, scenario)]
    weights = read_weights(table, data.weights, encoding)
    others = [encoding.read_strictly(table, name) for name in required]
    used = selection.keep_complete([score, *parts, *others], weights)
    if is_constant(score.take(used)):
        raise NothingToCompare(f"Column {score.name!r} has one value in all {used.sum():,} complete rows.")
    features = _features(table, scenario, [part.name for part in parts], np.flatnonzero(used))
    spelling = {match_key(name): name for name in features}
    contributions = {}
    for part in parts:
        name = part.name[len(scenario.review.contributions or "") :]
        contributions[spelling.get(match_key(name), name)] = part.values[used]
    target, binary = _target(table, data) if data.target else (None, False)
    values = score.values[used]
    if scenario.pricing:
        require_known_unit(table, score.name, values, scenario.pricing)
    unit_costs = read_unit_costs(table, scenario, used, values)
    if unit_costs is not None and weights:
        unit_costs = unit_costs * weights.values[used]
    return Reviewed(
        name=scenario.review.score,
        ranks=selection.used_ranks,
        score=values,
        features=features,
        contributions=contributions,
        given=read_controls(table, scenario, used),
        weights=mean_one(weights.values[used]) if weights else None,
        target=None if target is None else target[used],
        binary=binary,
        is_price=scenario.pricing is not None,
        challengers=read_challengers(table, scenario, used),
        date_formats=encoding.formats_in(table, features),
        unit_costs=unit_costs,
    )


def read_score(table: Table, scenario: Scenario) -> Numbers:
    """The reviewed score. A decision in words is 1 for approval, 0 for denial, and NaN for any other label.

    An event is 0 where it happened, and 1 where it did not. In a list of columns, an empty cell is no event.
    """
    assert scenario.review is not None
    review, encoding = scenario.review, Encoding.of(scenario.data)
    if review.events:
        columns = [encoding.read_levels(table, name) for name in review.columns]
        happened = np.any([each.among(listed) for each in columns for listed in review.events.values()], axis=0)
        return Numbers(review.score, np.where(columns[0].present | bool(review.any_of), ~happened, np.nan))
    if review.approved:
        labels = encoding.read_levels(table, review.score)
        approved = labels.among(review.approved)
        denied = labels.among(review.denied) if review.denied else labels.present & ~approved
        return Numbers(review.score, np.where(approved | denied, approved, np.nan))
    try:
        score = encoding.read_numbers(table, review.score)
    except InputError as error:
        if review.score not in table or len(levels := encoding.read_levels(table, review.score).levels) > _MOST_LABELS:
            raise
        raise InputError(
            f"{table.origin}: the reviewed column {review.score!r} holds {listing(levels)}. "
            "If it is a decision, list the labels that count as approval in review.approved. "
            "If a word stands for no score, list it in data.missing."
        ) from error
    if scenario.pricing:
        return replace(score, values=price_in_its_unit(table, review.score, score.values, scenario.pricing))
    return score


def _keep_decided(selection: RowSelection, review: Review, encoding: Encoding) -> None:
    table = selection.source
    if review.score not in encoding.merge:
        table.notes += check_labels(table, review.score, review.approved, "review.approved")
        table.notes += check_labels(table, review.score, review.denied, "review.denied")
    labels = encoding.read_levels(table, review.score)
    if review.denied:
        decided = labels.among([*review.approved, *review.denied]) | ~labels.present
        selection.lose(~decided, Note(code=Code.UNDECIDED, column=review.score))
    elif len(others := labels.take(selection.eligible & ~labels.among(review.approved)).levels) > 1:
        raise InputError(
            f"{review.score!r} also holds {listing(others)}. List those that count against in review.denied."
        )


def contribution_names(table: Table, scenario: Scenario) -> list[str]:
    assert scenario.review is not None
    prefix, score = scenario.review.contributions, match_key(scenario.review.score)
    if prefix is None:
        return []
    names = [name for name in table.names if name.casefold().startswith(prefix.casefold()) and match_key(name) != score]
    if not names:
        raise InputError(f"review.contributions: no column of {table.origin} starts with {prefix!r}.")
    return names


def _features(table: Table, scenario: Scenario, contributions: list[str], rows: Ints) -> dict[str, Column]:
    encoding = replace(Encoding.of(scenario.data), missing_as_level=True)
    features = {}
    for name in feature_names(table, scenario, [*scenario.reviewed_columns, *contributions]):
        column = encoding.read(table, name).take(rows)
        if is_constant(column):
            table.notes.append(Note(code=Code.CONSTANT, column=name))
        elif varies_in_few(column, scenario.report.min_cell):  # its part of a gap would tell those rows' groups
            table.notes.append(Note(code=Code.NEARLY_CONSTANT, column=name, count=scenario.report.min_cell))
        elif isinstance(column, Levels) and 2 * len(column.levels) > len(rows):
            table.notes.append(Note(code=Code.NAMES_ROWS, column=name))
        else:
            features[name] = column
    return features


def _target(table: Table, data: Data) -> tuple[Floats, bool]:
    outcome = Encoding.of(data).read_strictly(table, data.target)
    known = outcome.present & is_labelled(table, data)
    target = np.full(table.rows, np.nan)
    target[known] = coded_target(outcome.take(known), data, ModelSettings())
    return target, bool(np.isin(target[known], (0, 1)).all())
