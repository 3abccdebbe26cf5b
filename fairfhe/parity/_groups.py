"""The figures that lending analysts expect, by group and against a reference group."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._errors import InputError, listing
from .._stats.arrays import Data, aligned, index_of, labels, numbers, standardised, vector
from .._stats.intervals import ratio_interval, wilson_interval
from .._stats.parity_result import SMALL_GROUP
from .._stats.shares import add_linear_ratio
from .._types import Bools, Favourable, Floats

_ROUNDING = 0.03  # of a row of shares
_NEGLIGIBLE = 1e-6  # of a row: round-off in a difference of sums
_UNKNOWN = re.compile(
    r"missing( \(.*\))?|unknown|n/?a|\?|free form text only|(.* )?not (available|provided|applicable|reported)( .*)?",
    re.IGNORECASE,
)


def is_unknown(label: str) -> bool:
    """Whether a group is only the rows whose group is not known."""
    return any(_UNKNOWN.fullmatch(part) for part in label.split(" & "))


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
    `weights`, intervals rest on Kish's effective size.
    """
    score, groups, deserving, weights = aligned(score=score, groups=groups, deserving=deserving, weights=weights)
    values = vector(score, "The score")
    require_dividing(cut_off, values)
    terms = row_terms(values, favourable, cut_off, deserving, None if weights is None else _weights(weights))
    if not (isinstance(groups, pd.DataFrame) and groups.shape[1] > 1):
        return labelled_figures(terms, groups, reference, confidence)
    shares = numbers(groups, "The probabilities")
    if shares.min() < 0 or shares.sum(axis=1).max() > 1 + _ROUNDING:
        raise InputError("Probabilities of membership must be fractions that add up to at most 1 in each row.")
    sums = {key: term @ shares for key, term in terms.items()}
    figures = figures_from_sums(sums, list(map(str, groups.columns)), reference, confidence)
    if cut_off is not None:
        if (rest := 1 - shares.sum(axis=1)).max() > _ROUNDING:
            shares = np.column_stack([shares, rest.clip(0)])
        own = terms.get("weight", terms["rows"])
        effective_rows = own.sum() ** 2 / (own @ own)
        add_linear_ratio(
            figures, shares.T @ (own[:, None] * shares), terms["approved"] @ shares, effective_rows, confidence
        )
    return figures


def _weights(weights: Data) -> Floats:
    values = vector(weights, "The weights")
    if values.min() < 0 or not values.any():
        raise InputError("No weight may be negative, and some must be positive.")
    return np.asarray(values / values.mean())


def labelled_figures(
    terms: Mapping[str, Floats], groups: Data, reference: str | None, confidence: float = 0.95
) -> pd.DataFrame:
    codes, names = labels(groups, "The sensitive feature")
    sums = {key: np.bincount(codes, term).astype(float) for key, term in terms.items()}
    return figures_from_sums(sums, names, reference, confidence)


def require_dividing(cut_off: float | None, score: Floats) -> None:
    """A cut-off in other units than the score's would approve everyone, and so show no disparity."""
    if cut_off is None:
        return
    low, high = float(score.min()), float(score.max())
    if low >= 0 and high <= 1:  # probabilities or decisions, which could have reached either end
        low, high = 0.0, 1.0
    if not np.isfinite(cut_off) or (low < high and not low <= cut_off <= high):
        raise InputError(f"The cut-off {cut_off:g} is outside the range of the scores. Give it in the scores' units.")


def row_terms(
    score: Floats, favourable: Favourable, cut_off: float | None, deserving: Data | None, weights: Floats | None = None
) -> dict[str, Floats]:
    """Every figure comes from a group's sums of these."""
    if favourable not in ("high", "low"):
        raise InputError('`favourable` is "high" or "low".')
    merit = standardised(score[:, None], lost_degrees=0)[:, 0] * (1 if favourable == "high" else -1)
    terms = {"merit": merit, "merit_squared": merit**2}
    if cut_off is not None:
        terms["approved"] = approved = ((score >= cut_off) == (favourable == "high")).astype(float)
        if deserving is not None:
            terms["deserving"] = good = vector(deserving, "The outcome")
            if not np.isin(good, (0, 1)).all():
                raise InputError("`deserving` must be true or false in every row.")
            terms["deserving_approved"] = good * approved
    if weights is not None:
        terms = {key: weights * term for key, term in terms.items()}
        terms |= {"weight": weights, "weight_squared": weights**2}
        if "deserving" in terms:
            terms["deserving_weight_squared"] = weights * terms["deserving"]
    return {"rows": np.ones(len(score)), **terms}


