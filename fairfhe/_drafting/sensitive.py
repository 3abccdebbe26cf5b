"""A draft's sensitive features: which they are, their groups and references, race with ethnicity, and racial shares."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from .. import parity
from .._errors import InputError, listing
from .._limits import MIN_CELL
from .._stats.labels import CROSSING, is_joint, is_non_answer
from .._tables import vocabulary
from .._tables.columns import MISSING, Column, Levels, Numbers, match_key
from .._tables.table import Table
from .._tables.vocabulary import RACE
from .._types import Floats
from . import hmda
from .features import is_constant, join_levels, name_for_the_rest
from .plan import CandidateColumn, Doubt, DraftPlan
from .reading import require_readable_dates

_MOST_SENSITIVE = 10
_FEWEST_SPLIT_ROWS = 30  # for the term of a code
_MOST_SENSITIVE_LEVELS = 10
_ELDERLY_DAYS = 22_645  # 62 years, the age that Regulation B calls elderly
_ELDERLY = 62

_NOT_HISPANIC = r"(not|non) ?(hispanic|latino)( or latino)?"
_CONVENTIONAL = re.compile(
    rf"white|caucasian|male|man|men|non ?minority|{_NOT_HISPANIC}|white {_NOT_HISPANIC}|{_NOT_HISPANIC} white"
)
# The name of a yes/no column whose "no" is the conventional group.
_PROTECTED_FLAG = re.compile(
    r"(is |applicant )?(minority|non ?white|afam|african american|black|hispanic|latino|female|woman)( flag)?"
)
_FEWEST_ROWS = 30  # a smaller reference would make every comparison inconclusive

_JOINED = "race and ethnicity"
_REFERENCE, _HISPANIC, _JOINT, _UNKNOWN = "Non-Hispanic White", "Hispanic or Latino", "Joint", "Not available"

SHARES = "race"
_LEAST_TOTAL = 0.8  # of a row's shares, as small groups are often left out
_ROUNDING = 0.03  # by which shares may add up to more than the whole
_SHARE = "pct|percent|percentage|share|fraction|proportion|prob|probability"
_MOST_WHOLE_GROUPS = 20  # a run takes so few whole values for groups, and cuts none


def choose_sensitive(
    table: Table,
    candidates: Sequence[CandidateColumn],
    named: Sequence[CandidateColumn],
    *,
    is_hmda: bool,
    trains: bool,
) -> list[CandidateColumn]:
    _settle_shares(candidates)
    standard = hmda.sensitive(candidates) if is_hmda else []
    guessed = standard or [candidate for candidate in candidates if candidate.basis]
    for candidate in named or guessed:
        if candidate.is_date:
            require_readable_dates(table, candidate)
    sensitive = _usable(named or guessed, bool(named), trains=trains)
    if not sensitive:
        passed_over = "".join(f" {c.name!r} will not do: {c.left_out}." for c in guessed[:3])
        raise InputError(
            f"{table.origin}: no column looks like race, sex, age or another protected basis.{passed_over} "
            f"Name one with --sensitive. The columns are {listing(table.names, 12)}."
        )
    return _with_race_and_ethnicity_joined(table, sensitive)


def _usable(candidates: Sequence[CandidateColumn], named: bool, *, trains: bool) -> list[CandidateColumn]:
    """A guess that cannot be tested is passed over; a column that the user named is refused."""
    usable = []
    for candidate in candidates:
        if candidate.is_date:
            candidate.left_out = None
            usable.append(candidate)
            continue
        problem = candidate.left_out if candidate.column is None or not named else None
        if not problem and is_constant(candidate):
            problem = "it is constant"
        if problem and named:
            raise InputError(f"{candidate.name!r} cannot be sensitive: {problem}.")
        candidate.left_out = problem
        if not problem:
            _shape(candidate, trains=trains)
            usable.append(candidate)
    return usable


def _shape(candidate: CandidateColumn, *, trains: bool) -> None:
    """A small group keeps its name, since it can fail. Only a fit, which pays for each, has a limit on groups."""
    if isinstance(candidate.column, Numbers):
        candidate.cut = _cut(candidate)
    if not isinstance(candidate.column, Levels):
        return
    levels = list(candidate.level_counts())
    if trains and len(levels) > _MOST_SENSITIVE_LEVELS + 1:
        join_levels(candidate, levels[_MOST_SENSITIVE_LEVELS:], name_for_the_rest(levels[:_MOST_SENSITIVE_LEVELS]))
    groups = list(candidate.level_counts())
    candidate.baseline = next(filter(vocabulary.is_known_group, groups), groups[0])


def _cut(candidate: CandidateColumn) -> float | None:
    """A cut for a sensitive number, if the default cut would be wrong or would leave a group empty."""
    values = candidate.quantities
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


def settle_sensitive(plan: DraftPlan) -> None:
    """Decides how many sensitive columns are tested, and cautions where their groups are in doubt."""
    if not plan.options.sensitive:
        _limit_sensitive(plan)
        _note_doubtful_ages(plan)
    if plan.split:
        _join_rare_codes(plan)
    for candidate in plan.sensitive:
        if candidate.parts:
            plan.caution(
                Doubt.GROUPS,
                f"{listing(part.name for part in candidate.parts)} are one feature, whose reference is "
                f"{candidate.baseline!r}. A Hispanic applicant of a minority race counts under that race.",
            )
    _note_unnamed_codes(plan)
    _cut_lone_shares(plan)


def _limit_sensitive(plan: DraftPlan) -> None:
    """Each costs a fit in every round. The first column of each basis goes before any second one."""
    firsts = {candidate.basis: candidate for candidate in reversed(plan.sensitive)}.values()
    surplus = sorted(plan.sensitive, key=lambda candidate: candidate not in firsts)[_MOST_SENSITIVE:]
    if surplus:
        plan.sensitive = [candidate for candidate in plan.sensitive if candidate not in surplus]
        plan.others += surplus
        for candidate in surplus:
            candidate.cautioned = True
        plan.caution(
            Doubt.GROUPS,
            f"The draft does not test {listing(candidate.name for candidate in surplus)}. Add any that matter.",
        )


def _note_doubtful_ages(plan: DraftPlan) -> None:
    """Says which way each age went that may be a person's or a thing's."""
    for candidate in (*plan.sensitive, *plan.features):
        name = candidate.name
        if vocabulary.protected_basis(name) != "age" or not vocabulary.may_be_a_things_age(name):
            continue
        if candidate in plan.sensitive:
            plan.caution(
                Doubt.GROUPS, f"{name!r} is taken for a person's age. If it is not, take it out of `data.sensitive`."
            )
        elif not candidate.basis:
            plan.caution(
                Doubt.GROUPS,
                f"{name!r} is too low for an applicant's age, so it is not tested. If it holds codes for one, "
                "name it with --sensitive.",
            )


def _join_rare_codes(plan: DraftPlan) -> None:
    """Joins a sensitive number's codes to its missing values if one of them is rare.

    They are words from Comp's cells, so they stay out of `data.missing`, which ML is sent.
    """
    for candidate in plan.sensitive:
        if candidate.code_of_row is None:
            continue
        counts = np.bincount(candidate.code_of_row + 1, minlength=len(candidate.codes) + 1)[1:]
        if counts.min() < _FEWEST_SPLIT_ROWS:
            candidate.merge = {MISSING: candidate.codes}
            plan.caution(
                Doubt.GROUPS,
                f"{listing(candidate.codes)} in {candidate.name!r} is too rare for a term of its own, "
                "so it counts as missing.",
            )


def _note_unnamed_codes(plan: DraftPlan) -> None:
    """Cautions against groups that are only numbers, since one of them may stand for no answer."""
    for candidate in plan.sensitive:
        if isinstance(candidate.column, Levels) and candidate.basis in vocabulary.CODED_BASES:
            codes = sorted(group for group in candidate.level_counts() if group.isdigit())
            if set(codes) - {"0", "1"}:
                plan.caution(
                    Doubt.GROUPS,
                    f"The draft cannot tell what {listing(codes)} in {candidate.name!r} stand for. "
                    'Name them in `data.merge`, and call any that means no answer "Not available".',
                )


def conventional_reference(candidate: CandidateColumn) -> str | None:
    """The conventional reference among a sensitive column's groups, if it is there.

    Any other is left unstated, since a run then also holds each group against the best-treated one.
    """
    if not isinstance(candidate.column, Levels):
        return _conventional_side(candidate)
    large = [group for group, rows in candidate.level_counts().items() if rows >= _FEWEST_ROWS]
    return next((group for group in large if _is_conventional(candidate, group)), None)


def _conventional_side(candidate: CandidateColumn) -> str | None:
    """The side of a racial share's cut that has fewer minority residents, even where the other side is the larger."""
    if candidate.basis != RACE or candidate.cut is None or not isinstance(candidate.column, Numbers):
        return None
    name = candidate.name
    counts_white = vocabulary.mentions(name, "white|caucasian|non ?minority")
    is_upper = counts_white and not vocabulary.mentions(name, "(non|not) ?white")
    is_conventional = (candidate.quantities >= candidate.cut) == is_upper
    if is_conventional.sum() < MIN_CELL:  # a run refuses so small a reference
        return None
    return str(parity.cut(candidate.quantities, candidate.cut)[is_conventional].iloc[0])


