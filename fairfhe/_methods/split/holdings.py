"""ML's own file, in the order of Comp's keys."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._data.columns import Column, as_frame
from ..._data.encoding import Encoding
from ..._data.frames import pick
from ..._data.ids import refuse_respelt
from ..._data.matrix import DesignMatrix
from ..._data.model import check_cut_off
from ..._data.names import match_key
from ..._data.reviewed import Reviewed, contribution_names, read_review
from ..._data.sample import Sample, hold_out, separate_sample, whole_sample
from ..._data.scenario import Scenario
from ..._data.selection import RowSelection, losses
from ..._data.table import Table
from ..._data.target import outcome_labels
from ..._errors import InputError
from ..._protocol import messages as m
from ..._types import Bools, Floats, Ints
from ...parity._groups import require_dividing

_MOST_NOTES = 1000


@dataclass(frozen=True)
class Holdings:
    """Scores are examined on the held-out rows, if there are any."""

    design: DesignMatrix | None  # for an audit, like the next
    examined: Sample | None
    reviewed: Reviewed | None
    scores: pd.DataFrame
    given: pd.DataFrame
    weights: Floats | None
    description: m.Matched

    @property
    def features(self) -> dict[str, Column]:
        if self.design:
            return self.design.sample.features
        return self.reviewed.features if self.reviewed else {}


def match_rows(
    table: Table, ids: Sequence[str], scenario: Scenario, *, trains: bool, trained: DesignMatrix | None = None
) -> Holdings:
    """With `trained`, these are the test rows for that design."""
    assert scenario.split is not None
    data, encoding = scenario.data, Encoding.of(scenario.data)
    by_key = table.positions_by_key(scenario.split.key, data.missing)
    refuse_respelt(set(by_key.index), set(ids), table.origin)
    positions = by_key.reindex(list(ids)).to_numpy(float)
    matched = np.flatnonzero(~np.isnan(positions))  # among Comp's keys
    if not len(matched):
        raise InputError(f"no key in {table.origin} matches one of Comp's.")
    own = table.take(positions[matched].astype(np.int64))
    scores = [encoding.read_strictly(own, name) for name in scenario.split.scores]
    given = [encoding.read_control(own, name) for name in scenario.parity.given]
    design = examined = held_out = reviewed = labels = None
    selection, alone = RowSelection(own), _without_comp(scenario, own)
    if trained:
        examined = separate_sample(selection, alone, trained.sample, [*scores, *given])
        rows, weights = examined.positions, examined.weights
    elif trains:
        whole = whole_sample(selection, alone, [*scores, *given])
        training, held_out = hold_out(whole, data.holdout, scenario.parity.seed)
        design = _design_of(training, alone)
        check_cut_off(scenario, design)
        examined = held_out or training
        rows, weights = examined.positions, examined.weights
        labels = outcome_labels(own, data, encoding, binary=design.binary)
    elif scenario.review:
        reviewed = read_review(selection, alone, [*scores, *given])
        require_dividing(scenario.parity.cut_off, reviewed.score)
        rows, weights = selection.positions, reviewed.weights
        labels = outcome_labels(own, data, encoding, binary=reviewed.binary)
    else:
        strict, others = scenario.split.scores, scenario.parity.given
        picked = pick(own, encoding, strict=strict, others=others, only=data.only, weights=data.weights)
        selection, weights = picked.selection, picked.weights
        rows = selection.positions

    def bits(chosen: Bools | Ints) -> bytes:
        among_ids = np.zeros(len(ids), bool)
        among_ids[matched[chosen]] = True
        return np.packbits(among_ids).tobytes()

    description = m.Matched(
        rows=table.rows,
        matched=len(matched),
        used=bits(selection.used),
        filtered=bits(~selection.eligible),
        held_out=bits(held_out.positions if held_out else rows[:0]),
        reasons=selection.reasons,
        missing=selection.missing,
        outcomes=tuple(losses(labels, selection.eligible, selection.used)) if labels else (),
        digest=table.digest,
        notes=tuple([*table.notes, *own.notes, *(design.notes if design else [])][:_MOST_NOTES]),
        own=_describe(design) if design else None,
    )
    score_frame, given_frame = (as_frame([column.take(rows) for column in each], len(rows)) for each in (scores, given))
    return Holdings(design or trained, examined, reviewed, score_frame, given_frame, weights, description)


def _design_of(training: Sample, scenario: Scenario) -> DesignMatrix:
    """With a linear model's columns, whatever the kind: their cosines serve every split audit."""
    linear = scenario.model.model_copy(update={"kind": "linear", "ridge": 0.0})
    design = DesignMatrix(training, scenario.model_copy(update={"model": linear}))
    if scenario.model.kind == "logistic":
        design.target = None  # its coefficients are in log-odds, not in the target's unit
    return design


def _without_comp(scenario: Scenario, table: Table) -> Scenario:
    """As if ML's file were the whole table, and had no sensitive feature."""
    assert scenario.split is not None
    data = scenario.data
    others = {
        scenario.split.key,
        *scenario.split.scores,
        *scenario.challengers,
        data.target,
        *data.sensitive,
        *table.index_names,
    }
    if scenario.review:
        others |= {scenario.review.score, *contribution_names(table, scenario)}
    other_keys = set(map(match_key, [*others, data.weights or ""]))
    features = data.features or [name for name in table.names if match_key(name) not in other_keys]
    return scenario.model_copy(update={"data": data.without(data.sensitive).model_copy(update={"features": features})})


def as_numbers(values: Floats) -> m.Numbers:
    return tuple(values.tolist())


def _describe(design: DesignMatrix) -> m.OwnTerms:
    return m.OwnTerms(
        terms=tuple((term.name, term.column, term.levels, term.fill) for term in design.terms),
        sources=tuple(design.sources),
        features=tuple(design.features),
        recoded={name: tuple(columns) for name, columns in design.recoded.items()},
        levels=design.levels,
        codes=design.codes,
        date_formats=design.date_formats,
        binary=design.binary,
        centre=as_numbers(design.centre),
        scale=as_numbers(design.scale),
        means=as_numbers(design.means),
        overlap_with_constant=as_numbers(design.overlap_with_constant),
        overlap=tuple(map(as_numbers, design.overlap)),
    )
