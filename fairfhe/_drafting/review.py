"""The draft of a review: whether its column is a score, a decision or a price, and its rows, outcome and pricing."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from .._errors import InputError, listing
from .._rows.roles import lacks_level_payments
from .._tables import vocabulary
from .._tables.columns import Levels, Numbers
from .._tables.table import Table
from .._types import Bools, Floats, Ints
from . import controls, hmda
from .features import choose_features, choose_weights, left_out_cautions
from .outcome import (
    OPPOSITE,
    guess_target,
    is_decision,
    leak_reason,
    read_outcome,
    require_direction,
    restates,
    rises_or_falls_with,
)
from .plan import (
    CandidateColumn,
    Doubt,
    DraftOptions,
    DraftPlan,
    DraftPricing,
    DraftReview,
    DraftTarget,
    labelled,
)
from .reading import ID_REASON, find_named, without
from .sensitive import settle_sensitive

_MOST_REASONS = 3
_MOST_ROWS_PER_ID = 5  # on average. With more, it names something else than an application
_FILE_ID = "id|uli|uuid|rownames|(loan|application|app|account|file) ?(id|number|no|num|ref|key)"
_FROM_A_SCORE = "band|bucket|decile|percentile|rank|tier|grade|logit|log odds|pred|predicted|prediction|reasons?"
_FROM_A_PRICE = f"{vocabulary.DERIVED}|(monthly|loan) payment|^payment( amount| amt)?$|installment|instalment"
_FROM_A_DECISION = "(funded|approved|disbursed|granted) (amount|amnt|amt)|(amount|amt) (funded|approved)"
_CONTRIBUTION = "shap|shapley|contrib|contribs|contributions?|attributions?"
_PREFIX = re.compile(r"[^\W_]+([_.: -]values?)?[_.: -]+")
_CONTRIBUTION_PREFIX = re.compile(rf"({_CONTRIBUTION})([_.: -]?values?)?[_.: -]+", re.IGNORECASE)

_AMOUNT = re.compile(r"(original |orig )?(loan |note |financed )?(amount|amnt|amt|principal)( financed| usd)?")
_MONTHS = re.compile(r"(original |orig )?(loan )?(term|tenor|duration|months)( in)?( months| mos?)?")
_USUAL_YEARS = (10, 15, 20, 25, 30, 40)
_LARGEST_FRACTION = {"rate": 0.5, "spread": 0.05}  # a larger number is taken for percent
_LARGEST_PERCENT = {"rate": 100, "spread": 15}  # and one larger than this for basis points
_LEAST_AMOUNT = 1_000  # a typical amount under this may be in thousands


def read_review(
    table: Table, columns: Sequence[CandidateColumn], options: DraftOptions
) -> tuple[DraftTarget, DraftReview, list[CandidateColumn]]:
    """The reviewed column, what belongs to it, and the columns that are left for other roles."""
    assert options.score is not None
    (column,) = find_named(table, columns, [options.score])
    score, review = _read_reviewed(table, column, options)
    if review.kind == "decision" and column.merge:
        review.labels = {column.name: column.merge}
    others = without(columns, score.name)
    if prefix := _contribution_prefix(table, others, score):
        parts = _with_prefix(others, prefix)
        others = [column for column in others if column not in parts]
        if review.kind == "decision":
            score.cautions.append(f"The columns that start with {prefix!r} explain a score, so they are left out.")
        else:
            review.contributions = prefix
            score.cautions.append(f"The {len(parts)} columns that start with {prefix!r} are taken for contributions.")
    for column in others:
        if vocabulary.mentions(column.name, "shap|shapley|contrib|contribs|attributions?"):
            column.basis, column.left_out = None, "it looks like a contribution, and those need a common prefix"
    review.target = _read_target(table, others, options, review)
    if review.target:
        others = without(others, review.target.name)
        if not options.target:
            score.cautions.append(f"{review.target.name!r} is taken for the outcome that the score predicts.")
    if score.only:
        review.only = {score.name: score.only}
    if review.kind == "price":
        review.only = _priced_rows(table, others, score)
        review.labels = {c.name: c.merge for c in others if c.name in review.only and c.merge}
        for name, codes in review.only.items():
            labels = listing(labelled(codes, review.labels.get(name, {})))
            score.cautions.append(f"`data.only` keeps the loans that were made, where {name!r} is {labels}.")
            others = without(others, name)
    return score, review, others


def examined_rows(table: Table, score: DraftTarget, review: DraftReview, *, counts_lost: bool) -> Bools:
    """The rows that a run would examine. Adds a caution if some that it should examine have no score."""
    wanted = np.ones(table.rows, bool)
    for name, labels in review.only.items():
        wanted &= table.which(name, labels) >= 0
    lost = wanted & np.isnan(score.values)
    if review.kind == "decision":  # any other label is undecided
        lost &= ~table.levels(score.name).present
    if lost.any():
        some = f"{lost.sum():,} of {wanted.sum():,}" if counts_lost else "Some"
        score.cautions.append(f"{some} rows have no {review.kind} in {score.name!r}, and count as lost.")
    return wanted & ~np.isnan(score.values)


def complete_review(plan: DraftPlan, review: DraftReview, table: Table, rows: Ints) -> None:
    score = plan.outcome
    if not plan.split:
        review.application_id = _application_id(table, plan.others)
    if review.kind == "score":
        plan.caution(
            Doubt.RESULT,
            "The draft does not know who is approved. Set the lender's own `cut_off` or `approval_rate`. Until then a "
            "run gives no approval rates or ratios.",
        )
        if score.favourable == "low" and not review.target and score.values.max() > 1:
            plan.caution(Doubt.RESULT, f"{score.name!r} is taken for a score. If it is a price, add `[pricing]`.")
    if review.kind == "price":
        review.pricing = _choose_pricing(plan)
        if review.pricing and review.pricing.amount and lacks_level_payments(table)[rows].any():
            review.caveats.append("Harm in money leaves out lines of credit and reverse mortgages.")
    note_lack_of_ethnicity(plan, review)
    settle_sensitive(plan)
    choose_weights(plan)
    controls.choose_units(plan, review, table, rows)
    choose_features(plan, lambda column: _revealing_reason(column, score, review))
    controls.choose_controls(plan, review)
    _say_what_is_left_out(plan)
    if not plan.features and plan.others:
        plan.caution(
            Doubt.FEATURES, "No feature is left to list, so a run takes any column that has no other role for one."
        )


def note_lack_of_ethnicity(plan: DraftPlan, review: DraftReview) -> None:
    if hmda.lacks_ethnicity(plan.sensitive):
        review.caveats.insert(
            0, "Ethnicity is not examined. “White” takes in Hispanic applicants, which can narrow a gap."
        )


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
        lines = left_out_cautions(columns)
        if len(lines) > _MOST_REASONS and plan.features:
            names = listing([column.name for column in columns if column.left_out and not column.cautioned])
            lines = [f"The draft leaves out {names}. Comments in `data.features` give the reason for each."]
        plan.caution(doubt, *lines)


def _revealing_reason(column: CandidateColumn, reviewed: DraftTarget, review: DraftReview) -> str | None:
    """Why a column cannot be one that drives the reviewed one, if it cannot."""
    if column.distinct == 2 and vocabulary.target_rank(column.name) >= 2:
        return "it looks like another outcome"
    if is_decision(column) or vocabulary.mentions(column.name, vocabulary.ANY_PRICE):
        follows = True
    elif review.kind == "decision":
        follows = vocabulary.mentions(column.name, _FROM_A_DECISION) or leak_reason(column, reviewed) is not None
    else:
        words = _FROM_A_PRICE if review.kind == "price" else _FROM_A_SCORE
        follows = vocabulary.mentions(column.name, words) or restates(column, reviewed.values)
    return f"it seems to restate {reviewed.name!r}, or to follow from it" if follows else None


def _read_reviewed(table: Table, column: CandidateColumn, options: DraftOptions) -> tuple[DraftTarget, DraftReview]:
    if column.distinct == 1:
        raise InputError(f"{column.name!r} cannot be reviewed: it is constant. Check --score.")
    if _reads_as_decision(column, options):
        return _decision(table, column, options), DraftReview("decision")
    numbers = table.column(column.name, column.codes, categorical=False)
    assert isinstance(numbers, Numbers)
    score = DraftTarget(column.name, numbers.values, missing=column.codes)
    is_price = vocabulary.names_price(column.name)
    by_name = "low" if is_price else vocabulary.target_direction(column.name, numeric=True)
    score.favourable = options.favourable or by_name
    require_direction(score, guessed=False)
    if not options.favourable:
        score.cautions.append(f"By its name, a {by_name} {column.name!r} is taken to be good for the applicant.")
    if column.codes:
        score.cautions.append(
            f"In {column.name!r}, {listing(column.codes)} is taken for a code, so rows that have it count as lost."
        )
    return score, DraftReview("price" if is_price else "score")


def _reads_as_decision(column: CandidateColumn, options: DraftOptions) -> bool:
    if hmda.is_action(column.name):
        return True
    if isinstance(column.column, Levels) and not all(map(str.isdigit, column.column.levels)):
        return True
    if vocabulary.names_price(column.name):
        return False
    has_labels = bool(options.positive) and not options.target
    return column.distinct == 2 or has_labels or _is_coded_decision(column)


def _is_coded_decision(column: CandidateColumn) -> bool:
    """Whether a few whole numbers stand for decisions, so that their order means nothing."""
    is_few = 0 < column.distinct <= 8
    return is_few and (vocabulary.names_decision(column.name) or vocabulary.mentions(column.name, "status|action"))


def _decision(table: Table, column: CandidateColumn, options: DraftOptions) -> DraftTarget:
    """The decision, with its approvals as the positive labels and its denials as the negative ones."""
    labels = table.levels(column.name)
    # --favourable speaks of the higher of two numbers. Words have no such order.
    higher = [max(labels.levels, key=int)] if len(labels.levels) == 2 and all(map(str.isdigit, labels.levels)) else []
    if is_action := hmda.is_action(column.name):
        decision = hmda.read_action(table, column, options.positive, higher)
    else:
        decision = read_outcome(table, column, options.positive or higher)
    others = [label for label in labels.levels if label not in decision.positive]
    sides = decision.positive, decision.negative or others
    unplaced = [label for label in others if label not in sides[1]]
    leaves_a_denial = not is_action and any(vocabulary.mentions(label, vocabulary.DENIAL) for label in unplaced)
    if not decision.positive or leaves_a_denial:
        raise InputError(
            f"Cannot tell which of {listing(labels.levels)} in {column.name!r} are approvals. "
            "Name each with --positive, and give --favourable high."
        )
    if options.favourable and {vocabulary.favourability(label) for label in sides[0]} == {OPPOSITE[options.favourable]}:
        raise InputError(
            f"--favourable {options.favourable} contradicts the label {listing(sides[0])} of {column.name!r}. "
            "Leave it out."
        )
    decision.favourable = options.favourable or decision.favourable
    require_direction(decision, guessed=False)
    if decision.favourable == "low":
        sides, decision.values = sides[::-1], 1 - decision.values
    decision.positive, decision.negative = sides
    decision.favourable = "high"
    _account_for_undecided(decision, labels, column.merge)
    return decision


def _account_for_undecided(decision: DraftTarget, labels: Levels, merge: Mapping[str, Sequence[str]]) -> None:
    """Filters only what is no application. A withdrawn file is one, since a lender can lead a group to withdraw."""

    def named(levels: Sequence[str]) -> str:
        return listing(labelled(levels, merge), len(levels))

    where = f"In {labels.name!r},"
    others = [label for label in labels.levels if label not in (*decision.positive, *decision.negative)]
    is_foreign = hmda.is_no_application if hmda.is_action(labels.name) else vocabulary.is_purchase
    # A filter would also hide the empty cells, which may be denials.
    foreign = list(filter(is_foreign, others)) if labels.present.all() else []
    decision.only = [label for label in labels.levels if label not in foreign] if foreign else []
    decision.cautions = [
        f"{where} {named(decision.positive)} counts as approved, and {named(decision.negative)} as denied."
    ]
    if undecided := [label for label in others if label not in foreign]:
        decision.cautions.append(
            f"{where} {named(undecided)} counts as undecided, and approvals over all applications are judged too. "
            "Add any label that is a decision to `approved` or `denied`."
        )
    if foreign:
        decision.cautions.append(f"{where} {named(foreign)} is no application for a loan, so `data.only` omits it.")


def _contribution_prefix(table: Table, columns: Sequence[CandidateColumn], score: DraftTarget) -> str | None:
    """A prefix such as `shap_`, or any other whose columns are named after features and add up to the score."""
    for column in columns:
        if known := _CONTRIBUTION_PREFIX.match(column.name):
            return known[0]
    for prefix in dict.fromkeys(found[0] for column in columns if (found := _PREFIX.match(column.name))):
        parts = _with_prefix(columns, prefix)
        values = [part.column.values for part in parts if isinstance(part.column, Numbers)]
        named_after_features = sum(part.name[len(prefix) :] in table for part in parts) >= 2
        if named_after_features and len(values) == len(parts) and rises_or_falls_with(np.sum(values, 0), score.values):
            return prefix
    return None


def _with_prefix(columns: Sequence[CandidateColumn], prefix: str) -> list[CandidateColumn]:
    return [column for column in columns if column.name.casefold().startswith(prefix.casefold())]


def _read_target(
    table: Table, columns: Sequence[CandidateColumn], options: DraftOptions, review: DraftReview
) -> DraftTarget | None:
    """What later became of each loan. It is guessed only for a score, and a review can do without it."""
    positive = () if review.kind == "decision" else options.positive
    if options.target:
        (column,) = find_named(table, columns, [options.target])
        return read_outcome(table, column, positive)
    if review.kind == "score":
        with suppress(InputError):  # no column is plainly the outcome
            column = guess_target([column for column in columns if not is_decision(column)], table.origin)
            target = read_outcome(table, column, ())
            return target if target.positive else None
    return None


def _priced_rows(table: Table, columns: Sequence[CandidateColumn], price: DraftTarget) -> dict[str, list[str]]:
    """A decision's column with the labels of the loans that were made, since a denial has no price to lose."""
    for column in columns:
        if not (hmda.is_action(column.name) or is_decision(column)):
            continue
        labels = table.levels(column.name)
        if hmda.is_action(column.name):
            made = list(filter(hmda.is_originated, labels.levels))
        else:
            made = list(labels.take(~np.isnan(price.values)).levels)
        if labels.present.all() and 0 < len(made) < len(labels.levels):
            return {column.name: made}
    return {}


