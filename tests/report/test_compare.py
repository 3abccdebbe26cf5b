"""`fairfhe compare`: what changed between two results."""

import json

import numpy as np
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

from bench.alternatives import COLUMNS, planted
from fairfhe import actors
from fairfhe._report.comparison import compare_reports, estimate_in
from fairfhe._report.comparison_record import load_report
from tests.support.commands import compared, fairfhe
from tests.support.decisions import decided
from tests.support.paths import STORED_53C1BBE


def reviewed(folder, frame, **options):
    score = frame.income - options.pop("lean") * frame.zone
    options = {"sensitive": "group", "features": COLUMNS} | options
    actors.review(score, frame, target="repaid", favourable="high", approval_rate=0.5, **options).save(folder)
    return folder


@pytest.mark.slow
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


@pytest.mark.slow
def test_compare_refuses_what_is_no_result(tmp_path):
    for path, message in ((tmp_path, "cannot be read"), (STORED_53C1BBE / "pooled/model.json", "not a report.json")):
        done = fairfhe("compare", path, STORED_53C1BBE / "pooled", cwd=tmp_path)
        assert done.returncode == 2
        assert message in done.stderr
        assert not (tmp_path / "audits").exists()


def edited(folder, edit):
    report = json.loads((folder / "report.json").read_text())
    edit(report)
    (folder / "edited.json").write_text(json.dumps(report))
    return folder / "edited.json"


def about(findings, kind):
    return [finding.column or finding.group for finding in findings if finding.kind == kind]


@pytest.fixture(scope="module")
def unequal(tmp_path_factory):
    groups = ("White", 1000, 600), ("Hispanic", 900, 390), ("Black", 600, 216)
    return decided(tmp_path_factory.mktemp("unequal"), *groups, zone=3)


@pytest.mark.slow
def test_ratios_are_compared_on_one_reference(unequal, tmp_path):
    new = decided(tmp_path, ("White", 900, 540), ("Hispanic", 1000, 433), ("Black", 600, 216), zone=3)
    for found in (compare_reports(unequal, new), compare_reports(new, unequal)):
        assert sorted(about(found.findings.remaining, "disparity")) == ["Black", "Hispanic"]
        assert not found.findings.gone
        assert not found.findings.new
    found = compare_reports(unequal, new)
    black = next(pair for pair in found.groups if (pair.name, pair.measure) == ("Black", "ratio"))
    assert (black.old, black.new, black.remark) == (pytest.approx(0.6), pytest.approx(0.6), "unchanged")
    assert any("shown against “White”" in caution for caution in found.cautions)
    rows_before = {row.group: row for row in load_report(unequal).figures if row.measure == "air" and row.is_overall}
    for label, approved, rows in (("Black", 216, 600), ("Hispanic", 433, 1000)):
        expected = confint_proportions_2indep(approved, rows, 540, 900, compare="ratio", method="score")
        ratio = estimate_in(load_report(new), rows_before[label])
        assert (ratio.low, ratio.high) == pytest.approx(expected, abs=0.002)


def test_a_disparity_is_gone_on_a_new_reference_if_the_ratio_rose(unequal, tmp_path):
    new = decided(tmp_path, ("White", 900, 540), ("Hispanic", 1000, 600), ("Black", 600, 360))
    changes = compare_reports(unequal, new).findings
    assert sorted(about(changes.gone, "disparity")) == ["Black", "Hispanic"]
    assert about(changes.gone, "proxy") == ["zone"]


def test_a_disparity_is_not_looked_for_without_the_better_group(unequal, tmp_path):
    new = decided(tmp_path, ("White", 10, 6), ("Hispanic", 1000, 400), ("Black", 600, 240))
    changes = compare_reports(unequal, new).findings
    assert sorted(about(changes.unexamined, "disparity")) == ["Black", "Hispanic"]


def test_a_ratio_is_not_looked_for_without_a_cut_off(unequal, tmp_path):
    def without_cut_off(report):
        for group in report["review"]["sensitive"]["race"]["groups"]:
            group.update(approved=None, approval_rate=None, adverse_impact_ratio=None)
        report["figures"] = [row for row in report["figures"] if row["measure"] != "air"]

    new = decided(tmp_path, ("White", 1000, 600), ("Black", 600, 360))
    assert "Black" in about(compare_reports(unequal, new).findings.gone, "disparity")
    assert "Black" in about(compare_reports(unequal, edited(new, without_cut_off)).findings.unexamined, "disparity")


def test_a_proxy_whose_auc_was_not_measured_again_is_not_looked_for(unequal):
    def without_auc(report):
        report["review"]["sensitive"]["race"]["columns"]["zone"].update(auc=None, auc_low=None, group=None, proxy=False)
        report["findings"] = [each for each in report["findings"] if each["kind"] != "proxy"]
        report["figures"] = [row for row in report["figures"] if row["column"] != "zone"]

    changes = compare_reports(unequal, edited(unequal, without_auc)).findings
    assert about(changes.unexamined, "proxy") == ["zone"]
    assert not changes.gone


def test_a_reworded_finding_is_the_same_finding(unequal):
    def worded(text):
        return lambda report: report["findings"].append({"kind": "rows", "sensitive": None, "text": text})

    old = edited(unequal, worded("Many rows were lost.")).rename(unequal / "old.json")
    changes = compare_reports(old, edited(unequal, worded("A third of the rows are left out."))).findings
    assert changes.by_heading.keys() == {"Still there"}


@pytest.mark.slow
def test_an_adjusted_gap_is_gone_only_if_it_was_measured_again(tmp_path):
    unequal, equal = (("White", 2000, 1200), ("Black", 1000, 500)), (("White", 2000, 1200), ("Black", 1000, 600))
    old = decided(tmp_path / "old", *unequal, given="income")
    mended = compare_reports(old, decided(tmp_path / "mended", *equal, given="income"))
    assert about(mended.findings.gone, "adjusted") == ["Black"]
    assert mended.old.verdict == "fails"
    uncontrolled = compare_reports(old, decided(tmp_path / "uncontrolled", *unequal))
    assert about(uncontrolled.findings.unexamined, "adjusted") == ["Black"]
    assert not uncontrolled.findings.gone
    assert any("The controls differ" in caution for caution in uncontrolled.cautions)


@pytest.mark.slow
def test_a_finding_that_only_the_form_of_the_controls_clears_is_not_gone(tmp_path):
    def decided_in(form, approved):
        groups = ("White", 2000, 1200), ("Black", 1000, approved)
        return decided(tmp_path / form, *groups, given="income", settings={"parity": {"form": form}})

    found = compare_reports(decided_in("linear", 500), decided_in("flexible", 600))
    assert about(found.findings.went_by_rule, "adjusted") == ["Black"]
    assert not found.findings.gone
    assert next(pair.remark for pair in found.groups if pair.measure == "adjusted odds ratio") == "measured differently"