def _is_conventional(candidate: CandidateColumn, group: str) -> bool:
    if _PROTECTED_FLAG.fullmatch(vocabulary.words_of(candidate.name)) and group.casefold() in vocabulary.NO:
        return True
    if candidate.basis == "sex" and group.casefold() == "m":
        return True
    return _CONVENTIONAL.fullmatch(vocabulary.words_of(group)) is not None


def _with_race_and_ethnicity_joined(table: Table, sensitive: list[CandidateColumn]) -> list[CandidateColumn]:
    """The sensitive columns, with one in place of a race that has White and an ethnicity that has not Hispanic.

    Apart, each reference would hold the other's minority, and both gaps would look smaller than they are.
    """
    racial = [c for c in sensitive if c.basis == RACE and isinstance(c.column, Levels)]
    references = {c: group for c in racial if (group := conventional_reference(c))}
    race = next((c for c, group in references.items() if vocabulary.words_of(group) in ("white", "caucasian")), None)
    ethnicity = next(
        (c for c, group in references.items() if c is not race and _tells_who_is_hispanic(c.name, group)), None
    )
    if race is None or ethnicity is None or _JOINED in table:
        return sensitive
    parts = [race, ethnicity]
    joined = CandidateColumn(_JOINED, crossing(parts, [part.column for part in parts]), basis=race.basis, parts=parts)
    # A run crosses the whole file, so rows that the draft has set aside may hold further combinations.
    for cell in crossing(parts, [table.levels(part.name) for part in parts]).levels:
        of_race, _, of_ethnicity = cell.rpartition(CROSSING)
        group = _group(of_race, of_ethnicity, references[race], references[ethnicity])
        joined.merge.setdefault(group, []).append(cell)
    if _REFERENCE not in joined.level_counts():
        return sensitive
    joined.baseline = _REFERENCE
    for part in parts:
        part.left_out, part.cautioned, part.baseline = f"it is part of {_JOINED!r}", True, None
    return [joined if column is race else column for column in sensitive if column is not ethnicity]


