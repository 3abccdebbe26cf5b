"""Columns in a shape that a fit can bear, by merges, baselines and bins, and what trial fits settle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import listing
from .._stats.logistic import Likelihood, fit_logistic
from .._tables import vocabulary
from .._tables.columns import Levels, Numbers, match_key
from .._types import Floats, Ints
from .outcome import strength
from .plan import CandidateColumn, Doubt, DraftPlan

# Merges, baselines and bins: a column in a shape that a fit can bear.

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


# What trial fits settle: the limit on terms, what a logistic fit needs to converge, and an approval rate.

_ROWS_PER_TERM = 5  # of the rarer outcome (Vittinghoff and McCulloch, 2007)
_FEWEST_TERMS = 15
_WORK = 1.2e8  # rows × terms² of `adult-logistic`, which takes minutes
_LOGISTIC_TERMS = (30, 100)  # whatever the work
_LINEAR_TERMS = 200
_TRIAL_ROWS = 20_000
_RIDGE, _NEXT_TO_NO_RIDGE = 1.0, 1e-4
_LARGEST_ERROR = 2.0  # in log-odds. A larger standard error means separation, or collinear terms
_FEWEST_ON_A_SIDE = 0.1  # of the applicants, for a cut-off to divide them
_APPROVAL_RATES = (0.2, 0.8)  # the bounds on a drafted rate
_REACH = 80.0  # the encrypted sigmoid is quickest up to 128, and Newton's steps overshoot


def limit_terms(plan: DraftPlan) -> None:
    """Keeps the columns that say most about the outcome."""
    terms = {candidate: candidate.terms() for candidate in plan.features}
    room = most = _most_terms(plan)
    if sum(terms.values()) <= most:
        return
    surplus = []
    for candidate in sorted(terms, key=lambda c: -strength(c, plan.outcome) / np.sqrt(terms[c])):
        if terms[candidate] <= room:
            room -= terms[candidate]
        else:
            candidate.left_out = f"the draft keeps to {most} terms, and other columns predict better"
            candidate.cautioned = True
            surplus.append(candidate.name)
    plan.caution(
        Doubt.FEATURES,
        f"To keep to {most} terms, the draft leaves out {listing(surplus, 4)}. They are not audited: "
        "put back any that your model uses.",
    )


def _most_terms(plan: DraftPlan) -> int:
    target = plan.outcome.values
    informative = min(target.sum(), plan.rows - target.sum()) if plan.outcome.positive else plan.rows
    by_rows = max(informative / _ROWS_PER_TERM, min(_FEWEST_TERMS, plan.rows / 3))
    by_time = np.clip(np.sqrt(_WORK / plan.rows), *_LOGISTIC_TERMS) if plan.logistic else _LINEAR_TERMS
    return int(min(by_rows, by_time))


@dataclass(frozen=True)
class _Trial:
    steady: bool
    reach: dict[CandidateColumn, float]  # each column's largest part in the linear predictor


def secure_convergence(plan: DraftPlan) -> None:
    """Decides on the ridge and on further bins from a plain fit, of which the draft keeps nothing else."""
    # ML is sent the ridge. If only some split drafts had one, it would tell ML that a group has one outcome.
    if plan.split or any(_has_a_level_of_one_outcome(each, plan.outcome.values) for each in _read_columns(plan)):
        plan.ridge = _RIDGE
    trial = _try(plan, plan.ridge or _NEXT_TO_NO_RIDGE)
    if not trial.steady and not plan.ridge:
        plan.ridge = _RIDGE
        trial = _try(plan, _RIDGE)
    while sum(trial.reach.values()) > _REACH:
        quantities = [candidate for candidate in plan.features if candidate.quantity() is not None]
        farthest = max(quantities, key=trial.reach.__getitem__, default=None)
        if farthest is None or trial.reach[farthest] < _REACH / 10:
            return
        cut_into_bins(farthest)
        if not farthest.bins:
            return
        plan.ridge = _RIDGE  # a new bin may hold one outcome
        trial = _try(plan, _RIDGE)


def _read_columns(plan: DraftPlan) -> list[CandidateColumn]:
    """The columns of a trial fit. On split data its findings go to ML, so it has none of Comp's."""
    candidates = plan.features if plan.split else [*plan.features, *plan.sensitive]
    return [candidate for candidate in candidates if candidate.column is not None]


