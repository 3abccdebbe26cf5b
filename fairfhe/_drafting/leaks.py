"""How much a column alone says about the outcome, and whether that is too much to be known beforehand."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .._stats.auc import auc_of_counts
from .._stats.ranks import quantile_bins
from .._tables.columns import Numbers
from .._types import Floats, Ints
from . import vocabulary
from .plan import CandidateColumn, DraftTarget

_MOST_ROWS = 100_000  # more would not change a ranking
_SLICES = 20
_FEWEST_ROWS = 20  # of a group or an outcome, for its purity to mean anything
_PURE = 0.99
_LEAK_SHARE = 0.2  # of an outcome's rows, in groups that hold nothing else
_LEAK_AUC = 0.98  # bureau scores reach about 0.85
_LEAK_CORRELATION = 0.995
_NEGLIGIBLE = 0.005  # of the target's standard deviation, which allows for rounding


def _thinned(rows: int) -> Ints:
    if rows <= _MOST_ROWS:
        return np.arange(rows)
    return np.random.default_rng(0).integers(rows, size=_MOST_ROWS)


def _slices(candidate: CandidateColumn, rows: Ints) -> Ints:
    """The column's groups, with its quantities cut at quantiles."""
    groups, quantity = candidate.groups()[rows], candidate.quantity()
    if quantity is None or np.isnan(quantity[rows]).all():
        return groups
    values = quantity[rows]
    slices = int(np.clip(len(rows) // _FEWEST_ROWS, 2, _SLICES))
    present = ~np.isnan(values)
    bins = groups + slices  # missing values and codes come after the quantities
    bins[present] = quantile_bins(values[present], slices)
    return bins


def strength(candidate: CandidateColumn, outcome: DraftTarget) -> float:
    """The share of the outcome's variance that the column explains, less what chance would."""
    rows = _thinned(len(outcome.values))
    slices, target = _slices(candidate, rows), outcome.values[rows]
    counts = np.bincount(slices)
    sums = np.bincount(slices, target - target.mean())
    explained = (sums[counts > 0] ** 2 / counts[counts > 0]).sum()
    return float((explained / target.var() - np.count_nonzero(counts) + 1) / len(rows))


def leak_reason(candidate: CandidateColumn, outcome: DraftTarget) -> str | None:
    """How the column gives the outcome away, if it does."""
    assert candidate.column is not None
    rows = _thinned(len(outcome.values))
    target, present = outcome.values[rows], candidate.column.present[rows]
    values = candidate.column.values[rows] if isinstance(candidate.column, Numbers) else None
    if not outcome.positive:
        if values is not None and _is_a_copy(values[present], target[present]):
            return "it is all but a copy of the target"
        return None
    rarer = target if target.mean() <= 0.5 else 1 - target
    if rarer.sum() < _FEWEST_ROWS:
        return None
    if _singles_out(present.astype(int), rarer) or _spares(present.astype(int), rarer):
        return "its missing values give the outcome away"
    slices = _slices(candidate, rows)
    # A low score may well mean certain denial, so of a quantity only the zeros are judged in that way.
    kinds = candidate.groups()[rows] if values is None else 2 * candidate.groups()[rows] + (values == 0)
    if _auc_of_rates(slices, rarer) >= _LEAK_AUC or _singles_out(kinds, rarer, banded=values is None):
        return "its values give the outcome away"
    return None


def _is_a_copy(values: Floats, target: Floats) -> bool:
    if len(values) < _FEWEST_ROWS or np.ptp(values) == 0 or np.ptp(target) == 0:
        return False
    return bool(abs(np.corrcoef(values, target)[0, 1]) >= _LEAK_CORRELATION)


def rises_or_falls_with(values: Floats, score: Floats) -> bool:
    """Whether the numbers put the rows in all but the same order as the score, or in the opposite one."""
    both = ~np.isnan(values) & ~np.isnan(score)
    ranks = pd.DataFrame({"values": values[both], "score": score[both]}).rank()
    return _is_a_copy(ranks["values"].to_numpy(), ranks["score"].to_numpy())


def restates(candidate: CandidateColumn, score: Floats) -> bool:
    """Whether the score settles the column, as it does its own log-odds, its bands and a decision at a cut-off."""
    assert candidate.column is not None
    if isinstance(candidate.column, Numbers) and rises_or_falls_with(candidate.column.values, score):
        return True
    values = candidate.column.values if isinstance(candidate.column, Numbers) else candidate.column.codes
    present = candidate.column.present
    bands = pd.Series(score[present]).groupby(values[present]).agg(["min", "max"]).sort_values(["min", "max"])
    if not 2 <= len(bands) <= present.sum() / 2:
        return False
    return bool((bands["min"].to_numpy()[1:] >= bands["max"].to_numpy()[:-1]).all())


def _singles_out(groups: Ints, rarer: Floats, banded: bool = False) -> bool:
    """Whether much of the rarer outcome lies in groups that hold nothing else."""
    counts, hits = np.bincount(groups), np.bincount(groups, rarer)
    pure = (counts >= _FEWEST_ROWS) & (hits >= _PURE * counts)
    needed = 0.5 if banded else _LEAK_SHARE  # one band of a ratio may be a lender's hard limit
    return bool(hits[pure].sum() >= needed * rarer.sum())


def _spares(groups: Ints, rarer: Floats) -> bool:
    """Whether a large group all but lacks the rarer outcome, as loans with a rate lack denials."""
    counts, hits = np.bincount(groups), np.bincount(groups, rarer)
    expected = counts * rarer.mean()
    spared = (expected >= _FEWEST_ROWS) & (hits <= (1 - _PURE) * expected)
    return bool(counts[spared].sum() >= _LEAK_SHARE * len(rarer))


def _auc_of_rates(groups: Ints, target: Floats) -> float:
    """The AUC of a score that is each group's own rate. Small groups would fit by chance, so they share one."""
    small = np.bincount(groups) < _FEWEST_ROWS / 2
    groups = np.where(small[groups], 0, groups + 1)
    ones, zeros = np.bincount(groups, target), np.bincount(groups, 1 - target)
    order = np.argsort(ones / np.maximum(ones + zeros, 1))
    return auc_of_counts(ones[order], zeros[order])


def parts_of_target(candidates: Sequence[CandidateColumn], outcome: DraftTarget) -> list[CandidateColumn]:
    """The numbers that together all but reproduce a numeric target, as the parts of a premium do."""
    rows = _thinned(len(outcome.values))
    columns = {c: np.nan_to_num(c.column.values[rows]) for c in candidates if isinstance(c.column, Numbers)}
    parts: list[CandidateColumn] = []
    while needed := _reproducing(columns, outcome.values[rows]):
        # A price is also a cost plus their difference. There the difference gives it away, and the cost does not.
        derived = [candidate for candidate in needed if vocabulary.mentions(candidate.name, vocabulary.DERIVED)]
        parts += derived or needed
        columns = {candidate: values for candidate, values in columns.items() if candidate not in parts}
    return parts


def _reproducing(columns: Mapping[CandidateColumn, Floats], target: Floats) -> list[CandidateColumn]:
    """The columns that count in a linear fit of the target, if that fit is all but exact."""
    if not columns or len(target) < len(columns) + _FEWEST_ROWS:
        return []
    matrix = np.column_stack([(values - values.mean()) / (values.std() or 1) for values in columns.values()])
    standard = (target - target.mean()) / target.std()
    coef = np.linalg.lstsq(matrix, standard, rcond=None)[0]
    if np.std(standard - matrix @ coef) > _NEGLIGIBLE:
        return []
    return [candidate for candidate, size in zip(columns, np.abs(coef), strict=True) if size > _NEGLIGIBLE]
