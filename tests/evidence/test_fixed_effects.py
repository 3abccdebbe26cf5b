"""Fixed effects, and robust and clustered errors, against statsmodels with a dummy for each dealer."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from fairfhe import InputError
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._protocol.vectors import VectorName
from fairfhe._split import sandwich
from fairfhe._split.sums_comp import Exchange
from tests.support.backends import BACKENDS
from tests.support.clusters import clustered
from tests.support.parties import both_reviews, group_of, reviewed, split_audit, unheld
from tests.support.tables import divide

GROUPS = ["asian", "black"]
SHARES = ["white", *GROUPS]
AT_COMP = ["race", *SHARES]
ERRORS = {"classical": {"errors": "classical"}, "robust": {}, "clustered": {"cluster": "dealer"}}


def prices(rows=2000, dealers=60, seed=1, inequality=1.0):
    """Dealers differ in size, customers, level and spread, and in a gap of their own whose mean is 0."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, inequality, dealers)
    dealer = rng.permutation(np.append(np.arange(dealers), rng.choice(dealers, rows - dealers, p=sizes / sizes.sum())))
    shares = rng.gamma(rng.lognormal([0.3, -1, -0.6], 0.6, (dealers, 3))[dealer]) + 1e-9
    shares /= shares.sum(axis=1, keepdims=True)
    race = np.array(SHARES)[(rng.random((rows, 1)) > shares.cumsum(axis=1)).sum(axis=1)]
    black = race == "black"
    frame = pd.DataFrame(shares, columns=SHARES).assign(race=race, dealer=dealer, state=rng.integers(25, size=rows))
    frame = frame.assign(fico=rng.normal(700 - 20 * black, 50), w=rng.lognormal(0, 0.5, rows))
    level, gap, spread = rng.normal(0, [[0.5], [0.2], [0.4]], (3, dealers))[:, dealer]
    noise = rng.normal(size=rows) * 0.6 * np.exp(spread) * (1 + 0.5 * black)
    return frame.assign(score=-0.004 * (frame.fico - 700) + level + gap * black + noise)


def settings(weights=False, shares=False, **parity):
    data = {"sensitive": ["race"], "target": None, "features": ["fico"], "weights": "w" if weights else None}
    data["shares"] = {"race": SHARES} if shares else {}
    parity = {"favourable": "low", "given": ["fico"], "absorb": ["dealer"], "reference": {"race": "white"}} | parity
    return {"data": data, "review": {"score": "score"}, "parity": parity | {"form": "linear"}}


def regressors(frame, tables):
    parity = tables["parity"]
    groups = frame[GROUPS] if tables["data"]["shares"] else pd.get_dummies(frame.race).drop(columns="white")
    dummies = [pd.get_dummies(frame[name], prefix=name, drop_first=True) for name in parity["absorb"]]
    return sm.add_constant(pd.concat([groups, frame[parity["given"]], *dummies], axis=1).astype(float))


def expected_fit(frame, tables):
    data, parity = tables["data"], tables["parity"]
    model = sm.WLS(frame.score, regressors(frame, tables), frame.w if data["weights"] else 1)
    if "cluster" in parity:
        return model.fit(cov_type="cluster", cov_kwds={"groups": frame[parity["cluster"]]}, use_t=True)
    robust = parity.get("errors") != "classical" or data["weights"] or data["shares"]
    return model.fit(cov_type="HC1" if robust else "nonrobust", use_t=True)


def expected_errors(fit, name, frame, tables):
    """A group's error, bounds and p-value."""
    data, parity = tables["data"], tables["parity"]
    if not (cluster := parity.get("cluster")):
        return fit.bse[name], *fit.conf_int().loc[name], fit.pvalues[name]
    members = frame if data["shares"] else pd.get_dummies(frame.race)
    nested = frame[cluster].nunique() - 1 if cluster in parity["absorb"] else 0
    return clustered(fit, name, frame[cluster], members[name], members.white, frame.w if data["weights"] else 1, nested)


