"""`fairfhe init`: the steps that draft an audit or a review from one table, which is pooled or is ML's file."""

from collections.abc import Mapping

import numpy as np

from .._errors import InputError
from .._tables.table import Table
from . import hmda
from .audit import complete_audit, read_audited
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan
from .reading import find_named, read_as_groups, read_candidates, without
from .review import complete_review, examined_rows, read_review
from .sensitive import choose_sensitive


def plan_draft(table: Table, path: str, options: DraftOptions) -> DraftPlan:
    """The guesses for a pooled table."""
    races = hmda.race_codes(table) if hmda.is_export(table.names) else None
    return plan_columns(table, read_columns(table, races), path, options, is_hmda=races is not None)


def read_columns(table: Table, races: Mapping[str, str] | None) -> list[CandidateColumn]:
    """The table's columns. With the codes of its `races`, it is read as an HMDA file."""
    candidates = read_candidates(table)
    if races is not None:
        hmda.prepare(table, candidates, races)
    return candidates


def named_groups(table: Table, columns: list[CandidateColumn], options: DraftOptions) -> list[CandidateColumn]:
    """The columns that the user has called sensitive."""
    named = find_named(table, columns, options.sensitive)
    for column in named:
        read_as_groups(table, column)
    return named


def plan_columns(
    table: Table,
    columns: list[CandidateColumn],
    path: str,
    options: DraftOptions,
    *,
    is_hmda: bool,
    ml_file: Table | None = None,
) -> DraftPlan:
    """Gives each column its role. With `ml_file`, of which `table` is a copy without rare labels, none is sensitive."""
    named = named_groups(table, columns, options)
    others = [column for column in columns if column not in named]
    if options.score:
        outcome, review, others = read_review(table, others, options)
        used = examined_rows(table, outcome, review, counts_lost=ml_file is None)
    else:
        outcome, review = read_audited(table, others, options, is_hmda), None
        others, used = without(others, outcome.name), ~np.isnan(outcome.values)
    rows = np.flatnonzero(used)
    outcome.values = outcome.values[rows]
    for column in (*others, *named):
        column.keep_rows(rows)

    free = [column for column in columns if column in named or column in others]
    sensitive = [] if ml_file else choose_sensitive(table, free, named, is_hmda=is_hmda, trains=not review)
    for column in sensitive:
        others = without(others, column.name)
    if not len(rows) or np.ptp(outcome.values) == 0:
        option = "--score" if review else "--target"
        raise InputError(f"{outcome.name!r} has one value in all the rows that can be used. Check {option}.")

    plan = DraftPlan(path, options, outcome, sensitive, others, review, split=ml_file is not None)
    plan.caution(Doubt.RESULT, *outcome.cautions)
    if review:
        complete_review(plan, review, ml_file or table, rows)
    else:
        complete_audit(plan, table)
    return plan
