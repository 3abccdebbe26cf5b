"""What a score achieves and whom it favours, where Comp has the rows: plain arithmetic."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from .. import parity
from .._data.columns import as_series
from .._data.design import Design
from .._data.matrix import DesignMatrix
from .._data.model import SavedModel, check_cut_off, model_cut_off
from .._data.names import setting_for
from .._data.quality import quality
from .._data.sample import Sample, is_constant
from .._data.scenario import Parity, Scenario
from .._errors import InputError
from .._report.record import Disparity, Evaluation, Group, ParityResult
from .._types import Floats
from ..parity._groups import as_records, labelled_figures, position_of, row_terms
from ..parity._inputs import labels, standardised
from .grouping import Groups, groups_of, is_plain_number
from .verdict import significant

UNWEIGHTED = "The parity test takes the rows as they were sampled, without their weights."


def evaluate(
    model: SavedModel, columns: Sequence[int], design: DesignMatrix, held_out: Sample | None, scenario: Scenario
) -> Evaluation:
    sample, settings = held_out or design.sample, scenario.parity
    score = model.score(sample.features, sample.rows)
    cut_off = model_cut_off(scenario, design)
    deserving = (sample.target == 1) == (settings.favourable == "high") if design.binary else None
    terms = row_terms(score, settings.favourable, cut_off, deserving, sample.weights)
    sensitive = {}
    for name, column in sample.sensitive.items():
        groups = groups_of(column, design.sample.sensitive[name], settings)
        sensitive[name] = Disparity(
            groups=group_records(labelled_figures(terms, groups, setting_for(name, settings.reference))),
            parity_test=_parity_test(score, as_series(column) if is_plain_number(column) else groups, sample, settings),
            predicted_r2=predictability(design, columns, design.sensitive[name]),
        )
        if is_plain_number(column) and np.ptp(score) and not is_constant(column):
            both = standardised(np.column_stack([score, as_series(column)]))
            covariance = np.cov(both, rowvar=False, aweights=sample.weights)
            correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
            sensitive[name] = with_correlation(sensitive[name], correlation)
    return Evaluation(
        on="test" if held_out else "training",
        rows=sample.rows,
        cut_off=cut_off,
        favourable=settings.favourable,
        given=settings.given,
        sensitive=sensitive,
        **quality(score, sample.target, model.divides_at, sample.weights),
    )


def check_parity_settings(design: DesignMatrix, held_out: Sample | None, scenario: Scenario) -> None:
    """Tries the groups before any encryption, so that a misspelt reference costs nothing."""
    check_cut_off(scenario, design)
    for name, column in (held_out or design.sample).sensitive.items():
        _, names = labels(groups_of(column, design.sample.sensitive[name], scenario.parity), name)
        if (reference := setting_for(name, scenario.parity.reference)) is not None:
            position_of(reference, names)


def group_records(figures: pd.DataFrame) -> list[Group]:
    return [Group.model_validate(row) for row in as_records(figures.reset_index())]


def with_correlation(found: Disparity, correlation: float) -> Disparity:
    return found.model_copy(update={"score_correlation": round(float(correlation), 4)})


def _parity_test(score: Floats, sensitive: Groups, sample: Sample, settings: Parity) -> ParityResult:
    known = sample.given.notna().all(axis=1).to_numpy()
    given = sample.given[known].reset_index(drop=True) if settings.given else None
    try:
        test = parity.rcot(score[known], sensitive[known].reset_index(drop=True), given, seed=settings.seed)
    except InputError as error:
        return no_test(str(error))
    return rounded_test(test, weighted=sample.weights is not None)


def no_test(*warnings: str) -> ParityResult:
    return ParityResult(statistic=None, p_value=None, warnings=list(warnings))


def rounded_test(test: parity.ParityTest, *, weighted: bool) -> ParityResult:
    if weighted:
        test = replace(test, warnings=(*test.warnings, UNWEIGHTED))
    rounded = {"statistic": significant(test.statistic, 4), "p_value": significant(test.p_value, 4)}
    return ParityResult.model_validate(asdict(test) | rounded)


def predictability(design: Design, columns: Sequence[int], group: Sequence[int]) -> dict[str, float]:
    """The adjusted R² of each sensitive term on the model's terms, over the training rows."""
    covariance = design.covariance
    chosen = [j for j in columns if design.terms[j].column is not None]
    cross = covariance[np.ix_(chosen, group)]
    weights = np.linalg.lstsq(covariance[np.ix_(chosen, chosen)], cross, rcond=1e-11)[0]
    unexplained = 1 - np.sum(cross * weights, axis=0) / np.diag(covariance)[list(group)]
    adjusted = 1 - unexplained * (design.rows - 1) / max(1, design.rows - len(chosen) - 1)
    return dict(zip(design.names(group), adjusted.round(4).tolist(), strict=True))