def assert_gaps(report, frame, tables):
    fit = expected_fit(frame, tables)
    for name in GROUPS:
        *errors, p = expected_errors(fit, name, frame, tables)
        found = [group_of(report, name)["adjusted_gap" + part] for part in ("", "_se", "_low", "_high")]
        expected = [fit.params[name], *errors]
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-3 * fit.bse[name])
        assert group_of(report, name)["adjusted_gap_p"] == pytest.approx(p, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("errors", "options"),
    [
        *((errors, {}) for errors in ERRORS),
        ("robust", {"weights": True, "shares": True}),
        ("robust", {"absorb": []}),
        ("clustered", {"weights": True}),
        ("clustered", {"shares": True, "given": []}),
        ("clustered", {"absorb": []}),
        ("clustered", {"absorb": ["state", "dealer"], "cluster": "state"}),
    ],
)
def test_gaps_equal_statsmodels_pooled_and_split(tmp_path, errors, options):
    frame, tables = prices(), settings(**ERRORS[errors] | options)
    cluster = tables["parity"].get("cluster")
    for report in both_reviews(tmp_path, frame, AT_COMP, **tables):
        assert_gaps(report, frame, tables)
        race = report["review"]["sensitive"]["race"]
        assert (race["errors"], race.get("clusters")) == (errors, cluster and frame[cluster].nunique())
        warned = any("does not hold" in warning for warning in race["parity_test"]["warnings"])
        assert warned == bool(tables["parity"]["absorb"])


def test_a_rare_group_missing_dealers_and_zero_weights_leave_the_gaps_right(tmp_path):
    frame, tables = prices(), settings(weights=True, cluster="dealer")
    frame.loc[:4, "race"] = "native"
    frame.loc[frame.dealer == 3, "w"] = 0
    frame["dealer"] = frame.dealer.astype("Int64").mask(frame.dealer == 5)
    used = frame.query("w > 0").fillna({"dealer": 999}).astype({"dealer": int})
    used = used.replace({"race": {"native": used.race.value_counts()[SHARES].idxmin()}})
    for report in both_reviews(tmp_path, frame, AT_COMP, **tables):
        assert_gaps(report, used, tables)


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS[:2])
def test_clustered_odds_ratios_equal_statsmodels(tmp_path, backend):
    frame, tables = prices(), settings(absorb=[], cluster="dealer", cut_off=0.0)
    model = sm.Logit((frame.score < 0) * 1, regressors(frame, tables))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": frame.dealer}, use_t=True, disp=False)
    divide(tmp_path, frame, AT_COMP)
    pooled = backend == "clear"
    for report in (
        both_reviews(tmp_path, frame, AT_COMP, **tables) if pooled else [split_audit(tmp_path, backend, **tables)]
    ):
        for name in GROUPS:
            found = [group_of(report, name)["adjusted_odds_ratio" + part] for part in ("", "_low", "_high")]
            _, low, high, _ = expected_errors(fit, name, frame, tables)
            assert found == pytest.approx(np.exp([fit.params[name], low, high]), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS[1:2])
@pytest.mark.parametrize(("errors", "dealers"), [("robust", 100), ("clustered", 800)])
def test_unequal_dealers_under_encryption(tmp_path, backend, errors, dealers):
    """The rows fill two blocks."""
    frame, tables = prices(8500, dealers, inequality=1.5), settings(**ERRORS[errors])
    divide(tmp_path, frame, AT_COMP)
    assert_gaps(split_audit(tmp_path, backend, **tables), frame, tables)


@pytest.mark.slow
def test_levels_in_several_rotation_blocks(tmp_path):
    frame = prices(3000, 1010)
    pooled, split = both_reviews(tmp_path, frame, AT_COMP, **settings(cluster="dealer"))
    for field in ("adjusted_gap", "adjusted_gap_se"):
        assert group_of(split, "black")[field] == pytest.approx(group_of(pooled, "black")[field], rel=1e-3)


