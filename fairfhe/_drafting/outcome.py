"""Which column is the target, which labels count as 1, whether 1 is good, and which columns give the target away."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from .._errors import InputError, listing, suggestion
from .._stats.ranks import auc_of_counts, quantile_bins
from .._tables import vocabulary
from .._tables.columns import Levels, Numbers, match_key
from .._tables.table import Table
from .._types import Favourable, Floats, Ints
from .plan import CandidateColumn, DraftTarget
from .reading import MOST_LEVELS

OPPOSITE: dict[Favourable, Favourable] = {"high": "low", "low": "high"}
_MOST_LABELS = 12  # a servicer's list of statuses is about this long

_MOST_ROWS = 100_000  # more would not change a ranking
_SLICES = 20
_FEWEST_ROWS = 20  # of a group or an outcome, for its purity to mean anything
_PURE = 0.99
_LEAK_SHARE = 0.2  # of an outcome's rows, in groups that hold nothing else
_LEAK_AUC = 0.98  # bureau scores reach about 0.85
_LEAK_CORRELATION = 0.995
_NEGLIGIBLE = 0.005  # of the target's standard deviation, which allows for rounding


def guess_target(candidates: Sequence[CandidateColumn], origin: str) -> CandidateColumn:
    usable = [candidate for candidate in candidates if not (candidate.basis or candidate.left_out)]
    labelled = [candidate for candidate in usable if _is_yes_or_no(candidate)]
    ranks = {candidate: _rank(candidate) for candidate in labelled}
    best = max(ranks.values(), default=0)
    likeliest = [candidate for candidate in labelled if ranks[candidate] == best]
    if best < 2:
        named = [c for c in usable if isinstance(c.column, Numbers) and vocabulary.target_rank(c.name) == 3]
        if len(named) == 1:
            return named[0]
    if best > 0 and len(likeliest) == 1:
        return likeliest[0]
    if best == 0 and likeliest and likeliest[-1] is candidates[-1] and _has_class_labels(likeliest[-1]):
        return likeliest[-1]
    hint = f" It may be one of {listing(candidate.name for candidate in likeliest)}." if likeliest else ""
    raise InputError(
        f"{origin}: cannot tell which column is the outcome. Name it with --target.{hint} "
        "To review a score, a decision or a price as it stands, name it with --score."
    )


def is_decision(column: CandidateColumn) -> bool:
    """Whether a column that is not the reviewed one holds the lender's decision."""
    if isinstance(column.column, Levels):
        return vocabulary.names_decision(column.name, column.column.levels)
    return column.distinct == 2 and vocabulary.names_decision(column.name)


def _is_yes_or_no(candidate: CandidateColumn) -> bool:
    if not isinstance(candidate.column, Levels):
        return candidate.distinct == 2
    labels = candidate.column.levels
    return len(labels) == 2 or len(_known(labels)) == 2 or (len(labels) <= _MOST_LABELS and _has_both_sides(labels))


def _has_class_labels(candidate: CandidateColumn) -> bool:
    """Whether the labels are like `<=50K` and `>50K`, or `+` and `-`, as in data sets for machine learning."""
    return isinstance(candidate.column, Levels) and all(label[0] in "<>+-" for label in candidate.column.levels)


def _known(labels: Sequence[str]) -> list[str]:
    return [label for label in labels if vocabulary.favourability(label) or vocabulary.is_known_group(label)]


def _has_both_sides(labels: Sequence[str]) -> bool:
    return {"high", "low"} <= set(map(vocabulary.favourability, labels))


def _rank(candidate: CandidateColumn) -> int:
    rank = vocabulary.target_rank(candidate.name)
    if isinstance(candidate.column, Levels) and _has_both_sides(candidate.column.levels):
        describes_the_past = vocabulary.mentions(candidate.name, "history|previous|prior|past|rating|grade|quality")
        return rank if describes_the_past else max(rank, 2)
    return rank


def read_outcome(
    table: Table,
    target: CandidateColumn,
    positive: Sequence[str],
    is_no_outcome: Callable[[str], bool] = vocabulary.is_no_outcome,
) -> DraftTarget:
    count = target.distinct
    if count < 2:
        raise InputError(f"{target.name!r} cannot be the target: {target.left_out or 'it is constant'}.")
    if not positive and count > 2 and (isinstance(target.column, Numbers) or _is_numeric(target)):
        column = table.column(target.name, target.codes, categorical=False)
        assert isinstance(column, Numbers)
        favourable = vocabulary.target_direction(target.name, numeric=True)
        return DraftTarget(target.name, column.values, missing=target.codes, favourable=favourable, remark="a number")
    if count > MOST_LEVELS:
        raise InputError(f"{target.name!r} has {count:,} labels, too many for a yes/no target. Check --target.")
    column = table.levels(target.name)
    ones, zeros = _given_sides(column, positive) if positive else _guess_sides(column)
    denials = _denials_among_repayments(column.levels)
    zeros = [label for label in zeros if not is_no_outcome(label) and label not in denials] or zeros
    return labelled_outcome(column, ones, zeros, is_no_outcome)


