"""The blind check of ML's file against results that Comp knows."""

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError
from fairfhe._split.spot_check import Known, Probes, half_unit
from fairfhe._stats.figures import RandomisedResponse, merit_scale, row_terms
from tests.support.parties import split_audit
from tests.support.tables import divide

ROWS = 3000


def finding(rng, truth, served, cut_off=None, rounding=0.0, noise=0.0):
    values = np.full(ROWS, np.nan)
    rows = rng.choice(ROWS, 300, replace=False)
    values[rows] = truth[rows]
    probes = Probes(Known(values, np.full(ROWS, rounding), cut_off == 0.5), cut_off, "high", noise, rng)
    terms = row_terms(served, "high", cut_off, None) | ({"approved": served} if noise and cut_off else {})
    sums = {name: term @ probes.columns for name, term in terms.items()}
    return probes.judge(sums, merit_scale(served, "high"), ROWS)


def some(rng, share):
    return rng.permutation(ROWS) < share * ROWS


@pytest.mark.slow
def test_one_percent_of_reversed_decisions_is_caught_and_a_true_file_passes():
    rng = np.random.default_rng(0)
    truth = some(rng, 0.6) * 1.0
    assert all(finding(rng, truth, truth, 0.5).passed for _ in range(300))
    caught = np.mean([not finding(rng, truth, abs(truth - some(rng, 0.01)), 0.5).passed for _ in range(600)])
    assert caught >= 0.93
    assert finding(rng, truth, truth, 0.5).caught_share == pytest.approx(0.01, abs=1e-4)


@pytest.mark.slow
def test_rounded_prices_pass_and_the_stated_change_is_caught():
    rng = np.random.default_rng(1)
    written = rng.normal(6, 1, ROWS).round(2)
    truth = written - 0.00499  # all rounded the same way
    true = [finding(rng, written, truth, rounding=0.005) for _ in range(200)]
    assert all(each.passed for each in true)
    share, change = true[0].caught_share, true[0].smallest_change
    altered = [finding(rng, written, truth + change * some(rng, share), rounding=0.005) for _ in range(400)]
    assert np.mean([not each.passed for each in altered]) >= 0.93


def test_a_small_change_to_rounded_prices_is_caught_by_the_squares():
    rng = np.random.default_rng(4)
    truth = rng.normal(6, 1, ROWS)
    altered = [finding(rng, truth.round(2), truth + 0.15 * some(rng, 0.01), rounding=0.005) for _ in range(600)]
    assert np.mean([not each.passed for each in altered]) >= 0.93


def test_a_randomised_copy_passes_and_the_stated_share_is_caught():
    rng, response = np.random.default_rng(2), RandomisedResponse(1 / (1 + np.exp(-2)))
    truth = some(rng, 0.6) * 1.0

    def served(share):
        drawn = abs(abs(truth - some(rng, share)) - (rng.random(ROWS) > response.keep))
        return finding(rng, truth, response.unbiased(drawn), 0.5, noise=response.variance(drawn))

    true = [served(0) for _ in range(300)]
    assert all(each.passed for each in true)
    caught = np.mean([not served(true[0].caught_share).passed for _ in range(300)])
    assert caught >= 0.93


@pytest.mark.parametrize(
    ("cell", "value", "half"), [("6.50", 6.5, 0.005), ("700.0", 700.0, 0.5), ("6,25", 6.25, 0.005), ("6", 6.0, 0.5)]
)
def test_precision_is_that_which_is_written(cell, value, half):
    assert half_unit(cell, value) == pytest.approx(half)


def review(folder, score, *, alter=None, known=300, name="notice", backend="clear", **tables):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"race": rng.choice(["a", "b"], 900), "rate": rng.normal(6, 1, 900)})
    frame = frame.assign(decision=np.where(frame.rate > 6, "yes", "no"), w=rng.lognormal(size=900))
    frame["notice"] = (frame.rate.map("{:.2f}".format) if score == "rate" else frame[score]).where(frame.index < known)
    if alter:
        frame.loc[alter[0], score] = alter[1]
    divide(folder, frame, ["race", "notice"])
    data = {"target": None, "features": None, "sensitive": ["race"]} | tables.pop("data", {})
    tables = {"review": {"score": score, "approved": ["yes"] if score == "decision" else []}} | tables
    tables["parity"] = {"favourable": "low" if "pricing" in tables else "high"} | tables.get("parity", {})
    return split_audit(folder, backend, {"known": name}, data=data, **tables)


@pytest.mark.slow
@pytest.mark.parametrize(
    "tables",
    [{"pricing": {}}, {"parity": {"approval_rate": 0.4, "favourable": "low"}, "data": {"weights": "w"}}],
)
def test_a_review_of_rounded_numbers_passes_only_on_the_true_file(tmp_path, tables):
    report = review(tmp_path, "rate", **tables)
    assert report["protections"]["spot_check"]["passed"]
    assert not any(b"notice" in frame for frame in report["sent_to_ml"])
    unchecked = review(tmp_path, "rate", name=None, **tables)["review"]["sensitive"]["race"]["groups"]
    for group, same in zip(report["review"]["sensitive"]["race"]["groups"], unchecked, strict=True):
        assert group["mean"] == pytest.approx(same["mean"])
    false = review(tmp_path, "rate", alter=(range(20), 12.0), **tables)
    assert (false["status"], false["verdict"], false["review"]) == ("check-failed", None, None)


@pytest.mark.slow
def test_encrypted_decisions_pass_and_dropped_rows_are_counted(tmp_path):
    check = review(tmp_path, "decision", alter=(range(7), None), backend="pyfhel")["protections"]["spot_check"]
    assert (check["passed"], check["rows"], check["dropped"]) == (True, 293, 7)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"known": 29}, "29 rows"),
        ({"known": 35, "alter": (range(7), None)}, "28 rows that both sides can use"),
        ({"name": "race"}, "cannot be sensitive"),
        ({"name": "letter"}, "no column 'letter'"),
        ({"review": None, "data": {"target": "rate"}}, r"needs \[review\]"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        review(tmp_path, "decision", **settings)
