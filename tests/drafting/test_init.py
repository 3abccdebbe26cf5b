"""`fairfhe init`: a draft that runs with no edit, or a question."""

import numpy as np
import pandas as pd
import pytest
import tomli

from fairfhe import InputError
from fairfhe._stats.codes import find_codes
from fairfhe._tables.files import from_frame, read_table
from fairfhe._tables.vocabulary import protected_basis
from tests.support.commands import fairfhe, run_audit, sets
from tests.support.drafts import draft, split_draft
from tests.support.parties import join, task_from_settings
from tests.support.paths import SHARED, needs_shared_data
from tests.support.reference import assert_equals_penalised_statsmodels, assert_equals_statsmodels
from tests.support.tables import loans

ROWS = 600
LOANS = loans(ROWS).drop(columns="y")
APPROVED = LOANS.approved == "yes"
ROW = np.arange(ROWS)


def drafted(frame, **wishes):
    return tomli.loads(draft(from_frame(frame), **wishes))


def run(settings, table):
    report = join(task_from_settings(settings | {"crypto": {"backend": "clear"}}, table))
    assert report["status"] == "accepted", report["reason"]
    return report


@pytest.mark.slow
def test_the_command_drafts_a_scenario_that_runs(tmp_path):
    frame = LOANS.assign(loan_id=ROW + 7000, zip=["06520", "10001"] * 300, MaritalStatus=["m", "s", "s"] * 200)
    frame["income"] = [*["Exempt", None] * 11, *frame.income[22:]]  # fewer would get no term
    with pd.ExcelWriter(tmp_path / "loans.xlsx") as book:
        LOANS.head().to_excel(book, sheet_name="Old", index=False)
        frame.to_excel(book, sheet_name="Loans", index=False, startrow=1)
    options = ["--sensitive", "age", "--sheet", "Loans", "--header-row", 2, "--out", "sub/s.toml"]
    assert fairfhe("init", "loans.xlsx", *options, cwd=tmp_path).returncode == 0
    text = (tmp_path / "sub/s.toml").read_text()
    data = tomli.loads(text)["data"]
    assert (data["path"], data["sheet"], data["header_row"]) == ("../loans.xlsx", "Loans", 2)
    assert data["features"] == ["income", "year", "job", "tenure", "zip"]
    assert (data["categorical"], data["codes"]) == (["zip"], {"income": ["Exempt"]})
    assert "left out: marital status is protected" in text
    assert "left out: it looks like an id" in text
    report = run_audit(tmp_path / "sub/s.toml", tmp_path / "out", *sets("crypto.backend=clear"))
    assert report["rows"]["used"] == ROWS
    assert {"income=Exempt", "income=missing", "zip=10001"} <= report["rounds"][0]["model"]["coef"].keys()


def test_a_table_that_needs_no_ridge_gets_the_plain_fit():
    settings = drafted(LOANS)
    assert settings["model"] == {"kind": "logistic"}
    assert_equals_statsmodels(run(settings, from_frame(LOANS)), LOANS, APPROVED, "logistic")


@pytest.mark.slow
def test_outliers_rare_levels_and_separation_still_converge():
    frame = LOANS.assign(
        income=LOANS.income.mask(ROW == 0, 1e10),
        job=LOANS.job.mask(ROW < 12, [f"rare {i % 4}" for i in ROW]),
        guaranteed=np.where(APPROVED & (ROW < 60), "yes", "no"),
    )
    settings = drafted(frame)
    assert settings["model"]["ridge"] > 0
    assert list(settings["data"]["bins"]) == ["income"]
    assert sorted(settings["data"]["merge"]["job"]["other"]) == [f"rare {i}" for i in range(4)]
    run(settings, from_frame(frame))


@pytest.mark.parametrize(
    ("quantities", "codes"),
    [
        (ROW % 80, [-9, -7]),
        (ROW % 20, [999]),
        (ROW % 12, [96, 98]),
        (ROW * 5, [1111]),
        (-ROW * 20, [365243]),
        (ROW % 11 - 2, []),
        (ROW % 80 + 20, []),
        (ROW - 300, []),
    ],
)
def test_codes_are_told_from_quantities(quantities, codes):
    values = np.concatenate([quantities, np.repeat(codes, 30)]).astype(float)
    assert find_codes(*np.unique(values, return_counts=True)) == codes


