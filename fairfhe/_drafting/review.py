"""`fairfhe init --score`: a review of a score, a decision or a price, guessed from a table."""

from collections.abc import Sequence

import numpy as np

from .._errors import InputError, listing
from .._rows.roles import lacks_level_payments
from .._tables import vocabulary
from .._tables.table import Table
from .._types import Bools, Ints
from . import controls, hmda, reviewed, roles
from .candidates import choose_sensitive, find_named, keep_rows, named_sensitive, read_columns, with_parts, without
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan, DraftReview, DraftTarget, SplitFiles, labelled
from .reading import ID_REASON, among_used, guess_key, matched_rows
from .reviewed import choose_pricing

_MOST_REASONS = 3
_MOST_ROWS_PER_ID = 5  # on average. With more, it names something else than an application
_FILE_ID = "id|uli|uuid|rownames|(loan|application|app|account|file) ?(id|number|no|num|ref|key)"


def plan_pooled_review(table: Table, path: str, options: DraftOptions) -> tuple[DraftPlan, DraftReview]:
    is_hmda = hmda.is_export(table.names)
    columns = read_columns(table, [table], is_hmda)
    named = named_sensitive(table, columns, options)
    score, review, others = _reviewed(table, [column for column in columns if column not in named], options)
    rows = np.flatnonzero(_examined(table, score, review))
    keep_rows([*named, *others], rows)
    score.values = score.values[rows]
    sensitive = choose_sensitive(table, others, named, is_hmda, trains=False)
    plan = DraftPlan(path, options, score, sensitive, [column for column in others if column not in sensitive])
    review.application_id = _application_id(table, plan.others)
    _complete(plan, review, table, rows)
    return plan, review


def plan_split_review(
    comp: Table, path: str, ml: Table, ml_path: str, key: str | None, options: DraftOptions
) -> tuple[DraftPlan, DraftReview]:
    if options.score and options.score in comp and options.score not in ml:
        raise InputError(f"On split data the reviewed column is ML's, and {ml.origin} has no {options.score!r}.")
    key = key or guess_key(comp, ml)
    comp_rows, ml_rows = matched_rows(comp, ml, key)
    is_hmda = hmda.is_export([*comp.names, *ml.names])
    at_comp = without(read_columns(comp, [comp, ml], is_hmda), key)
    named = named_sensitive(comp, at_comp, options)
    score, review, at_ml = _reviewed(ml, without(read_columns(ml, [ml], is_hmda), key), options)
    examined = _examined(ml, score, review)
    comp_rows, shared = among_used(comp_rows, ml_rows, examined)
    rows = np.flatnonzero(examined)
    keep_rows(at_comp, comp_rows)
    keep_rows(at_ml, rows)
    score.values = score.values[rows]
    sensitive = choose_sensitive(comp, at_comp, named, is_hmda, trains=False)
    for column in with_parts(sensitive):
        at_ml = without(at_ml, column.name)
    plan = DraftPlan(path, options, score, sensitive, at_ml, split=SplitFiles(key, ml_path, shared))
    plan.caution(Doubt.GROUPS, *roles.left_out_cautions([column for column in at_comp if column.basis]))
    _complete(plan, review, ml, rows)
    return plan, review


def _reviewed(
    table: Table, columns: Sequence[CandidateColumn], options: DraftOptions
) -> tuple[DraftTarget, DraftReview, list[CandidateColumn]]:
    """The reviewed column, what belongs to it, and the columns that are left for other roles."""
    assert options.score is not None
    (column,) = find_named(table, columns, [options.score])
    score, review = reviewed.read_reviewed(table, column, options)
    if review.kind == "decision" and column.merge:
        review.labels = {column.name: column.merge}
    others = without(columns, score.name)
    if prefix := reviewed.contribution_prefix(table, others, score):
        parts = reviewed.with_prefix(others, prefix)
        others = [column for column in others if column not in parts]
        if review.kind == "decision":
            score.cautions.append(f"The columns that start with {prefix!r} explain a score, so they are left out.")
        else:
            review.contributions = prefix
            score.cautions.append(f"The {len(parts)} columns that start with {prefix!r} are taken for contributions.")
    for column in others:
        if reviewed.names_contribution(column.name):
            column.basis, column.left_out = None, "it looks like a contribution, and those need a common prefix"
    review.target = reviewed.read_target(table, others, options, review)
    if review.target:
        others = without(others, review.target.name)
        if not options.target:
            score.cautions.append(f"{review.target.name!r} is taken for the outcome that the score predicts.")
    if score.only:
        review.only = {score.name: score.only}
    if review.kind == "price":
        review.only = reviewed.priced_rows(table, others, score)
        review.labels = {c.name: c.merge for c in others if c.name in review.only and c.merge}
        for name, codes in review.only.items():
            labels = listing(labelled(codes, review.labels.get(name, {})))
            score.cautions.append(f"`data.only` keeps the loans that were made, where {name!r} is {labels}.")
            others = without(others, name)
    return score, review, others


