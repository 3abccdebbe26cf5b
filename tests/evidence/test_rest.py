"""Adjusted figures where many of ML's rows are in no group, against statsmodels with an indicator of those rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from fairfhe._evidence import score_vectors
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from tests.support.backends import BACKENDS
from tests.support.clusters import clustered
from tests.support.parties import group_of, reviewed, split_audit
from tests.support.tables import divide

GROUPS = ["asian", "black"]
# statsmodels squares such weights in the meat, which is what sample weights need.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:cov_type not fully supported with var_weights")]


def applicants(rows=2400):
    """A third have no race, and fare differently. ML's filter leaves out the leases, whose scores would show."""
    rng = np.random.default_rng(0)
    race, rest = rng.choice(["white", *GROUPS], rows, p=[0.5, 0.2, 0.3]), rng.random(rows) < 1 / 3
    frame = pd.DataFrame({"race": race, "dealer": rng.integers(12, size=rows), "w": rng.lognormal(0, 0.4, rows)})
    frame = frame.assign(income=rng.normal(0.5 * rest - 0.4 * (race == "black")), lease=(rng.random(rows) < 0.2) * 1)
    merit = frame.income * (0.6 + 0.5 * rest) - 0.5 * (race == "black") - 0.7 * rest + 0.08 * (frame.dealer - 6)
    return frame.assign(race=frame.race.mask(rest), score=merit + rng.logistic(size=rows) + 9 * frame.lease)


def reviews(folder, frame, backend="clear", weights=None, **parity):
    """Pooled, and then split. Of the rest, Comp's file lacks half the ids and has no race for the others."""
    data = {"sensitive": ["race"], "target": None, "features": ["income"], "weights": weights, "only": {"lease": ["0"]}}
    parity = {"favourable": "high", "cut_off": 0.0, "given": ["income"], "reference": {"race": "white"}} | parity
    parity["form"] = "linear"
    divide(folder, frame, ["race"])
    frame.loc[frame.race.notna() | (frame.index % 2 == 0), ["race"]].to_csv(folder / "comp.csv", index_label="id")
    split = split_audit(folder, backend, data=data, review={"score": "score"}, parity=parity)
    return reviewed(frame, "score", data=data, parity=parity), split


def fits(frame, weights=None, cluster=None, absorb=(), given=("income",), *, indicator=True):
    """The linear fit of the score, and the logistic one of approval."""
    frame = frame[frame.lease == 0]
    dummies = [pd.get_dummies(frame[name], prefix=name, drop_first=True) for name in absorb]
    x = pd.concat([pd.get_dummies(frame.race)[GROUPS], frame[list(given)], *dummies], axis=1)
    x = sm.add_constant((x.assign(rest=frame.race.isna()) if indicator else x).astype(float))
    w = frame[weights] if weights else np.ones(len(frame))
    linear, logistic = (
        sm.WLS(frame.score, x, w),
        sm.GLM((frame.score >= 0) * 1, x, sm.families.Binomial(), var_weights=w),
    )
    if cluster:
        options = {"cov_type": "cluster", "cov_kwds": {"groups": frame[cluster]}, "use_t": True}
        return linear.fit(**options), logistic.fit(**options)
    return linear.fit(cov_type="HC1", use_t=True), logistic.fit(cov_type="HC0" if weights else "nonrobust")


def errors_of(fit, name, frame, weights=None, cluster=None, absorb=()):
    """A group's error and bounds."""
    if not cluster:
        return fit.bse[name], *fit.conf_int().loc[name]
    frame = frame[frame.lease == 0]
    members = frame.race == name, frame.race.notna() & ~frame.race.isin(GROUPS)
    nested = frame[cluster].nunique() - 1 if cluster in absorb else 0
    return clustered(fit, name, frame[cluster], *members, frame[weights] if weights else 1, nested)[:3]


def assert_adjusted(report, linear, logistic, frame=None, **options):
    for name in GROUPS:
        group = group_of(report, name)
        gap = [group["adjusted_gap" + part] for part in ("", "_se", "_low", "_high")]
        expected = [linear.params[name], *errors_of(linear, name, frame, **options)]
        assert gap == pytest.approx(expected, rel=1e-3, abs=1e-3 * linear.bse[name])
        odds = [group["adjusted_odds_ratio" + part] for part in ("", "_low", "_high")]
        _, low, high = errors_of(logistic, name, frame, **options)
        assert odds == pytest.approx(np.exp([logistic.params[name], low, high]), rel=1e-3)


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("clear", {"weights": "w"}),
        ("clear", {"cluster": "dealer"}),
        ("clear", {"absorb": ["dealer"]}),
        ("clear", {"weights": "w", "cluster": "dealer", "absorb": ["dealer"]}),
        (BACKENDS[1], {"weights": "w", "cluster": "dealer"}),
    ],
    ids=str,
)
def test_the_deep_ring_fits_the_rest_and_no_row_that_ml_filters_out(tmp_path, monkeypatch, backend, options):
    monkeypatch.setattr(score_vectors, "_MOST_EXPANDED", 0)
    frame = applicants()
    pooled, split = reviews(tmp_path, frame, backend, **options)
    assert any(isinstance(frames.decode(each, number), m.DeepKeys) for number, each in enumerate(split["sent_to_ml"]))
    for report in (pooled, split):
        assert report["rows"]["used"] == frame.race[frame.lease == 0].count()
        assert_adjusted(report, *fits(frame, **options), frame, **options)


@pytest.mark.parametrize("weights", [None, "w"], ids=["unweighted", "weighted"])
def test_a_rest_that_a_control_determines_needs_no_indicator(tmp_path, weights):
    frame, given = applicants(6000), ["income", "online"]
    frame["online"] = frame.race.isna() * 1
    for report in reviews(tmp_path, frame, weights=weights, given=given):
        assert_adjusted(report, *fits(frame, weights, given=given, indicator=False))
