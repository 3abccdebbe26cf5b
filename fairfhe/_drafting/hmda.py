"""The published format of Home Mortgage Disclosure Act data: the fields since 2018, and the earlier ones."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from .._errors import InputError
from .._tables import vocabulary
from .._tables.columns import Levels
from .._tables.table import Table
from .outcome import labelled_outcome, read_outcome
from .plan import CandidateColumn, DraftTarget
from .reading import MOST_LEVELS, read_as_levels, set_codes_aside

# The data dictionaries' long names, the Modified LAR's header, and the record layouts from before 2018, as the names of
# the data browser's export. They are applied in order, and each must match a whole name.
_SPELLINGS = {
    r"(race|ethnicity|sex|age)_of_(co_)?applicant(?:_or_(?:co_)?borrower)?(.*)": r"\2applicant_\1\3",
    r"(race|ethnicity|sex|age)_(co_)?applicant(_\d)?": r"\2applicant_\1\3",
    r"(.*_age)(?!_under|_below|_less|_lt)(?:_[a-z_]+)?_62(?:_(?:or|and)_[a-z]+)?": r"\1_above_62",
    r"(race|ethnicity|sex)_categorization": r"derived_\1",
    r"type_of_action(_taken)?|action_taken_type|action_type": "action_taken",
    r"type_of_purchaser": "purchaser_type",
    r"type_of_loan": "loan_type",
    r"purpose_of_loan": "loan_purpose",
    r"reasons?_for_denial(.*)": r"denial_reason\1",
    r"(co_)?applicant_.*credit_scoring_model": r"\1applicant_credit_score_type",
    r"credit_score_of_(co_)?applicant.*": r"\1applicant_credit_score",
    r"automated_underwriting_system(.*)": r"aus\1",
    r"other_non_amortizing_features": "other_nonamortizing_features",
    r"interest_only_payments": "interest_only_payment",
    r"introductory_rate_period": "intro_rate_period",
    r"initially_payable_to_your_institution": "initially_payable_to_institution",
    r"legal_entity_identifier(_lei)?": "lei",
    r"universal_loan_identifier.*": "uli",
    r"(as_of_|filing_)?year": "activity_year",
    r"(state|county)": r"\1_code",
    r"metropolitan_statistical_area.*": "msa_md",
    r"conforming_loan_limit_flag": "conforming_loan_limit",
}

_EXEMPT = {"Exempt": "1111"}
# By field, the code that each label stands for. No code has changed its meaning since 2004.
_LABELS = {
    "action_taken": {
        "Loan originated": "1",
        "Approved but not accepted": "2",
        "Application denied": "3",
        "Application withdrawn": "4",
        "File closed for incompleteness": "5",
        "Purchased loan": "6",
        "Preapproval request denied": "7",
        "Preapproval request approved but not accepted": "8",
    },
    "loan_type": {"Conventional": "1", "FHA": "2", "VA": "3", "RHS or FSA": "4"},
    "loan_purpose": {
        "Home purchase": "1",
        "Home improvement": "2",
        "Refinancing of any kind": "3",
        "Refinancing": "31",
        "Cash-out refinancing": "32",
        "Other purpose": "4",
        "Not applicable": "5",
    },
    "lien_status": {"First lien": "1", "Subordinate lien": "2", "No lien": "3", "Not applicable": "4"},
    "occupancy_type": {"Principal residence": "1", "Second residence": "2", "Investment property": "3"},
    "owner_occupancy": {"Owner-occupied": "1", "Not owner-occupied": "2", "Not applicable": "3"},
    "property_type": {"One to four families": "1", "Manufactured home": "2", "Multifamily": "3"},
    "construction_method": {"Site-built": "1", "Manufactured home": "2"},
    "reverse_mortgage": {"Reverse mortgage": "1", "Not a reverse mortgage": "2", **_EXEMPT},
    "open_end_line_of_credit": {"Line of credit": "1", "Closed-end loan": "2", **_EXEMPT},
    "business_or_commercial_purpose": {"Business purpose": "1", "Consumer purpose": "2", **_EXEMPT},
}

_DISTINCTIVE = re.compile(
    "action_taken(_name)?|derived_(race|ethnicity|sex)|applicant_(race(_1|_name_1)?|ethnicity(_1)?|age_above_62|sex)"
    "|hoepa_status|purchaser_type|denial_reason_1|lien_status|occupancy_type|loan_amount_000s"
)
_FEWEST_DISTINCTIVE = 3
_OF_THE_APPLICATION = ("debt_to_income_ratio", "loan_to_value_ratio", "combined_loan_to_value_ratio", "property_value")
_ACTIONS = ("action_taken", "action_taken_name")
_APPROVED = re.compile("1|2|loan originated|application approved but not accepted")
_DENIED = re.compile("3|application denied.*")

# For each basis, the fields that give it, the best first.
_SENSITIVE = {
    "race or colour": ("derived_race", "applicant_race_name_1", "applicant_race_1", "applicant_race"),
    "ethnicity": ("derived_ethnicity", "applicant_ethnicity_name", "applicant_ethnicity_1", "applicant_ethnicity"),
    "sex": ("derived_sex", "applicant_sex_name", "applicant_sex"),
    "age": ("applicant_age_above_62", "applicant_age"),
}
_RACES = {
    "American Indian or Alaska Native": "1",
    "Asian": "2 21 22 23 24 25 26 27",
    "Black or African American": "3",
    "Native Hawaiian or Other Pacific Islander": "4 41 42 43 44",
    "White": "5",
    "Not available": "6 7 8",
}
_RACES_BEFORE_2004 = {
    "American Indian or Alaska Native": "1",
    "Asian or Pacific Islander": "2",
    "Black or African American": "3",
    "Hispanic": "4",
    "White": "5",
    "Other": "6",
    "Not available": "7 8",
}
_RACES_IN_ANY_YEAR = {
    "American Indian or Alaska Native": "1",
    "Black or African American": "3",
    "White": "5",
    "Not available": "7 8",
}
_RACE_FIELD = "(co_)?applicant_race(_1)?"
_SCORE_FIELD = "(co_)?applicant_credit_score"
_NO_SCORE = (1111, 7777, 8888, 9999)  # exempt, not a number, not applicable, and no co-applicant
_YEAR_OF_NEW_RACES = 2004
_ETHNICITIES = {"Hispanic or Latino": "1 11 12 13 14", "Not Hispanic or Latino": "2", "Not available": "3 4 5"}
_GROUPS = {
    "(co_)?applicant_ethnicity(_1)?": _ETHNICITIES,
    "(co_)?applicant_sex": {"Male": "1", "Female": "2", "Not available": "3 4 5", "Both selected": "6"},
    "applicant_age": {"Not available": "8888 9999"},
    # The file gives 36 to 49 singly, and bands elsewhere. 43 % was the limit for a qualified mortgage.
    "debt_to_income_ratio": {"36%-<43%": "36 37 38 39 40 41 42", "43%-<50%": "43 44 45 46 47 48 49"},
}
_CODED = re.compile(
    "loan_type|loan_purpose|lien_status|occupancy(_type)?|owner_occupancy|property_type|construction_method"
    "|reverse_mortgage|open_end_line_of_credit|business_or_commercial_purpose|total_units"
)
_LEFT_OUT = {
    "it is known only after the decision": (
        "action_(taken|type).*|purchaser_type.*|interest_rate|rate_spread|hoepa_status.*|total_loan_costs"
        "|total_points_and_fees|origination_charges|discount_points|lender_credits|denial_reason.*"
        "|prepayment_penalty_term|intro_rate_period|initially_payable_to_institution|edit_status.*"
    ),
    "a denied request for preapproval has an action of its own, so it gives the outcome away": "preapproval.*",
    "it is a term of the contract, which the lender sets": (
        "negative_amortization|interest_only_payment|balloon_payment|other_nonamortizing_features"
    ),
    "it records how the application was handled": (
        "aus_.*|.*credit_score_type.*|submission_of_application|application_date(_indicator)?"
    ),
    "it names the filing or the lender": (
        "activity_year|lei|uli|respondent_id|agency.*|sequence_number|record_identifier"
    ),
    "it describes the area, not the application": (
        "(derived_)?msa_?md.*|state_(code|name|abbr)|county_(code|name)|census_tract.*|tract_.*|ffiec_.*|population"
        "|minority_population|hud_median_family_income|number_of_(owner_occupied|1_to_4_family)_units"
        "|median_age_of_housing.*|street_address|city|zip_code"
    ),
    "other fields say the same": (
        "derived_(loan_product_type|dwelling_category)|manufactured_home_.*|multifamily_affordable_units"
        "|conforming_loan_limit"
    ),
}


def field_of(name: str) -> str:
    """The field that a column's name stands for."""
    field = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    for spelling, standard in _SPELLINGS.items():
        if found := re.fullmatch(spelling, field):
            field = found.expand(standard)
    return field