def test_a_pooled_table_absorbs_20000_dealers():
    frame = prices(60_000, 20_000)
    report = reviewed(frame, "score", data={"features": ["fico"]}, parity=settings(cluster="dealer")["parity"])
    columns = pd.get_dummies(frame.race, dtype=float)[GROUPS].join(frame[["fico", "score"]])
    within = columns - columns.groupby(frame.dealer).transform("mean")
    fit = sm.OLS(within.pop("score"), within).fit(cov_type="cluster", cov_kwds={"groups": frame.dealer})
    error = fit.bse["black"] * np.sqrt((60_000 - 3) / (60_000 - 4))  # the nested effects count as one term
    black = group_of(report, "black")
    assert [black["adjusted_gap"], black["adjusted_gap_se"]] == pytest.approx([fit.params["black"], error], rel=1e-3)


def test_what_comp_decrypts_holds_no_dealers_own_total(tmp_path, monkeypatch):
    """Two runs give Comp unrelated numbers of the same length. A dealer's own total would be the same in both."""
    level_sums, cluster_sizes, cluster_sums = [], [], []
    ask, checked = Exchange.ask, sandwich._checked

    def watched_ask(*arguments):
        reply = ask(*arguments)
        if VectorName.LEVELS in reply.by_groups:
            level_sums.append(reply.by_groups[VectorName.LEVELS][:, -1])
            cluster_sizes.append(reply.by_groups[VectorName.CLUSTERS][:, -1])
        return reply

    def watched_check(totals, mix):
        cluster_sums.append(totals[:, 0])
        return checked(totals, mix)

    monkeypatch.setattr(Exchange, "ask", watched_ask)
    monkeypatch.setattr(sandwich, "_checked", watched_check)
    divide(tmp_path, prices(), AT_COMP)
    for _ in range(2):
        split_audit(tmp_path, **settings(cluster="dealer"))
    for first, second in (level_sums, cluster_sizes, cluster_sums):
        assert len(first) == 60
        assert np.linalg.norm(first) == pytest.approx(np.linalg.norm(second), rel=1e-4)
        shared = np.isclose(np.abs(first)[:, None], np.abs(second), rtol=1e-6, atol=0)
        assert shared.sum() <= 2  # one may agree by chance


def test_an_altered_cluster_total_fails_the_check(tmp_path):
    def alter(frame, number):
        message = frames.decode(frame, number)
        if isinstance(message, m.Sums) and len(first := message.parts[0]) == 1 + 16 * 8192:  # on the deep ring
            raised = first[:1] + (np.frombuffer(first, np.complex128, offset=1) + 0.01).tobytes()
            return [frames.encode(message.model_copy(update={"parts": (raised, *message.parts[1:])}), number)]
        return [frame]

    divide(tmp_path, prices(), AT_COMP)
    assert split_audit(tmp_path, to_comp=alter, **settings(cluster="dealer"))["status"] == "check-failed"


@pytest.mark.parametrize(("largest", "holds"), [(0, True), (800, False)])
def test_few_effective_clusters_do_not_hold(largest, holds):
    frame = prices(inequality=0)
    frame.loc[:largest, "dealer"] = 0
    report = reviewed(frame, "score", parity=settings(cluster="dealer")["parity"], policy={"adjusted_gap": 5})
    assert ("adjusted" not in unheld(report)) == holds
    assert ("clustered errors are too narrow" not in str(report)) == holds


def test_too_few_clusters_are_refused(tmp_path):
    parity = settings(cluster="dealer")["parity"]
    with pytest.raises(InputError, match="need several clusters"):
        reviewed(prices(dealers=1), "score", parity=parity)
    with pytest.raises(InputError, match="would give a total away"):
        reviewed(prices(dealers=4), "score", folder=tmp_path, parity=parity)
