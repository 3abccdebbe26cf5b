"""Adjusted figures where dealers are small, few for a group, or very many."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairfhe import InputError
from fairfhe._evidence.controls import controls_of
from fairfhe._rows.roles import ControlColumns
from tests.support.parties import group_of, reviewed


def loans(rows, mark_up, dealers, seed=0):
    rng = np.random.default_rng(seed)
    black, dealer = rng.random(rows) < 0.25, rng.integers(dealers, size=rows)
    fico = rng.normal(700, 50, rows).round()
    apr = 7 - 0.02 * (fico - 700) + rng.normal(0, 0.3, dealers)[dealer] + mark_up * black + rng.normal(0, 0.4, rows)
    columns = {"race": np.where(black, "Black", "White"), "fico": fico, "apr": apr.round(3)}
    return pd.DataFrame(columns).assign(dealer=[f"D{each:04}" for each in dealer])


def priced(frame, folder=None, **parity):
    parity = {"favourable": "low", "given": ["fico"], "form": "linear"} | parity
    tables = {"data": {"features": ["fico"]}, "pricing": {}, "policy": {"adjusted_gap": 0.05}}
    return reviewed(frame, "apr", folder=folder, parity=parity, **tables)


def judgement(report, measure):
    (found,) = (each for each in report["figures"] if (each["measure"], each["group"]) == (measure, "Black"))
    return found["status"], found["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("held", [{"absorb": ["dealer"]}, {"given": ["fico", "dealer"]}], ids=["absorb", "given"])
@pytest.mark.parametrize("is_split", [False, True])
def test_small_dealers_have_the_error_of_pyfixest(tmp_path, held, is_split):
    report = priced(loans(3000, 0.09, 2400, seed=3), tmp_path if is_split else None, cluster="dealer", **held)
    black = group_of(report, "Black")
    assert black["adjusted_gap_se"] == pytest.approx(0.0233, abs=5e-5)
    assert black["adjusted_gap_p"] == pytest.approx(0.005, abs=1e-3)
    assert report["verdict"] == "fails"


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize(("dealers", "quantile", "reason"), [(1, 12.706, "few clusters"), (5, 3.182, None)])
def test_a_group_has_the_degrees_of_freedom_of_its_own_dealers(tmp_path, is_split, dealers, quantile, reason):
    frame = loans(2000, 2, 60)
    black = frame.index[frame.race == "Black"]
    frame.loc[black, "dealer"] = np.resize([f"D{each:04}" for each in range(dealers)], len(black))
    report = priced(frame, tmp_path if is_split else None, cluster="dealer")
    found = group_of(report, "Black")
    reach = found["adjusted_gap_high"] - found["adjusted_gap"]
    assert reach / found["adjusted_gap_se"] == pytest.approx(quantile, rel=0.02)
    assert judgement(report, "adjusted_gap") == ("open" if reason else "beyond", reason)


@pytest.mark.parametrize(
    ("planted", "expected"), [(0.85, ("open", "small levels")), (0.4, ("beyond", None)), (1.15, ("within", None))]
)
def test_three_applications_a_dealer_fail_only_beyond_what_their_bias_explains(planted, expected):
    rng, rows = np.random.default_rng(2), 5700
    dealer, black, fico = np.arange(rows) // 3, rng.random(rows) < 0.4, rng.normal(700, 50, rows).round()
    odds = 0.3 + 0.015 * (fico - 700) + rng.normal(0, 0.5, rows // 3)[dealer] + np.log(planted) * black
    frame = pd.DataFrame({"race": np.where(black, "Black", "White"), "fico": fico, "dealer": dealer})
    frame["approved"] = (rng.random(rows) < expit(odds)) * 1
    parity = {"given": ["fico"], "absorb": ["dealer"], "cluster": "dealer", "form": "linear"}
    tables = {"data": {"features": ["fico"]}, "policy": {"adjusted_odds_ratio": 0.8}}
    assert judgement(reviewed(frame, "approved", parity=parity, **tables), "adjusted_odds_ratio") == expected


def test_a_control_of_2500_levels_gives_what_absorbing_it_does():
    frame = loans(10_000, 0.09, 2600)
    given, absorbed = (
        group_of(priced(frame, **held), "Black") for held in ({"given": ["fico", "dealer"]}, {"absorb": ["dealer"]})
    )
    assert frame.dealer.nunique() > 2500
    for field in ("adjusted_gap", "adjusted_gap_se"):
        assert given[field] == pytest.approx(absorbed[field])


def test_a_control_of_1500_levels_forms_no_column():
    given = loans(6000, 0, 1500)[["fico", "dealer"]].astype({"dealer": "category"})
    controls = controls_of(ControlColumns(given, *[given[[]]] * 3), np.ones(len(given)))
    assert (controls.basis.shape[1], controls.terms) == (1, 1 + given.dealer.nunique())


@pytest.mark.parametrize("is_split", [False, True])
def test_a_second_column_of_too_many_levels_is_refused_by_name(tmp_path, is_split):
    frame = loans(10_000, 0, 2600).assign(officer=[f"O{each % 2100}" for each in range(10_000)])
    with pytest.raises(InputError, match="too many levels, and 'officer'"):
        priced(frame, tmp_path if is_split else None, given=["fico", "officer"], absorb=["dealer"])
