"""The table of figures gives away nothing that the rest of a report withholds."""

import numpy as np
import pandas as pd
import pytest

from tests.support.parties import reviewed

ROWS = 8000
WHOLE = {"min_cell": 1}


def applicants():
    """Black women are approved half as often as others, and so are Asian applicants for a boat."""
    rng = np.random.default_rng(0)
    race, sex = rng.choice(["White", "Black", "Asian"], ROWS, p=[0.5, 0.3, 0.2]), rng.choice(["Male", "Female"], ROWS)
    product = rng.choice(["car", "home", "boat"], ROWS, p=[0.5, 0.3, 0.2])
    wronged = ((race == "Black") & (sex == "Female")) | ((race == "Asian") & (product == "boat"))
    approved = (rng.random(ROWS) < np.where(wronged, 0.4, 0.8)) * 1
    return pd.DataFrame({"race": race, "sex": sex, "product": product, "approved": approved})


def with_few(frame, chosen, **changes):
    """The table in which all but five of the chosen rows are changed."""
    frame = frame.copy()
    frame.loc[frame.index[chosen][5:], list(changes)] = list(changes.values())
    return frame


def figures_of(report, **wanted):
    return [each for each in report["figures"] if wanted.items() <= each.items()]


def assert_in_round_numbers(shown, whole, **wanted):
    """Of these figures only those that stop a pass are left, with no interval and no test."""
    exact, left = figures_of(whole, **wanted), figures_of(shown, **wanted)
    raised = [each for each in exact if each["status"] in ("beyond", "open")]
    assert 0 < len(left) == len(raised) < len(exact)
    for one, other in zip(left, raised, strict=True):
        assert (one["rounded"], one["low"], one["high"], one["p"]) == (True, None, None, None)
        assert round(one["value"], 2) == one["value"] == pytest.approx(other["value"], abs=0.05)
        assert f"{other['low']:.2f} to" not in one["text"]
    assert shown["verdict"] == whole["verdict"]


def both(run, frame, score="approved", **tables):
    return run(frame, score, ["race", "sex"], **tables), reviewed(frame, score, ["race", "sex"], report=WHOLE, **tables)


def test_a_level_that_few_of_a_group_have_rounds_the_figures_in_the_others(review):
    frame = applicants()
    frame = with_few(frame, (frame.race == "Asian") & (frame["product"] == "home"), product="car")
    assert_in_round_numbers(*both(review, frame), sensitive="race", named=False)


def test_a_crossed_cell_of_few_rounds_the_others(review):
    frame = applicants()
    frame = with_few(frame, (frame.race == "Asian") & (frame.sex == "Female"), sex="Male")
    assert_in_round_numbers(*both(review, frame), sensitive="race & sex")


def test_crossed_groups_do_not_give_back_the_few_who_were_joined_to_a_group(review):
    frame = applicants()
    frame.loc[:4, "race"] = "Samoan"
    shown, whole = both(review, frame)
    assert_in_round_numbers(shown, whole, sensitive="race & sex")
    assert "Samoan" not in str(shown["figures"])


def test_crossed_groups_do_not_give_back_the_withheld_cells_of_a_table_of_segments():
    frame = applicants()
    frame.loc[:39, ["race", "sex"]] = "Native", "Male"
    frame.loc[40:119, ["race", "sex"]] = "Samoan", "Female"
    frame.loc[:4, "sex"] = "Female"
    assert_in_round_numbers(*both(reviewed, frame, segments={"by": "sex"}), sensitive="race & sex")


@pytest.mark.slow
def test_approvals_over_all_applications_do_not_count_a_few_withdrawals(review):
    frame = applicants().assign(decision=lambda rows: np.where(rows.pop("approved"), "Approved", "Denied"))
    frame.loc[frame.index[frame.race == "White"][:5], "decision"] = "Withdrawn"
    frame.loc[frame.index[frame.race == "Black"][:600], "decision"] = "Withdrawn"
    labels = {"approved": ["Approved"], "denied": ["Denied"]}
    shown, whole = both(review, frame, "decision", review=labels)
    assert_in_round_numbers(shown, whole, sensitive="race", measure="air_of_applications")
