"""ML's own file, in the order of Comp's keys."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._data.columns import as_frame
from ..._data.ids import refuse_respelt
from ..._data.matrix import DesignMatrix
from ..._data.model import check_cut_off
from ..._data.names import match_key
from ..._data.sample import training_sample
from ..._data.scenario import Scenario
from ..._data.table import Table
from ..._errors import InputError
from ..._protocol import messages as m
from ..._types import Floats

_MOST_NOTES = 1000


@dataclass(frozen=True)
class Holdings:
    scores: pd.DataFrame  # with the given columns
    design: DesignMatrix | None  # None when only scores are tested
    description: m.Matched


def match_rows(table: Table, ids: Sequence[str], scenario: Scenario, *, trains: bool) -> Holdings:
    assert scenario.split is not None
    data = scenario.data
    by_key = table.positions_by_key(scenario.split.key, data.missing)
    refuse_respelt(set(by_key.index), set(ids), table.origin)
    positions = by_key.reindex(list(ids)).to_numpy(float)
    used = np.flatnonzero(~np.isnan(positions))  # among Comp's keys
    matched = len(used)
    if not matched:
        raise InputError(f"no key in {table.origin} matches one of Comp's.")
    own = table.take(positions[used].astype(np.int64))
    names = [*scenario.split.scores, *scenario.parity.given]
    scores = as_frame(own.columns(names, data.missing, data.declared_categorical), own.rows)
    missing = {str(name): count for name, count in scores.isna().sum().items() if count}
    complete = np.flatnonzero(scores.notna().all(axis=1))
    if not len(complete):
        raise InputError(f"{table.origin} has no matched row with every score and every given column.")
    own = own.take(complete)
    design = _encode(own, scenario) if trains else None
    notes = [*table.notes, *own.notes]
    if design:
        complete = complete[design.sample.complete]
        missing |= design.sample.missing
        notes += design.notes
    notes += [f"{name!r} is missing in {count:,} matched rows." for name, count in missing.items()]
    description = m.Matched(
        rows=table.rows,
        matched=matched,
        used=np.packbits(np.isin(np.arange(len(ids)), used[complete])).tobytes(),
        digest=table.digest,
        notes=tuple(notes[:_MOST_NOTES]),
        own=_describe(design) if design else None,
    )
    return Holdings(scores.iloc[complete].reset_index(drop=True), design, description)


def _encode(table: Table, scenario: Scenario) -> DesignMatrix:
    assert scenario.split is not None
    data = scenario.data
    others = {scenario.split.key, *scenario.split.scores, data.target, *data.sensitive, *table.index_names}
    other_keys = set(map(match_key, others))
    features = data.features or [name for name in table.names if match_key(name) not in other_keys]
    own = scenario.model_copy(update={"data": data.without(data.sensitive).model_copy(update={"features": features})})
    design = DesignMatrix(training_sample(table, own), own)
    check_cut_off(scenario, design)
    return design


def as_numbers(values: Floats) -> m.Numbers:
    return tuple(values.tolist())


def _describe(design: DesignMatrix) -> m.OwnTerms:
    return m.OwnTerms(
        terms=tuple((term.name, term.column, term.levels) for term in design.terms),
        sources=tuple(design.sources),
        features=tuple(design.features),
        recoded={name: tuple(columns) for name, columns in design.recoded.items()},
        levels=design.levels,
        binary=design.binary,
        centre=as_numbers(design.centre),
        scale=as_numbers(design.scale),
        means=as_numbers(design.means),
        overlap_with_constant=as_numbers(design.overlap_with_constant),
        overlap=tuple(map(as_numbers, design.overlap)),
    )
