"""`fairfhe init --programme`: the usual reviews of an HMDA file."""

import numpy as np
import pandas as pd
import pytest
import tomli
from fairfhe.actors._init import init

from fairfhe import InputError
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.programme import plan_programme
from fairfhe._drafting.text import as_toml
from fairfhe._jobs.programme import conduct_programme
from fairfhe._progress import Progress
from fairfhe._scenario.programme import load_programme
from fairfhe._tables.files import from_frame
from tests.support.drafts import split_draft


def export(rows=4000):
    """One lender's made-up file, under the names and codes of the data browser."""
    rng = np.random.default_rng(0)
    action = rng.choice([1, 3, 4, 5, 6], rows, p=[0.6, 0.25, 0.08, 0.02, 0.05])
    undecided = np.isin(action, [4, 5])
    return pd.DataFrame(
        {
            "lei": "MADEUP00000000000001",
            "derived_msa-md": 10000,
            "derived_race": rng.choice(["White", "Black or African American"], rows, p=[0.7, 0.3]),
            "derived_sex": rng.choice(["Male", "Female"], rows),
            "action_taken": action,
            "loan_type": rng.choice([1, 2], rows, p=[0.85, 0.15]),
            "loan_purpose": rng.choice([1, 31, 2], rows, p=[0.5, 0.45, 0.05]),
            "loan_amount": rng.integers(10, 60, rows) * 10_000 + 5000,
            "loan_to_value_ratio": rng.uniform(50, 97, rows).round(1),
            "income": np.where(undecided & (rng.random(rows) < 0.3), np.nan, rng.integers(30, 200, rows)),
            "rate_spread": np.where(action == 1, rng.normal(0.4, 0.5, rows).round(3), np.nan),
            "denial_reason-1": np.where(action == 3, rng.choice([1, 3, 2], rows, p=[0.6, 0.39, 0.01]), 10),
            "denial_reason-2": np.where((action == 3) & (rng.random(rows) < 0.2), 4, np.nan),
            "tract_minority_population_percent": rng.uniform(0, 100, rows).round(1),
        }
    )


def drafted(frame, **options):
    text = as_toml(*plan_programme(from_frame(frame), "t.csv", DraftOptions(**options)))
    settings = tomli.loads(text)
    return settings, {review["name"]: review for review in settings["reviews"]}, text


def test_the_usual_reviews_are_drafted_and_each_caution_is_said_once():
    settings, reviews, text = drafted(export())
    assert list(reviews) == [
        *("Denials", "Denials by purpose", "Withdrawals", "Reasons for denial"),
        *("Prices", "Prices by purpose", "Steering"),
    ]
    assert reviews["Denials by purpose"]["data"]["only"]["loan_purpose"] == ["Home purchase", "Refinancing"]
    assert list(reviews["Reasons for denial"]["review"]["events"].values()) == [["1"], ["3"], ["4"]]
    confirms = [line for line in text.splitlines() if "Confirm:" in line]
    assert len(confirms) == len(set(confirms))
    assert len(settings["report"]["caveats"]) == len(set(settings["report"]["caveats"]))
    assert "no review of redlining" in text


@pytest.mark.parametrize(
    ("name", "dropped"),
    [
        ("Withdrawals", {"loan_to_value_ratio", "income"}),
        ("Steering", {"loan_type"}),
        ("Denials by purpose", {"loan_purpose"}),
    ],
)
def test_no_review_keeps_a_column_that_gives_its_event_away(name, dropped):
    settings, reviews, _ = drafted(export())
    shared = {"loan_type", "loan_purpose", "loan_amount", "loan_to_value_ratio", "income"}
    assert set(settings["data"]["features"]) == set(settings["parity"]["given"]) == shared
    assert set(reviews[name]["data"]["features"]) == set(reviews[name]["parity"]["given"]) == shared - dropped


def test_loans_for_a_business_have_no_spread_and_are_not_priced():
    frame = export()
    is_business = frame.index % 20 == 0
    frame["business_or_commercial_purpose"] = np.where(is_business, 1, 2)
    _, reviews, _ = drafted(frame.assign(rate_spread=frame.rate_spread.mask(is_business)))
    assert reviews["Prices"]["data"]["only"]["business_or_commercial_purpose"] == ["Consumer purpose"]


def test_the_cover_names_the_filing_and_says_that_many_gave_no_race():
    frame = export().assign(activity_year=2024)
    frame.loc[frame.index % 5 < 2, "derived_race"] = "Race Not Available"
    cover = drafted(frame)[0]["report"]
    assert (cover["model"], cover["period"]) == ("HMDA filing of MADEUP00000000000001", "2024")
    assert ["derived_race is not known" in each for each in cover["caveats"] if "not known" in each] == [True]


def test_with_several_lenders_one_is_screened_and_the_other_reviews_keep_to_it():
    frame = export()
    frame["lei"] = np.where(frame.index % 5 < 3, "B", "A")
    _, reviews, _ = drafted(frame)
    assert reviews.pop("Redlining")["redlining"]["lender"] == {"column": "lei", "is": "B"}
    assert {tuple(review["data"]["only"]["lei"]) for review in reviews.values()} == {("B",)}


def test_split_data_gets_the_pooled_tables_reviews():
    frame, sensitive = export().assign(uli=lambda rows: rows.index), ["derived_race", "derived_sex"]
    split = tomli.loads(split_draft(frame[["uli", *sensitive]], frame.drop(columns=sensitive), programme=True))
    assert (
        split["reviews"] == tomli.loads(as_toml(*plan_programme(from_frame(frame), "t.csv", DraftOptions())))["reviews"]
    )


def test_another_table_or_a_price_as_the_decision_is_refused():
    with pytest.raises(InputError, match="does not have the fields of an HMDA file"):
        drafted(pd.DataFrame({"race": ["White", "Black"], "decision": ["Approved", "Denied"]}))
    with pytest.raises(InputError, match="--score names the decision"):
        drafted(export(), score="rate_spread")


@pytest.mark.slow
def test_every_drafted_review_runs(tmp_path):
    frame = export(2000)
    frame["lei"] = np.where(frame.index % 5 < 3, "B", "A")
    frame.to_csv(tmp_path / "hmda.csv", index=False)
    init(tmp_path / "hmda.csv", tmp_path / "programme.toml", DraftOptions(), None, None, programme=True)
    programme = load_programme(tmp_path / "programme.toml", ["parity.form=linear"])
    outcome = conduct_programme(programme, tmp_path, None, Progress())
    assert not outcome.errors
    assert {"Denials", "Withdrawals", "Reasons for denial", "Prices", "Steering", "Redlining"} <= {
        line.name for line in outcome.summary.reviews if line.verdict
    }
