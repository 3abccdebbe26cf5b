"""What a reviewed column is: a score, a decision or a price."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from .._errors import InputError, listing
from .._tables import vocabulary
from .._tables.columns import Levels, Numbers
from .._tables.table import Table
from .._types import Floats
from . import hmda
from .candidates import find_named
from .outcome import OPPOSITE, guess_target, read_outcome, require_direction, rises_or_falls_with
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan, DraftPricing, DraftReview, DraftTarget, labelled

# The unit of a reviewed price, and the columns that turn its gap into money.

_AMOUNT = re.compile(r"(original |orig )?(loan |note |financed )?(amount|amnt|amt|principal)( financed| usd)?")
_MONTHS = re.compile(r"(original |orig )?(loan )?(term|tenor|duration|months)( in)?( months| mos?)?")
_USUAL_YEARS = (10, 15, 20, 25, 30, 40)
_LARGEST_FRACTION = {"rate": 0.5, "spread": 0.05}  # a larger number is taken for percent
_LARGEST_PERCENT = {"rate": 100, "spread": 15}  # and one larger than this for basis points
_LEAST_AMOUNT = 1_000  # a typical amount under this may be in thousands


def choose_pricing(plan: DraftPlan) -> DraftPricing | None:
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


# What a reviewed column is: a score, a decision or a price. Also its contributions, its outcome and its rows.

_CONTRIBUTION = "shap|shapley|contrib|contribs|contributions?|attributions?"
_PREFIX = re.compile(r"[^\W_]+([_.: -]values?)?[_.: -]+")
_CONTRIBUTION_PREFIX = re.compile(rf"({_CONTRIBUTION})([_.: -]?values?)?[_.: -]+", re.IGNORECASE)


def read_reviewed(table: Table, column: CandidateColumn, options: DraftOptions) -> tuple[DraftTarget, DraftReview]:
    if column.distinct == 1:
        raise InputError(f"{column.name!r} cannot be reviewed: it is constant. Check --score.")
    if _is_decision(column, options):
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


def _is_decision(column: CandidateColumn, options: DraftOptions) -> bool:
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
    labels = table.column(column.name, categorical=True)
    assert isinstance(labels, Levels)
    is_action = hmda.is_action(column.name)
    decision = hmda.decision(table, column.name) if is_action and not options.positive else None
    if decision is None:
        positive = options.positive or _higher_of_two(table, column)
        is_no_outcome = hmda.is_no_decision if is_action else vocabulary.is_no_outcome
        decision = read_outcome(table, column, positive, is_no_outcome)
    others = [label for label in labels.levels if label not in decision.positive]
    sides = decision.positive, decision.negative or others
    unplaced = [label for label in others if label not in sides[1]]
    if not decision.positive or (not is_action and any(_is_denial(label) for label in unplaced)):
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


def _is_denial(label: str) -> bool:
    return vocabulary.mentions(label, vocabulary.DENIAL)


def _higher_of_two(table: Table, column: CandidateColumn) -> list[str]:
    """The label of the higher number, of which --favourable speaks. Words have no such order."""
    labels = table.column(column.name, categorical=True)
    assert isinstance(labels, Levels)
    if len(labels.levels) != 2 or not all(map(str.isdigit, labels.levels)):
        return []
    return [max(labels.levels, key=int)]


def contribution_prefix(table: Table, columns: Sequence[CandidateColumn], score: DraftTarget) -> str | None:
    """A prefix such as `shap_`, or any other whose columns are named after features and add up to the score."""
    for column in columns:
        if known := _CONTRIBUTION_PREFIX.match(column.name):
            return known[0]
    for prefix in dict.fromkeys(found[0] for column in columns if (found := _PREFIX.match(column.name))):
        parts = with_prefix(columns, prefix)
        values = [part.column.values for part in parts if isinstance(part.column, Numbers)]
        named_after_features = sum(part.name[len(prefix) :] in table for part in parts) >= 2
        if named_after_features and len(values) == len(parts) and rises_or_falls_with(np.sum(values, 0), score.values):
            return prefix
    return None


def with_prefix(columns: Sequence[CandidateColumn], prefix: str) -> list[CandidateColumn]:
    return [column for column in columns if column.name.casefold().startswith(prefix.casefold())]


def names_contribution(name: str) -> bool:
    return vocabulary.mentions(name, "shap|shapley|contrib|contribs|attributions?")


def read_target(
    table: Table, columns: Sequence[CandidateColumn], options: DraftOptions, review: DraftReview
) -> DraftTarget | None:
    """What later became of each loan. It is guessed only for a score, and a review can do without it."""
    positive = () if review.kind == "decision" else options.positive
    if options.target:
        (column,) = find_named(table, columns, [options.target])
        return read_outcome(table, column, positive, vocabulary.is_no_outcome)
    if review.kind == "score":
        with suppress(InputError):  # no column is plainly the outcome
            column = guess_target([column for column in columns if not is_decision(column)], table.origin)
            target = read_outcome(table, column, (), vocabulary.is_no_outcome)
            return target if target.positive else None
    return None


def is_decision(column: CandidateColumn) -> bool:
    """Whether a column that is not the reviewed one holds the lender's decision."""
    if isinstance(column.column, Levels):
        return vocabulary.names_decision(column.name, column.column.levels)
    return column.distinct == 2 and vocabulary.names_decision(column.name)


def priced_rows(table: Table, columns: Sequence[CandidateColumn], price: DraftTarget) -> dict[str, list[str]]:
    """A decision's column with the labels of the loans that were made, since a denial has no price to lose."""
    for column in columns:
        if not (hmda.is_action(column.name) or is_decision(column)):
            continue
        labels = table.column(column.name, categorical=True)
        assert isinstance(labels, Levels)
        if hmda.is_action(column.name):
            made = list(filter(hmda.is_originated, labels.levels))
        else:
            made = list(labels.take(~np.isnan(price.values)).levels)
        if labels.present.all() and 0 < len(made) < len(labels.levels):
            return {column.name: made}
    return {}