def test_protected_names():
    protected = ["White", "Asian", "p_black", "MARRIAGE", "DAYS_BIRTH", "NumberOfDependents", "applicantAge"]
    others = ["median_age_of_housing", "account_age", "CLAGE", "OWN_CAR_AGE", "single_family", "white_collar"]
    assert [name for name in (*protected, *others) if protected_basis(name)] == protected
    assert protected_basis("X2", ["Female", "Male"])
    assert not protected_basis("grade", ["A", "F", "M"])


def test_what_is_never_a_feature():
    frame = LOANS.assign(
        sample_weight=1 + ROW % 3,
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(ROW % 60, "D"),
        tags=[[1, 2]] * ROWS,
        rate=np.where(APPROVED, 5 + ROW % 7, np.nan),
        letter=np.where(APPROVED, "A", "D"),
        fee=np.where(APPROVED, 0, ROW),
    )
    text = draft(from_frame(frame))
    data = tomli.loads(text)["data"]
    assert (data["features"], data["weights"]) == (["income", "year", "job", "tenure"], "sample_weight")
    assert "`data.dates`" in text
    assert '# "rate",  # left out: its missing values give the outcome away' in text
    assert '# "tags",  # left out: it holds lists or records' in text


@pytest.mark.parametrize(
    ("name", "good", "bad", "positive", "favourable"),
    [
        ("deny", "no", "yes", "yes", "low"),
        ("not.fully.paid", 0, 1, "1", "low"),
        ("SeriousDlqin2yrs", 0, 1, "1", "low"),
        ("RiskPerformance", "Good", "Bad", "Good", "high"),
        ("decision", "Offer", "Declined", "Declined", "low"),
    ],
)
def test_the_favourable_side(name, good, bad, positive, favourable):
    settings = drafted(LOANS.drop(columns="approved").assign(**{name: np.where(APPROVED, good, bad)}))
    assert (settings["data"]["positive"], settings["parity"]["favourable"]) == (positive, favourable)


def test_loans_that_are_still_running_have_no_outcome():
    status = np.where(ROW < 100, "Current", np.where(APPROVED, "Fully Paid", "Charged Off"))
    data = drafted(LOANS.drop(columns="approved").assign(loan_status=status))["data"]
    assert (data["positive"], data["negative"]) == ("Fully Paid", ["Charged Off"])


@pytest.mark.parametrize(
    ("frame", "wishes", "question"),
    [
        (LOANS.drop(columns="approved").assign(White=ROW % 2, has_phone=ROW % 3 == 0), {}, "--target"),
        (LOANS.assign(defaulted=ROW % 2), {}, "--target.*'approved', 'defaulted'"),
        (LOANS.drop(columns=["age", "race"]), {}, "--sensitive"),
        (LOANS, {"target": "job"}, "--positive"),
        (LOANS, {"positive": ("yess",)}, "Did you mean 'yes'"),
        (LOANS, {"target": "age", "sensitive": ("age",)}, "two roles"),
        (LOANS[["age", "approved"]], {}, "--ml-data"),
    ],
)
def test_it_asks_when_it_cannot_tell(frame, wishes, question):
    with pytest.raises(InputError, match=question):
        drafted(frame, **wishes)


@pytest.mark.slow
def test_a_wide_table_keeps_its_best_columns():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 200))).add_prefix("x")
    features = drafted(pd.concat([noise, LOANS], axis=1))["data"]["features"]
    assert len(features) <= ROWS / 10
    assert "income" in features


@pytest.mark.slow
def test_an_hmda_file_from_before_2018():
    frame = pd.DataFrame(
        {
            "ACTION_TAKEN": np.where(ROW < 50, 6, np.where(APPROVED, 1 + ROW % 2, 3)),
            "APPLICANT_RACE_1": np.array([6, 6, 6, 5, 5, 3, 2])[ROW % 7],
            "APPLICANT_SEX": 1 + (ROW % 3 == 0),
            "LOAN_PURPOSE": 1 + ROW % 5 // 2,
            "APPLICANT_INCOME_000S": LOANS.income // 1000,
            "RATE_SPREAD": ROW % 4 / 2,
        }
    )
    settings = drafted(frame)
    data = settings["data"]
    assert (data["positive"], data["negative"]) == (["1", "2"], ["3"])
    assert data["features"] == ["LOAN_PURPOSE", "APPLICANT_INCOME_000S"]
    assert settings["parity"]["reference"] == {"APPLICANT_RACE_1": "White", "APPLICANT_SEX": "Male"}
    assert run(settings, from_frame(frame))["rows"]["used"] == ROWS - 50


