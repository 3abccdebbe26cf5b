"""Reports of earlier releases get a table of figures that agrees with what they said."""

import json

import pytest

from fairfhe._records.report import Report
from fairfhe._report.comparison import compare_reports
from fairfhe._report.comparison_record import Comparison, load_report
from tests.support.paths import ROOT

REPORTS = sorted(ROOT.glob("tests/release_*/stored/*/report.json"))
LAST = ROOT / "tests/release_bb123cd/stored"


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: f"{path.parts[-4]}-{path.parts[-2]}")
def test_the_figures_agree_with_the_stored_verdict_and_findings(path):
    stored, report = json.loads(path.read_text()), load_report(path)
    assert report.figures
    assert report.verdict == stored.get("verdict")
    assert report.verdict_reason
    assert [each.text for each in report.findings] == [each["text"] for each in stored.get("findings", [])]
    beyond = {row.text for row in report.figures if row.status == "beyond"}
    assert beyond == {each.text for each in report.findings if not each.check}
    for finding in (each for each in report.findings if each.group):
        assert any(finding.is_at(row) and row.stops_a_pass and row.measure == finding.measure for row in report.figures)
    if report.verdict:
        assert bool(report.unaccepted) == (report.verdict != "meets")
    parity, policy = report.scenario.parity, report.scenario.policy
    errors = stored["scenario"].get("parity", {}).get("errors", "classical")
    assert (parity.form, parity.errors, policy.smd, report.scenario.report.min_cell) == ("linear", errors, 0.3, 1)
    assert Report.model_validate(report.as_dict()).figures == report.figures


def test_a_finding_s_score_and_figure_are_recovered():
    _, finding = load_report(ROOT / "tests/release_fe399d6/stored/two-columns").findings
    assert (finding.score, finding.measure, finding.against) == ("challenger", "smd", "M")
    assert finding.value == pytest.approx(0.47, abs=0.005)


def test_a_finding_with_no_interval_still_gets_its_row():
    stored = json.loads((LAST / "fails/report.json").read_text())
    never = {"kind": "disparity", "group": "Pacific", "against": "White", "measure": "air", "value": 0, "text": "Never"}
    direct = {"kind": "proxy", "column": "zone", "text": "The score uses race itself: it reads zone."}
    stored["findings"] = [each | {"sensitive": "race"} for each in (never, direct)]
    rows = [row for row in Report.model_validate(stored).figures if row.status == "beyond"]
    assert [(row.measure, row.value) for row in rows] == [("air", 0), ("direct_use", None)]


def test_what_an_older_run_did_differently_becomes_a_note():
    report = load_report(ROOT / "tests/release_fe399d6/stored/search")
    assert "chose on 180 rows set aside" in report.search.notes[-1]
    columns = [each for found in report.final.sensitive.values() for each in found.columns.values() if each.group]
    assert columns
    assert all(each.auc_by_group[each.group] == each.auc for each in columns)
    assert Report.model_validate(report.as_dict()).search.notes == report.search.notes


def test_a_stored_comparison_opens():
    paths = list(ROOT.glob("tests/release_*/stored/*/compare.json"))
    assert len(paths) >= 3
    for path in paths:
        found = Comparison.model_validate_json(path.read_text())
        assert len(found.groups) == len(json.loads(path.read_text())["groups"])


def test_a_trend_of_stored_reports_has_their_limits():
    series = compare_reports(LAST / "price", LAST / "price", LAST / "price").trend.series
    lines = {each.title.rpartition(": ")[2]: (each.limit, each.adverse) for each in series}
    assert lines == {"mean difference": (-0.3, "low"), "adjusted gap": (0.1, "high")}
