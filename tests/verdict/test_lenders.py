"""Each made-up lender gets the verdict that its truth calls for. bench/verdicts.py has the rates over many seeds."""

import pytest
from fairfhe.actors import review

from bench.verdicts import LENDERS, reviewed

# The figure that must stop each unfair lender's pass: its status, measure and group.
CAUSES = {
    "unfair_double_denials": ("beyond", "adjusted_odds_ratio", "Black"),
    "unfair_markup": ("beyond", "adjusted_gap", "Black"),
    "unfair_markup_small": ("open", "adjusted_gap", "Black"),
    "unfair_markup_enforced": ("open", "adjusted_gap", "Black"),
    "unfair_tier": ("beyond", "adjusted_gap", "Black"),
    "unfair_steering": ("beyond", "adjusted_gap", "Black"),
    "unfair_withdrawals": ("beyond", "air_of_applications", "Black"),
    "unfair_29_denied": ("beyond", "air", "American Indian"),
    "unfair_one_product": ("open", "air", "Black"),
    "unfair_intersection": ("open", "air", "Black & Female"),
    "unfair_near_cut_off": ("beyond", "adjusted_odds_ratio", "Black"),
    "unfair_young": ("open", "air", "under 25"),
    "unfair_tail": ("open", "parity_test", None),
    "unfair_weak_proxies": ("beyond", "joint_proxy_auc", "Black"),
    "unfair_bisg": ("open", "air", "p_black"),
}
UNHELD = {"unfair_score_no_cut_off": "cut_off", "unfair_hidden_in_non_answers": "coverage"}
# Too few rows, a true figure at its limit, or a limit that is finer than the rows can show.
CANNOT_PASS = {"fair_small_lender", "fair_cutoffs", "fair_bisg_poorer_areas", "fair_tiers_with_limit"}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in LENDERS if name.startswith("fair_")])
def test_a_fair_lender_meets_the_policy_where_its_rows_can_show_it(name):
    assert reviewed(name, 0).verdict == ("inconclusive" if name in CANNOT_PASS else "meets")


@pytest.mark.slow
@pytest.mark.parametrize("name", CAUSES)
def test_an_unfair_lender_is_stopped_by_the_figure_that_shows_it(name):
    result = reviewed(name, 0)
    assert CAUSES[name] in [(each["status"], each["measure"], each["group"]) for each in result.report["figures"]]
    assert result.verdict == ("fails" if CAUSES[name][0] == "beyond" else "inconclusive")


@pytest.mark.parametrize("name", UNHELD)
def test_a_disparity_that_no_figure_shows_is_stopped_by_a_check(name):
    result = reviewed(name, 0)
    assert (result.verdict, list(result.checks.query("not held").name)) == ("inconclusive", [UNHELD[name]])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["unfair_tier", "unfair_steering", "unfair_withdrawals", "unfair_29_denied"])
def test_a_draft_does_not_hide_the_lenders_own_choices(name):
    assert reviewed(name, 0, draft=True).verdict == "fails"


@pytest.mark.slow
def test_the_parity_test_says_where_the_groups_differ():
    (figure,) = reviewed("unfair_tail", 0).figures.query("status == 'open'").itertuples()
    assert "in the tail" in figure.text
    assert "“Black”" in figure.text


def test_a_crossed_feature_is_crossed_again_with_the_others():
    table, settings = LENDERS["unfair_intersection"](0)
    table["ethnicity"] = table.race.where(table.race == "Hispanic", "Not Hispanic")
    settings["data"] = {"crossed": {"origin": ["race", "ethnicity"]}}
    figures = review("approved", table, sensitive=["origin", "sex"], settings=settings).figures
    assert list(figures.query("status == 'open'").group) == ["Black & Not Hispanic & Female"]


def test_columns_that_tell_a_group_together_are_only_noted_if_it_fares_like_the_rest():
    table, settings = LENDERS["unfair_weak_proxies"](0)
    table["score"] += 1.7 * table.filter(regex=r"^x\d").sum(axis=1)
    result = review("score", table, sensitive=["race"], settings=settings | {"data": {}})
    (joint,) = result.figures.query("measure == 'joint_proxy_auc'").itertuples()
    assert (result.verdict, joint.status, joint.value) == ("meets", "noted", pytest.approx(0.92, abs=0.02))
