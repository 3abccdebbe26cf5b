"""`fairfhe compare`: what changed between two results."""

import numpy as np

from bench.alternatives import COLUMNS, planted
from fairfhe import actors
from tests.support.commands import compared, fairfhe
from tests.support.paths import STORED_53C1BBE


def reviewed(folder, frame, **options):
    score = frame.income - options.pop("lean") * frame.zone
    options = {"sensitive": "group", "features": COLUMNS} | options
    actors.review(score, frame, target="repaid", favourable="high", approval_rate=0.5, **options).save(folder)
    return folder


def test_compare_shows_what_came_and_went(tmp_path):
    frame = (
        planted(6000, 0, proxy=True)
        .rename(columns={"noise": "<b>x</b>"})
        .assign(noise=1.0, sex=np.resize(["f", "m"], 6000))
    )
    old = reviewed(tmp_path / "old", frame, lean=2)
    new = reviewed(tmp_path / "new", planted(6000, 1, proxy=True), lean=0)
    found, text = compared(old, new, tmp_path / "better")
    ratio = next(pair for pair in found["groups"] if pair["measure"] == "ratio")
    assert [each["kind"] for each in found["findings"]["gone"]] == ["disparity"]
    assert not found["findings"]["new"]
    assert 0 < ratio["low"] < ratio["new"] - ratio["old"] < ratio["high"]
    assert "rose" in text
    assert found["drivers"][0]["columns"][1]["name"] == "zone"
    assert compared(new, old, tmp_path / "worse")[0]["findings"]["new"] == found["findings"]["gone"]
    # A feature that is no longer examined has not been cleared.
    other = reviewed(tmp_path / "other", frame, lean=2, sensitive="sex", features=["<b>x</b>"])
    findings = compared(old, other, tmp_path / "blind")[0]["findings"]
    assert findings["unexamined"] == found["findings"]["gone"]
    assert not findings["gone"]
    assert "<b>x" not in (tmp_path / "blind/compare.html").read_text()


def test_compare_refuses_what_is_no_result(tmp_path):
    for path, message in ((tmp_path, "cannot be read"), (STORED_53C1BBE / "pooled/model.json", "not a report.json")):
        done = fairfhe("compare", path, STORED_53C1BBE / "pooled", cwd=tmp_path)
        assert done.returncode == 2
        assert message in done.stderr
        assert not (tmp_path / "audits").exists()