def position_of(reference: str, names: list[str]) -> int:
    if str(reference) in names:
        return names.index(str(reference))
    keys = [name.casefold() for name in names]
    if str(reference).casefold() not in keys:
        raise InputError(f"The reference group {reference!r} is not among {listing(names)}.")
    return keys.index(str(reference).casefold())


def _reference(rows: Floats, names: list[str], reference: str | None) -> int:
    if reference is not None:
        return position_of(reference, names)
    return max(range(len(names)), key=lambda group: (not is_unknown(names[group]), rows[group]))


def figures_from_sums(
    sums: Mapping[str, Floats], names: list[str], reference: str | None, confidence: float = 0.95
) -> pd.DataFrame:
    rows, z = sums["rows"], float(ndtri(0.5 + confidence / 2))
    weight, weight_squared = sums.get("weight", rows), sums.get("weight_squared", rows)
    base = _reference(rows, names, reference)
    is_base = np.arange(len(names)) == base
    enough = (rows >= SMALL_GROUP) & (rows[base] >= SMALL_GROUP)
    table: dict[str, object] = {"rows": rows, "reference": is_base}
    status = np.where(enough, "ok", "insufficient evidence").astype(object)

    def put(name: str, value: Floats, low: Floats, high: Floats, shown: Bools) -> None:
        for suffix, column in (("", value), ("_low", low), ("_high", high)):
            table[name + suffix] = np.where(shown & np.isfinite(value), column, np.nan)

    def put_rate(name: str, hits: Floats, trials: Floats, squares: Floats) -> None:
        rate, size = (hits / trials).clip(0, 1), trials**2 / squares
        put(name, rate, *wilson_interval(rate * size, size, z), trials > _NEGLIGIBLE)

    with np.errstate(divide="ignore", invalid="ignore"):
        size = weight**2 / weight_squared  # Kish's effective size
        mean = sums["merit"] / weight
        squares = size * (sums["merit_squared"] / weight - mean**2)
        both = size + size[base]
        smd = (mean - mean[base]) / np.sqrt((squares + squares[base]) / (both - 2))
        reach = z * np.sqrt(1 / size + 1 / size[base] + smd**2 / (2 * both))
        put("smd", smd, smd - reach, smd + reach, enough & ~is_base)
        if "approved" in sums:
            table["approved"] = approved = sums["approved"]
            put_rate("approval_rate", approved, weight, weight_squared)
            rate = (approved / weight).clip(0, 1)
            interval = ratio_interval(rate * size, size, rate[base] * size[base], size[base], z)
            put("adverse_impact_ratio", rate / rate[base], *interval, enough & (approved > 0) & ~is_base)
            if not approved[base]:
                status[enough] = f"undefined: the reference, {names[base]}, has no approvals"
            status[enough & (approved == 0)] = "undefined: no approvals"
        if "deserving" in sums:
            table["deserving"] = good = sums["deserving"]
            good_squared, rightly = sums.get("deserving_weight_squared", good), sums["deserving_approved"]
            put_rate("false_denial_rate", good - rightly, good, good_squared)
            put_rate("false_approval_rate", approved - rightly, weight - good, weight_squared - good_squared)
    return pd.DataFrame(table | {"status": status}, pd.Index(names, name="group"))


def as_records(table: pd.DataFrame, digits: int = 4) -> list[dict[str, object]]:
    """For JSON: rounded, with None for what is undefined."""

    def plain(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        if np.isnan(value):
            return None
        return int(value) if value.is_integer() else float(f"{value:.{digits}g}")

    return [{str(key): plain(value) for key, value in row.items()} for row in table.to_dict("records")]