def is_export(names: Sequence[str]) -> bool:
    distinctive = [field for field in map(field_of, names) if _DISTINCTIVE.fullmatch(field)]
    return len(distinctive) >= _FEWEST_DISTINCTIVE or ("action_taken" in distinctive and len(distinctive) > 1)


def is_lenders_part(names: Sequence[str]) -> bool:
    """Whether the names are those of an export, which may have lost its fields of race, sex and age to Comp."""
    fields = set(map(field_of, names))
    published = fields & {*_LABELS, *_OF_THE_APPLICATION}
    return is_export(names) or (any(map(_DISTINCTIVE.fullmatch, fields)) and len(published) > _FEWEST_DISTINCTIVE)


def race_codes_beside(table: Table, ml_names: Sequence[str], at_ml: Mapping[str, str] | None) -> Mapping[str, str]:
    """The codes of each race in Comp's file, given those that ML's file shows. A year settles them."""
    own = race_codes(table)
    shows_more = own == _RACES_IN_ANY_YEAR or "activity_year" in map(field_of, ml_names)
    return at_ml if at_ml and shows_more else own


def race_codes(table: Table) -> Mapping[str, str]:
    """The codes of each race. Where the year is mixed or cannot be told, only those whose meaning never changed."""
    fields = {field_of(name): name for name in table.names}
    if "activity_year" in fields:
        years = pd.to_numeric(table.raw(fields["activity_year"]), errors="coerce").dropna()
        if len(years):
            if years.min() >= _YEAR_OF_NEW_RACES:
                return _RACES
            return _RACES_BEFORE_2004 if years.max() < _YEAR_OF_NEW_RACES else _RACES_IN_ANY_YEAR
    # Ethnicity, and room for several races, came with the new codes, and the property's value later still.
    if fields.keys() & {"applicant_race_1", "applicant_ethnicity", "applicant_ethnicity_1", "property_value"}:
        return _RACES
    return _RACES_IN_ANY_YEAR


