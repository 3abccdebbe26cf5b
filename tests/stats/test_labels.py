"""Which labels name no group."""

import pytest

from fairfhe._stats.labels import is_non_answer


@pytest.mark.parametrize(
    "label",
    [
        "missing (code 9)",
        "N/A",
        "?",
        "XNA",
        "Declined",
        "Declined to answer",
        "Refused",
        "Prefer not to say",
        "I do not wish to provide this information",
        "No co-applicant",
        "NOT_STATED",
        "Race Not Available",
        "Information not provided by applicant in mail, Internet, or telephone application",
        "Free Form Text Only",
        "Female & Unknown",
    ],
)
def test_a_non_answer_is_recognised(label):
    assert is_non_answer(label)


@pytest.mark.parametrize(
    "label", ["Other", "Joint", "None", "No", "-1", "99", "Not Hispanic or Latino", "Asian & Male"]
)
def test_what_may_be_a_group_is_an_answer(label):
    assert not is_non_answer(label)
