"""The guesses of `fairfhe init` that could change a verdict."""

import numpy as np
import pandas as pd
import pytest
import tomli

from fairfhe import InputError
from fairfhe._drafting.draft import plan_draft
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.text import as_toml, confirm_lines
from fairfhe._tables.files import from_frame
from tests.support.parties import join, task_from_settings
from tests.support.tables import loans

ROWS = 600
ROW = np.arange(ROWS)
LOANS = loans(ROWS).drop(columns="y")
APPROVED = LOANS.approved == "yes"
UNDECIDED = LOANS.drop(columns="approved")


def drafted(frame, **options):
    """The draft's settings, and its `Confirm:` lines as one text."""
    plan = plan_draft(from_frame(frame), "t.csv", DraftOptions(**options))
    return tomli.loads(as_toml(plan)), "\n".join(confirm_lines(plan))


def run(settings, frame):
    return join(task_from_settings(settings | {"crypto": {"backend": "clear"}}, from_frame(frame)))


def repeated(*labels):
    return np.resize(labels, ROWS)


@pytest.mark.parametrize(
    ("name", "groups", "reference"),
    [
        ("co_applicant_race", ["No co-applicant"] * 3 + ["White", "Black"], "White"),
        ("race", ["Would rather keep it private"] * 3 + ["Asian", "Black"], None),
        ("race", ["Black"] * 3 + ["White, non-Hispanic", "Non-white"], "White, non-Hispanic"),
        ("race", ["Black"] * 50 + ["Asian"] * 49 + ["White"], None),
        ("ethnicity", ["Hispanic or Latino"] * 2 + ["Not Hispanic or Latino"], "Not Hispanic or Latino"),
        ("gender", ["F", "F", "M"], "M"),
        ("marital", ["M", "M", "S"], None),
        ("minority", ["yes", "yes", "no"], "no"),
        ("white", ["yes", "no", "no"], None),
    ],
)
def test_only_a_conventional_reference_is_stated(name, groups, reference):
    settings, _ = drafted(LOANS.assign(**{name: repeated(*groups)}), sensitive=(name,))
    assert settings["parity"].get("reference", {}).get(name) == reference


@pytest.mark.parametrize(
    ("name", "values", "favourable"),
    [
        ("Promoted", 1 * (ROW % 5 == 0), "high"),
        ("CLAIM", 1 * (ROW % 5 > 0), "low"),
        ("no_claims", ROW % 2, "high"),
        ("premium", 300 + ROW % 50, "low"),
        ("approved_apr", 3 + ROW % 50 / 10, None),
        ("premium_discount", ROW % 50, None),
        ("premium", ROW % 2, None),
        ("flag", 1 * (ROW % 5 == 0), None),
        ("y", repeated("yes", "no"), None),
        ("default", 1 + ROW % 2, None),
        ("default", repeated("A", "B"), None),
        ("amount", ROW % 50, None),
    ],
)
def test_the_direction_is_read_from_the_name_or_asked_for(name, values, favourable):
    frame = UNDECIDED.assign(**{name: values})
    if favourable:
        assert drafted(frame, target=name)[0]["parity"]["favourable"] == favourable
    else:
        with pytest.raises(InputError, match="--favourable"):
            drafted(frame, target=name)
        assert drafted(frame, target=name, favourable="low")[0]["parity"]["favourable"] == "low"


@pytest.mark.parametrize("positive", [(), ("Paid",)])
@pytest.mark.parametrize(
    ("others", "only", "check"),
    [
        (["Withdrawn", "Current"], ["Charged off", "Paid"], "`data.only` leaves them out"),
        (["Declined"], None, "'Declined' are neither positive nor negative"),
        (["Declined", "Withdrawn"], ["Charged off", "Declined", "Paid"], "count as lost"),
        (["Withdrawn", None], None, "empty cells, which may be denials"),
    ],
)
def test_only_labels_that_cannot_be_denials_are_left_out_on_purpose(others, only, check, positive):
    status = np.where(ROW < 100, repeated(*others), np.where(APPROVED, "Paid", "Charged off"))
    settings, checks = drafted(UNDECIDED.assign(status=status), positive=positive)
    data = settings["data"]
    assert (data["positive"], data["negative"]) == ("Paid", ["Charged off"])
    assert data.get("only", {}).get("status") == only
    assert check in checks


@pytest.mark.parametrize("names", [("bi_premium", "pd_premium"), ("liability", "collision")])
def test_the_parts_of_a_premium_are_no_features(names):
    first, second, risk = np.random.default_rng(0).uniform(100, 400, (3, ROWS))
    premium = (first + second).round()
    frame = UNDECIDED.assign(**dict(zip(names, (first.round(), second.round()), strict=True)))
    frame = frame.assign(risk=risk, risk_difference=premium - risk, premium=premium)
    settings, checks = drafted(frame, target="premium")
    assert settings["data"]["features"] == ["income", "year", "job", "tenure", "risk"]
    assert all(repr(name) in checks for name in (*names, "risk_difference"))
    assert run(settings, frame)["status"] == "accepted"


@pytest.mark.parametrize("name", ["MSTATUS", "mar_stat", "MARST", "GNDR", "ETHN", "HOMEKIDS"])
def test_an_abbreviated_protected_column_is_sensitive(name):
    settings, _ = drafted(LOANS.assign(**{name: repeated("Yes", "No")}))
    assert name in settings["data"]["sensitive"]


