"""The adjusted gaps and odds ratios, and their errors, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from bench.coverage import DESIGNS, coverage
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from tests.support.backends import BACKENDS
from tests.support.parties import both_reviews, reviewed, split_audit
from tests.support.tables import divide

pytestmark = pytest.mark.slow

GROUPS = ["asian", "black"]
SHARES = ["white", *GROUPS]
AT_COMP = ["race", *SHARES]
FLEXIBLE = {"favourable": "high", "cut_off": 0.0, "given": ["income", "ltv"], "reference": {"race": "white"}}
PARITY = FLEXIBLE | {"form": "linear"}
TOO_FEW_TO_EXPAND = 240  # rows


def applicants(rows=2000):
    """The noise and the weights both differ by group, so that classical errors are far from the sandwich's."""
    rng = np.random.default_rng(1)
    shares = rng.dirichlet([1.2, 0.3, 0.5], rows)
    race = np.array(SHARES)[(rng.random((rows, 1)) > shares.cumsum(axis=1)).sum(axis=1)]
    black = race == "black"
    frame = pd.DataFrame(shares, columns=SHARES).assign(race=race, income=rng.normal(-0.4 * black))
    frame = frame.assign(ltv=rng.normal(80 + 4 * black, 10), w=rng.lognormal(0, 0.5 + 0.5 * black))
    noise = rng.logistic(size=rows) * (1 + black)
    return frame.assign(score=0.8 * frame.income - 0.06 * (frame.ltv - 80) - 0.4 * black + noise)


def settings(weights=False, shares=False):
    data = {"sensitive": ["race"], "target": None, "features": ["income"], "weights": "w" if weights else None}
    data["shares"] = {"race": SHARES} if shares else {}
    return {"data": data, "review": {"score": "score"}, "parity": PARITY}


def regressors(frame, shares=False, groups=GROUPS):
    columns = frame[groups] if shares else pd.get_dummies(frame.race, dtype=float)[groups]
    return sm.add_constant(columns.join(frame[["income", "ltv"]]))


def groups_of(report):
    return {group["group"]: group for group in report["review"]["sensitive"]["race"]["groups"]}


def assert_gaps(groups, frame, weights=False, shares=False, tolerance=1e-3, errors="HC1"):
    fit = sm.WLS(frame.score, regressors(frame, shares), frame.w if weights else 1).fit(cov_type=errors, use_t=True)
    for name in GROUPS:
        found = [groups[name]["adjusted_gap" + part] for part in ("", "_se", "_low", "_high")]
        expected = [fit.params[name], fit.bse[name], *fit.conf_int().loc[name]]
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance * fit.bse[name])
        assert groups[name]["adjusted_gap_p"] == pytest.approx(fit.pvalues[name], rel=0.01, abs=1e-9)


def assert_odds(groups, frame, weights=False, shares=False, names=GROUPS):
    frame = frame[frame.ltv < 9999]  # they add nothing to the fit, and statsmodels' GLM divides by their variance of 0
    approved, x = (frame.score >= 0) * 1, regressors(frame, shares, names)
    if weights:
        fit = sm.GLM(approved, x, sm.families.Binomial(), var_weights=frame.w.to_numpy()).fit(cov_type="HC0")
    else:
        fit = sm.Logit(approved, x).fit(cov_type="HC1" if shares else "nonrobust", disp=False)
    for name in names:
        found = [groups[name]["adjusted_odds_ratio" + part] for part in ("", "_low", "_high")]
        assert found == pytest.approx(np.exp([fit.params[name], *fit.conf_int().loc[name]]), rel=1e-3)
        assert groups[name]["adjusted_odds_ratio_p"] == pytest.approx(fit.pvalues[name], rel=0.01, abs=1e-9)


@pytest.fixture
def without_expansions(monkeypatch):
    monkeypatch.setattr("fairfhe._evidence.score_vectors._MOST_EXPANDED", 0)


def sandwiches(report):
    """Whether each sandwich that took the deep ring was logistic."""
    sent = (frames.decode(frame, number) for number, frame in enumerate(report["sent_to_ml"]))
    return [message.logistic for message in sent if isinstance(message, m.Sandwich)]


def with_one_sided_group(frame, score):
    frame = frame.copy()
    frame.loc[:29, ["race", "score"]] = "native", score
    return frame