@pytest.mark.slow
def test_a_split_scenario(tmp_path):
    frame = LOANS.assign(loan=ROW + 7000, race=LOANS.race.mask(ROW < 40, ["d", "e", None, "f"] * 150))
    frame[["loan", "age", "race"]].to_csv(tmp_path / "comp.csv", index=False)
    frame.drop(columns=["age", "race"]).iloc[:4:-1].to_csv(tmp_path / "ml.csv", index=False)
    assert fairfhe("init", "comp.csv", "--ml-data", "ml.csv", "--out", "s.toml", cwd=tmp_path).returncode == 0
    settings = tomli.loads((tmp_path / "s.toml").read_text())
    assert settings["split"] == {"key": "loan", "ml_path": "ml.csv"}
    assert "merge" not in settings["data"]
    assert run_audit(tmp_path / "s.toml", tmp_path / "out", *sets("crypto.backend=clear"))["rows"]["used"] == ROWS - 5


def test_a_few_unknowns_do_not_blur_a_group_of_split_data():
    comp = pd.DataFrame({"id": ROW, "age_62": np.where(ROW < 9, "NA", np.where(ROW % 4, "No", "Yes"))})
    ml = LOANS.assign(id=ROW)
    data = tomli.loads(split_draft(comp, ml))["data"]
    assert (data["baseline"]["age_62"], data.get("merge")) == ("No", None)


@pytest.mark.parametrize("control", ["\x1b", "\x7f", "\x9b", "\u202e", "\u200f", "\u2066", "\U000e0041"])
def test_a_draft_escapes_control_characters_and_still_matches(control):
    frame = LOANS.rename(columns={"income": f"in{control}come"})
    table = from_frame(frame.replace({"yes": f"y{control}s", "nurse": f"nu{control}rse"}))
    text = draft(table)
    assert control not in text
    settings = tomli.loads(text)
    assert settings["data"]["positive"] == f"y{control}s"
    assert f"in{control}come" in settings["data"]["features"]


@pytest.mark.slow
@needs_shared_data
@pytest.mark.parametrize(
    ("name", "named", "sensitive", "rows", "favourable"),
    [
        ("hmda_browser.csv", [], "race and ethnicity,derived_sex,applicant_age_above_62", 1239, "high"),
        ("hmda_sample.csv.gz", [], "applicant_race-1,applicant_sex,applicant_age", 50_000, "high"),
        ("boston_hmda.csv", [], "afam,single", 2380, "low"),
        ("hmeq.sas7bdat", ["JOB"], "JOB", 5960, "low"),
        ("bank-additional.csv", [], "age,marital", 4119, "high"),
    ],
)
def test_real_tables_run_with_no_edit(name, named, sensitive, rows, favourable):
    table = read_table(SHARED / name)
    settings = tomli.loads(draft(table, sensitive=tuple(named), favourable="high" if name.startswith("bank") else None))
    assert (settings["data"]["sensitive"], settings["parity"]["favourable"]) == (sensitive.split(","), favourable)
    assert "interest_rate" not in settings["data"]["features"]
    report = run(settings, table)
    assert report["rows"]["used"] == rows
    if "crossed" in settings["data"]:  # the reference needs the terms of the small groups, which the report withholds
        settings["report"] = {"min_cell": 1}
        report = run(settings, table)
    assert_equals_penalised_statsmodels(report, task_from_settings(settings, table))


def test_shares_are_drafted_as_one_feature():
    shares = np.random.default_rng(0).dirichlet([2, 1, 1], ROWS).round(2)
    frame = LOANS.drop(columns="race").assign(p_white=shares[:, 0], p_black=shares[:, 1], p_asian=shares[:, 2])
    settings = drafted(frame)
    assert settings["data"]["shares"] == {"race": ["p_white", "p_black", "p_asian"]}
    assert list(run(settings, from_frame(frame))["rounds"][0]["tests"]) == ["race", "age"]
