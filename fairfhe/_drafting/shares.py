"""Sensitive numbers that are shares: of an area's people, or probabilities of membership."""

import re
from collections.abc import Sequence

import numpy as np

from .._errors import listing
from .._tables.columns import Numbers
from .._tables.names import match_key
from .._types import Floats
from . import vocabulary
from .plan import CandidateColumn, Doubt, DraftPlan
from .vocabulary import RACE

SHARES = "race"
_LEAST_TOTAL = 0.8  # of a row's shares, as small groups are often left out
_ROUNDING = 0.03  # by which shares may add up to more than the whole
_SHARE = "pct|percent|percentage|share|fraction|proportion|prob|probability"
_MOST_WHOLE_GROUPS = 20  # a run takes so few whole values for groups, and cuts none


def settle_shares(candidates: Sequence[CandidateColumn]) -> None:
    """Finds the racial shares. Of several sets, it keeps the one that tells the races apart best.

    An estimate from both name and place is sharper than one from either, whatever the columns are called.
    """
    sets = _whole_sets(candidates)
    if len(sets) < 2:
        _mark_further_shares(candidates)
        return
    best = max(sets, key=_sharpness)
    reason = f"another set of shares, {listing([c.name for c in best], 2)}, tells the races apart best"
    for candidate in candidates:
        if candidate.basis == RACE and isinstance(candidate.column, Numbers) and candidate not in best:
            candidate.left_out = reason


def _whole_sets(candidates: Sequence[CandidateColumn]) -> list[list[CandidateColumn]]:
    """The sets of shares that each add up. A set's names have the same words, but for the race."""
    stems = {c: _stem(c.name) for c in candidates if isinstance(c.column, Numbers) and not c.codes}
    racial = [stem for c, stem in stems.items() if c.basis == RACE]
    sets: dict[frozenset[str], list[CandidateColumn]] = {stem: [] for stem in racial if racial.count(stem) > 1}
    if len(sets) < 2:
        return []
    for candidate, stem in stems.items():
        if fitting := [each for each in sets if each <= stem]:
            sets[max(fitting, key=len)].append(candidate)
    for members in sets.values():
        _mark_further_shares(members)
    return list(filter(_adds_up, ([c for c in members if c.basis == RACE] for members in sets.values())))


def _stem(name: str) -> frozenset[str]:
    words = [*vocabulary.words_of(name).split(), *re.findall(r"\d+", name)]
    return frozenset(word for word in words if vocabulary.protected_basis(word) != RACE)


def _values(shares: Sequence[CandidateColumn]) -> Floats:
    return np.column_stack([c.column.values for c in shares if isinstance(c.column, Numbers)])


def _adds_up(shares: Sequence[CandidateColumn]) -> bool:
    totals = _values(shares).sum(axis=1)
    typical = np.median(totals[known]) if (known := ~np.isnan(totals)).any() else 0
    return any(_LEAST_TOTAL * whole <= typical <= (1 + _ROUNDING) * whole for whole in (1, 100))


def _sharpness(shares: Sequence[CandidateColumn]) -> float:
    """The mean of each row's largest share. A row with none counts as 0, so a set with gaps loses."""
    values = np.nan_to_num(_values(shares))
    return float(np.mean(values.max(axis=1) / np.maximum(values.sum(axis=1), 1e-9)))


def _mark_further_shares(candidates: Sequence[CandidateColumn]) -> None:
    """Takes for races the numbers that are named like the racial shares and fill up their total, as `p_other` does."""
    values = {c: c.column.values for c in candidates if isinstance(c.column, Numbers) and not c.codes}
    racial = [c for c in values if c.basis == RACE]
    if len(racial) < 2:
        return
    common = set.intersection(*(set(vocabulary.words_of(c.name).split()) for c in racial))
    totals = np.sum([values[c] for c in racial], axis=0)
    if not (known := ~np.isnan(totals)).any():
        return
    rest = (1 if np.median(totals[known]) < 2 else 100) - totals[known]
    for candidate in values:
        if candidate not in racial and common & set(vocabulary.words_of(candidate.name).split()):
            share = values[candidate][known]
            if (
                share.min() >= 0
                and np.all(share <= rest + _ROUNDING * totals[known].max())
                and share.sum() <= 1.1 * rest.sum()
            ):
                candidate.basis, rest = RACE, rest - share


def racial_shares(plan: DraftPlan) -> list[CandidateColumn]:
    """The numbers about race that add up to 1, or to 100, and so are one feature."""
    racial = [c for c in plan.sensitive if c.basis == RACE and isinstance(c.column, Numbers) and not c.codes]
    if len(racial) < 2 or any(match_key(c.name) == SHARES for c in plan.sensitive):
        return []
    return racial if _adds_up(racial) else []


def cut_lone_shares(plan: DraftPlan) -> None:
    """Cuts a share that stands alone at one half, and cautions against any number that is left to its median."""
    joined = racial_shares(plan)
    for candidate in plan.sensitive:
        if candidate in joined or candidate.basis == "age" or not isinstance(candidate.column, Numbers):
            continue
        values = np.unique(candidate.column.quantities)
        if len(values) <= 2 or (len(values) <= _MOST_WHOLE_GROUPS and not (values % 1).any()):
            continue
        is_share = candidate.basis == RACE or vocabulary.mentions(candidate.name, _SHARE)
        half = 0.5 if values[-1] <= 1 else 50
        if is_share and 0 <= values[0] < half <= values[-1] <= 100:
            candidate.cut = half
            plan.caution(
                Doubt.GROUPS,
                f"{candidate.name!r} is taken for a share, and is cut at {half:g}, where it becomes a majority. "
                "Set your own cut in `parity.cuts` or, if it is a probability of membership, list it in `data.shares`.",
            )
        else:
            where = "its median" if candidate.cut is None else f"{candidate.cut:g}"
            plan.caution(
                Doubt.GROUPS,
                f"{candidate.name!r} is cut at {where}, which may not divide the groups that matter. "
                "Set your own cut in `parity.cuts`.",
            )
