"""ML's own file, in the order of Comp's keys."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._design.encoding import Encoding
from .._design.frames import pick
from .._design.matrix import DesignMatrix
from .._design.model import check_cut_off
from .._design.reviewed import Reviewed, contribution_names, read_review
from .._design.sample import Sample, hold_out, separate_sample, whole_sample
from .._design.selection import RowSelection, losses
from .._design.target import outcome_labels
from .._protocol import messages as m
from .._scenario.settings import Scenario
from .._stats.figures import require_dividing
from .._tables.columns import Column, as_frame
from .._tables.names import match_key
from .._tables.table import Table
from .._types import Bools, Floats, Ints
from .privacy.cells import Pooling, refuse_lopsided, refuse_names


@dataclass(frozen=True)
class Holdings:
    """Scores are examined on the test rows, if there are any."""

    design: DesignMatrix | None  # for an audit, like the next three
    examined: Sample | None
    unpooled: Sample | None  # the training rows as they were read
    pooling: Pooling | None
    reviewed: Reviewed | None
    scores: pd.DataFrame
    given: pd.DataFrame
    weights: Floats | None
    used: Bools  # among Comp's keys, like the next
    held_out: Bools
    notes: list[str]
    description: m.Matched

    @property
    def features(self) -> dict[str, Column]:
        if self.design:
            return self.design.sample.features
        return self.reviewed.features if self.reviewed else {}


def hold_rows(
    table: Table, positions: Floats, scenario: Scenario, min_cell: int | None, *, trains: bool, trained: Holdings | None
) -> Holdings:
    """`positions` has the row of each of Comp's keys, or NaN. With `trained`, these are the test rows for that."""
    assert scenario.split is not None
    data, encoding = scenario.data, Encoding.of(scenario.data)
    matched = np.flatnonzero(~np.isnan(positions))
    own = table.take(positions[matched].astype(np.int64))
    scores = [encoding.read_strictly(own, name) for name in scenario.split.scores]
    given = [encoding.read_control(own, name) for name in scenario.parity.given]
    design = examined = unpooled = pooling = held_out = reviewed = labels = None
    selection, alone = RowSelection(own), _without_comp(scenario, own)
    if trained and trained.unpooled:
        examined = _pooled(separate_sample(selection, alone, trained.unpooled, [*scores, *given]), trained.pooling)
        rows, weights = examined.positions, examined.weights
    elif trains:
        whole = whole_sample(selection, alone, [*scores, *given])
        unpooled, held_out = hold_out(whole, data.holdout, scenario.parity.seed)
        pooling = _screen(unpooled.features, data.target, unpooled.target, min_cell)
        design = _design_of(_pooled(unpooled, pooling), alone)
        check_cut_off(scenario, design)
        examined = _pooled(held_out, pooling) if held_out else design.sample
        rows, weights = examined.positions, examined.weights
        labels = outcome_labels(own, data, encoding, binary=design.binary)
    elif scenario.review:
        reviewed = read_review(selection, alone, [*scores, *given])
        require_dividing(scenario.parity.cut_off, reviewed.score)
        pooling = _screen(reviewed.features, scenario.review.score, reviewed.score, min_cell)
        reviewed = replace(reviewed, features=pooling.applied(reviewed.features)) if pooling else reviewed
        rows, weights = selection.positions, reviewed.weights
        labels = outcome_labels(own, data, encoding, binary=reviewed.binary)
    else:
        strict, others = scenario.split.scores, scenario.parity.given
        picked = pick(own, encoding, strict=strict, others=others, only=data.only, weights=data.weights)
        selection, weights = picked.selection, picked.weights
        rows = selection.positions
    score_frame, given_frame = (as_frame([column.take(rows) for column in each], len(rows)) for each in (scores, given))
    refuse_names((), given_frame)

    def among_keys(chosen: Bools | Ints) -> Bools:
        found = np.zeros(len(positions), bool)
        found[matched[chosen]] = True
        return found

    used, aside = among_keys(selection.used), among_keys(held_out.positions if held_out else rows[:0])
    outcomes = losses(labels, selection.eligible, selection.used) if labels else []
    description = m.Matched(
        rows=table.rows,
        matched=len(matched),
        used=np.packbits(used).tobytes(),
        filtered=np.packbits(among_keys(~selection.eligible)).tobytes(),
        held_out=np.packbits(aside).tobytes(),
        reasons=selection.reasons,
        missing=selection.missing,
        outcomes=tuple(each for each in outcomes if each[1] >= (min_cell or 2)),  # one row's label is its cell
        digest=table.digest,
        notes=(),
        own=_describe(design) if design else None,
    )
    notes = [*table.notes, *own.notes, *(design.notes if design else []), *(pooling.notes if pooling else [])]
    design = trained.design if trained else design
    return Holdings(
        design,
        examined,
        unpooled,
        pooling,
        reviewed,
        score_frame,
        given_frame,
        weights,
        used,
        aside,
        notes,
        description,
    )


def _screen(features: dict[str, Column], name: str, outcome: Floats, min_cell: int | None) -> Pooling | None:
    refuse_names(features.values(), pd.DataFrame())
    if min_cell is None:
        return None
    refuse_lopsided(name, outcome, min_cell)
    return Pooling(features, min_cell)


def _pooled(sample: Sample, pooling: Pooling | None) -> Sample:
    return replace(sample, features=pooling.applied(sample.features)) if pooling else sample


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
