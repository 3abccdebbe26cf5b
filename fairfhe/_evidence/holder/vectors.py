"""A subject as vectors. Their sums by group, with the outline, give every group figure."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from ..._protocol.messages import MOST_CONTROLS, Outline
from ..._stats.arrays import labels, standardised
from ..._stats.figures import row_terms
from ..._types import Bools, Favourable, Floats
from .score import Subject

_FARTHEST = 10  # from the median, in spans of the middle 80 % of the scores
_DEPENDENT = 1e-10  # the share of a control's variance below which it only repeats others


@dataclass(frozen=True)
class Controls:
    """What is given, as it enters a regression: numbers as they are, and levels as indicators."""

    known: Bools  # the rows that have every given column
    basis: Floats  # over those rows; orthonormal under their weights, with the constant first


@dataclass(frozen=True)
class Portrait:
    outline: Outline
    vectors: Floats  # the figures' terms; the parts and their whole; the score's residual and the controls
    controls: Controls | None


def portray(subject: Subject, favourable: Favourable) -> Portrait:
    score = subject.score
    weights = np.ones(len(score)) if subject.weights is None else subject.weights
    terms = row_terms(score, favourable, subject.cut_off, subject.deserving, subject.weights)
    parts = [] if subject.whole is None else [*subject.parts.values(), subject.whole]
    spread = 1.0 if subject.whole is None else _magnitude(float(np.ptp(subject.whole)))
    controls, residual_squares = _controls(subject.given, weights), 0.0
    controlled = 1 + controls.basis.shape[1] if controls else 0
    vectors = np.zeros((len(score), len(terms) + len(parts) + controlled))  # filled in place, as it can be large
    for place, vector in enumerate(chain(terms.values(), (weights * (part - part.mean()) for part in parts))):
        vectors[:, place] = vector
    unit = _magnitude(np.abs(score).max())
    if controls:
        own, basis = weights[controls.known], controls.basis
        residual = score[controls.known] / unit
        residual -= basis @ (basis.T @ (own * residual))
        residual_squares = float(own @ residual**2)
        vectors[controls.known, -controlled:] = own[:, None] * np.column_stack([residual, basis])
    outline = Outline(
        quality=subject.quality,
        training_quality=subject.training_quality,
        cut_off=subject.cut_off,
        figures=tuple(terms),
        parts=None if subject.whole is None else tuple(subject.parts),
        scale=subject.scale,
        spread=spread,
        surrogate_r2=subject.surrogate_r2,
        outlying_rows=_outlying_rows(score),
        controls=controls.basis.shape[1] if controls else 0,
        controlled_rows=int(controls.known.sum()) if controls else 0,
        controlled_weight=float(weights[controls.known].sum()) if controls else 0.0,
        residual_unit=unit,
        residual_squares=residual_squares,
        notes=subject.notes,
    )
    return Portrait(outline, vectors, controls)


def _outlying_rows(score: Floats) -> int:
    """One code such as 9999 among the scores shrinks every standardised difference. A probability is never one."""
    low, middle, high = np.quantile(score, [0.1, 0.5, 0.9])
    if low == high or (score.min() >= 0 and score.max() <= 1):
        return 0
    return int(np.sum(np.abs(score - middle) > _FARTHEST * (high - low)))


def _magnitude(value: float) -> float:
    """The next power of ten. The value itself would be one row's."""
    return float(10 ** np.ceil(np.log10(value or 1.0)))


def _controls(given: pd.DataFrame, weights: Floats) -> Controls | None:
    known = given.notna().all(axis=1).to_numpy()
    if given.empty or not known.any():
        return None
    given, weights = given[known], weights[known]
    levels = [column for _, column in given.items() if not pd.api.types.is_numeric_dtype(column)]
    if given.shape[1] + sum(column.nunique() for column in levels) >= min(MOST_CONTROLS, len(given)):
        return None
    columns = [given.select_dtypes("number").to_numpy(float)]
    for column in levels:
        codes, names = labels(column, "What is given", MOST_CONTROLS)
        columns.append(np.eye(len(names))[codes])
    values = standardised(np.hstack(columns))
    values -= np.average(values, axis=0, weights=weights)
    squares, axes = np.linalg.eigh(values.T @ (weights[:, None] * values))
    kept = squares > _DEPENDENT * weights.sum()
    constant = np.full(len(given), weights.sum() ** -0.5)
    return Controls(known, np.column_stack([constant, values @ (axes[:, kept] / np.sqrt(squares[kept]))]))