def _has_a_level_of_one_outcome(candidate: CandidateColumn, target: Floats) -> bool:
    groups = candidate.groups()
    counts, ones = np.bincount(groups), np.bincount(groups, target)
    return bool(((counts > 0) & ((ones == 0) | (ones == counts))).any())


def _trial_rows(plan: DraftPlan) -> Ints:
    if plan.rows > _TRIAL_ROWS:
        return np.random.default_rng(0).choice(plan.rows, _TRIAL_ROWS, replace=False)
    return np.arange(plan.rows)


def _try(plan: DraftPlan, ridge: float) -> _Trial:
    rows = _trial_rows(plan)
    candidates = _read_columns(plan)
    blocks = [_block(candidate, rows) for candidate in candidates]
    matrix = np.column_stack([np.ones(len(rows)), *(block for block, _ in blocks)])
    coef, errors = _fit(matrix, plan.outcome.values[rows], np.ones(len(rows)), ridge)
    reach, first = {}, 1
    for candidate, (_, extremes) in zip(candidates, blocks, strict=True):
        parts = np.abs(coef[first : first + len(extremes)]) * extremes
        reach[candidate] = float(parts.max(initial=0))
        first += len(extremes)
    return _Trial(bool(errors[1:].max(initial=0) <= _LARGEST_ERROR), reach)


def _block(candidate: CandidateColumn, rows: Ints) -> tuple[Floats, Floats]:
    """The column's terms on these rows, and each term's extreme on all rows."""
    groups = candidate.groups()
    counts = np.bincount(groups)
    indicated = [group for group in np.flatnonzero(counts) if group != counts.argmax()]
    block = (groups[rows, None] == np.array(indicated, int)).astype(float)
    extremes = np.ones(len(indicated))
    quantity = candidate.quantity()
    if quantity is None:
        return block, extremes
    centred = np.nan_to_num(quantity - np.nanmean(quantity))
    standard = centred / (centred.std() or 1)
    return np.column_stack([block, standard[rows]]), np.append(extremes, np.abs(standard).max())


def _fit(matrix: Floats, target: Floats, weights: Floats, ridge: float) -> tuple[Floats, Floats]:
    """The coefficients of a plain logistic fit, and their standard errors."""
    terms = matrix.shape[1]
    penalty = np.append(_NEXT_TO_NO_RIDGE, np.full(terms - 1, ridge))
    fit = fit_logistic(Likelihood(lambda block: matrix[block], target, weights, penalty, typical=np.ones(terms)))
    covariance = np.linalg.inv(fit.hessian + np.diag(penalty))
    return fit.coef, np.sqrt(np.abs(np.diag(covariance)))


def choose_approval_rate(plan: DraftPlan) -> None:
    """Sets an approval rate where the cut-off of 0.5 would treat nearly everyone alike, and so show no disparity."""
    rows = _trial_rows(plan)
    target, weights = plan.outcome.values[rows], _weights(plan)[rows]
    good = target if plan.outcome.favourable == "high" else 1 - target
    matrix = np.column_stack([np.ones(len(rows)), *(_block(candidate, rows)[0] for candidate in plan.features)])
    coef, _ = _fit(matrix, good, weights, _RIDGE)
    approved = np.average(matrix @ coef >= 0, weights=weights)
    if _FEWEST_ON_A_SIDE <= approved <= 1 - _FEWEST_ON_A_SIDE:
        return
    plan.approval_rate = round(float(np.clip(np.average(good, weights=weights), *_APPROVAL_RATES)), 2)
    plan.caution(
        Doubt.RESULT,
        f"A cut-off of 0.5 would approve about {100 * approved:.0f} % of the applicants, which could hide a disparity. "
        f"The draft approves the best {100 * plan.approval_rate:.0f} %. Set `approval_rate` to your own.",
    )


def _weights(plan: DraftPlan) -> Floats:
    for candidate in plan.others:
        if candidate.name == plan.weights and isinstance(candidate.column, Numbers):
            return np.asarray(candidate.column.values / candidate.column.values.mean())
    return np.ones(plan.rows)
