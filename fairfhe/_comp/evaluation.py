"""What a round's model achieves and whom it favours: plain arithmetic on Comp's side."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from .. import parity
from .._data.model import SavedModel, check_cut_off, model_cut_off
from .._data.names import setting_for
from .._data.quality import quality
from .._data.sample import Sample
from .._data.scenario import Parity, Scenario
from .._data.schema import Schema
from .._data.table import Column, Levels, as_series
from .._errors import InputError
from .._types import Bools, Floats
from ..parity._groups import as_records, labelled_figures, row_terms
from ..parity._inputs import standardised
from .study import Study
from .verdict import significant

PROTECTED_AGE = 62.0  # Regulation B's "elderly"
_AGE = re.compile(r"(co)?(app(licant)?|borrower|customer|client|cust|person)?age[ds]?(in)?(years?|yrs?)?")


def evaluate(model: SavedModel, columns: Sequence[int], study: Study) -> dict[str, Any]:
    sample, design = study.held_out or study.design.sample, study.design
    score = model.score(sample.features, sample.rows)
    positive, settings = None if model.target_coding is None else sample.target == 1, study.scenario.parity
    figures: dict[str, Any] = {"on": "test" if study.held_out else "training", "rows": sample.rows}
    figures |= quality(score, sample.target, model.divides_at) | setting_facts(design, study.scenario)
    figures["sensitive"] = {
        name: _disparity(score, positive, figures["cut_off"], column, design.sample.sensitive[name], settings)
        | {"parity_test": _parity_test(score, column, sample, settings)}
        | {"predicted_r2": predictability(design, columns, design.sensitive[name])}
        for name, column in sample.sensitive.items()
    }
    return figures


def setting_facts(design: Schema, scenario: Scenario) -> dict[str, Any]:
    settings = scenario.parity
    return {"cut_off": model_cut_off(scenario, design), "favourable": settings.favourable, "given": settings.given}


def is_age(name: str, values: Floats) -> bool:
    """Whether a word of the name is "age", as none of "percentage" is, and 62 divides the values."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(_AGE.fullmatch, words)) and bool(values.min() < PROTECTED_AGE <= values.max())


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
    if at is None and is_age(column.name, values):
        at = PROTECTED_AGE
    middle = max(float(np.median(values)), float(values[values > values.min()].min()))  # both sides get rows
    return parity.cut(column.values, middle if at is None else at)


def _disparity(
    score: Floats, positive: Bools | None, cut_off: float | None, column: Column, training: Column, settings: Parity
) -> dict[str, Any]:
    deserving = None if positive is None else positive == (settings.favourable == "high")
    terms = row_terms(score, settings.favourable, cut_off, deserving)
    table = labelled_figures(terms, groups_of(column, training, settings), setting_for(column.name, settings.reference))
    figures: dict[str, Any] = {"groups": as_records(table.reset_index())}
    if not isinstance(column, Levels) and np.ptp(score) and np.ptp(column.values):
        both = standardised(np.column_stack([score, column.values]))
        figures["score_correlation"] = round(float(np.corrcoef(both[:, 0], both[:, 1])[0, 1]), 4)
    return figures


def check_parity_settings(study: Study) -> None:
    """Tries the groups before any encryption, so that a misspelt reference costs nothing."""
    sample, training, settings = study.held_out or study.design.sample, study.design.sample, study.scenario.parity
    check_cut_off(study.scenario, study.design)
    for name, column in sample.sensitive.items():
        _disparity(sample.target, None, None, column, training.sensitive[name], settings)


def _parity_test(score: Floats, column: Column, sample: Sample, settings: Parity) -> dict[str, Any]:
    known = sample.given.notna().all(axis=1).to_numpy()
    given = sample.given[known].reset_index(drop=True) if settings.given else None
    try:
        test = parity.rcot(score[known], as_series(column)[known].reset_index(drop=True), given, seed=settings.seed)
    except InputError as error:
        return no_test(str(error))
    return rounded_test(test)


def no_test(*warnings: str) -> dict[str, Any]:
    return {"statistic": None, "p_value": None, "warnings": list(warnings)}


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