def _choose_pricing(plan: DraftPlan) -> DraftPricing | None:
    """The `[pricing]` of a price, unless the user says that a high one is good."""
    name = plan.outcome.name
    is_spread = vocabulary.mentions(name, vocabulary.SPREAD)
    is_rate = is_spread or vocabulary.mentions(name, vocabulary.RATE)
    if plan.outcome.favourable == "high":
        return None
    is_sum_paid = vocabulary.words_of(name) == "interest" and np.median(plan.outcome.values) > _LARGEST_PERCENT["rate"]
    if not is_rate or is_sum_paid or vocabulary.mentions(name, "amount|amt|dollars|usd"):
        return DraftPricing("amount")
    unit = _unit(name, plan.outcome.values, "spread" if is_spread else "rate")
    is_small = np.abs(plan.outcome.values[~np.isnan(plan.outcome.values)]).max() < _LARGEST_FRACTION["rate"]
    fractions = True if unit is None else False if is_small else None
    written = {"bp": "basis points", "percent": "percent", None: "fractions, such as 0.05 for 5 %"}[unit]
    plan.caution(Doubt.RESULT, f"{name!r} is taken to be in {written}.")
    unit = unit or "percent"
    found = {"amount": _first(plan.others, _is_amount), "months": _first(plan.others, _is_months)}
    if is_spread:
        found["rate"] = _first(plan.others, _is_rate)
    if absent := [f"`{key}`" for key, column in found.items() if column is None]:
        plan.caution(
            Doubt.SIZES,
            f"No column plainly gives {' or '.join(absent)}, so harm is not put in money. "
            f"For that, set {', '.join(f'`{key}`' for key in found)} in `[pricing]`.",
        )
        return DraftPricing(unit, fractions=fractions)
    return DraftPricing(unit, found["amount"], found["months"], found.get("rate"), fractions)