def prepare(table: Table, candidates: Sequence[CandidateColumn], races: Mapping[str, str]) -> None:
    groups_by_field = {_RACE_FIELD: races, **_GROUPS, **_labels(races)}
    fields = set(map(field_of, table.names))
    for candidate in candidates:
        field = field_of(candidate.name)
        groups = next((groups for pattern, groups in groups_by_field.items() if re.fullmatch(pattern, field)), {})
        # A lender's own register has exact ages and ratios where the public file has bands.
        exact = field in ("applicant_age", "debt_to_income_ratio") and not candidate.categorical
        is_coded = _CODED.fullmatch(field) or (groups and not exact)
        if is_coded and candidate.distinct <= MOST_LEVELS:
            read_as_levels(table, candidate)
        if isinstance(candidate.column, Levels):
            present = {
                name: [c for c in codes.split() if c in candidate.column.levels] for name, codes in groups.items()
            }
            is_recoded = field in _LABELS and "0" in candidate.column.levels  # none of those fields has that code
            candidate.merge = {name: codes for name, codes in present.items() if codes and not is_recoded}
        if re.fullmatch(_SCORE_FIELD, field):
            set_codes_aside(candidate, _NO_SCORE)
        if f"{field}_name" in fields and _CODED.fullmatch(field):
            candidate.left_out = "another field gives its labels"
        for reason, pattern in _LEFT_OUT.items():
            if re.fullmatch(pattern, field):
                candidate.left_out = reason