def test_every_column_that_is_left_out_has_a_check():
    frame = LOANS.assign(
        loan_id=ROW + 7000,
        debt=[f"{row} approx. {row % 7}" if row % 9 == 0 else row for row in ROW],
        country="US",
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(ROW % 60, "D"),
        letter=np.where(APPROVED, "A", "D"),
    )
    settings, checks = drafted(frame, sensitive=("age",))
    assert settings["data"]["features"] == ["income", "year", "job", "tenure"]
    for name in ("race", "loan_id", "debt", "country", "opened", "letter"):
        assert checks.count(f"{name!r}") >= 1, name


@pytest.mark.parametrize(("name", "rate"), [("default", 0.8), ("approved", 0.2)])
def test_a_rare_outcome_gets_an_approval_rate_that_divides_the_applicants(name, rate):
    frame = UNDECIDED.assign(**{name: 1 * (np.random.default_rng(0).random(ROWS) < 0.06)})
    settings, checks = drafted(frame)
    assert settings["parity"]["approval_rate"] == rate
    assert "`approval_rate`" in checks
    groups = run(settings, frame)["rounds"][-1]["evaluation"]["sensitive"]["race"]["groups"]
    assert sum(group["approved"] for group in groups) == rate * ROWS


def test_a_cut_off_that_divides_the_applicants_stays():
    frame = UNDECIDED.assign(approved=1 * (LOANS.tenure + np.random.default_rng(1).normal(size=ROWS) > 0))
    assert "approval_rate" not in drafted(frame)[0]["parity"]


HMDA_VALUES = {
    "action": np.where(ROW < 60, 4 + ROW % 3, np.where(APPROVED, 1, 3)),
    "race": repeated(6, 6, 6, 5, 5, 3, 4),
    "sex": repeated(3, 3, 3, 1, 2),
    "purpose": np.random.default_rng(0).choice([1, 2, 31, 32], ROWS),
    "income": LOANS.income // 1000,
}


def hmda(*names):
    """A file with these names for the fields of HMDA_VALUES. Any further field holds the codes 1 to 4."""
    further = np.random.default_rng(1).integers(1, 5, (len(names) - len(HMDA_VALUES), ROWS))
    return pd.DataFrame(dict(zip(names, [*HMDA_VALUES.values(), *further], strict=True)))


@pytest.mark.parametrize(
    "header",
    [
        "action_taken|applicant_race_1|applicant_sex|loan_purpose|income|applicant_credit_scoring_model"
        "|co_applicant_credit_scoring_model|other_non_amortizing_features|aus_1",
        "Action Taken|Race of Applicant or Borrower: 1|Sex of Applicant or Borrower|Loan Purpose|Income"
        "|Applicant or Borrower - Name and Version of Credit Scoring Model|Automated Underwriting System: 1"
        "|Reason for Denial: 1|Type of Purchaser|Interest-Only Payments|Initially Payable to Your Institution|County",
        "Type of Action Taken|Applicant Race: 1|Applicant Sex|Loan Purpose|Applicant Income|Type of Purchaser"
        "|Preapprovals|Agency Code|Metropolitan Statistical Area/Metropolitan Division",
    ],
    ids=["modified LAR", "dictionary of 2018", "dictionary of 2017"],
)
def test_hmda_fields_are_known_by_each_of_their_names(header):
    action, race, sex, purpose, income, *_ = names = header.split("|")
    settings, _ = drafted(hmda(*names))
    data = settings["data"]
    assert (data["target"], data["only"], data["features"]) == (action, {action: ["1", "3"]}, [purpose, income])
    assert purpose in data["categorical"]
    assert data["merge"][race]["Not available"] == ["6"]
    assert settings["parity"]["reference"] == {race: "White", sex: "Male"}
    assert run(settings, hmda(*names))["rows"]["used"] == ROWS - 60


@pytest.mark.parametrize(
    ("years", "four", "six"),
    [
        ([2003], "Hispanic", "Other"),
        ([2004], "Native Hawaiian or Other Pacific Islander", "Not available"),
        ([2003, 2004], None, None),
        ([], None, None),
    ],
)
def test_hmda_race_codes_have_the_meaning_of_their_year(years, four, six):
    frame = hmda("action_type", "applicant_race", "applicant_sex", "loan_purpose", "income")
    settings, checks = drafted(frame.assign(as_of_year=repeated(*years)) if years else frame)
    labels = {code: label for label, codes in settings["data"]["merge"]["applicant_race"].items() for code in codes}
    assert (labels.get("4"), labels.get("6")) == (four, six)
    assert ("cannot tell what '4', '6'" in checks) == (four is None)
    assert settings["parity"]["reference"]["applicant_race"] == "White"


def test_hmda_preapproval_decisions_are_not_left_out_on_purpose():
    frame = hmda("action_taken", "applicant_race_1", "applicant_sex", "loan_purpose", "income")
    settings, checks = drafted(frame.assign(action_taken=frame.action_taken.mask(ROW < 10, 7)))
    assert settings["data"]["only"] == {"action_taken": ["1", "3", "7"]}
    assert "'7' are neither positive nor negative" in checks
