"""A review of split data gives the rows, figures and findings of a review of the same table pooled."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.parties import both_reviews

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
]
SHARES = ["white", "black", "asian"]


def troubled(seed, troubles):
    """A table with these troubles, and the settings that read it. Every group stays large enough to be summed."""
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
    parity = {"favourable": "high", "approval_rate": 0.5, "given": controls}
    return frame, at_comp, {"data": data, "review": {"score": "score"}, "parity": parity}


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


@settings(max_examples=30)
@given(st.integers(0, 999), st.sets(st.sampled_from(TROUBLES)))
def test_a_split_review_equals_the_pooled_one(tmp_path_factory, seed, troubles):
    frame, at_comp, tables = troubled(seed, troubles)
    pooled, split = both_reviews(tmp_path_factory.mktemp("review"), frame, at_comp, **tables)
    assert pooled["rows"].items() <= split["rows"].items()
    for part in ("missing", "by_group", "by_outcome", "warnings"):
        assert split["left_out"][part] == pooled["left_out"][part]
    for found in pooled["review"]["sensitive"].values():
        if sum(group.get("known_outcomes", 0) for group in found["groups"]) < 1000:  # too few for bins if split
            for group in found["groups"]:
                group.pop("auc", None)
    assert_same(split["review"], pooled["review"])
    assert_same(split["findings"], pooled["findings"])
