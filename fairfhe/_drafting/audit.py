"""The draft of an audit: its target, and what trial fits settle about its terms, its ridge and an approval rate."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import InputError, listing
from .._stats.logistic import Likelihood, fit_logistic
from .._tables import vocabulary
from .._tables.columns import Numbers
from .._tables.table import Table
from .._types import Floats, Ints
from . import hmda
from .features import choose_features, choose_weights, cut_into_bins, left_out_cautions
from .outcome import guess_target, leak_reason, parts_of_target, read_outcome, require_direction, strength
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan, DraftTarget
from .reading import find_named
from .sensitive import settle_sensitive

_ROWS_PER_TERM = 5  # of the rarer outcome (Vittinghoff and McCulloch, 2007)
_FEWEST_TERMS = 15
_WORK = 1.2e8  # rows × terms² of `adult-logistic`, which takes minutes
_LOGISTIC_TERMS = (30, 100)  # whatever the work
_LINEAR_TERMS = 200
_TRIAL_ROWS = 20_000
_RIDGE, _NEXT_TO_NO_RIDGE = 1.0, 1e-4
_LARGEST_ERROR = 2.0  # in log-odds. A larger standard error means separation, or collinear terms
_FEWEST_ON_A_SIDE = 0.1  # of the applicants, for a cut-off to divide them
_APPROVAL_RATES = (0.2, 0.8)  # the bounds on a drafted rate
_REACH = 80.0  # the encrypted sigmoid is quickest up to 128, and Newton's steps overshoot


def read_audited(
    table: Table, candidates: Sequence[CandidateColumn], options: DraftOptions, is_hmda: bool
) -> DraftTarget:
    """The target that the audited model is trained to predict."""
    if options.target:
        (target,) = find_named(table, candidates, [options.target])
    else:
        action = hmda.action(candidates) if is_hmda else None
        target = action or guess_target(candidates, table.origin)
    read = hmda.read_action if hmda.is_action(target.name) else read_outcome
    outcome = read(table, target, options.positive)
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


def complete_audit(plan: DraftPlan, table: Table) -> None:
    settle_sensitive(plan)
    choose_weights(plan)
    parts = [] if plan.logistic else parts_of_target([c for c in plan.features if not c.basis], plan.outcome)
    if revealing := choose_features(plan, lambda candidate: _revealing_reason(candidate, plan.outcome, parts)):
        for candidate in revealing:
            candidate.cautioned = True
        plan.caution(
            Doubt.FEATURES,
            f"The draft leaves out {listing(candidate.name for candidate in revealing)}, which may give the outcome "
            "away. Put back any that is known before the decision.",
        )
    _limit_terms(plan)
    if not plan.features:
        reasons = "".join(f" {c.name!r} is left out: {c.left_out}." for c in plan.others[:5])
        raise InputError(
            f"{table.origin} needs a target, a sensitive column and a feature, and no feature is left.{reasons} "
            "If the modelling team holds the rest, give --ml-catalogue or --ml-data."
        )
    if plan.logistic:
        _secure_convergence(plan)
        _choose_approval_rate(plan)
    plan.caution(Doubt.FEATURES, *left_out_cautions(plan.others))


def _revealing_reason(candidate: CandidateColumn, outcome: DraftTarget, parts: Sequence[CandidateColumn]) -> str | None:
    if reason := leak_reason(candidate, outcome):
        return reason
    if candidate in parts:
        return "alone or with other columns, it adds up to the target"
    both_prices = all(vocabulary.mentions(name, vocabulary.PRICE) for name in (candidate.name, outcome.name))
    if both_prices and isinstance(candidate.column, Numbers) and not outcome.positive:
        return "it is a price, as the target is"
    return None


def _limit_terms(plan: DraftPlan) -> None:
    """Keeps the columns that say most about the outcome."""
    terms = {candidate: candidate.terms() for candidate in plan.features}
    room = most = _most_terms(plan)
    if sum(terms.values()) <= most:
        return
    surplus = []
    for candidate in sorted(terms, key=lambda c: -strength(c, plan.outcome) / np.sqrt(terms[c])):
        if terms[candidate] <= room:
            room -= terms[candidate]
        else:
            candidate.left_out = f"the draft keeps to {most} terms, and other columns predict better"
            candidate.cautioned = True
            surplus.append(candidate.name)
    plan.caution(
        Doubt.FEATURES,
        f"To keep to {most} terms, the draft leaves out {listing(surplus, 4)}. They are not audited: "
        "put back any that your model uses.",
    )


def _most_terms(plan: DraftPlan) -> int:
    target = plan.outcome.values
    informative = min(target.sum(), plan.rows - target.sum()) if plan.outcome.positive else plan.rows
    by_rows = max(informative / _ROWS_PER_TERM, min(_FEWEST_TERMS, plan.rows / 3))
    by_time = np.clip(np.sqrt(_WORK / plan.rows), *_LOGISTIC_TERMS) if plan.logistic else _LINEAR_TERMS
    return int(min(by_rows, by_time))


@dataclass(frozen=True)
class _Trial:
    steady: bool
    reach: dict[CandidateColumn, float]  # each column's largest part in the linear predictor


def _secure_convergence(plan: DraftPlan) -> None:
    """Decides on the ridge and on further bins from a plain fit, of which the draft keeps nothing else."""
    # ML is sent the ridge. If only some split drafts had one, it would tell ML that a group has one outcome.
    if plan.split or any(_has_a_level_of_one_outcome(each, plan.outcome.values) for each in _read_columns(plan)):
        plan.ridge = _RIDGE
    trial = _try(plan, plan.ridge or _NEXT_TO_NO_RIDGE)
    if not trial.steady and not plan.ridge:
        plan.ridge = _RIDGE
        trial = _try(plan, _RIDGE)
    while sum(trial.reach.values()) > _REACH:
        quantities = [candidate for candidate in plan.features if candidate.quantity() is not None]
        farthest = max(quantities, key=trial.reach.__getitem__, default=None)
        if farthest is None or trial.reach[farthest] < _REACH / 10:
            return
        cut_into_bins(farthest)
        if not farthest.bins:
            return
        plan.ridge = _RIDGE  # a new bin may hold one outcome
        trial = _try(plan, _RIDGE)


def _read_columns(plan: DraftPlan) -> list[CandidateColumn]:
    """The columns of a trial fit."""
    candidates = [*plan.features, *plan.sensitive]
    return [candidate for candidate in candidates if candidate.column is not None]


def _has_a_level_of_one_outcome(candidate: CandidateColumn, target: Floats) -> bool:
    groups = candidate.groups()
    counts, ones = np.bincount(groups), np.bincount(groups, target)
    return bool(((counts > 0) & ((ones == 0) | (ones == counts))).any())


def _trial_rows(plan: DraftPlan) -> Ints:
    if plan.rows > _TRIAL_ROWS:
        return np.random.default_rng(0).choice(plan.rows, _TRIAL_ROWS, replace=False)
    return np.arange(plan.rows)


def _try(plan: DraftPlan, ridge: float) -> _Trial:
    rows = _trial_rows(plan)
    candidates = _read_columns(plan)
    blocks = [_block(candidate, rows) for candidate in candidates]
    matrix = np.column_stack([np.ones(len(rows)), *(block for block, _ in blocks)])
    coef, errors = _fit(matrix, plan.outcome.values[rows], np.ones(len(rows)), ridge)
    reach, first = {}, 1
    for candidate, (_, extremes) in zip(candidates, blocks, strict=True):
        parts = np.abs(coef[first : first + len(extremes)]) * extremes
        reach[candidate] = float(parts.max(initial=0))
        first += len(extremes)
    return _Trial(bool(errors[1:].max(initial=0) <= _LARGEST_ERROR), reach)


def _block(candidate: CandidateColumn, rows: Ints) -> tuple[Floats, Floats]:
    """The column's terms on these rows, and each term's extreme on all rows."""
    groups = candidate.groups()
    counts = np.bincount(groups)
    indicated = [group for group in np.flatnonzero(counts) if group != counts.argmax()]
    block = (groups[rows, None] == np.array(indicated, int)).astype(float)
    extremes = np.ones(len(indicated))
    quantity = candidate.quantity()
    if quantity is None:
        return block, extremes
    centred = np.nan_to_num(quantity - np.nanmean(quantity))
    standard = centred / (centred.std() or 1)
    return np.column_stack([block, standard[rows]]), np.append(extremes, np.abs(standard).max())


def _fit(matrix: Floats, target: Floats, weights: Floats, ridge: float) -> tuple[Floats, Floats]:
    """The coefficients of a plain logistic fit, and their standard errors."""
    terms = matrix.shape[1]
    penalty = np.append(_NEXT_TO_NO_RIDGE, np.full(terms - 1, ridge))
    fit = fit_logistic(Likelihood(lambda block: matrix[block], target, weights, penalty, typical=np.ones(terms)))
    covariance = np.linalg.inv(fit.hessian + np.diag(penalty))
    return fit.coef, np.sqrt(np.abs(np.diag(covariance)))


def _choose_approval_rate(plan: DraftPlan) -> None:
    """Sets an approval rate where the cut-off of 0.5 would treat nearly everyone alike, and so show no disparity."""
    rows = _trial_rows(plan)
    target, weights = plan.outcome.values[rows], _weights(plan)[rows]
    good = target if plan.outcome.favourable == "high" else 1 - target
    matrix = np.column_stack([np.ones(len(rows)), *(_block(candidate, rows)[0] for candidate in plan.features)])
    coef, _ = _fit(matrix, good, weights, _RIDGE)
    approved = np.average(matrix @ coef >= 0, weights=weights)
    if _FEWEST_ON_A_SIDE <= approved <= 1 - _FEWEST_ON_A_SIDE:
        return
    plan.approval_rate = round(float(np.clip(np.average(good, weights=weights), *_APPROVAL_RATES)), 2)
    plan.caution(
        Doubt.RESULT,
        f"A cut-off of 0.5 would approve about {100 * approved:.0f} % of the applicants, which could hide a disparity. "
        f"The draft approves the best {100 * plan.approval_rate:.0f} %. Set `approval_rate` to your own.",
    )


def _weights(plan: DraftPlan) -> Floats:
    for candidate in plan.others:
        if candidate.name == plan.weights and isinstance(candidate.column, Numbers):
            return np.asarray(candidate.column.values / candidate.column.values.mean())
    return np.ones(plan.rows)
