"""A review of split data gives the rows, figures and findings of a review of the same table pooled."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe._ml.limits import Limits
from tests.support.parties import both_reviews, group_of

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
    tables = {"data": data, "review": {"score": "score"}, "parity": parity}
    if {"segments", "empty segment cells"} & troubles:
        tables["segments"] = {"by": ["product", "region"]}
    return frame, at_comp, tables


def assert_same(found, expected, where=""):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, where)
    elif where.endswith(".groups.auc") and expected is not None:
        # On split data it comes from bins of the score, of which these small tables have few.
        assert found == pytest.approx(expected, abs=0.03), where
    else:
        assert found == (
            pytest.approx(expected, rel=2e-2 if where.endswith("_p") else 2e-3, abs=1e-6)
            if isinstance(expected, float)
            else expected
        ), where


@settings(max_examples=50)
@given(st.integers(0, 999), st.sets(st.sampled_from(TROUBLES), max_size=9))
def test_a_split_review_equals_the_pooled_one(tmp_path_factory, seed, troubles):
    frame, at_comp, tables = troubled(seed, troubles)
    folder, limits = tmp_path_factory.mktemp("review"), None
    if "a policy" in troubles:
        limits, tables["report"] = Limits(unencrypted=True, ledger=str(folder / "ledger.jsonl")), {"min_cell": 30}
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
    assert_same(split["findings"], pooled["findings"])
    assert split["verdict"] == pooled["verdict"]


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
    tables = {"review": {"score": "apr"}, "pricing": {}, "policy": {"adjusted_gap": 0.05, "smd": 3}}
    tables |= {"parity": {"given": ["fico"], "absorb": ["dealer"]}, "segments": {"by": ["product"]}}
    limits = Limits(unencrypted=True, ledger=str(tmp_path / "ledger.jsonl"))
    pooled, split = both_reviews(tmp_path, frame, ["race"], data={"sensitive": "race"}, limits=limits, **tables)
    assert_same(split["review"]["sensitive"]["race"]["groups"], pooled["review"]["sensitive"]["race"]["groups"])
    assert group_of(split, "Black")["adjusted_gap"] == pytest.approx(mark_up, abs=0.025)
    assert split["verdict"] == pooled["verdict"] == ("fails" if mark_up else "meets")
