"""Properties of a whole pooled audit, with both parties in memory."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairfhe._ckks import layout
from tests.support.parties import audit
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import AGE_AND_RACE, APPROVED, FEATURES, loan_tables, loans

pytestmark = pytest.mark.slow

policies = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([0.05, 0.5, 0.95]),
        "correction": st.sampled_from(["none", "bonferroni", "holm", "fdr"]),
        "on_flag": st.sampled_from(["drop-term", "drop-column"]),
        "recode": st.sampled_from([{}, {"job": {"office": ["clerk", "nurse"], "trade": ["driver", "smith"]}}]),
    }
)


@given(loan_tables, policies, st.booleans())
def test_an_audit_ends_and_only_ever_shrinks_or_merges(frame, policy, intercept):
    every_level = {"min_cell": 1}  # as in the reference; 60 rows may have a rare job
    report = audit(frame, data=AGE_AND_RACE, audit=policy, model={"intercept": intercept}, report=every_level)
    rounds = report["rounds"]
    for before, after in itertools.pairwise(rounds):
        old, new = set(before["model"]["coef"]), set(after["model"]["coef"])
        assert len(new) < len(old)
        assert new - old <= {"job=trade"}
        assert not new & set(before["flagged"])
    assert report["status"] == ("no-features" if rounds[-1]["flagged"] else "accepted")
    if report["accepted"]:
        assert set(report["accepted"].columns) <= set(FEATURES)
        assert report["accepted"].coef == rounds[-1]["model"]["coef"]
    job = frame.job.map({"clerk": 0, "nurse": 0, "driver": 1, "smith": 1})
    assert_equals_statsmodels(report, frame.assign(**{"job=trade": job}), frame.y)


@given(st.integers(0, 999))
def test_a_planted_proxy_is_flagged_and_removed(seed):
    report = audit(loans(500, seed, proxy=2), data=AGE_AND_RACE)
    assert "tenure" in report["rounds"][0]["flagged"]
    assert "tenure" not in report["accepted"].columns


@given(loan_tables, st.sampled_from([1e-9, 0.01, 1e9]), st.integers(0, 99))
def test_row_order_and_units_change_nothing(frame, factor, seed):
    changed = frame.sample(frac=1, random_state=seed).assign(
        income=frame.income * factor, year=frame.year - 2000, age=frame.age * 12, y=frame.y / factor
    )
    for one, other in zip(
        audit(frame, data=AGE_AND_RACE)["rounds"], audit(changed, data=AGE_AND_RACE)["rounds"], strict=True
    ):
        assert one["flagged"] == other["flagged"]
        assert one["tests"]["age"]["wald"] == pytest.approx(other["tests"]["age"]["wald"], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("lanes", [1, 2, 4, 8, 16, 32])
@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_rows_around_a_ciphertexts_capacity(monkeypatch, lanes, offset):
    monkeypatch.setattr(layout, "cheapest", lambda rows, columns, slots, *_: layout.Layout(rows, columns, slots, lanes))
    for blocks in (1, 2):
        frame = loans(blocks * 4096 // lanes + offset)
        assert_equals_statsmodels(
            audit(frame, data=AGE_AND_RACE, crypto={"solve": "ml" if offset else "comp"}), frame, frame.y
        )
    report = audit(frame, data=AGE_AND_RACE | APPROVED, model={"kind": "logistic"})
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")
