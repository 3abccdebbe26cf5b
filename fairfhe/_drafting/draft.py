"""`fairfhe init`: a commented scenario, guessed from a table."""

from collections.abc import Sequence

import numpy as np

from .._errors import InputError, listing
from .._tables.names import match_key
from .._tables.table import Table
from .._types import Favourable, Ints
from . import fitting, hmda, roles, vocabulary
from .outcome import guess_target, read_outcome, require_direction
from .pairing import guess_key, matched_rows
from .plan import CandidateColumn, DraftOptions, DraftPlan, DraftTarget, SplitFiles
from .reading import read_as_groups, read_candidates, require_readable_dates
from .text import as_toml


def draft(
    table: Table, path: str, target: str | None, sensitive: Sequence[str], favourable: Favourable | None = None
) -> str:
    return as_toml(plan_pooled(table, path, DraftOptions(target, tuple(sensitive), favourable=favourable)))


def plan_pooled(table: Table, path: str, options: DraftOptions) -> DraftPlan:
    is_hmda = hmda.is_export(table.names)
    candidates = _read(table, [table], is_hmda)
    named = _named_sensitive(table, candidates, options)
    outcome = _outcome(table, [c for c in candidates if c not in named], options, is_hmda)
    candidates = _without(candidates, outcome.name)
    rows = np.flatnonzero(~np.isnan(outcome.values))
    if len(rows) < table.rows:
        _keep_rows(candidates, rows)
        outcome.values = outcome.values[rows]
    sensitive = _sensitive(table, candidates, named, is_hmda, split=False)
    others = [candidate for candidate in candidates if candidate not in sensitive]
    return _completed(DraftPlan(path, options, outcome, sensitive, others), table)


def plan_split(comp: Table, path: str, ml: Table, ml_path: str, key: str | None, options: DraftOptions) -> DraftPlan:
    key = key or guess_key(comp, ml)
    comp_rows, ml_rows = matched_rows(comp, ml, key)
    is_hmda = hmda.is_export([*comp.names, *ml.names])
    at_comp = _without(_read(comp, [comp, ml], is_hmda), key)
    at_ml = _without(_read(ml, [comp, ml], is_hmda), key)
    named = _named_sensitive(comp, at_comp, options)
    outcome = _outcome(ml, at_ml, options, is_hmda)
    at_ml = _without(at_ml, outcome.name)
    decided = ~np.isnan(outcome.values[ml_rows])
    _keep_rows(at_comp, comp_rows[decided])
    _keep_rows(at_ml, ml_rows[decided])
    outcome.values = outcome.values[ml_rows[decided]]
    sensitive = _sensitive(comp, at_comp, named, is_hmda, split=True)
    for candidate in sensitive:
        at_ml = _without(at_ml, candidate.name)
    plan = DraftPlan(path, options, outcome, sensitive, at_ml, split=SplitFiles(key, ml_path))
    plan.cautions += roles.left_out_cautions([candidate for candidate in at_comp if candidate.basis])
    return _completed(plan, ml)


def _read(table: Table, all_tables: Sequence[Table], is_hmda: bool) -> list[CandidateColumn]:
    candidates = read_candidates(table)
    if is_hmda:
        hmda.prepare(table, candidates, hmda.race_codes(all_tables))
    return candidates


def _without(candidates: Sequence[CandidateColumn], name: str) -> list[CandidateColumn]:
    return [candidate for candidate in candidates if match_key(candidate.name) != match_key(name)]


def _named(table: Table, candidates: Sequence[CandidateColumn], names: Sequence[str]) -> list[CandidateColumn]:
    by_key = {match_key(candidate.name): candidate for candidate in candidates}
    for name in names:
        table.raw(name)  # refuses a column that is absent, or that holds lists
        if match_key(name) not in by_key:
            raise InputError(f"Column {name!r} is given two roles.")
    return [by_key[key] for key in dict.fromkeys(map(match_key, names))]


def _named_sensitive(
    table: Table, candidates: Sequence[CandidateColumn], options: DraftOptions
) -> list[CandidateColumn]:
    named = _named(table, candidates, options.sensitive)
    for candidate in named:
        read_as_groups(table, candidate)
    return named


def _keep_rows(candidates: Sequence[CandidateColumn], rows: Ints) -> None:
    for candidate in candidates:
        candidate.keep_rows(rows)


def _outcome(table: Table, candidates: Sequence[CandidateColumn], options: DraftOptions, is_hmda: bool) -> DraftTarget:
    if options.target:
        (target,) = _named(table, candidates, [options.target])
    else:
        action = hmda.action(candidates) if is_hmda else None
        target = action or guess_target(candidates, table.origin)
    decision = hmda.decision(table, target.name) if hmda.is_action(target.name) and not options.positive else None
    is_no_outcome = hmda.is_no_decision if hmda.is_action(target.name) else vocabulary.is_no_outcome
    outcome = decision or read_outcome(table, target, options.positive, is_no_outcome)
    outcome.favourable = options.favourable or outcome.favourable
    require_direction(outcome, guessed=not options.target)
    return outcome


def _sensitive(
    table: Table, candidates: Sequence[CandidateColumn], named: Sequence[CandidateColumn], is_hmda: bool, *, split: bool
) -> list[CandidateColumn]:
    standard = hmda.sensitive(candidates) if is_hmda else []
    guessed = standard or [candidate for candidate in candidates if candidate.basis]
    for candidate in named or guessed:
        if candidate.is_date:
            require_readable_dates(table, candidate)
    sensitive = roles.usable_sensitive(named or guessed, bool(named), split)
    if not sensitive:
        passed_over = "".join(f" {c.name!r} will not do: {c.left_out}." for c in guessed[:3])
        raise InputError(
            f"{table.origin}: no column looks like race, sex, age or another protected basis.{passed_over} "
            f"Name one with --sensitive. The columns are {listing(table.names, 12)}."
        )
    return sensitive


def _completed(plan: DraftPlan, table: Table) -> DraftPlan:
    outcome = plan.outcome
    if not plan.rows or np.ptp(outcome.values) == 0:
        raise InputError(f"{outcome.name!r} has one value in all the rows that can be used. Check --target.")
    plan.cautions += outcome.cautions
    if not plan.options.sensitive:
        roles.limit_sensitive(plan)
    if plan.split:
        roles.pool_rare_codes(plan)
    roles.note_unnamed_codes(plan)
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
    plan.cautions += roles.left_out_cautions(plan.others)
    return plan
