"""Every role of a column is held to ML's policy. Both parties run in this process."""

import numpy as np
import pytest
from fairfhe._split.privacy.cells import PrivacyGate

from fairfhe import InputError
from fairfhe._ml.limits import Limits
from fairfhe._protocol import frames
from fairfhe._protocol import messages as m
from fairfhe._tables.columns import Levels
from tests.support.parties import split_audit
from tests.support.tables import divide, loans

FRAME = loans(1000)
FRAME = FRAME.assign(
    flag=FRAME.index % 2,
    lopsided=1 + (FRAME.index == 7),
    heavy=FRAME.income.mask(FRAME.index == 7, 1e12),
    one_gap=FRAME.tenure.mask(FRAME.index == 7),
    gaps=FRAME.tenure.mask(FRAME.index < 100),
    outcome=FRAME.approved.mask(FRAME.index < 100, "withdrawn"),
)
REVIEW = {"review": {"score": "y"}}
LABELS = {"target": "outcome", "positive": "yes", "negative": ["no"]}
DECISION = {"review": {"score": "outcome", "approved": ["yes"], "denied": ["no"]}, "data": {"target": ""}}


@pytest.fixture
def ask(tmp_path):
    divide(tmp_path, FRAME)

    def answered(tables, **policy):
        limits = Limits(unencrypted=True, ledger=str(tmp_path / "ledger.jsonl"), **policy)
        return split_audit(tmp_path, limits=limits, **tables)

    return answered


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ({"parity": {"given": ["lopsided"]}}, "'lopsided' varies in fewer"),
        ({"parity": {"given": ["one_gap"]}}, "rows lack a control"),
        ({"data": {"weights": "lopsided"}}, "'lopsided' varies in fewer"),
        ({"data": {"weights": "heavy"}}, "rest on fewer than 30"),
        ({"data": {"target": "approved", "positive": "yes"}, "search": {"scores": ["lopsided"]}}, "varies in fewer"),
        (REVIEW | {"data": {"target": "lopsided"}}, "'lopsided' varies in fewer"),
        (REVIEW | {"data": {"target": "one_gap"}}, "known, or unknown"),
        (REVIEW | {"data": {"target": ""}, "parity": {"cut_off": FRAME.y.max()}}, "sets fewer than 30 rows apart"),
        (REVIEW | {"data": {"target": ""}, "segments": {"cut_offs": [0, 0.02]}}, "sets fewer than 30 rows apart"),
        ({"data": {"weights": "flag"}}, "does not let a weight of 0"),
        ({"data": {"missing": ["nurse"]}}, "does not let data.missing"),
        ({"data": {"codes": {"year": [2020]}}, "split": {"scores": ["year"]}}, "does not let data.codes"),
        ({"data": LABELS}, "does not let data.negative"),
        (DECISION, "does not let review.denied"),
        ({"data": {"features": ["gaps"]}}, "which rows lack 'gaps'"),
        ({"parity": {"absorb": ["gaps"]}}, "'gaps'"),
    ],
)
def test_what_would_give_rows_away_is_refused(ask, tables, reason):
    with pytest.raises(InputError, match=reason):
        ask(tables, may_be_empty=["one_gap"])


@pytest.mark.parametrize(
    ("data", "policy", "rows"),
    [
        (LABELS, {"filters": ["outcome"]}, 900),
        ({"missing": ["nurse"]}, {"missing": ["nurse"]}, (FRAME.job != "nurse").sum()),
        ({"features": ["income", "gaps"]}, {}, 900),
    ],
)
def test_a_policy_can_allow_a_choice_of_rows(ask, data, policy, rows):
    assert ask({"data": data}, **policy)["rows"]["used"] == rows


def test_one_lost_row_is_not_counted_by_label(ask):
    report = ask({"data": {"target": "approved", "positive": "yes", "features": ["income", "one_gap"]}})
    assert any(b"withheld the counts by outcome" in frame for frame in report["sent_to_comp"])
    assert not any(b"lost" in frame for frame in report["sent_to_comp"])


def test_small_bins_and_segments_are_joined():
    gate, codes = PrivacyGate(30), np.repeat([0, 1, 2, 3], [1, 50, 40, 2])
    assert np.bincount(gate.bins(codes)).tolist() == [51, 42]
    segments = gate.segments(Levels("state", codes, ("a", "b", "c", "d")))
    assert segments.levels == ("b and (rare levels)", "c")
    assert np.bincount(segments.codes).tolist() == [53, 40]


def test_which_rows_are_held_out_does_not_follow_their_values(ask):
    def held_out(target):
        sent = ask({"data": {"target": target, "features": ["income"], "holdout": 0.3}})["sent_to_comp"]
        messages = (frames.decode(frame, number) for number, frame in enumerate(sent))
        return next(each.facts.held_out for each in messages if isinstance(each, m.Matched))

    assert any(bits := held_out("y"))
    assert held_out("tenure") == bits