def _examined(table: Table, score: DraftTarget, review: DraftReview) -> Bools:
    """The rows that a run would examine. Adds a caution if some that it should examine have no score."""
    wanted = np.ones(table.rows, bool)
    for name, labels in review.only.items():
        wanted &= table.which(name, labels) >= 0
    lost = wanted & np.isnan(score.values)
    if review.kind == "decision":  # any other label is undecided
        lost &= ~table.column(score.name, categorical=True).present
    if lost.any():
        score.cautions.append(
            f"{lost.sum():,} of {wanted.sum():,} rows have no {review.kind} in {score.name!r}, and count as lost."
        )
    return wanted & ~np.isnan(score.values)


def _application_id(table: Table, columns: Sequence[CandidateColumn]) -> str | None:
    """The column that names applications. It is drafted even where it repeats, since the run must count that."""
    for column in columns:
        is_named = vocabulary.mentions(column.name, f"^({_FILE_ID})$")
        if is_named and table.raw(column.name).nunique() * _MOST_ROWS_PER_ID > table.rows:
            column.left_out = ID_REASON
            return column.name
    return None


def _say_what_is_left_out(plan: DraftPlan) -> None:
    """A wide table has many reasons to leave columns out. The draft gives each, so one line can stand for them."""
    protected = [column for column in plan.others if column.basis]
    rest = [column for column in plan.others if column.left_out and not column.basis and not column.cautioned]
    for doubt, columns in ((Doubt.GROUPS, protected), (Doubt.FEATURES, rest)):
        lines = roles.left_out_cautions(columns)
        if len(lines) > _MOST_REASONS and plan.features:
            names = listing([column.name for column in columns if column.left_out and not column.cautioned])
            lines = [f"The draft leaves out {names}. Comments in `data.features` give the reason for each."]
        plan.caution(doubt, *lines)


def _complete(plan: DraftPlan, review: DraftReview, table: Table, rows: Ints) -> None:
    score = plan.outcome
    if not plan.rows or np.ptp(score.values) == 0:
        raise InputError(f"{score.name!r} has one value in all the rows that can be used. Check --score.")
    plan.caution(Doubt.RESULT, *score.cautions)
    if review.kind == "score":
        plan.caution(
            Doubt.RESULT,
            "The draft does not know who is approved. Set the lender's own `cut_off` or `approval_rate`. Until then a "
            "run gives no approval rates or ratios.",
        )
        if score.favourable == "low" and not review.target and score.values.max() > 1:
            plan.caution(Doubt.RESULT, f"{score.name!r} is taken for a score. If it is a price, add `[pricing]`.")
    if review.kind == "price":
        review.pricing = choose_pricing(plan)
        if review.pricing and review.pricing.amount and lacks_level_payments(table)[rows].any():
            review.caveats.append("Harm in money leaves out lines of credit and reverse mortgages.")
    if hmda.lacks_ethnicity(plan.sensitive):
        review.caveats.append(
            "Ethnicity is not examined. “White” takes in Hispanic applicants, which can narrow a gap."
        )
    roles.settle_sensitive(plan)
    roles.choose_weights(plan)
    controls.choose_units(plan, review, table, rows)
    controls.choose_features(plan, review)
    controls.choose_controls(plan, review)
    _say_what_is_left_out(plan)
    if not plan.features and plan.others:
        plan.caution(
            Doubt.FEATURES, "No feature is left to list, so a run takes any column that has no other role for one."
        )