def _unit(name: str, values: Floats, kind: str) -> Literal["percent", "bp"] | None:
    """The unit that the name or the size of the values shows, or None for fractions."""
    if vocabulary.mentions(name, "bps?|basis points"):
        return "bp"
    large = np.quantile(np.abs(values[values != 0]), 0.9)
    if large < _LARGEST_FRACTION[kind]:
        return None
    return "percent" if large <= _LARGEST_PERCENT[kind] or vocabulary.mentions(name, "pct|percent") else "bp"


def _first(columns: Sequence[CandidateColumn], fits: Callable[[str, Floats], bool]) -> str | None:
    for column in columns:
        numbers = column.column
        if isinstance(numbers, Numbers) and numbers.quantities.any() and fits(column.name, numbers.quantities):
            return column.name
    return None


def _is_amount(name: str, values: Floats) -> bool:
    return bool(_AMOUNT.fullmatch(vocabulary.words_of(name)) and np.median(values) >= _LEAST_AMOUNT)


def _is_months(name: str, values: Floats) -> bool:
    may_be_years = values.max() <= max(_USUAL_YEARS) and (np.median(values) in _USUAL_YEARS or values.max() < 10)
    says_months = vocabulary.mentions(name, "months|mos?")
    return bool(_MONTHS.fullmatch(vocabulary.words_of(name)) and (says_months or not may_be_years))


def _is_rate(name: str, values: Floats) -> bool:
    is_rate = vocabulary.mentions(name, vocabulary.RATE) and not vocabulary.mentions(name, vocabulary.SPREAD)
    return is_rate and _unit(name, values, "rate") == "percent"