def with_outliers(frame):
    frame = frame.copy()
    frame.loc[40:42, ["ltv", "score"]] = 9999, -3
    return frame


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("weights", [False, True])
def test_errors_equal_statsmodels_pooled_and_split(tmp_path, weights, shares):
    frame = applicants()
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(weights, shares)):
        assert_gaps(groups_of(report), frame, weights, shares)
        assert_odds(groups_of(report), frame, weights, shares)


@pytest.mark.parametrize("weights", [False, True])
def test_certain_groups_in_a_small_table_get_their_errors_on_the_deep_ring(tmp_path, weights):
    frame = applicants(TOO_FEW_TO_EXPAND)
    divide(tmp_path, frame, AT_COMP)
    report = split_audit(tmp_path, **settings(weights))
    assert sandwiches(report) == [False] + [True] * weights
    assert_gaps(groups_of(report), frame, weights)
    assert_odds(groups_of(report), frame, weights)


@pytest.mark.parametrize(("weights", "errors"), [(False, "nonrobust"), (True, "HC1")])
def test_classical_errors_can_be_chosen_unless_there_are_weights(tmp_path, weights, errors):
    frame, tables = applicants(), settings(weights) | {"parity": PARITY | {"errors": "classical"}}
    for report in both_reviews(tmp_path, frame, AT_COMP, **tables):
        assert_gaps(groups_of(report), frame, weights, errors=errors)
        assert_odds(groups_of(report), frame, weights)


@pytest.mark.parametrize("weights", [False, True])
def test_an_explained_gap_is_statsmodels_with_those_columns_and_leaves_the_judged_one(tmp_path, weights):
    frame, rng = applicants(), np.random.default_rng(2)
    black = frame.race == "black"
    frame = frame.assign(tier=rng.normal(black), broker=[f"b{each}" for each in rng.integers(0, 6 + 3 * black)])
    frame["score"] -= 0.5 * frame.tier + (frame.broker > "b5")
    x = regressors(frame).join([frame.tier, pd.get_dummies(frame.broker, drop_first=True, dtype=float)])
    expected = sm.WLS(frame.score, x, frame.w if weights else 1).fit().params[GROUPS]
    tables = settings(weights) | {"parity": PARITY | {"cut_off": None, "explain": ["tier", "broker"]}}
    for report in both_reviews(tmp_path, frame, AT_COMP, **tables):
        assert [groups_of(report)[name]["explained_gap"] for name in GROUPS] == pytest.approx(list(expected), rel=1e-3)
        assert_gaps(groups_of(report), frame, weights)


@pytest.mark.parametrize("is_decision", [False, True])
def test_no_result_of_the_flexible_form_depends_on_the_order_of_the_rows(is_decision):
    """The controls are coarse, so that many rows are alike in all that the holder knows."""
    frame = applicants().round({"income": 0, "ltv": -1, "score": 0})
    frame["branch"] = np.resize(["north", "south", "west"], len(frame))
    frame["score"] = (frame.score >= 0) * 1 if is_decision else frame.score
    parity = FLEXIBLE | {"cut_off": 0.5, "given": ["income", "ltv", "branch"]}
    first, shuffled, by_race, linear = (
        reviewed(rows, "score", data={"features": ["income", "branch"]}, parity=parity | {"form": form})
        for rows, form in [
            (frame, "flexible"),
            (frame.sample(frac=1, random_state=0), "flexible"),
            (frame.sort_values(["branch", "race"], ascending=False), "flexible"),
            (frame, "linear"),
        ]
    )
    assert groups_of(first)["black"]["adjusted_gap"] != groups_of(linear)["black"]["adjusted_gap"]
    for other in (shuffled, by_race):
        assert (groups_of(other), other["figures"]) == (groups_of(first), first["figures"])


@pytest.mark.parametrize("weights", [False, True])
def test_an_outlying_control_leaves_the_odds_ratios(tmp_path, weights):
    frame = with_outliers(applicants())
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(weights)):
        assert_odds(groups_of(report), frame, weights)


@pytest.mark.parametrize(("score", "weights"), [(-1, False), (1, True)])
def test_a_group_with_one_decision_leaves_the_other_odds_ratios(tmp_path, score, weights):
    frame = with_one_sided_group(applicants(), score)
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(weights)):
        assert groups_of(report)["native"]["adjusted_odds_ratio"] is None
        assert_odds(groups_of(report), frame[30:], weights)


