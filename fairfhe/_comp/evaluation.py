"""What a round's model achieves and whom it favours: plain arithmetic on Comp's side."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from .. import parity
from .._data.model import Model
from .._data.names import match_key, setting_for
from .._data.quality import quality
from .._data.sample import Sample
from .._data.scenario import Parity
from .._data.schema import Schema
from .._data.table import Column, Levels, as_series
from .._errors import InputError
from .._types import Bools, Floats
from ..parity._groups import as_records
from .study import Study
from .verdict import significant

_PROTECTED_AGE = 62.0  # Regulation B's "elderly"


def evaluate(model: Model, columns: Sequence[int], study: Study) -> dict[str, Any]:
    sample, design = study.held_out or study.design.sample, study.design
    score = model.score(sample.features, sample.rows)
    positive, settings = None if model.target_coding is None else sample.target == 1, study.scenario.parity
    figures: dict[str, Any] = {"on": "test" if study.held_out else "training", "rows": sample.rows}
    figures |= quality(score, sample.target, model.cut_off) | setting_facts(model, settings)
    figures["sensitive"] = {
        name: _disparity(score, positive, figures["cut_off"], column, design.sample.sensitive[name], settings)
        | {"parity_test": _parity_test(score, column, sample, settings)}
        | {"predicted_r2": predictability(design, columns, design.sensitive[name])}
        for name, column in sample.sensitive.items()
    }
    return figures


def setting_facts(model: Model, settings: Parity) -> dict[str, Any]:
    cut_off = model.cut_off if settings.cut_off is None else settings.cut_off
    return {"cut_off": cut_off, "favourable": settings.favourable, "given": settings.given}


def groups_of(column: Column, training: Column, settings: Parity) -> "pd.Series[Any]":
    """Levels, or two values, as they are. A number is cut as the scenario says: else at 62 or the median."""
    at = setting_for(column.name, settings.cuts)
    if isinstance(column, Levels) or isinstance(training, Levels):
        if at is not None:
            raise InputError(f"Column {column.name!r} holds levels, not numbers, so it cannot be cut at {at:g}.")
        return as_series(column)
    values = training.values
    if at is None and len(np.unique(values)) == 2:
        return as_series(column)
    if at is None and match_key(column.name).endswith("age") and values.min() < _PROTECTED_AGE <= values.max():
        at = _PROTECTED_AGE
    middle = max(float(np.median(values)), float(values[values > values.min()].min()))  # both sides get rows
    return parity.cut(column.values, middle if at is None else at)


def _disparity(
    score: Floats, positive: Bools | None, cut_off: float | None, column: Column, training: Column, settings: Parity
) -> dict[str, Any]:
    high = settings.favourable == "high"
    table = parity.group_figures(
        score,
        groups_of(column, training, settings),
        favourable=settings.favourable,
        cut_off=cut_off,
        deserving=None if positive is None else positive == high,
        reference=setting_for(column.name, settings.reference),
    )
    figures: dict[str, Any] = {"groups": as_records(table.reset_index())}
    if not isinstance(column, Levels) and np.ptp(score) and np.ptp(column.values):
        figures["score_correlation"] = round(float(np.corrcoef(score, column.values)[0, 1]), 4)
    return figures


def check_parity_settings(study: Study) -> None:
    """Tries the groups before any encryption, so that a misspelt reference costs nothing."""
    sample, training, settings = study.held_out or study.design.sample, study.design.sample, study.scenario.parity
    for name, column in sample.sensitive.items():
        _disparity(sample.target, None, None, column, training.sensitive[name], settings)


def _parity_test(score: Floats, column: Column, sample: Sample, settings: Parity) -> dict[str, Any]:
    known = sample.given.notna().all(axis=1).to_numpy()
    given = sample.given[known] if settings.given else None
    try:
        test = parity.rcot(score[known], as_series(column)[known], given, seed=settings.seed)
    except InputError as error:
        return {"statistic": None, "p_value": None, "warnings": [str(error)]}
    return rounded_test(test)


def rounded_test(test: parity.ParityTest) -> dict[str, Any]:
    return asdict(test) | {"statistic": significant(test.statistic, 4), "p_value": significant(test.p_value, 4)}


def predictability(design: Schema, columns: Sequence[int], group: Sequence[int]) -> dict[str, float]:
    """The adjusted R² of each sensitive term on the model's terms, over the training rows."""
    covariance = design.covariance
    chosen = [j for j in columns if design.terms[j].column is not None]
    cross = covariance[np.ix_(chosen, group)]
    weights = np.linalg.lstsq(covariance[np.ix_(chosen, chosen)], cross, rcond=1e-11)[0]
    unexplained = 1 - np.sum(cross * weights, axis=0) / np.diag(covariance)[list(group)]
    adjusted = 1 - unexplained * (design.rows - 1) / max(1, design.rows - len(chosen) - 1)
    return dict(zip(design.names(group), adjusted.round(4).tolist(), strict=True))
