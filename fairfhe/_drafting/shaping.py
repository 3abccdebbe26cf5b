"""Merges, baselines and bins: a column in a shape that a fit can bear."""

from collections.abc import Sequence

import numpy as np

from .._tables.columns import Levels, Numbers
from .._tables.names import match_key
from . import vocabulary
from .plan import CandidateColumn

_MOST_FEATURE_LEVELS = 25
_MOST_SENSITIVE_LEVELS = 10
_RARE_SHARE = 0.005
_RARE_ROWS = (10, 50)  # the bounds on that share
_WILD = 10  # times the span of the middle 98 % of the values
_BIN_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_ELDERLY_DAYS = 22_645  # 62 years, the age that Regulation B calls elderly
_ELDERLY = 62


def is_constant(candidate: CandidateColumn) -> bool:
    if isinstance(candidate.column, Numbers):
        values = candidate.column.values[candidate.column.present]
        return not len(values) or np.ptp(values) == 0
    return candidate.column is None or candidate.terms() == 0


def shape_feature(candidate: CandidateColumn, rows: int) -> None:
    if isinstance(candidate.column, Levels):
        _merge_rare_levels(candidate, rows)
    elif _has_wild_outliers(candidate):
        cut_into_bins(candidate)
    if is_constant(candidate):
        candidate.left_out = "it is all but constant"


def _merge_rare_levels(candidate: CandidateColumn, rows: int) -> None:
    counts = candidate.level_counts()
    fewest = min(_RARE_ROWS[0], rows / 20)  # for a term
    rare_below = np.clip(_RARE_SHARE * rows, fewest, _RARE_ROWS[1])
    common = [level for level in counts if counts[level] >= rare_below][:_MOST_FEATURE_LEVELS]
    rare = [level for level in counts if level not in common]
    rare_rows = sum(counts[level] for level in rare)
    if not common or rare_rows > rows / 2:
        candidate.left_out = "most of its levels are rare"
        return
    if 0 < rare_rows < fewest:
        _join(candidate, [common[0], *rare], f"{common[0]} or rare")
    elif len(rare) > 1:
        _join(candidate, rare, _name_for_the_rest(common))
    candidate.baseline = next(iter(candidate.level_counts()))


def _name_for_the_rest(kept: Sequence[str]) -> str:
    name = "other"
    while name in map(match_key, kept):
        name += " rare"
    return name


def _join(candidate: CandidateColumn, levels: Sequence[str], name: str) -> None:
    """Merges levels under one name. `levels` may be groups of an earlier merge."""
    originals = [original for level in levels for original in candidate.merge.pop(level, [level])]
    candidate.merge[name] = originals


def _has_wild_outliers(candidate: CandidateColumn) -> bool:
    assert isinstance(candidate.column, Numbers)
    values = candidate.column.values[candidate.column.present]
    least, low, high, most = np.quantile(values, [0, 0.01, 0.99, 1])
    return bool(high > low and max(most - high, low - least) > _WILD * (high - low))


def cut_into_bins(candidate: CandidateColumn) -> None:
    assert isinstance(candidate.column, Numbers)
    values = candidate.column.values[candidate.column.present]
    least = values.min()
    bounds = list(np.quantile(values, _BIN_QUANTILES, method="lower"))
    if bounds[1] == least:  # such as a column of mostly zeros, which get a bin to themselves
        above = values[values > least]
        bounds = list(np.quantile(above, (0, 0.33, 0.67), method="lower"))
    for digits in (2, 4, 15):  # the roundest numbers that still divide the rows
        rounded = {float(f"{bound:.{digits}g}") for bound in bounds}
        candidate.bins = sorted(bound for bound in rounded if least < bound <= values.max())
        if len(candidate.bins) >= len(set(bounds) - {least}):
            break


def shape_sensitive(candidate: CandidateColumn, *, trains: bool) -> None:
    """A small group keeps its name, since it can fail. Only a fit, which pays for each, has a limit on groups."""
    if isinstance(candidate.column, Numbers):
        candidate.cut = _cut(candidate)
    if not isinstance(candidate.column, Levels):
        return
    levels = list(candidate.level_counts())
    if trains and len(levels) > _MOST_SENSITIVE_LEVELS + 1:
        _join(candidate, levels[_MOST_SENSITIVE_LEVELS:], _name_for_the_rest(levels[:_MOST_SENSITIVE_LEVELS]))
    groups = list(candidate.level_counts())
    candidate.baseline = next(filter(vocabulary.is_known_group, groups), groups[0])


def _cut(candidate: CandidateColumn) -> float | None:
    """A cut for a sensitive number, if the default cut would be wrong or would leave a group empty."""
    assert isinstance(candidate.column, Numbers)
    values = candidate.column.values[candidate.column.present]
    least, median, most = np.quantile(values, [0, 0.5, 1], method="lower")
    if not ((values > least) & (values < most)).any():
        return None
    if candidate.basis == "age" and vocabulary.mentions(candidate.name, "days"):
        for days in (_ELDERLY_DAYS, -_ELDERLY_DAYS):
            if least < days <= most:
                return days
    named_age = vocabulary.mentions(candidate.name, "age")
    if candidate.basis == "age" and least < _ELDERLY <= most:
        return _ELDERLY
    if median == least:
        return float(values[values > least].min())
    return float(median) if named_age else None
