"""`fairfhe init --score`: a review of a score, a decision or a price."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import tomli

from fairfhe import InputError
from fairfhe._scenario.loading import validate
from fairfhe._tables.files import from_frame, read_table
from tests.support.commands import fairfhe
from tests.support.drafts import draft
from tests.support.parties import join, task_from_settings
from tests.support.paths import SHARED, needs_shared_data

ROWS = 1200
ROW = np.arange(ROWS)
RNG = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "loan_id": ROW + 5000,
        "race": RNG.choice(["White", "Black"], ROWS, p=[0.7, 0.3]),
        "fico": RNG.integers(580, 820, ROWS),
        "ltv": RNG.uniform(50, 95, ROWS).round(1),
        "loan_amount": RNG.integers(100, 400, ROWS) * 100,
        "term": RNG.choice([48, 60, 72], ROWS),
        "hobby": RNG.choice(["chess", "golf"], ROWS),
    }
)
CONTROLS = ["fico", "ltv", "loan_amount", "term"]
BLACK = LOANS.race == "Black"
APR = (14 - LOANS.fico / 100 + 0.3 * BLACK + RNG.normal(0, 0.5, ROWS)).round(3)
MARKUP = RNG.uniform(0, 2.5, ROWS).round(2)
GOOD = LOANS.fico + RNG.normal(0, 80, ROWS) > 660
PARTS = pd.DataFrame({"fico": (700 - LOANS.fico) / 80, "ltv": (LOANS.ltv - 70) / 15})
RISK = 1 / (1 + np.exp(-PARTS.sum(axis=1)))


def drafted(table, score, **wishes):
    table = from_frame(table) if isinstance(table, pd.DataFrame) else table
    text = draft(table, score=score, **wishes)
    settings = tomli.loads(text)
    validate(settings, "the draft")
    return settings, text


def reviewed_group(settings, frame, group):
    report = join(task_from_settings(settings | {"crypto": {"backend": "clear"}}, from_frame(frame)))
    return next(each for each in report["review"]["sensitive"]["race"]["groups"] if each["group"] == group)


def test_a_drafted_pricing_review_gives_the_gap_of_statsmodels():
    frame = LOANS.assign(apr=APR, buy_rate=APR - MARKUP, monthly_payment=APR * LOANS.loan_amount / 300)
    settings, text = drafted(frame, "apr")
    assert settings["data"]["features"] == [*CONTROLS, "hobby"]
    assert settings["parity"] == {
        "favourable": "low",
        "given": CONTROLS,
        "reference": {"race": "White"},
    }
    assert settings["pricing"] == {"unit": "percent", "amount": "loan_amount", "months": "term"}
    assert not {"policy", "report"} & set(settings)
    switched_on = text.replace("# [files]", "[files]").replace("# id =", "id =")
    assert validate(tomli.loads(switched_on), "the draft").files.id == "loan_id"
    settings["parity"]["form"] = "linear"
    fit = smf.ols("apr ~ black + fico + ltv + loan_amount + term", frame.assign(black=BLACK * 1)).fit()
    assert reviewed_group(settings, frame, "Black")["adjusted_gap"] == pytest.approx(fit.params["black"], abs=1e-4)


WHOLE = {"amount": "loan_amount", "months": "term"}


@pytest.mark.parametrize(
    ("columns", "pricing", "caution"),
    [
        ({"markup": MARKUP, "apr": APR}, {"unit": "percent", **WHOLE, "rate": "apr"}, "in percent"),
        ({"markup": MARKUP * 100, "apr": APR}, {"unit": "bp", **WHOLE, "rate": "apr"}, "in basis points"),
        ({"markup": MARKUP}, {"unit": "percent"}, "gives `rate`"),
        ({"apr": APR, "term": np.where(ROW % 3, 30, 15)}, {"unit": "percent"}, "gives `months`"),
        ({"apr": APR, "loan_amount": LOANS.loan_amount / 100}, {"unit": "percent"}, "gives `amount`"),
        ({"apr": APR.astype(str) + "%"}, {"unit": "percent", **WHOLE, "fractions": True}, "fractions"),
        ({"premium": APR * 100}, {"unit": "amount"}, "a low 'premium'"),
    ],
)
def test_pricing_has_only_the_units_that_the_table_shows(columns, pricing, caution):
    settings, text = drafted(LOANS.assign(**columns), next(iter(columns)))
    assert settings.get("pricing") == pricing
    assert settings["parity"]["favourable"] == "low"
    assert caution in text


def test_a_rate_in_fractions_has_the_limit_of_one_in_percent():
    settings, _ = drafted(LOANS.assign(apr=APR / 100), "apr")
    assert (settings["pricing"]["unit"], settings["pricing"]["fractions"], "policy" in settings) == (
        "percent",
        True,
        False,
    )


def test_denials_are_not_lost_prices_and_codes_are_not_prices():
    frame = LOANS.assign(decision=np.where(GOOD, "Approved", "Denied"), apr=APR.mask(ROW < 40, 9999).where(GOOD))
    settings, _ = drafted(frame.assign(fico=LOANS.fico.mask(ROW % 20 == 0, -9)), "apr")
    assert settings["data"]["only"] == {"decision": ["Approved"]}
    assert settings["data"]["codes"] == {"fico": ["-9"], "apr": ["9999"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "good", "bad", "wishes"),
    [
        ("approved", "1", "0", {}),
        ("deny", "0", "1", {}),
        ("deny", "no", "yes", {}),
        ("result", "Approved", "Declined", {}),
        ("flag", "1", "2", {"favourable": "low"}),
        ("flag", "A", "B", {"positive": ("A",), "favourable": "high"}),
    ],
)
def test_a_decision_is_read_the_right_way_round(name, good, bad, wishes):
    frame = LOANS.assign(**{name: np.where(GOOD, good, bad)}, apr=APR.where(GOOD))
    settings, _ = drafted(frame, name, **wishes)
    assert settings["review"] == {"score": name, "approved": [good], "denied": [bad]}
    assert "apr" not in settings["data"]["features"]
    assert reviewed_group(settings, frame, "Black")["approval_rate"] == pytest.approx(GOOD[BLACK].mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "values", "wishes", "question"),
    [
        ("score", RISK, {}, "--favourable"),
        ("flag", GOOD * 1, {}, "--favourable"),
        ("approved", GOOD + 1, {}, "--favourable"),
        ("decision", ROW % 3 + 1, {"favourable": "high"}, "--positive"),
        ("status", np.array(["Paid", "Charged off", "Declined"])[ROW % 3], {}, "--positive"),
        ("result", np.where(GOOD, "Approved", "Declined"), {"favourable": "low"}, "contradicts"),
    ],
)
def test_a_direction_in_doubt_is_asked_for(name, values, wishes, question):
    with pytest.raises(InputError, match=question):
        drafted(LOANS.assign(**{name: values}), name, **wishes)


@pytest.mark.parametrize("prefix", ["shap_", "c_"])
def test_nothing_that_comes_from_a_score_is_a_feature_or_sensitive(prefix):
    frame = LOANS.join(PARTS.assign(race=0.01 * BLACK).add_prefix(prefix)).assign(
        pd=RISK, points=600 - 50 * PARTS.sum(axis=1), risk_class=pd.qcut(RISK, 4, list("ABCD")).astype(str)
    )
    frame = frame.assign(approved=(RISK < 0.5) * 1, default=~GOOD * 1, weight=1 + ROW % 3)
    settings, text = drafted(frame, "pd", favourable="low")
    data = settings["data"]
    assert settings["review"] == {"score": "pd", "contributions": prefix}
    assert (data["features"], data["sensitive"]) == ([*CONTROLS, "hobby"], ["race"])
    assert (data["target"], data["weights"]) == ("default", "weight")
    assert not {"cut_off", "approval_rate"} & set(settings["parity"])
    assert "Confirm: The draft does not know who is approved" in text


def test_what_would_hide_a_gap_is_not_held_equal():
    copy = BLACK ^ (ROW % 50 == 0)
    frame = LOANS.assign(apr=APR, product=np.where(copy, "a", "b"), branch=copy * 5 + ROW % 5, tract_income=MARKUP)
    settings, _ = drafted(frame, "apr")
    assert settings["parity"]["given"] == CONTROLS
    assert (settings["parity"].get("absorb"), settings["parity"]["explain"]) == (None, ["branch"])
    assert {"product", "tract_income"} < set(settings["data"]["features"])


@pytest.mark.parametrize(("dealers", "cluster"), [(49, None), (50, "dealer_id"), (300, "dealer_id")])
def test_dealers_explain_a_gap_and_fifty_are_clusters(dealers, cluster):
    settings, _ = drafted(LOANS.assign(apr=APR, dealer_id=ROW % dealers, zip=10000 + ROW % 70), "apr")
    assert (settings["parity"]["explain"], settings["parity"].get("cluster")) == (["dealer_id"], cluster)
    assert "dealer_id" not in settings["data"]["features"]


@pytest.mark.parametrize(("whole", "cut"), [(100, 50), (1, 0.5)])
def test_an_areas_share_is_cut_at_half_and_the_area_is_the_cluster(whole, cut):
    area = ROW // 12
    frame = LOANS.drop(columns="race").assign(premium=APR, zipcode=60000 + area, company=ROW % 12)
    settings, text = drafted(frame.assign(white_pct=whole * np.sqrt(area / 100)), "premium")
    assert (settings["parity"]["explain"], settings["parity"]["cluster"]) == (["company"], "zipcode")
    assert settings["parity"]["cuts"] == {"white_pct": cut}
    assert "Confirm: 'white_pct' is taken for a share" in text


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("tract_minority_population_percent", "under 50"),
        ("pct_non_white", "under 50"),
        ("white_pct", "50 and over"),
    ],
)
def test_majority_minority_areas_are_not_the_reference_even_where_they_are_the_most(name, reference):
    minority = 100 * np.sqrt(ROW / ROWS)
    frame = LOANS.assign(apr=APR, **{name: 100 - minority if name == "white_pct" else minority})
    settings, _ = drafted(frame, "apr", sensitive=(name,))
    report = join(task_from_settings(settings | {"crypto": {"backend": "clear"}}, from_frame(frame)))
    assert {row["against"] for row in report["figures"] if row["measure"] == "adjusted_gap"} >= {reference}
    assert settings["parity"]["reference"] == {name: reference}


@pytest.mark.parametrize(("name", "suggested"), [("approved", True), ("default", False)])
def test_an_audit_of_the_lenders_own_decision_points_to_score(name, suggested):
    assert (f"--score {name}" in draft(from_frame(LOANS.assign(**{name: GOOD * 1})))) == suggested


@pytest.mark.slow
def test_the_command_drafts_a_split_review(tmp_path):
    LOANS[["loan_id", "race"]].to_csv(tmp_path / "comp.csv", index=False)
    LOANS.drop(columns="race").assign(apr=APR, dealer=ROW % 60)[::-1].to_csv(tmp_path / "ml.csv", index=False)
    done = fairfhe("init", "comp.csv", "--ml-data", "ml.csv", "--score", "apr", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    settings = tomli.loads(done.stdout)
    assert (settings["split"]["key"], settings["review"]) == ("loan_id", {"score": "apr"})
    assert (settings["parity"]["given"], settings["parity"]["cluster"]) == (CONTROLS, "dealer")
    assert "[files]" not in done.stdout


@pytest.mark.slow
@needs_shared_data
def test_hmda_decisions_and_prices():
    table = read_table(SHARED / "hmda_browser.csv")
    decisions, _ = drafted(table, "action_taken")
    labels, review = decisions["data"]["merge"]["action_taken"], decisions["review"]
    assert [[labels[label] for label in review[side]] for side in ("approved", "denied")] == [[["1"], ["2"]], [["3"]]]
    prices, _ = drafted(table, "rate_spread")
    assert prices["data"]["only"] == {"action_taken": ["Loan originated"]}
    assert prices["pricing"] == {
        "unit": "percent",
        "amount": "loan_amount",
        "months": "loan_term",
        "rate": "interest_rate",
    }
