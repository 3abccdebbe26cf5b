"""The figures that lending analysts expect, by group and against a reference group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._errors import InputError, listing
from .._types import Favourable, Floats
from ._inputs import Data, aligned, index_of, labels, numbers, standardised, vector
from ._intervals import ratio_interval, wilson_interval
from ._result import SMALL_GROUP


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
) -> pd.DataFrame:
    """A row for each group, with intervals in the `_low` and `_high` columns.

    `groups` is a column of labels, or a DataFrame with each group's probability of membership. Probabilities
    pull groups together, so they tend to understate a disparity. `favourable` says which scores are good for
    the applicant: a row is approved at or above `cut_off` for "high", and below it for "low". `deserving` is
    true where the real outcome was favourable. The reference is by default the largest group.
    """
    score, groups, deserving = aligned(score=score, groups=groups, deserving=deserving)
    values = vector(score, "The score")
    require_dividing(cut_off, values)
    terms = row_terms(values, favourable, cut_off, deserving)
    if not (isinstance(groups, pd.DataFrame) and groups.shape[1] > 1):
        return labelled_figures(terms, groups, reference, confidence)
    weights = numbers(groups, "The probabilities")
    if weights.min() < 0 or weights.sum(axis=1).max() > 1.01:
        raise InputError("Probabilities of membership must be fractions that add up to at most 1 in each row.")
    sums = {key: term @ weights for key, term in terms.items()}
    return figures_from_sums(sums, list(map(str, groups.columns)), reference, confidence)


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
    score: Floats, favourable: Favourable, cut_off: float | None, deserving: Data | None
) -> dict[str, Floats]:
    """Every figure comes from a group's sums of these."""
    if favourable not in ("high", "low"):
        raise InputError('`favourable` is "high" or "low".')
    merit = standardised(score[:, None], lost_degrees=0)[:, 0] * (1 if favourable == "high" else -1)
    terms = {"rows": np.ones(len(score)), "merit": merit, "merit_squared": merit**2}
    if cut_off is not None:
        terms["approved"] = approved = ((score >= cut_off) == (favourable == "high")).astype(float)
        if deserving is not None:
            terms["deserving"] = good = vector(deserving, "The outcome")
            if not np.isin(good, (0, 1)).all():
                raise InputError("`deserving` must be true or false in every row.")
            terms["deserving_approved"] = good * approved
    return terms


def position_of(reference: str, names: list[str]) -> int:
    if str(reference) in names:
        return names.index(str(reference))
    keys = [name.casefold() for name in names]
    if str(reference).casefold() not in keys:
        raise InputError(f"The reference group {reference!r} is not among {listing(names)}.")
    return keys.index(str(reference).casefold())


def figures_from_sums(
    sums: Mapping[str, Floats], names: list[str], reference: str | None, confidence: float = 0.95
) -> pd.DataFrame:
    rows, z = sums["rows"], float(ndtri(0.5 + confidence / 2))
    base = int(rows.argmax()) if reference is None else position_of(reference, names)
    is_base, enough = np.arange(len(names)) == base, (rows >= SMALL_GROUP) & (rows[base] >= SMALL_GROUP)
    table: dict[str, object] = {"rows": rows, "reference": is_base}
    status = np.where(enough, "ok", "insufficient evidence").astype(object)

    def put(name: str, value: Floats, low: Floats, high: Floats, shown: Any) -> None:
        for suffix, column in (("", value), ("_low", low), ("_high", high)):
            table[name + suffix] = np.where(shown & np.isfinite(value), column, np.nan)

    def rate(name: str, hits: Floats, trials: Floats) -> None:
        put(name, hits / trials, *wilson_interval(hits, trials, z), trials > 0)

    with np.errstate(divide="ignore", invalid="ignore"):
        mean = sums["merit"] / rows
        squares, both = sums["merit_squared"] - rows * mean**2, rows + rows[base]
        smd = (mean - mean[base]) / np.sqrt((squares + squares[base]) / (both - 2))
        reach = z * np.sqrt(1 / rows + 1 / rows[base] + smd**2 / (2 * both))
        put("smd", smd, smd - reach, smd + reach, enough & ~is_base)
        if "approved" in sums:
            table["approved"] = approved = sums["approved"]
            rate("approval_rate", approved, rows)
            ratio = (approved / rows) / (approved[base] / rows[base])
            interval = ratio_interval(approved, rows, approved[base], rows[base], z)
            put("adverse_impact_ratio", ratio, *interval, enough & (approved > 0) & ~is_base)
            if not approved[base]:
                status[enough] = f"undefined: the reference, {names[base]}, has no approvals"
            status[enough & (approved == 0)] = "undefined: no approvals"
        if "deserving" in sums:
            table["deserving"] = good = sums["deserving"]
            rate("false_denial_rate", good - sums["deserving_approved"], good)
            rate("false_approval_rate", approved - sums["deserving_approved"], rows - good)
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
