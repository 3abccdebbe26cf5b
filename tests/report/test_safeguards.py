"""The record of what each side held and received."""

from collections import Counter

import msgpack
import pandas as pd

from fairfhe._records.report import Report
from fairfhe._report.page import render
from tests.support.parties import reviewed
from tests.support.tables import loans


def assert_counts_the_frames(report):
    for side in ("to_ml", "to_comp"):
        counts, sizes = Counter(), Counter()
        for frame in report[f"sent_{side}"]:
            name = msgpack.unpackb(frame[4:])[2]
            counts[name] += 1
            sizes[name] += len(frame)
        recorded = {each["message"]: (each["count"], each["bytes"]) for each in report["safeguards"][side]}
        assert counts
        assert recorded == {name: (counts[name], sizes[name]) for name in counts}


def test_a_split_review_records_every_frame_and_each_sides_columns(tmp_path):
    tables = {"parity": {"given": ["tenure"]}, "data": {"features": ["income"]}}
    report = reviewed(loans(), "y", folder=tmp_path, **tables)
    record = report["safeguards"]
    assert_counts_the_frames(report)
    assert (record["comp_columns"], record["ml_columns"]) == (["id", "race"], ["id", "y", "income", "tenure"])
    assert {each["content"] for each in record["to_comp"]} == {"requests", "summaries", "hashed ids", "ciphertexts"}
    page = render(Report.model_validate(report))
    hashed = sum(each["bytes"] for each in record["to_comp"] if each["content"] == "hashed ids")
    assert f"Salted hashes of ids</td><td>1</td><td>{hashed:,}</td>" in page
    assert "not encrypted in this run" in page


def test_a_pooled_review_records_that_nothing_was_sent():
    frame = loans()
    report = reviewed(frame, "y", data={"features": ["income"]})
    assert report["safeguards"] == {
        "comp_columns": ["race", "y", "income"],
        "other_comp_columns": len(frame.columns) - 3,
        "ml_columns": [],
        "to_ml": [],
        "to_comp": [],
        "kept": ["report"],
    }
    assert "<td>Sent between them</td><td>Nothing</td>" in render(Report.model_validate(report))


def test_the_events_of_one_review_share_one_record(tmp_path):
    frame = loans().assign(action=lambda frame: pd.qcut(frame.y, 3, ["Withdrawn", "Closed", "Made"]))
    review = {"events": {"withdrawn": ["Withdrawn"], "closed": ["Closed"]}}
    report = reviewed(frame, "action", folder=tmp_path, review=review, parity={"favourable": None})
    for side in ("sent_to_ml", "sent_to_comp"):
        report[side].pop()  # the connection ends after the report is made
    assert_counts_the_frames(report)
