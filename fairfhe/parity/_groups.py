"""The figures that lending analysts expect, by group and against a reference group."""

from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from .._stats.arrays import Data, aligned, index_of, labels, numbers, vector
from .._stats.figures import approvals, figures_from_sums, require_dividing, row_terms
from .._stats.shares import ShareRegression, outcome_terms
from .._types import Favourable, Floats

_ROUNDING = 0.03  # of a row of shares


def cut(values: Data, at: float) -> "pd.Series[Any]":
    """Two groups, named after the rule. The value `at` itself is in the upper one."""
    upper = vector(values, "What is cut") >= at
    if not np.isfinite(at):
        raise InputError(f"A column cannot be cut at {at}.")
    names = pd.Index([f"under {at:g}", f"{at:g} and over"])
    return pd.Series(pd.Categorical.from_codes(upper.astype(int), names), index_of(values))


def intersection(*features: Data) -> "pd.Series[Any]":
    """A group for each combination that occurs."""
    matched = aligned(**{str(i): feature for i, feature in enumerate(features, 1)})
    codes, names = labels({i: pd.Series(feature).array for i, feature in enumerate(matched)}, "The intersection")
    index = next((feature.index for feature in matched if isinstance(feature, pd.Series)), None)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)), index)


def group_figures(
    score: Data,
    groups: Data,
    *,
    favourable: Favourable,
    cut_off: float | None = None,
    deserving: Data | None = None,
    reference: str | None = None,
    confidence: float = 0.95,
    weights: Data | None = None,
) -> pd.DataFrame:
    """A row for each group, with intervals in the `_low` and `_high` columns.

    `groups` is a column of labels, or a DataFrame with each group's probability of membership. Probabilities
    pull groups together, so they tend to understate a disparity; `adverse_impact_ratio_linear` is then the
    estimate by regression on them. `favourable` says which scores are good for the applicant: a row is approved
    at or above `cut_off` for "high", and below it for "low". `deserving` is true where the real outcome was
    favourable. The reference is by default the largest group whose label does not mean "unknown". With sample
    `weights`, intervals rest on sandwich variances.
    """
    score, groups, deserving, weights = aligned(score=score, groups=groups, deserving=deserving, weights=weights)
    values = vector(score, "The score")
    require_dividing(cut_off, values)
    if deserving is not None and not np.isin(deserving := vector(deserving, "The outcome"), (0, 1)).all():
        raise InputError("`deserving` must be true or false in every row.")
    terms = row_terms(values, favourable, cut_off, deserving, None if weights is None else _weights(weights))
    if not (isinstance(groups, pd.DataFrame) and groups.shape[1] > 1):
        codes, names = labels(groups, "The sensitive feature")
        sums = {key: np.bincount(codes, term).astype(float) for key, term in terms.items()}
        return figures_from_sums(sums, names, reference, confidence)
    shares = numbers(groups, "The probabilities")
    if shares.min() < 0 or shares.sum(axis=1).max() > 1 + _ROUNDING:
        raise InputError("Probabilities of membership must be fractions that add up to at most 1 in each row.")
    share_sums = {key: term @ shares for key, term in terms.items()}
    figures = figures_from_sums(share_sums, list(map(str, groups.columns)), reference, confidence)
    if cut_off is not None:
        if (rest := 1 - shares.sum(axis=1)).max() > _ROUNDING:
            shares = np.column_stack([shares, rest.clip(0)])
        own = terms.get("weight", terms["rows"])
        regression = ShareRegression(
            figures, shares.T @ (own[:, None] * shares), terms["approved"] @ shares, ratio=True
        )
        outcomes = pd.DataFrame(outcome_terms(approvals(values, cut_off, favourable), own))
        regression.put(
            "adverse_impact_ratio_linear",
            pd.DataFrame(outcomes.T @ regression.error_columns(shares)),
            confidence=confidence,
        )
    return figures


def _weights(weights: Data) -> Floats:
    values = vector(weights, "The weights")
    if values.min() < 0 or not values.any():
        raise InputError("No weight may be negative, and some must be positive.")
    return np.asarray(values / values.mean())
