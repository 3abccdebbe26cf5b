"""A review of split data gives the rows, figures and findings of a review of the same table pooled."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe._protocol.ml_policy import MlPolicy
from tests.support.parties import both_reviews, group_of

pytestmark = pytest.mark.slow

TROUBLES = [
    "missing race",
    "missing age",
    "missing score",
    "missing control",
    "missing feature",
    "missing target",
    "coded control",
    "coded age",
    "zero weights",
    "filter at Comp",
    "filter at ML",
    "missing values as a level",
    "shares",
    "weights",
    "controls",
    "rare group",
    "rare levels",
    "small dealers",
    "segments",
    "empty segment cells",
    "a policy",
    "straight lines",
    "an explaining column",
    "withdrawals",
]
RAW = ["group", "rows", "approved", "approval_rate", "adverse_impact_ratio", "smd", "mean", "raw_gap"]
SHARES = ["white", "black", "asian"]


def troubled(seed, troubles):
    """A table with these troubles, and the settings that read it."""
    rng, rows = np.random.default_rng(seed), 1500
    shares = rng.dirichlet([1.2, 0.6, 0.5], rows)
    race = np.array(["White", "Black", "Asian"])[(rng.random((rows, 1)) > shares.cumsum(axis=1)).sum(axis=1)]
    frame = pd.DataFrame(
        {"race": race, "age": rng.integers(20, 85, rows) * 1.0, "region": rng.choice(["N", "S"], rows)}
    )
    frame = frame.assign(income=rng.normal(-0.4 * (race == "Black")), channel=rng.choice(["web", "shop", "post"], rows))
    frame = frame.assign(debt=rng.normal(size=rows), weight=rng.lognormal(0, 0.5, rows))
    frame["score"] = frame.income - 0.5 * frame.debt - 0.3 * (race == "Black") + rng.normal(0, 0.5, rows)
    frame["repaid"] = (frame.score + rng.logistic(size=rows) > 0) * 1.0

    def some(share):
        return rng.random(rows) < share * (1 + (frame.score < 0))

    data = {"target": "repaid", "sensitive": ["race", "age"], "features": ["income", "debt"], "only": {}, "codes": {}}
    at_comp = ["race", "age", "region"]
    if "rare group" in troubles:
        frame.loc[:4, "race"] = "Samoan"
    if "rare levels" in troubles:
        frame.loc[10:28, "channel"] = ["kiosk"] * 14 + ["fax"] * 4 + ["pigeon"]
        data["features"].append("channel")
    frame["dealer"] = [f"D{number}" for number in rng.zipf(1.3, rows) % 120]
    frame["product"] = rng.choice(["car", "home", "boat"], rows, p=[0.6, 0.36, 0.04])
    if "empty segment cells" in troubles:
        frame.loc[40:49, "product"] = None
    blanked = {"race": "race", "age": "age", "score": "score", "control": "income", "feature": "debt"}
    for role, column in (blanked | {"target": "repaid"}).items():
        if f"missing {role}" in troubles:
            frame[column] = frame[column].mask(some(0.1))
    for role, column in (("control", "income"), ("age", "age")):
        if f"coded {role}" in troubles:
            frame[column] = frame[column].mask(some(0.15), 8888)
            data["codes"][column] = ["8888"]
    if "shares" in troubles:
        frame[SHARES] = np.where(frame[["race"]].isna(), np.nan, shares)
        data["shares"], at_comp = {"race": SHARES}, [*at_comp, *SHARES]
    if "zero weights" in troubles:
        frame["weight"] = frame.weight.mask(some(0.05), 0)
    data["weights"] = "weight" if {"weights", "zero weights"} & troubles else None
    data["only"] |= {"region": ["N"]} if "filter at Comp" in troubles else {}
    data["only"] |= {"channel": ["web", "shop"]} if "filter at ML" in troubles else {}
    data["on_missing"] = "level" if "missing values as a level" in troubles else "drop"
    controls = ["income", "channel"] if {"controls", "missing control", "coded control"} & troubles else []
    # ML is not told of Comp's filter, and would set the cut-off of an approval rate from all its rows.
    dividing = {"cut_off": 0.0} if "filter at Comp" in troubles else {"approval_rate": 0.5}
    parity = {"favourable": "high", "given": controls, **dividing}
    if "small dealers" in troubles:  # as prices, since odds ratios with so many effects take long under encryption
        parity = {"favourable": "low", "given": controls, "absorb": ["dealer"], "cluster": "dealer"}
    parity |= {"form": "linear"} if "straight lines" in troubles else {}
    parity |= {"explain": ["product"]} if "an explaining column" in troubles and controls else {}
    tables = {"data": data, "review": {"score": "score"}, "parity": parity}
    if "withdrawals" in troubles and "small dealers" not in troubles:
        decided = pd.Series(np.where(frame.score + rng.normal(size=rows) > 0, "Approved", "Denied"))
        frame["score"] = decided.mask(some(0.1), "Withdrawn").mask(frame.score.isna())
        tables["review"] |= {"approved": ["Approved"], "denied": ["Denied"]}
        tables["parity"] = {key: each for key, each in parity.items() if key not in dividing}
    if {"segments", "empty segment cells"} & troubles:
        tables["segments"] = {"by": ["product", "region"]}
    return frame, at_comp, tables


NUMBER = re.compile(r"\d+\.\d+")


def assert_same(found, expected, where=""):
    if isinstance(expected, dict):
        expected = {key: each for key, each in expected.items() if key != "regressions"}  # which split data lacks
        assert found.keys() == expected.keys(), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, where)
    elif where.endswith(".groups.auc") and expected is not None:
        # On split data it comes from bins of the score, of which these small tables have few.
        assert found == pytest.approx(expected, abs=0.03), where
    elif isinstance(expected, str) and found != expected:  # a figure in a sentence can round the other way
        assert NUMBER.sub("#", found) == NUMBER.sub("#", expected), where
        for one, other in zip(NUMBER.findall(found), NUMBER.findall(expected), strict=True):
            assert float(one) == pytest.approx(float(other), abs=1.01 * 10 ** -len(other.partition(".")[2])), where
    else:
        assert found == (
            pytest.approx(expected, rel=2e-2 if where.endswith(("_p", ".p")) else 2e-3, abs=1e-6)
            if isinstance(expected, float)
            else expected
        ), where


@settings(max_examples=50)
@given(st.integers(0, 999), st.sets(st.sampled_from(TROUBLES), max_size=9))
def test_a_split_review_equals_the_pooled_one(tmp_path_factory, seed, troubles):
    frame, at_comp, tables = troubled(seed, troubles)
    folder, limits = tmp_path_factory.mktemp("review"), None
    if "a policy" in troubles:
        limits, tables["report"] = MlPolicy(unencrypted=True, ledger=str(folder / "ledger.jsonl")), {"min_cell": 30}
    pooled, split = both_reviews(folder, frame, at_comp, limits=limits, **tables)
    assert pooled["rows"].items() <= split["rows"].items()
    for part in ("missing", "by_group", "by_outcome", "warnings"):
        is_by_median = part == "warnings" and {"filter at Comp", "small dealers"} <= troubles  # of all ML's rows
        assert is_by_median or split["left_out"][part] == pooled["left_out"][part]
    if "filter at Comp" in troubles:  # the controls' slopes come from all ML's rows
        for name, found in pooled["review"]["sensitive"].items():
            for one, other in zip(found["groups"], split["review"]["sensitive"][name]["groups"], strict=True):
                assert_same(*({key: each.get(key) for key in RAW} for each in (one, other)))
        assert any("come from all its rows" in note for note in split["notes"])
        return
    if not any("auc" in group for found in split["review"]["sensitive"].values() for group in found["groups"]):
        for found in pooled["review"]["sensitive"].values():  # too few outcomes are known for bins
            for group in found["groups"]:
                group.pop("auc", None)
    assert_same(split["review"], pooled["review"])
    assert_same_judgement(split, pooled)


def assert_same_judgement(split, pooled):
    """Figures of equal severity, but for round-off, may come in either order."""
    for part in ("figures", "findings"):
        found, expected = (sorted(each[part], key=place_of) for each in (split, pooled))
        assert list(map(place_of, found)) == list(map(place_of, expected))
        assert_same(found, expected, part)
    assert split["verdict"] == pooled["verdict"]


def place_of(row):
    return [row.get(key) or "" for key in ("sensitive", "measure", "group", "against", "segment", "column")]


def unfair_in_many_ways(rows=12_000):
    """Decisions by a knock-out rule, which wrong groups that no setting names. The columns x0 to x7 carry only race."""
    rng = np.random.default_rng(0)
    race, sex = rng.choice(["White", "Black", "Asian"], rows, p=[0.5, 0.3, 0.2]), rng.choice(["Male", "Female"], rows)
    black, asian = race == "Black", race == "Asian"
    frame = pd.DataFrame(rng.normal(0.7 * black, size=(8, rows)).T).add_prefix("x").assign(race=race, sex=sex)
    frame = frame.assign(age=rng.integers(18, 85, rows), fico=rng.normal(-0.3 * black))
    frame["product"] = rng.choice(["car", "home", "boat"], rows, p=[0.5, 0.35, 0.15])
    frame["broker"] = np.where(rng.random(rows) < 0.2 + 0.5 * black, "strict", "lax")
    wronged = (
        (asian & (sex == "Female")) | (frame.age < 25) | (frame.age >= 75) | (black & (frame["product"] == "boat"))
    )
    chance = np.where(frame.fico > -1, 0.9, 0.2) * np.where(wronged, 0.5, 1) - 0.1 * (frame.broker == "strict")
    decided = np.where(rng.random(rows) < chance, "Approved", "Denied")
    return frame.assign(decision=np.where(rng.random(rows) < 0.1 + 0.3 * black, "Withdrawn", decided))


def test_every_kind_of_figure_is_the_same_on_split_data(tmp_path):
    tables = {"data": {"sensitive": ["race", "sex", "age"]}, "parity": {"given": ["fico"], "explain": ["broker"]}}
    tables["review"] = {"score": "decision", "approved": ["Approved"], "denied": ["Denied"]}
    pooled, split = both_reviews(tmp_path, unfair_in_many_ways(), ["race", "sex", "age"], **tables)
    assert_same(split["review"], pooled["review"])
    assert_same_judgement(split, pooled)
    raised = {
        (each["measure"], each["group"], each["segment"]): each["status"]
        for each in split["figures"]
        if each["status"] in ("beyond", "open")
    }
    expected = {("air", group, None): "open" for group in ("Asian & Female", "under 25", "75 and over")}
    expected |= {("air", "Black", "product=boat"): "open", ("joint_proxy_auc", "Black", None): "beyond"}
    expected |= {(measure, "Black", None): "beyond" for measure in ("air_of_applications", "adjusted_odds_ratio")}
    assert expected.items() <= raised.items()
    assert group_of(split, "Black")["adjusted_gap"] < group_of(split, "Black")["explained_gap"] - 0.02


def test_features_with_too_many_groups_to_cross_stop_no_review(review):
    rng = np.random.default_rng(0)
    sizes = {"race": 25, "origin": 25, "sex": 2, "approved": 2}
    frame = pd.DataFrame({name: rng.integers(size, size=5000) for name, size in sizes.items()})
    frame[["race", "origin", "sex"]] = "g" + frame[["race", "origin", "sex"]].astype(str)
    report = review(frame.assign(income=rng.normal(size=5000)), "approved", ["race", "origin", "sex"])
    assert {each["sensitive"] for each in report["figures"] if not each["named"]} == {"race & sex", "origin & sex"}
    assert any(note.startswith("race and origin have too many groups") for note in report["notes"])


@pytest.mark.parametrize("mark_up", [0.0, 0.12])
def test_a_policy_changes_no_figure_of_small_dealers(tmp_path, mark_up):
    rng, rows = np.random.default_rng(0), 6000
    dealer = np.where(rng.random(rows) < 0.4, rng.integers(0, 10, rows), rng.integers(10, 300, rows))
    leaning = rng.uniform(0.05, 0.6, 300)
    black = rng.random(rows) < leaning[dealer]
    frame = pd.DataFrame({"race": np.where(black, "Black", "White"), "dealer": [f"D{each}" for each in dealer]})
    frame = frame.assign(
        fico=rng.normal(size=rows), product=rng.choice(["new", "used", None], rows, p=[0.5, 0.498, 0.002])
    )
    frame["apr"] = 7 - frame.fico + leaning[dealer] + mark_up * black + rng.normal(0, 0.3, rows)
    tables = {"review": {"score": "apr"}, "pricing": {}, "policy": {"adjusted_gap": 0.05}}
    tables |= {"parity": {"given": ["fico"], "absorb": ["dealer"]}, "segments": {"by": ["product"]}}
    limits = MlPolicy(unencrypted=True, ledger=str(tmp_path / "ledger.jsonl"))
    pooled, split = both_reviews(tmp_path, frame, ["race"], data={"sensitive": "race"}, limits=limits, **tables)
    assert_same(split["review"]["sensitive"]["race"]["groups"], pooled["review"]["sensitive"]["race"]["groups"])
    assert group_of(split, "Black")["adjusted_gap"] == pytest.approx(mark_up, abs=0.025)
    assert_same_judgement(split, pooled)
    assert split["verdict"] == ("fails" if mark_up else "meets")
