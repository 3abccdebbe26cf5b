"""`fairfhe init`: a commented scenario, guessed from a table."""

import shlex
from collections.abc import Sequence

import numpy as np

from .._errors import InputError
from .._tables import vocabulary
from .._tables.table import Table
from .._types import Favourable
from . import hmda, roles
from . import shaping as fitting
from .candidates import choose_sensitive, find_named, keep_rows, named_sensitive, read_columns, with_parts, without
from .outcome import guess_target, read_outcome, require_direction
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan, DraftTarget, SplitFiles
from .reading import among_used, guess_key, matched_rows
from .text import as_toml


def draft(
    table: Table, path: str, target: str | None, sensitive: Sequence[str], favourable: Favourable | None = None
) -> str:
    return as_toml(plan_pooled(table, path, DraftOptions(target, tuple(sensitive), favourable=favourable)))


def plan_pooled(table: Table, path: str, options: DraftOptions) -> DraftPlan:
    is_hmda = hmda.is_export(table.names)
    candidates = read_columns(table, [table], is_hmda)
    named = named_sensitive(table, candidates, options)
    outcome = _outcome(table, [c for c in candidates if c not in named], options, is_hmda)
    candidates = without(candidates, outcome.name)
    rows = np.flatnonzero(~np.isnan(outcome.values))
    if len(rows) < table.rows:
        keep_rows(candidates, rows)
        outcome.values = outcome.values[rows]
    sensitive = choose_sensitive(table, candidates, named, is_hmda, trains=True)
    others = [candidate for candidate in candidates if candidate not in sensitive]
    return _completed(DraftPlan(path, options, outcome, sensitive, others), table)


def plan_split(comp: Table, path: str, ml: Table, ml_path: str, key: str | None, options: DraftOptions) -> DraftPlan:
    key = key or guess_key(comp, ml)
    comp_rows, ml_rows = matched_rows(comp, ml, key)
    is_hmda = hmda.is_export([*comp.names, *ml.names])
    at_comp = without(read_columns(comp, [comp, ml], is_hmda), key)
    at_ml = without(read_columns(ml, [ml], is_hmda), key)
    named = named_sensitive(comp, at_comp, options)
    outcome = _outcome(ml, at_ml, options, is_hmda)
    at_ml = without(at_ml, outcome.name)
    decided = ~np.isnan(outcome.values)
    comp_rows, shared = among_used(comp_rows, ml_rows, decided)
    keep_rows(at_comp, comp_rows)
    keep_rows(at_ml, np.flatnonzero(decided))
    outcome.values = outcome.values[decided]
    sensitive = choose_sensitive(comp, at_comp, named, is_hmda, trains=True)
    for candidate in with_parts(sensitive):
        at_ml = without(at_ml, candidate.name)
    plan = DraftPlan(path, options, outcome, sensitive, at_ml, split=SplitFiles(key, ml_path, shared))
    plan.caution(Doubt.GROUPS, *roles.left_out_cautions([candidate for candidate in at_comp if candidate.basis]))
    return _completed(plan, ml)


def _outcome(table: Table, candidates: Sequence[CandidateColumn], options: DraftOptions, is_hmda: bool) -> DraftTarget:
    if options.target:
        (target,) = find_named(table, candidates, [options.target])
    else:
        action = hmda.action(candidates) if is_hmda else None
        target = action or guess_target(candidates, table.origin)
    decision = hmda.decision(table, target.name) if hmda.is_action(target.name) and not options.positive else None
    is_no_outcome = hmda.is_no_decision if hmda.is_action(target.name) else vocabulary.is_no_outcome
    outcome = decision or read_outcome(table, target, options.positive, is_no_outcome)
    outcome.favourable = options.favourable or outcome.favourable
    require_direction(outcome, guessed=not options.target)
    if not options.target:
        _suggest_review(outcome)
    return outcome


def _suggest_review(outcome: DraftTarget) -> None:
    """Cautions that a model of the lender's own decisions or prices is not those decisions or prices."""
    if outcome.positive:
        is_lenders = hmda.is_action(outcome.name) or vocabulary.names_decision(outcome.name, outcome.positive)
    else:
        is_lenders = vocabulary.names_price(outcome.name)
    if is_lenders:
        outcome.cautions.append(
            f"{outcome.name!r} looks like the lender's own {'decision' if outcome.positive else 'price'}. "
            "This draft trains a model to predict it, and judges that model. "
            f"To review the column itself, give --score {shlex.quote(outcome.name)}."
        )


def _completed(plan: DraftPlan, table: Table) -> DraftPlan:
    outcome = plan.outcome
    if not plan.rows or np.ptp(outcome.values) == 0:
        raise InputError(f"{outcome.name!r} has one value in all the rows that can be used. Check --target.")
    plan.caution(Doubt.RESULT, *outcome.cautions)
    roles.settle_sensitive(plan)
    roles.choose_weights(plan)
    roles.choose_features(plan)
    fitting.limit_terms(plan)
    if not plan.features:
        reasons = "".join(f" {c.name!r} is left out: {c.left_out}." for c in plan.others[:5])
        raise InputError(
            f"{table.origin} needs a target, a sensitive column and a feature, and no feature is left.{reasons} "
            "If the modelling team holds the rest, name its file with --ml-data."
        )
    if plan.logistic:
        fitting.secure_convergence(plan)
        fitting.choose_approval_rate(plan)
    plan.caution(Doubt.FEATURES, *roles.left_out_cautions(plan.others))
    return plan