@pytest.mark.parametrize("backend", BACKENDS[1:2])
def test_errors_equal_statsmodels_under_encryption(tmp_path, without_expansions, backend):
    """The rows fill two blocks of the deep ring, the score is in tiny units, and the odds have both their troubles."""
    frame = with_outliers(with_one_sided_group(applicants(9000), -1))
    frame["score"] *= 1e-6
    divide(tmp_path, frame, AT_COMP)
    report = split_audit(tmp_path, backend, **settings(weights=True))
    assert set(sandwiches(report)) == {False, True}
    groups = groups_of(report)
    x = regressors(frame, groups=[*GROUPS, "native"])
    errors = sm.WLS(frame.score, x, frame.w).fit(cov_type="HC1").bse[[*GROUPS, "native"]]
    assert [groups[name]["adjusted_gap_se"] for name in errors.index] == pytest.approx(list(errors), rel=1e-3)
    assert_odds(groups, frame[30:], weights=True)


@pytest.mark.parametrize("backend", BACKENDS[1:2])
def test_variances_far_from_the_classical_ones_stay_within_range(tmp_path, without_expansions, backend):
    """Two rows have nearly all of one group's weight and of the noise, and the other group has next to none."""
    frame = applicants(30_000)
    frame["race"] = np.repeat(["black", "asian", "white"], [30, 100, 29_870])
    frame["score"] *= 1e-2
    frame["w"] = 1.0
    frame.loc[:1, ["score", "w"]] = [[100, 1e4], [-100, 1e4]]
    divide(tmp_path, frame, AT_COMP)
    tables = settings(weights=True) | {"parity": PARITY | {"cut_off": None}}
    report = split_audit(tmp_path, backend, **tables)
    assert_gaps(groups_of(report), frame, weights=True, tolerance=5e-3)
    assert len(sandwiches(report)) >= 3  # an overflow, and then a total too small


def test_an_altered_variance_fails_the_check(tmp_path):
    def alter(frame, number):
        message = frames.decode(frame, number)
        if isinstance(message, m.Sums) and len(first := message.parts[0]) == 1 + 16 * 8192:  # on the deep ring
            raised = first[:1] + (np.frombuffer(first, np.complex128, offset=1) + 0.01).tobytes()
            return [frames.encode(message.model_copy(update={"parts": (raised, *message.parts[1:])}), number)]
        return [frame]

    divide(tmp_path, applicants(TOO_FEW_TO_EXPAND), AT_COMP)
    tables = settings(weights=True) | {"parity": PARITY | {"cut_off": None}}
    assert split_audit(tmp_path, to_comp=alter, **tables)["status"] == "check-failed"


@pytest.mark.parametrize(("weights", "parity"), [(False, PARITY), (True, PARITY), (False, FLEXIBLE)])
def test_a_score_that_the_controls_determine_has_no_gap(tmp_path, weights, parity):
    frame = applicants().eval("score = 0.8 * income - 0.06 * (ltv - 80)")
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(weights) | {"parity": parity}):
        black = groups_of(report)["black"]
        assert (black["adjusted_gap"], black["adjusted_gap_p"]) == (0, 1)


def test_a_split_audits_rounds_have_sandwich_errors(tmp_path):
    frame = applicants().rename(columns={"score": "y"})
    divide(tmp_path, frame, AT_COMP)
    data = {"sensitive": ["race"], "features": ["income", "ltv"], "weights": "w"}
    parity = {"given": ["income"], "form": "linear", "reference": {"race": "white"}}
    report = split_audit(tmp_path, data=data, parity=parity)
    score = sm.WLS(frame.y, sm.add_constant(frame[["income", "ltv"]]), frame.w).fit().fittedvalues
    fit = sm.WLS(score, regressors(frame).drop(columns="ltv"), frame.w).fit(cov_type="HC1")
    groups = groups_of({"review": report["rounds"][0]["evaluation"]})
    assert groups["black"]["adjusted_gap_se"] == pytest.approx(fit.bse["black"], rel=1e-3)


def test_a_shift_beyond_the_series_is_noted_without_a_cause(tmp_path):
    frame = applicants().assign(score=lambda rows: np.where(rows.race == "black", -1, 1))
    frame.loc[frame.groupby("race").head(1).index, "score"] *= -1
    divide(tmp_path, frame, AT_COMP)
    report = split_audit(tmp_path, **settings())
    assert groups_of(report)["black"].get("adjusted_odds_ratio") is None
    assert any(note.endswith("the encrypted series. A pooled table has no such limit.") for note in report["notes"])


def test_the_intervals_cover_the_truth():
    """So few runs can judge only the four rates together. bench/coverage.py judges each."""
    rates = [rate for design in DESIGNS for rate in coverage(design, runs=100).values()]
    assert np.mean(rates) >= 0.93
