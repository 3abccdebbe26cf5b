"""Finding a table's columns by name and by role, for any kind of draft."""

from collections.abc import Sequence

from .._errors import InputError, listing
from .._tables.columns import match_key
from .._tables.table import Table
from .._types import Ints
from . import hmda, roles
from .plan import CandidateColumn, DraftOptions
from .reading import read_as_groups, read_candidates, require_readable_dates
from .sensitive import settle_shares, with_race_and_ethnicity_joined


def read_columns(table: Table, all_tables: Sequence[Table], is_hmda: bool) -> list[CandidateColumn]:
    candidates = read_candidates(table)
    if is_hmda:
        hmda.prepare(table, candidates, hmda.race_codes(all_tables))
    return candidates


def without(candidates: Sequence[CandidateColumn], name: str) -> list[CandidateColumn]:
    return [candidate for candidate in candidates if match_key(candidate.name) != match_key(name)]


def with_parts(candidates: Sequence[CandidateColumn]) -> list[CandidateColumn]:
    return [each for candidate in candidates for each in (candidate, *candidate.parts)]


def find_named(table: Table, candidates: Sequence[CandidateColumn], names: Sequence[str]) -> list[CandidateColumn]:
    by_key = {match_key(candidate.name): candidate for candidate in candidates}
    for name in names:
        table.raw(name)  # refuses a column that is absent, or that holds lists
        if match_key(name) not in by_key:
            raise InputError(f"Column {name!r} is given two roles.")
    return [by_key[key] for key in dict.fromkeys(map(match_key, names))]


def named_sensitive(
    table: Table, candidates: Sequence[CandidateColumn], options: DraftOptions
) -> list[CandidateColumn]:
    named = find_named(table, candidates, options.sensitive)
    for candidate in named:
        read_as_groups(table, candidate)
    return named


def keep_rows(candidates: Sequence[CandidateColumn], rows: Ints) -> None:
    for candidate in candidates:
        candidate.keep_rows(rows)


def choose_sensitive(
    table: Table,
    candidates: Sequence[CandidateColumn],
    named: Sequence[CandidateColumn],
    is_hmda: bool,
    *,
    trains: bool,
) -> list[CandidateColumn]:
    settle_shares(candidates)
    standard = hmda.sensitive(candidates) if is_hmda else []
    guessed = standard or [candidate for candidate in candidates if candidate.basis]
    for candidate in named or guessed:
        if candidate.is_date:
            require_readable_dates(table, candidate)
    sensitive = roles.usable_sensitive(named or guessed, bool(named), trains=trains)
    if not sensitive:
        passed_over = "".join(f" {c.name!r} will not do: {c.left_out}." for c in guessed[:3])
        raise InputError(
            f"{table.origin}: no column looks like race, sex, age or another protected basis.{passed_over} "
            f"Name one with --sensitive. The columns are {listing(table.names, 12)}."
        )
    return with_race_and_ethnicity_joined(table, sensitive)
