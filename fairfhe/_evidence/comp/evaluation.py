"""What a score achieves and whom it favours, where Comp has the rows: plain arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from scipy import sparse

from ... import parity
from ..._design.design import Design
from ..._errors import InputError
from ..._fitting.coefficient_test import significant
from ..._report.record import Disparity, ParityResult
from ..._scenario.settings import Scenario
from ..._stats.arrays import Data, standardised
from ..._tables.columns import Column
from ..._types import Favourable, Floats
from ..holder.bins import bins_of
from ..holder.score import Subject
from ..holder.vectors import Portrait
from .adjustment import add_odds_ratios
from .disparity import GroupSums, disparity_of, figures_of
from .membership import Membership
from .proxies import Telling

UNWEIGHTED = "The parity test takes the rows as they were sampled, without their weights."


PowerLost = Mapping[str, Mapping[str, float]]  # by sensitive feature, then by column


def bin_counts(features: Mapping[str, Column], membership: Membership) -> dict[str, Floats]:
    """For each feature, the groups' rows in each of its bins."""
    counts = {}
    for name, column in features.items():
        bins = bins_of(column)
        indicators = sparse.csc_array((np.ones(len(bins)), bins, np.arange(len(bins) + 1)))
        counts[name] = (indicators @ membership.matrix).toarray()
    return counts


def plain_figures(
    subject: Subject, portrait: Portrait, membership: Membership, favourable: Favourable
) -> tuple[GroupSums, pd.DataFrame]:
    weights = np.ones(len(subject.score)) if subject.weights is None else subject.weights
    controls = portrait.controls
    sums = GroupSums(
        portrait.outline,
        membership,
        shown=np.arange(len(membership.names)),
        values=(membership.matrix.T @ portrait.vectors).T,
        weights=weights,
        controlled=weights * controls.known if controls else None,
    )
    figures = figures_of(sums)
    if controls and subject.cut_off is not None and len(figures) > 1:
        approved = (subject.score >= subject.cut_off) == (favourable == "high")
        known, groups = controls.known, membership.matrix.toarray()
        add_odds_ratios(figures, approved[known].astype(float), groups[known], controls.basis, weights[known])
    return sums, figures


def examine(
    subject: Subject,
    portrait: Portrait,
    membership: Membership,
    tellings: Mapping[str, Telling | None],
    power_lost: Mapping[str, float],
    scenario: Scenario,
) -> Disparity:
    sums, figures = plain_figures(subject, portrait, membership, scenario.parity.favourable)
    test = _parity_test(subject, membership.tested, scenario.parity.seed)
    found = disparity_of(sums, figures, test, tellings, power_lost, scenario)
    values = membership.tested
    is_number = isinstance(values, pd.Series) and pd.api.types.is_float_dtype(values)
    if not (is_number and np.ptp(subject.score) and np.ptp(values)):
        return found
    both = standardised(np.column_stack([subject.score, values]))
    covariance = np.cov(both, rowvar=False, aweights=subject.weights)
    return with_correlation(found, covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))


def with_correlation(found: Disparity, correlation: float) -> Disparity:
    return found.model_copy(update={"score_correlation": round(float(correlation), 4)})


def _parity_test(subject: Subject, sensitive: Data, seed: int) -> ParityResult:
    known = subject.given.notna().all(axis=1).to_numpy()
    given = None if subject.given.empty else subject.given[known].reset_index(drop=True)
    try:
        test = parity.rcot(subject.score[known], sensitive[known].reset_index(drop=True), given, seed=seed)
    except InputError as error:
        return no_test(str(error))
    return rounded_test(test, weighted=subject.weights is not None)


def no_test(*warnings: str) -> ParityResult:
    return ParityResult(statistic=None, p_value=None, warnings=list(warnings))


def rounded_test(test: parity.ParityTest, *, weighted: bool) -> ParityResult:
    if weighted:
        test = replace(test, warnings=(*test.warnings, UNWEIGHTED))
    rounded = {"statistic": significant(test.statistic, 4), "p_value": significant(test.p_value, 4)}
    return ParityResult.model_validate(asdict(test) | rounded)


def with_predictability(found: Disparity, design: Design, columns: Sequence[int], name: str) -> Disparity:
    """Adds the adjusted R² of each sensitive term on the model's terms, over the training rows."""
    covariance, group = design.covariance, design.sensitive[name]
    chosen = [j for j in columns if design.terms[j].column is not None]
    cross = covariance[np.ix_(chosen, group)]
    weights = np.linalg.lstsq(covariance[np.ix_(chosen, chosen)], cross, rcond=1e-11)[0]
    unexplained = 1 - np.sum(cross * weights, axis=0) / np.diag(covariance)[list(group)]
    adjusted = 1 - unexplained * (design.rows - 1) / max(1, design.rows - len(chosen) - 1)
    r2 = dict(zip(design.names(group), adjusted.round(4).tolist(), strict=True))
    return found.model_copy(update={"predicted_r2": r2})
