"""`fairfhe init`: the steps that draft an audit or a review, from a pooled table or from split data."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from .._errors import InputError, listing
from .._tables import vocabulary
from .._tables.table import Table
from .._types import Bools, Ints
from . import hmda
from .audit import complete_audit, read_audited
from .features import left_out_cautions
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan, SplitFiles
from .reading import find_named, read_as_groups, read_candidates, with_parts, without
from .review import complete_review, examined_rows, read_review
from .sensitive import choose_sensitive


@dataclass(frozen=True)
class MlFile:
    """ML's part of split data."""

    table: Table
    path: str
    key: str | None = None  # guessed, unless the user names it


def plan_draft(table: Table, path: str, options: DraftOptions, ml: MlFile | None = None) -> DraftPlan:
    """The guesses for a pooled table or, with `ml`, for split data of which `table` is Comp's file."""
    tables = [table, ml.table] if ml else [table]
    scored = tables[-1]  # which holds the outcome and the features
    if options.score and options.score in table and options.score not in scored:
        raise InputError(f"On split data the reviewed column is ML's, and {scored.origin} has no {options.score!r}.")
    is_hmda = hmda.is_export([name for each in tables for name in each.names])
    at_comp = others = _read_columns(tables, is_hmda)
    if ml:
        key = ml.key or _guess_key(table, scored)
        matches = _matched_rows(table, scored, key)
        at_comp, others = without(at_comp, key), without(_read_columns([scored], is_hmda), key)
    named = find_named(table, at_comp, options.sensitive)
    for column in named:
        read_as_groups(table, column)
    others = [column for column in others if column not in named]

    if options.score:
        outcome, review, others = read_review(scored, others, options)
        used = examined_rows(scored, outcome, review)
    else:
        outcome, review = read_audited(scored, others, options, is_hmda), None
        others, used = without(others, outcome.name), ~np.isnan(outcome.values)
    rows = np.flatnonzero(used)
    outcome.values = outcome.values[rows]
    for column in others:
        column.keep_rows(rows)

    if ml:
        comp_rows, shared = _among_used(*matches, used)
        split = SplitFiles(key, ml.path, shared)
    else:
        comp_rows, split = rows, None
        at_comp = [column for column in at_comp if column in named or column in others]
    for column in at_comp if ml else named:
        column.keep_rows(comp_rows)
    sensitive = choose_sensitive(table, at_comp, named, is_hmda=is_hmda, trains=not review)
    for column in with_parts(sensitive) if ml else sensitive:
        others = without(others, column.name)
    if not len(rows) or np.ptp(outcome.values) == 0:
        option = "--score" if review else "--target"
        raise InputError(f"{outcome.name!r} has one value in all the rows that can be used. Check {option}.")

    plan = DraftPlan(path, options, outcome, sensitive, others, review, split)
    plan.caution(Doubt.RESULT, *outcome.cautions)
    if ml:
        plan.caution(Doubt.GROUPS, *left_out_cautions([column for column in at_comp if column.basis]))
    if review:
        complete_review(plan, review, scored, rows)
    else:
        complete_audit(plan, scored)
    return plan


def _read_columns(tables: list[Table], is_hmda: bool) -> list[CandidateColumn]:
    """The columns of the first table. Any of the tables may show which year's race codes apply."""
    candidates = read_candidates(tables[0])
    if is_hmda:
        hmda.prepare(tables[0], candidates, hmda.race_codes(tables))
    return candidates


def _guess_key(comp: Table, ml: Table) -> str:
    shared = [name for name in comp.names if name in ml]
    keys = []
    for name in shared:
        with suppress(InputError):  # a column with duplicates is no key
            comp.positions_by_key(name, [])
            ml.positions_by_key(name, [])
            keys.append(name)
    named = [name for name in shared if vocabulary.mentions(name, vocabulary.ID)]
    for choices in ([name for name in keys if name in named], keys, named):
        if len(choices) == 1:
            return choices[0]
    common = f"Both have {listing(shared)}." if shared else "They share no column name."
    raise InputError(f"Cannot tell which column joins {comp.origin} and {ml.origin}. Name it with --key. {common}")


def _matched_rows(comp: Table, ml: Table, key: str) -> tuple[Ints, Ints]:
    at_comp, at_ml = comp.positions_by_key(key, []), ml.positions_by_key(key, [])
    both = at_comp.index.intersection(at_ml.index)
    if both.empty:
        raise InputError(f"{comp.origin} and {ml.origin} share no value of {key!r}. Check --key.")
    return np.asarray(at_comp[both], np.int64), np.asarray(at_ml[both], np.int64)


def _among_used(comp_rows: Ints, ml_rows: Ints, used: Bools) -> tuple[Ints, Ints]:
    """Comp's rows whose match ML can use, and the position of each match among the rows that ML can use."""
    kept = used[ml_rows]
    if not kept.any():
        raise InputError("None of the rows that both files have can be used. Check --key, --target and --score.")
    return comp_rows[kept], (np.cumsum(used) - 1)[ml_rows[kept]]
