"""What a search works on: an audit's rows and terms, or a review's, in one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._design.design import Design
from ..._design.matrix import DesignMatrix
from ..._design.model import model_cut_off
from ..._design.reviewed import Reviewed
from ..._design.sample import Sample, with_rare_joined
from ..._errors import InputError
from ..._evidence.holder.score import reviewed_score
from ..._scenario.settings import ModelSettings, Scenario
from ..._tables.columns import Numbers
from ..._types import Bools, Floats

_REVIEW_RIDGE = 1.0  # a review's levels were never screened for separation
_LEAST_OF_A_LABEL = 40  # a quarter of them must still give an AUC


@dataclass(frozen=True)
class SearchData:
    scenario: Scenario  # as a refit is saved
    design: Design | None  # None where only challengers are tried in a review
    columns: Sequence[int]
    training: Sample
    test: Sample | None
    known: Bools  # the training rows that have an outcome
    cut_off: float | None  # of the current score
    reviewed: Floats | None = None  # that score, if it is no fit of these columns
    reviewed_is_merit: bool = True  # else low scores are the favourable ones


def audit_search_data(
    design: DesignMatrix, columns: Sequence[int], test: Sample | None, scenario: Scenario
) -> SearchData:
    known = np.ones(design.rows, bool)
    return SearchData(scenario, design, columns, design.sample, test, known, model_cut_off(scenario, design))


def require_searchable(binary: bool, *targets: Floats) -> None:
    if not binary:
        raise InputError("[search] compares models by their AUC, so the target needs two labels.")
    for target in targets:
        if min(np.sum(target == 1), np.sum(target < 1)) < _LEAST_OF_A_LABEL:
            raise InputError(
                f"[search] needs {_LEAST_OF_A_LABEL} rows of each label of the target, in the test rows too."
            )


def review_search_data(rows: Reviewed, scenario: Scenario, floor: int) -> SearchData:
    """A review's data. Its refits are logistic scorecards, since the reviewed model is not at hand."""
    assert rows.target is not None and scenario.search is not None
    require_searchable(rows.binary, rows.target)
    without_parts = replace(rows, features={}, contributions={})  # which take long, and are not read here
    examined, known = reviewed_score(without_parts, scenario.parity), ~np.isnan(rows.target)
    if examined.cut_off is None:
        raise InputError("[search] compares approvals, so it needs parity.cut_off or parity.approval_rate.")
    target = np.nan_to_num(rows.target)
    high = scenario.parity.favourable == "high"
    saved = scenario.model_copy(
        update={
            "data": scenario.data.model_copy(update={"on_missing": "level"}),
            "model": ModelSettings(kind="logistic", ridge=scenario.model.ridge or _REVIEW_RIDGE),
            "audit": scenario.audit.model_copy(update={"recode": {}}),
            "parity": scenario.parity.model_copy(
                update={"cut_off": None, "favourable": "high" if high != bool(examined.falls) else "low"}
            ),
        }
    )
    positions, outcome = np.arange(len(target)), Numbers(scenario.data.target, target)
    given = pd.DataFrame(index=positions)
    sample = Sample(
        positions,
        rows.ranks,
        target,
        rows.features,
        {},
        outcome,
        rows.weights,
        given,
        rows.date_formats,
        rows.challengers,
    )
    sample, _ = with_rare_joined(sample, floor)
    if scenario.search.methods and not sample.features:
        raise InputError("search.methods needs columns to refit. Name data.features, or set `methods = []`.")
    design = DesignMatrix(sample, saved) if scenario.search.methods else None
    return SearchData(
        saved, design, design.features if design else (), sample, None, known, examined.cut_off, rows.score, high
    )
