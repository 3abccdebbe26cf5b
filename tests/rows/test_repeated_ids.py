"""One application on several rows."""

import numpy as np
import pandas as pd

from bench.verdicts import drafted
from tests.support.parties import both_reviews, reviewed, unheld
from tests.support.tables import decisions


def applications(rows=4000):
    columns = {"race": np.resize(["Black", "White"], rows), "ok": (np.arange(rows) % 10 < 6) * 1, "copy": "first"}
    return pd.DataFrame({"application": [f"A{n}" for n in range(rows)]} | columns)


def with_repeats():
    frame = applications()
    again = frame[:40].assign(application=frame.application[:40] + " ", copy="later")
    return pd.concat([frame, again, again], ignore_index=True)


def test_a_repeated_id_stops_a_pass_and_is_counted(tmp_path):
    tables = {
        "review": {"score": "ok"},
        "parity": {"favourable": "high", "cut_off": 0.5},
        "crypto": {"backend": "clear"},
    }
    data = {"sensitive": ["race"], "id": "application"}
    for report in both_reviews(tmp_path, with_repeats(), ["race", "application"], data=data, **tables):
        assert report["verdict"] == "inconclusive"
        assert unheld(report) == {"coverage"}
        assert list(report["review"]["sensitive"]["race"]["columns"]) == ["copy"]
        assert report["left_out"]["repeats"] == {"column": "application", "ids": 40, "rows": 120}
        assert any("120 rows share 40 ids" in finding["text"] for finding in report["findings"])


def test_rows_that_are_filtered_out_or_have_no_id_are_no_repeats():
    frame = with_repeats()
    frame.loc[100:110, "application"] = None
    frame.loc[120:130, "application"] = "none given"
    data = {"id": "application", "only": {"copy": ["first"]}, "missing": ["none given"]}
    assert reviewed(frame, "ok", data=data, parity={"cut_off": 0.5})["verdict"] == "meets"


def test_a_draft_names_the_id_even_where_it_repeats():
    table = decisions("race", ("White", 900, 600), ("Black", 600, 380))
    table = table.assign(application_id=[f"A{row:05}" for row in range(len(table))])
    table = table.loc[table.index.repeat(3 - 2 * table.approved)].reset_index(drop=True)
    settings = drafted(table, "approved", "high")
    repeats = reviewed(table, "approved", data={"id": settings["data"]["id"]})["left_out"]["repeats"]
    assert repeats == {"column": "application_id", "ids": 520, "rows": 1560}