def _tells_who_is_hispanic(name: str, reference: str) -> bool:
    return vocabulary.mentions(f"{name} {reference}", "hispanic|latino") and not vocabulary.mentions(reference, "white")


def crossing(parts: Sequence[CandidateColumn], columns: Sequence[Column | None]) -> Levels:
    """The combinations that occur, under the names that a run gives them."""
    one, other = (
        column.with_missing_as_level().merged(part.merge)
        for part, column in zip(parts, columns, strict=True)
        if isinstance(column, Levels)
    )
    cells = list(map(CROSSING.join, product(one.levels, other.levels)))
    return Levels.of(_JOINED, one.codes * len(other.levels) + other.codes, cells)


def _group(race: str, ethnicity: str, white: str, not_hispanic: str) -> str:
    """A minority race keeps its Hispanic members. All other Hispanic applicants are one group."""
    if race != white and not (is_non_answer(race) or is_joint(race)):
        return race
    if ethnicity != not_hispanic and vocabulary.is_known_group(ethnicity):
        return _HISPANIC
    if is_joint(race) or is_joint(ethnicity):
        return _JOINT
    return _REFERENCE if (race, ethnicity) == (white, not_hispanic) else _UNKNOWN


def _settle_shares(candidates: Sequence[CandidateColumn]) -> None:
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


def _cut_lone_shares(plan: DraftPlan) -> None:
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
