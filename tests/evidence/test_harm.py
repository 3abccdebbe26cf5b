"""A pricing review: the raw gap, the harm, and the words of its report."""

import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.stats import ttest_ind

from bench.pricing import made_up_loans
from fairfhe import InputError, actors
from fairfhe._records.report import Report
from fairfhe._report.page import render
from fairfhe._scenario.loading import bundled, load
from tests.support.parties import group_of

LOANS = made_up_loans(3000, 20, mark_up=0.4, seed=0).drop(columns=["sex", "loan_id"])
BLACK = LOANS[LOANS.race == "Black"]
PRICING = {"amount": "amount", "months": "months"}
LOW = {"favourable": "low", "given": ["fico"], "form": "linear"}


def paid(loans, lower_by=0.0):
    """All payments, from the balance that a payment of 1 a month clears."""
    growth = 1 + (loans.apr - lower_by) / 1200
    cleared = [sum(each**-month for month in range(1, n + 1)) for each, n in zip(growth, loans.months, strict=True)]
    return loans.amount * loans.months / np.array(cleared)


def test_the_harm_is_what_the_gap_adds_to_the_payments(review):
    black = group_of(review(LOANS, "apr", pricing=PRICING, parity=LOW), "Black")
    gap = smf.ols("apr ~ fico + C(race, Treatment('White'))", LOANS).fit().params.filter(like="Black").item()
    assert black["adjusted_gap"] == pytest.approx(gap, 1e-3)
    for bound in ("", "_low", "_high"):
        expected = (paid(BLACK) - paid(BLACK, black[f"adjusted_gap{bound}"])).sum()
        assert black[f"harm{bound}"] == pytest.approx(expected, 5e-3)


def test_the_raw_gap_has_welch_s_interval(review):
    black, white = group_of(review(LOANS, "apr", pricing={}, parity=LOW), "Black"), LOANS[LOANS.race == "White"]
    low, high = ttest_ind(BLACK.apr, white.apr, equal_var=False).confidence_interval()
    assert black["mean"] == pytest.approx(BLACK.apr.mean(), 1e-3)
    assert [black["raw_gap_low"], black["raw_gap_high"]] == pytest.approx([low, high], 2e-3)
    assert black.get("harm") is None


@pytest.mark.slow
def test_a_mark_up_in_basis_points_costs_the_same(review):
    pricing = PRICING | {"unit": "bp", "rate": "apr"}
    in_points = group_of(review(LOANS, "apr", pricing=PRICING, parity=LOW), "Black")
    in_bp = group_of(review(LOANS.assign(bp=100 * (LOANS.apr - 6)), "bp", pricing=pricing, parity=LOW), "Black")
    assert in_bp["harm"] == pytest.approx(in_points["harm"], 1e-3)


@pytest.mark.slow
def test_a_weight_counts_a_loan_so_many_times(review):
    once = group_of(review(LOANS, "apr", pricing=PRICING, parity=LOW), "Black")
    thrice = group_of(review(LOANS.assign(w=3), "apr", data={"weights": "w"}, pricing=PRICING, parity=LOW), "Black")
    assert thrice["harm"] == pytest.approx(3 * once["harm"], 1e-3)


def test_with_shares_the_raw_gap_is_by_regression(review):
    rng = np.random.default_rng(0)
    frame = LOANS.drop(columns="race").assign(black=rng.beta(0.3, 0.9, len(LOANS)))
    frame = frame.assign(white=1 - frame.black, apr=frame.apr + (rng.random(len(frame)) < frame.black))
    report = review(frame, "apr", data={"shares": {"race": ["white", "black"]}}, pricing=PRICING, parity=LOW)
    black = group_of(report, "black")
    assert black["raw_gap"] == pytest.approx(smf.ols("apr ~ black", frame).fit().params.black, 2e-3)
    assert black["harm"] == pytest.approx(frame.black @ (paid(frame) - paid(frame, black["adjusted_gap"])), 0.01)


@pytest.mark.parametrize(("name", "yes", "no"), [("open-end_line_of_credit", 1, 2), ("is_heloc", "Yes", "No")])
def test_lines_of_credit_are_compared_but_not_costed(review, name, yes, no):
    is_line = LOANS.index % 3 == 0
    frame = LOANS.assign(**{name: np.where(is_line, yes, no)})
    black = group_of(review(frame, "apr", pricing=PRICING, parity=LOW), "Black")
    closed = BLACK[BLACK.index % 3 > 0]
    assert black["mean"] == pytest.approx(BLACK.apr.mean(), 1e-3)
    assert black["harm"] == pytest.approx((paid(closed) - paid(closed, black["adjusted_gap"])).sum(), 5e-3)


def test_a_file_of_lines_of_credit_has_a_gap_and_no_harm(review):
    black = group_of(review(LOANS.assign(line_of_credit=1), "apr", pricing=PRICING, parity=LOW), "Black")
    assert (black["adjusted_gap"], black.get("harm")) == (pytest.approx(0.39, abs=0.01), None)


def test_loans_with_no_amount_are_counted_on_the_cover(review):
    report = review(LOANS.assign(amount=LOANS.amount.mask(LOANS.index < 40)), "apr", pricing=PRICING, parity=LOW)
    assert "The harm leaves out 40 of the loans" in render(Report.model_validate(report)).partition('id="checks"')[0]


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"apr": LOANS.apr / 100}, {}, "set pricing.fractions = true"),
        ({"apr": LOANS.apr * 100}, {}, "basis points"),
        ({"months": LOANS.months.mask(LOANS.index == 3, 1111)}, {}, "terms outside"),
        ({"amount": -LOANS.amount}, {}, "negative values"),
        ({}, {"parity": {"favourable": "high"}}, "A high price is bad"),
        ({}, {"parity": {"cut_off": 8}}, "approves nobody"),
    ],
)
def test_what_would_make_the_harm_wrong_is_refused(change, settings, message):
    with pytest.raises(InputError, match=message):
        actors.review("apr", LOANS.assign(**change), sensitive="race", settings={"pricing": PRICING} | settings)


def test_the_report_speaks_of_prices_and_lists_no_idle_setting():
    settings = {"pricing": {"amount": "amount", "months": 60}, "policy": {"adjusted_gap": 0.05}}
    result = actors.review("apr", LOANS, sensitive="race", given="fico", errors="robust", settings=settings)
    assert result.verdict == "fails"
    assert re.search(r"“Black” pay 0\.\d+ percentage points more .* costs them about \d", result.findings.text[0])
    text = re.sub(r"<style>.*</style>|<[^>]*>", " ", render(Report.model_validate(result.report)), flags=re.DOTALL)
    assert not re.findall(r"\w*(?:approv|pplicant|policy\.air|model\.|crypto\.|audit\.remove)\w*", text)


def test_one_term_for_every_loan_can_be_set_on_the_command_line():
    assert load(bundled()["made-up-pricing"], ["pricing.months=360"]).pricing.months == 360