def _labels(races: Mapping[str, str]) -> Mapping[str, Mapping[str, str]]:
    """The labels of each field's codes. Before 2004, a purpose of 4 was a multifamily dwelling."""
    if races == _RACES:
        return _LABELS
    return _LABELS | {"loan_purpose": {label: code for label, code in _LABELS["loan_purpose"].items() if code != "4"}}


def _first(candidates: Sequence[CandidateColumn], fields: Sequence[str]) -> CandidateColumn | None:
    by_field = {field_of(candidate.name): candidate for candidate in candidates}
    return next((by_field[field] for field in fields if field in by_field), None)


def action(candidates: Sequence[CandidateColumn]) -> CandidateColumn | None:
    return _first(candidates, _ACTIONS)


def is_action(name: str) -> bool:
    return field_of(name) in _ACTIONS


def _is_no_decision(action: str) -> bool:
    """Whether an action is a withdrawal, an incomplete file or a purchase. A preapproval request was decided."""
    return action in ("4", "5", "6") or vocabulary.is_no_outcome(action)


def is_no_application(action: str) -> bool:
    """Whether an action is the purchase of a loan, or the answer to a request for preapproval."""
    return action in ("6", "7", "8") or vocabulary.is_purchase(action) or vocabulary.mentions(action, "pre ?approval")


def is_withdrawn(action: str) -> bool:
    """Whether an action is a withdrawal, or the closing of an incomplete file."""
    return action in ("4", "5") or vocabulary.mentions(action, "withdrawn|incomplete(ness)?")


def is_originated(action: str) -> bool:
    return action.casefold() in ("1", "loan originated")


def read_action(
    table: Table, action: CandidateColumn, positive: Sequence[str], guess: Sequence[str] = ()
) -> DraftTarget:
    """The outcome of approved, whether or not the loan was made, against denied.

    Where the user has named `positive`, or the column has been recoded, it is read as any other target is.
    """
    name = action.name
    column = table.levels(name)
    approved = [level for level in column.levels if _APPROVED.fullmatch(level.casefold())]
    denied = [level for level in column.levels if _DENIED.fullmatch(level.casefold())]
    if positive or "0" in column.levels or not (approved or denied):
        return read_outcome(table, action, positive or guess, _is_no_decision)
    if not (approved and denied):
        raise InputError(
            f"{table.origin}: a draft needs approvals (1 and 2) and denials (3) in {name!r}, and only one is there. "
            "Export all actions, or name another column with --target or --score."
        )
    outcome = labelled_outcome(column, approved, denied, _is_no_decision)
    outcome.favourable = "high"
    outcome.remark = "HMDA: approved against denied, without withdrawn, incomplete, purchased or preapproval files"
    return outcome


def lacks_ethnicity(sensitive: Sequence[CandidateColumn]) -> bool:
    """Whether HMDA's race is examined alone, and does not say who is Hispanic, as it did before 2004."""
    race = _first(sensitive, _SENSITIVE["race or colour"])
    if race is None or not isinstance(race.column, Levels) or _first(sensitive, _SENSITIVE["ethnicity"]):
        return False
    return not any(vocabulary.mentions(group, "hispanic") for group in race.level_counts())


def sensitive(candidates: Sequence[CandidateColumn]) -> list[CandidateColumn]:
    found = (_first(candidates, fields) for fields in _SENSITIVE.values())
    return [candidate for candidate in found if candidate is not None]
