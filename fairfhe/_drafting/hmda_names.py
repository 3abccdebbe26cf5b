"""The many spellings of HMDA's fields, as the names that the data browser's export gives them."""

import re

# The data dictionaries' long names, the Modified LAR's header, and the record layouts from before 2018.
# They are applied in order, and each must match a whole name.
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


def field_of(name: str) -> str:
    """The field that a column's name stands for."""
    field = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    for spelling, standard in _SPELLINGS.items():
        if found := re.fullmatch(spelling, field):
            field = found.expand(standard)
    return field
