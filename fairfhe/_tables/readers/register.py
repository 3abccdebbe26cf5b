"""HMDA's loan/application register as a lender files it: a transmittal row, bars between cells, and no header.

The layout is that of the CFPB's Filing Instructions Guide, from 2018 on. A field has the name that the data browser
gives it, where it has one there.
"""

import re
from collections.abc import Iterator, Sequence

from ..._errors import InputError

_PEOPLE = ("applicant", "co-applicant")
_ENTRY = re.compile(r"2\|[A-Za-z0-9]{20}\|")  # the record's identifier, and the lender's LEI
_TRANSMITTAL = re.compile(r"1\|[^|]*\|20\d\d\|[1-4]\|")  # and here the lender's name, the year and the quarter
_STATED_ENTRIES = 12  # the position of that count in the transmittal row


def _each(*fields: str) -> Iterator[str]:
    return (f"{person}_{field}" for person in _PEOPLE for field in fields)


def _numbered(field: str, count: int) -> Iterator[str]:
    return (f"{field}-{number}" for number in range(1, count + 1))


FIELDS = (
    *("record_identifier", "lei", "uli", "application_date", "loan_type", "loan_purpose", "preapproval"),
    *("construction_method", "occupancy_type", "loan_amount", "action_taken", "action_taken_date"),
    *("street_address", "city", "state_code", "zip_code", "county_code", "census_tract"),
    *_each(*_numbered("ethnicity", 5), "ethnicity_text"),
    *_each("ethnicity_observed"),
    *_each(*_numbered("race", 5), "race_tribe_text", "race_asian_text", "race_pacific_islander_text"),
    *_each("race_observed"),
    *_each("sex"),
    *_each("sex_observed"),
    *_each("age"),
    *("income", "purchaser_type", "rate_spread", "hoepa_status", "lien_status"),
    *_each("credit_score"),
    *_each("credit_score_type", "credit_score_type_text"),
    *(*_numbered("denial_reason", 4), "denial_reason_text"),
    *("total_loan_costs", "total_points_and_fees", "origination_charges", "discount_points", "lender_credits"),
    *("interest_rate", "prepayment_penalty_term", "debt_to_income_ratio", "loan_to_value_ratio", "loan_term"),
    *("intro_rate_period", "balloon_payment", "interest_only_payment", "negative_amortization"),
    *("other_nonamortizing_features", "property_value", "manufactured_home_secured_property_type"),
    *("manufactured_home_land_property_interest", "total_units", "multifamily_affordable_units"),
    *("submission_of_application", "initially_payable_to_institution", "originator_nmlsr_id"),
    *(*_numbered("aus", 5), "aus_text", *_numbered("aus_result", 5), "aus_result_text"),
    *("reverse_mortgage", "open-end_line_of_credit", "business_or_commercial_purpose"),
)


def first_entry(lines: Sequence[str], origin: str) -> int | None:
    """The position of a register's first application among a file's first lines, or None if it is no register."""
    if lines and _ENTRY.match(lines[0]) and lines[0].count("|") + 1 == len(FIELDS):
        return 0
    if len(lines) < 2 or not _TRANSMITTAL.match(lines[0]) or not lines[1].startswith("2|"):
        return None
    if (width := lines[1].count("|") + 1) != len(FIELDS):
        raise InputError(
            f"{origin} begins as a filed HMDA register does, but row 2 has {width} fields, and that layout has "
            f"{len(FIELDS)}. Give the file as it was filed, or put a row of names in place of the first row."
        )
    return 1


def register_notes(first_line: str, entries: int, origin: str) -> Iterator[str]:
    yield f"{origin} is read as a filed HMDA register. Its fields have the names of the data browser."
    cells = first_line.split("|")
    stated = cells[_STATED_ENTRIES].strip() if _TRANSMITTAL.match(first_line) and len(cells) > _STATED_ENTRIES else ""
    if stated.isdecimal() and int(stated) != entries:
        yield f"{origin} has {entries:,} entries, but its first row states {int(stated):,}. Check that it is whole."
