"""The sensitive columns as an audit adds them to its models, in the rows that the holder named."""

from dataclasses import replace

import numpy as np

from .._design.design import REST
from .._design.rare import with_stand_in
from .._errors import InputError
from .._evidence.comp.grouping import label_of_code
from .._evidence.comp.groups import Groups, hosts_of
from .._scenario.settings import Scenario
from .._tables.columns import Column, Levels, Numbers, Shares, fill_of
from .._types import Ints
from .choice import ChosenRows

_FEW_FOR_SEPARATION = 100  # fewer rows may well have one outcome by chance


def audited_columns(rows: ChosenRows, scenario: Scenario) -> dict[str, Column]:
    """Each feature's column, and under `REST` the indicator of the rows that have no group, if those need one.

    Such rows are in every feature's baseline. No term rests on fewer rows than the floor.
    """
    training = rows.training
    places = training.layout.places_among(np.arange(len(next(iter(rows.sensitive.values())).present)))
    columns = {
        name: _placed(_joined(column, training.features[name]), places) for name, column in rows.sensitive.items()
    }
    would_separate = scenario.model.kind == "logistic" and not rows.rest_has_both_outcomes
    if training.rest >= max(rows.floor, _FEW_FOR_SEPARATION * would_separate):
        columns[REST] = Levels(REST, (places < 0).astype(np.int64), ("no", "yes"))
    return columns


def _joined(column: Column, groups: Groups) -> Column:
    """The column without the levels or codes that few rows have, or none."""
    hosts = hosts_of(groups.names, groups.sizes, groups.floor)  # a crossed feature's are still apart
    shown = list(dict.fromkeys(hosts.get(name, name) for name in groups.names))
    is_quantity = isinstance(column, Numbers) and len(np.unique(column.quantities)) > 2
    if len(shown) < 2 and not is_quantity:
        raise InputError(f"Column {column.name!r} has one value in all but a few rows, which a model would describe.")
    if isinstance(column, Numbers):
        codes = [code for code in (column.states.levels if column.states else ()) if label_of_code(code) in shown]
        return with_stand_in(column, codes, fill_of(column))
    hosts |= groups.joined
    merged: dict[str, list[str]] = {}
    for level in column.levels:
        group = hosts.get(level, level)
        merged.setdefault(group if group in shown else shown[0], []).append(level)  # no used row has any other
    return column.merged(merged)


def _placed(column: Column, places: Ints) -> Column:
    """The column at these places. At −1 it has no level, or else the mean."""
    if isinstance(column, Numbers):
        states = column.states and replace(column.states, codes=np.append(column.states.codes, -1)[places])
        return Numbers(column.name, np.append(column.values, fill_of(column))[places], states)
    placed = replace(column, codes=np.append(column.codes, -1)[places])
    if isinstance(placed, Shares):
        return replace(placed, values=np.pad(placed.values, [(0, 1), (0, 0)])[places])
    return placed