def _denials_among_repayments(labels: Sequence[str]) -> list[str]:
    """The denials in a column that also tells paid loans from bad ones. A denied applicant is neither."""
    denials = [label for label in labels if vocabulary.mentions(label, vocabulary.DENIAL)]
    others = [label for label in labels if label not in denials]
    tells_repayment = _has_both_sides(others) and any(vocabulary.mentions(label, vocabulary.REPAID) for label in others)
    return denials if tells_repayment else []


def _is_numeric(target: CandidateColumn) -> bool:
    """Whether the target holds digits that were read as labels because of the name, and are too many to be."""
    assert isinstance(target.column, Levels)
    return len(target.column.levels) > _MOST_LABELS and all(map(str.isdigit, target.column.levels))


def labelled_outcome(
    column: Levels, ones: list[str], zeros: list[str], is_no_outcome: Callable[[str], bool]
) -> DraftTarget:
    values = np.where(column.among(ones), 1.0, np.where(column.among(zeros), 0.0, np.nan))
    outcome = DraftTarget(column.name, values, ones, zeros if len(column.levels) > 2 else [])
    outcome.remark = f"its labels are {listing(column.levels)}"
    outcome.favourable = _direction(column.name, ones, zeros)
    _account_for_other_labels(outcome, column, is_no_outcome)
    return outcome


def _account_for_other_labels(outcome: DraftTarget, column: Levels, is_no_outcome: Callable[[str], bool]) -> None:
    """Narrows the rows on purpose only by labels that cannot be denials. A run counts the rest as lost."""
    if not outcome.negative:
        return
    others = [label for label in column.levels if label not in (*outcome.positive, *outcome.negative)]
    on_purpose = [label for label in others if is_no_outcome(label)]
    if doubtful := [label for label in others if label not in on_purpose]:
        outcome.cautions.append(
            f"In {column.name!r}, rows with {listing(doubtful)} are neither positive nor negative. They may be "
            "decisions, so they count as lost. Add each label to `positive` or `negative` if it belongs there."
        )
    if not on_purpose:
        return
    if column.present.all():
        outcome.only = [label for label in column.levels if label not in on_purpose]
        outcome.cautions.append(
            f"In {column.name!r}, rows with {listing(on_purpose)} have no outcome, so `data.only` leaves them out."
        )
    else:
        outcome.cautions.append(
            f"In {column.name!r}, rows with {listing(on_purpose)} have no outcome, and count as lost. "
            "`data.only` would leave them out, but it would also hide the empty cells, which may be denials."
        )


def _direction(name: str, ones: Sequence[str], zeros: Sequence[str]) -> Favourable | None:
    """Whether the labels that count as 1 are good for the applicant, if they or the target's name say so."""
    of_ones = {side for label in ones if (side := vocabulary.favourability(label))}
    of_zeros = {side for label in zeros if (side := vocabulary.favourability(label))}
    if len(of_ones) == 1:
        return of_ones.pop()
    if len(of_zeros) == 1:
        return OPPOSITE[of_zeros.pop()]
    of_name = vocabulary.target_direction(name, numeric=False)
    if of_name is None or "2" in zeros:  # of the codes 1 and 2, either may mean yes
        return None
    if _all_among(ones, vocabulary.YES) or _all_among(zeros, vocabulary.NO):
        return of_name
    return OPPOSITE[of_name] if _all_among(ones, vocabulary.NO) else None


def _all_among(labels: Sequence[str], words: Sequence[str]) -> bool:
    return all(match_key(label) in words for label in labels)


def require_direction(outcome: DraftTarget, *, guessed: bool) -> None:
    """Asks for a direction that nothing settles. A wrong one would turn every finding round."""
    if outcome.favourable:
        return
    meaning = listing(outcome.positive) if outcome.positive else "a high value"
    other_target = " If the outcome is another column, name it with --target." if guessed else ""
    raise InputError(
        f"Cannot tell whether {meaning} in {outcome.name!r} is good for the applicant. "
        f"Give --favourable high if it is good, or --favourable low if it is bad.{other_target}"
    )


def _given_sides(column: Levels, positive: Sequence[str]) -> tuple[list[str], list[str]]:
    spelling = {match_key(level): level for level in column.levels}
    for label in positive:
        if match_key(label) not in spelling:
            hint = suggestion(label, column.levels) or f" Its labels are {listing(column.levels)}."
            raise InputError(f"Target {column.name!r} has no label {label!r}.{hint}")
    ones = list(dict.fromkeys(spelling[match_key(label)] for label in positive))
    rest = [level for level in column.levels if level not in ones]
    if not rest:
        raise InputError(f"--positive names every label of {column.name!r}.")
    return ones, _known(rest) or rest


def _guess_sides(column: Levels) -> tuple[list[str], list[str]]:
    labels = list(column.levels) if len(column.levels) == 2 else _known(column.levels)
    good = [label for label in labels if vocabulary.favourability(label) == "high"]
    bad = [label for label in labels if vocabulary.favourability(label) == "low"]
    if good and bad:
        return good, bad
    if len(labels) != 2:
        raise InputError(
            f"Target {column.name!r} has the labels {listing(column.levels)}. "
            "Name those that count as 1 with --positive, once for each."
        )
    yes = [label for label in labels if label.casefold() in vocabulary.YES]
    one = (good or bad or yes or labels[1:])[0]
    return [one], [label for label in labels if label != one]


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
