"""Which column is the target, which labels count as 1, and whether 1 is good for the applicant."""

from collections.abc import Callable, Sequence

import numpy as np

from .._errors import InputError, listing, suggestion
from .._tables.columns import Levels, Numbers
from .._tables.names import match_key
from .._tables.table import Table
from .._types import Favourable
from . import vocabulary
from .plan import CandidateColumn, DraftTarget
from .reading import MOST_LEVELS

OPPOSITE: dict[Favourable, Favourable] = {"high": "low", "low": "high"}
_MOST_LABELS = 12  # a servicer's list of statuses is about this long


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
    table: Table, target: CandidateColumn, positive: Sequence[str], is_no_outcome: Callable[[str], bool]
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
    column = table.column(target.name, categorical=True)
    assert isinstance(column, Levels)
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
    return len(target.column.levels) > _MOST_LABELS and all(level.isdigit() for level in target.column.levels)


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
