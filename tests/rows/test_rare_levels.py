"""Levels and groups that few rows have are named in no output, and their rows are still used."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.support.commands import fairfhe, run_audit, sets
from tests.support.parties import audit, group_of
from tests.support.reference import assert_equals_statsmodels, design
from tests.support.tables import FEATURES, decisions, divide, loans, write_scenario

LOANS = loans(600)


def with_jobs(*jobs):
    return LOANS.assign(job=[*jobs, *LOANS.job[len(jobs) :]])


@pytest.mark.slow
def test_a_level_of_one_row_is_named_nowhere_and_is_scored(tmp_path):
    frame = with_jobs("astronaut")
    joined = frame.replace({"job": {"astronaut": frame.job.mode()[0]}})
    scenario, coefficients = write_scenario(tmp_path, frame), []
    for name, options in (("pooled", []), ("split", divide(tmp_path, frame, ["age"]))):
        out = tmp_path / name
        report = run_audit(scenario, out, *options, *sets("crypto.backend=clear", "audit.alpha=1e-300"))
        assert_equals_statsmodels(report, joined, frame.y)
        assert any("'job'" in note and "11" in note for note in report["notes"])
        for file in out.iterdir():
            text = str(all_cells(file)) if file.suffix == ".xlsx" else file.read_text()
            assert "astronaut" not in text.lower(), file.name
        coef = pd.Series(json.loads((out / "model.json").read_text())["coef"])
        scored = pd.read_csv(io.StringIO(fairfhe("score", out / "model.json", tmp_path / "loans.csv").stdout))
        assert scored.score.to_numpy() == pytest.approx(design(joined, coef.index) @ coef, abs=1e-5)
        coefficients.append(coef.to_dict())
    assert coefficients[1] == pytest.approx(coefficients[0], rel=1e-4)


def all_cells(workbook):
    return [sheet.to_csv() for sheet in pd.read_excel(workbook, sheet_name=None).values()]


def test_rare_levels_that_are_enough_together_share_a_term():
    frame = with_jobs(*np.repeat(["astronaut", "diver"], 6))
    report = audit(frame, data={"features": FEATURES})
    assert "job=(rare levels)" in report["rounds"][0]["model"]["coef"]
    joined = frame.assign(job=frame.job.replace(["astronaut", "diver"], "(rare levels)"))
    assert_equals_statsmodels(report, joined, frame.y)


@pytest.mark.parametrize(
    ("rare", "host", "rows", "approvals"),
    [
        ([("Samoan", 3, 1)], "Black", 203, 101),
        ([("Samoan", 10, 5), ("Tongan", 10, 5), ("Fijian", 10, 5)], "(small groups)", 30, 15),
    ],
)
def test_a_review_joins_a_rare_race_and_says_so(review, rare, host, rows, approvals):
    report = review(decisions("race", ("White", 600, 400), ("Black", 200, 100), *rare), "approved")
    group = group_of(report, host)
    assert group["rows"] == rows
    assert group["adverse_impact_ratio"] == pytest.approx(approvals / rows / (400 / 600), rel=1e-4)
    assert any(f"with under 11 people count as “{host}”" in note for note in report["notes"])
    assert not any(label in str(report) for label, *_ in rare)
