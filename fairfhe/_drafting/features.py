"""Which columns are the weights or may be features, and the merges, baselines and bins that let a fit bear them."""

from collections.abc import Callable, Sequence

import numpy as np

from .._errors import listing
from .._tables import vocabulary
from .._tables.columns import Levels, Numbers, match_key
from .plan import CandidateColumn, Doubt, DraftPlan

_MOST_FEATURE_LEVELS = 25
_RARE_SHARE = 0.005
_RARE_ROWS = (10, 50)  # the bounds on that share
_WILD = 10  # times the span of the middle 98 % of the values
_BIN_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def choose_weights(plan: DraftPlan) -> None:
    for candidate in plan.features:
        if isinstance(candidate.column, Numbers) and vocabulary.names_weights(candidate.name):
            values = candidate.column.values
            if plan.weights is None and np.all(values >= 0):
                plan.weights, candidate.left_out = candidate.name, "it is the weights"
                candidate.cautioned = True
                plan.caution(Doubt.SIZES, f"{candidate.name!r} is taken for sample weights.")
            elif np.nanmin(values, initial=0) >= 0:
                candidate.left_out = "it looks like sample weights"


def choose_features(
    plan: DraftPlan, revealing_reason: Callable[[CandidateColumn], str | None]
) -> list[CandidateColumn]:
    """Shapes the columns that can be features, and leaves out the rest. Returns those that give the outcome away."""
    revealing = []
    for candidate in plan.features:
        # ML's file holds what a reviewed model read, so a protected column there may be a proxy for one of Comp's.
        if candidate.basis and not (plan.review and plan.split):
            candidate.left_out = protected_reason(candidate)
        elif is_constant(candidate):
            candidate.left_out = "it is constant in the rows that are used"
        elif reason := _known_afterwards(candidate) or revealing_reason(candidate):
            candidate.left_out = reason
            revealing.append(candidate)
        else:
            _shape_feature(candidate, plan.rows)
    return revealing


def protected_reason(candidate: CandidateColumn) -> str:
    return f"{candidate.basis} is protected under US lending law"


def _known_afterwards(candidate: CandidateColumn) -> str | None:
    if vocabulary.mentions(candidate.name, vocabulary.AFTERWARDS):
        return "it is known only after the decision"
    one_word = " " not in vocabulary.words_of(candidate.name)
    if one_word and vocabulary.target_rank(candidate.name) >= 2 and candidate.distinct == 2:
        return "it looks like another outcome"
    return None


def left_out_cautions(candidates: Sequence[CandidateColumn]) -> list[str]:
    """A caution for each reason that leaves columns out, unless they have had one."""
    names_by_reason: dict[str, list[str]] = {}
    for candidate in candidates:
        if candidate.left_out and not candidate.cautioned:
            names_by_reason.setdefault(candidate.left_out.rstrip("."), []).append(candidate.name)
    return [f"The draft leaves out {listing(names)}: {reason}." for reason, names in names_by_reason.items()]


def is_constant(candidate: CandidateColumn) -> bool:
    if isinstance(candidate.column, Numbers):
        values = candidate.quantities
        return not len(values) or np.ptp(values) == 0
    return candidate.column is None or candidate.terms() == 0


def _shape_feature(candidate: CandidateColumn, rows: int) -> None:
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
        join_levels(candidate, [common[0], *rare], f"{common[0]} or rare")
    elif len(rare) > 1:
        join_levels(candidate, rare, name_for_the_rest(common))
    candidate.baseline = next(iter(candidate.level_counts()))


def name_for_the_rest(kept: Sequence[str]) -> str:
    name = "other"
    while name in map(match_key, kept):
        name += " rare"
    return name


def join_levels(candidate: CandidateColumn, levels: Sequence[str], name: str) -> None:
    """Merges levels under one name. `levels` may be groups of an earlier merge."""
    originals = [original for level in levels for original in candidate.merge.pop(level, [level])]
    candidate.merge[name] = originals


def _has_wild_outliers(candidate: CandidateColumn) -> bool:
    least, low, high, most = np.quantile(candidate.quantities, [0, 0.01, 0.99, 1])
    return bool(high > low and max(most - high, low - least) > _WILD * (high - low))


def cut_into_bins(candidate: CandidateColumn) -> None:
    values = candidate.quantities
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
