"""The rows of a review: an existing score, with the columns that may drive it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._errors import InputError
from .._scenario.settings import ModelSettings, Scenario
from .._tables.columns import Column, Levels, as_frame, as_series
from .._tables.names import match_key
from .._tables.table import Table
from .._types import Floats, Ints
from .encoding import Encoding
from .sample import check_merges, feature_names, is_constant, read_challengers, suspected_codes
from .selection import RowSelection, mean_one, read_weights
from .target import coded_target, keep_labelled


@dataclass(frozen=True)
class Reviewed:
    score: Floats
    features: dict[str, Column]
    contributions: dict[str, Floats]  # by feature, if the table has them
    sensitive: dict[str, Column]
    given: pd.DataFrame
    weights: Floats | None
    target: Floats | None  # NaN where it is not known, as for a denied applicant
    binary: bool
    challengers: dict[str, Floats]
    date_formats: dict[str, str]


def read_review(selection: RowSelection, scenario: Scenario, required: Sequence[Column] = ()) -> Reviewed:
    """Nothing is fitted, so a gap in a feature or in the target loses no row."""
    assert scenario.review is not None
    data, encoding = scenario.data, Encoding.of(scenario.data)
    check_merges(selection.source, data.merge, encoding)
    selection.keep_only(data.only)
    keep_labelled(selection, data, encoding, check=True)
    table = selection.eligible_table()
    score = encoding.read_strictly(table, scenario.review.score, categorical=False)
    parts = [encoding.read_strictly(table, name, categorical=False) for name in contribution_names(table, scenario)]
    sensitive = {name: encoding.read(table, name) for name in data.sensitive}
    weights = read_weights(table, data.weights, encoding)
    others = [column.take(selection.eligible) for column in required]
    used = selection.keep_complete([score, *parts, *sensitive.values(), *others], weights)
    sensitive = {name: column.take(used) for name, column in sensitive.items()}
    for column in (score.take(used), *sensitive.values()):
        if is_constant(column):
            raise InputError(f"Column {column.name!r} has one value in all {used.sum():,} complete rows.")
    table.notes += suspected_codes(sensitive.values())
    features = _features(table, scenario, [part.name for part in parts], np.flatnonzero(used))
    spelling = {match_key(name): name for name in features}
    contributions = {}
    for part in parts:
        name = part.name[len(scenario.review.contributions or "") :]
        contributions[spelling.get(match_key(name), name)] = as_series(part).to_numpy(float)[used]
    given = as_frame([encoding.read_control(table, name) for name in scenario.parity.given], table.rows)
    target, binary = _target(table, scenario) if data.target else (None, False)
    return Reviewed(
        score=as_series(score).to_numpy(float)[used],
        features=features,
        contributions=contributions,
        sensitive=sensitive,
        given=given[used].reset_index(drop=True),
        weights=mean_one(weights.values[used]) if weights else None,
        target=None if target is None else target[used],
        binary=binary,
        challengers=read_challengers(table, scenario, used),
        date_formats=encoding.formats_in(table, features),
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
    assert scenario.review is not None
    encoding = replace(Encoding.of(scenario.data), gaps_as_level=True)
    roles = [scenario.review.score, *contributions, *scenario.challengers]
    if scenario.split:
        roles += [scenario.split.key, *scenario.split.scores]
    features = {}
    for name in feature_names(table, scenario.data, encoding, roles):
        column = encoding.read(table, name).take(rows)
        if is_constant(column):
            table.notes.append(f"{name!r} is left out: it is constant.")
        elif isinstance(column, Levels) and 2 * len(column.levels) > len(rows):
            table.notes.append(f"{name!r} is left out: most of its levels name single rows, as an id's do.")
        else:
            features[name] = column
    return features


def _target(table: Table, scenario: Scenario) -> tuple[Floats, bool]:
    outcome = Encoding.of(scenario.data).read_strictly(table, scenario.data.target)
    known = outcome.present
    target = np.full(table.rows, np.nan)
    target[known] = coded_target(outcome.take(known), scenario.model_copy(update={"model": ModelSettings()}))
    return target, bool(np.isin(target[known], (0, 1)).all())
