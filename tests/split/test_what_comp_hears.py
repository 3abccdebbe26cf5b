"""What Comp hears of ML's file under a policy. Both parties run in this process."""

import pytest

from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._protocol.ml_policy import MlPolicy
from tests.support.parties import audit, split_audit
from tests.support.tables import divide, loans

FRAME = loans(1000)
ROW = FRAME.index
FRAME = FRAME.assign(
    flag=ROW % 2,
    lopsided=1 + (ROW < 29),
    one_gap=FRAME.tenure.mask(ROW == 7),
    gaps=FRAME.tenure.mask(ROW < 100),
    outcome=FRAME.approved.mask(ROW < 100, "withdrawn"),
    rare_job=FRAME.job.mask(ROW < 29, "astronaut"),
    rare_outcome=FRAME.approved.mask(ROW < 29, "astronaut"),
)
REVIEW = {"review": {"score": "y"}, "parity": {"favourable": "high"}}
LABELS = {"target": "outcome", "positive": "yes", "negative": ["no"]}
DECISION = {"review": {"score": "outcome", "approved": ["yes"], "denied": ["no"]}, "data": {"target": ""}}


@pytest.fixture
def ask(tmp_path):
    divide(tmp_path, FRAME)

    def answered(tables):
        return split_audit(tmp_path, limits=MlPolicy(unencrypted=True, ledger=str(tmp_path / "ledger.jsonl")), **tables)

    return answered


def in_plain(report):
    messages = (frames.decode(frame, number) for number, frame in enumerate(report["sent_to_comp"]))
    return [each for each in messages if not isinstance(each, m.Batch)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tables", "rows"),
    [
        ({"data": LABELS}, 900),
        (DECISION, 900),
        ({"data": {"missing": ["nurse"]}}, (FRAME.job != "nurse").sum()),
        ({"data": {"features": ["income", "gaps"]}}, 900),
        ({"data": {"weights": "flag"}}, 500),
        ({"data": {"only": {"flag": ["1"]}}}, 500),
        ({"parity": {"given": ["one_gap", "lopsided"]}}, 1000),
    ],
    ids=str,
)
def test_ml_leaves_rows_out_with_no_permission_and_names_them_all(ask, tables, rows):
    report = ask(tables)
    assert report["rows"]["used"] == rows
    assert [each.rows for each in in_plain(report) if isinstance(each, m.Roster)] == [len(FRAME)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "tables",
    [
        {"data": {"features": ["income", "rare_job"]}},
        {"data": LABELS | {"target": "rare_outcome"}},
        REVIEW | {"data": {"features": ["rare_job"]}},
        REVIEW | {"segments": {"by": "rare_job"}},
        REVIEW | {"parity": {"favourable": "high", "given": ["rare_job"]}},
        REVIEW | {"parity": {"favourable": "high", "given": ["income"], "explain": ["rare_job"]}},
        REVIEW | {"parity": {"favourable": "high", "absorb": ["rare_job"], "cluster": "rare_job"}},
        DECISION | {"review": DECISION["review"] | {"score": "rare_outcome"}},
    ],
    ids=str,
)
def test_comp_sees_no_label_under_the_floor(ask, tables):
    assert not any(b"astronaut" in frame for frame in ask(tables)["sent_to_comp"])


@pytest.mark.slow
def test_a_segment_under_the_floor_is_only_numbered(ask):
    heard = b"".join(ask(REVIEW | {"segments": {"by": "rare_job"}})["sent_to_comp"])
    assert b"nurse" in heard
    assert b"(small segment 1)" in heard


@pytest.mark.parametrize("tables", [{}, REVIEW], ids=["audit", "review"])
def test_a_feature_that_varies_in_fewer_rows_than_the_policys_floor_is_left_out(ask, tables):
    report = ask(tables | {"data": {"features": ["income", "lopsided"]}})
    assert "'lopsided' is left out: it varies in fewer than 30 rows." in report["notes"]


def test_ml_holds_out_the_rows_that_a_pooled_table_does(ask):
    def sizes(report):
        return [group["rows"] for group in report["rounds"][0]["evaluation"]["sensitive"]["race"]["groups"]]

    data = {"sensitive": ["race"], "features": ["income"], "holdout": 0.3}
    assert sum(split := sizes(ask({"data": data}))) == 300
    assert split == sizes(audit(FRAME, data=data))
