"""The redlining screen, on made-up applications in the public layout."""

import io
import json

import openpyxl
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import confint_proportions_2indep

from bench.redlining import AREA, LENDER, SHARE, applications, screened
from fairfhe._errors import InputError
from fairfhe._records.report import Report
from fairfhe._report.comparison import compare_reports
from fairfhe._report.page import render
from fairfhe._report.workbook import workbook
from tests.support.parties import reviewed


def table(**areas):
    """Each area has (in such tracts, all) for the lender and then for the others. Every application is a loan."""
    rows = [
        (f"other {number}" if number else LENDER, area, 1, 80.0 if row < hits else 20.0)
        for area, lenders in areas.items()
        for number, (hits, total) in enumerate(lenders)
        for row in range(total)
    ]
    return pd.DataFrame(rows, columns=["lei", AREA, "action_taken", SHARE])


SHORT = [(40, 400), (120, 400), (150, 500), (90, 300)]
LEVEL = [(600, 2000), (600, 2000), (610, 2000)]


def test_the_figures_are_those_of_scipy_and_statsmodels():
    frame = applications(1, planted=0.5)
    screen = screened(frame).redlining
    frame = frame[frame.action_taken <= 5]
    for kind, rows in (("applications", frame), ("loans", frame[frame.action_taken == 1])):
        tables = []
        for area in screen.areas:
            volumes = frame[frame[AREA] == area.area].lei.value_counts()
            peers = volumes[volumes.between(volumes[LENDER] / 2, volumes[LENDER] * 2)].index.drop(LENDER)
            own, others = (
                rows[(rows[AREA] == area.area) & rows.lei.isin(who)][SHARE] > 50 for who in ([LENDER], peers)
            )
            tables.append([[own.sum(), (~own).sum()], [others.sum(), (~others).sum()]])
            counts, found = (own.sum(), len(own), others.sum(), len(others)), area.comparisons[kind]
            bounds = confint_proportions_2indep(*counts, method="score", compare="ratio", correction=False)
            assert (found.lender.share, found.peers.share) == pytest.approx((own.mean(), others.mean()))
            assert found.ratio.value == pytest.approx(own.mean() / others.mean())
            assert (found.ratio.low, found.ratio.high) == pytest.approx(bounds, rel=1e-5)
            assert found.p == pytest.approx(fisher_exact(tables[-1]).pvalue)
            assert found.shortfall == pytest.approx(max(0, len(own) * others.mean() - own.sum()))
        across, theirs = screen.across.comparisons[kind], StratifiedTable(tables)
        assert across.ratio.value == pytest.approx(theirs.riskratio_pooled)
        assert across.p == pytest.approx(theirs.test_null_odds().pvalue, abs=1e-12)


def test_a_lender_that_stays_away_is_found_and_can_be_accepted():
    frame = table(north=[(0, 400), *SHORT[1:]])
    report = screened(frame)
    (finding,) = report.findings
    assert (report.verdict, finding.kind, finding.segment, finding.value) == ("fails", "redlining", f"{AREA}=north", 0)
    assert "Possible redlining. In area “north”, 0.0% of the lender's 400 applications" in finding.text
    assert "about 120 applications short" in finding.text
    entry = {"kind": "redlining", "sensitive": "tracts", "group": "majority-minority", "segment": finding.segment}
    entry |= {"down_to": 0, "owner": "Board", "reason": "A branch is opening", "until": "2999-01-01"}
    assert report.unaccepted
    assert not screened(frame, policy={"accepted": [entry]}).unaccepted


def test_the_significance_is_shared_among_the_areas():
    north = [(90, 400), (120, 400), (150, 500), (90, 300)]  # p = 0.004
    assert screened(table(north=north)).verdict == "fails"
    assert screened(table(north=north), policy={"significance": 0.005}).verdict == "inconclusive"
    assert not screened(table(north=north, **dict.fromkeys("abcdefgh", SHORT[1:]))).findings


def test_a_lender_within_its_peers_own_spread_is_open():
    report = screened(table(north=[(200, 1000), *((hits, 1000) for hits in (150, 220, 300, 380, 450))]))
    assert report.figures[0].p < 1e-9
    assert (report.verdict, report.figures[0].reason) == ("inconclusive", "peers differ")


def test_areas_that_cannot_tell_are_named_and_let_a_large_lender_pass():
    areas = {"tiny": [(1, 3), (2, 4)], "small": [(3, 20), (9, 30)], "white": [(0, 50), (0, 50)]}
    report = screened(table(city=LEVEL, alone=[(5, 50), (100, 500)], **areas))
    assert report.verdict == "meets"
    reasons = {area.area: area.applications.unjudged for area in report.redlining.areas}
    assert reasons == {"city": None, "small": None, "tiny": "few rows", "white": "no such tracts", "alone": "no peers"}
    assert "Not judged, since the lender has no peers: alone." in render(report)
    assert screened(table(alone=[(5, 50), (100, 500)])).verdict == "inconclusive"


def test_listed_peers_replace_the_rule_and_a_small_one_does_not_follow_by_subtraction():
    frame = table(north=[(40, 400), (1, 3), (10, 30), (900, 3000), (0, 400)])
    found = screened(frame, redlining={"peers": ["other 1", "Other 2", "other 3"]}).redlining.areas[0].applications
    assert (found.peers.total, list(found.each_peer)) == (3033, ["other 3"])


def test_filters_apply_and_empty_cells_are_counted():
    frame = table(north=SHORT, south=LEVEL).assign(amount=100)
    frame.loc[:4, SHARE], frame.loc[5:6, AREA], frame.loc[7:9, "amount"] = None, "NA", 900
    report = screened(frame, data={"only": {AREA: ["north", "NA"]}, "range": {"amount": {"below": 500}}})
    assert [area.applications.lender.total for area in report.redlining.areas] == [390]
    assert list(report.redlining.left_out.values()) == [6000, 3, 2, 5]
    assert f"Left out because {SHARE} is empty: 5 rows, of which the lender has 5." in report.notes


def test_shares_may_be_fractions_but_not_both():
    frame = table(north=SHORT)
    fractions = frame.assign(**{SHARE: frame[SHARE] / 100})
    assert screened(fractions).figures == screened(frame).figures
    with pytest.raises(InputError, match="may mix per cents with fractions"):
        screened(pd.concat([frame, fractions], ignore_index=True))
    with pytest.raises(InputError, match="from 0 to 1, and it has 80"):
        screened(frame, redlining={"unit": "fraction"})
    with pytest.raises(InputError, match="Did you mean 'other 1'"):
        screened(frame, redlining={"peers": ["othr 1"]})


def test_the_page_and_the_workbook_show_each_peer_as_text():
    report = screened(table(north=SHORT).replace("other 1", "<b>=1"))
    assert "<title>&lt;b&gt;=1: 30.0%</title>" in render(report)
    sheet = openpyxl.load_workbook(io.BytesIO(workbook(report)))["Peers"]
    assert ("north", "applications", "<b>=1", 400, 120, 0.3) in sheet.iter_rows(values_only=True)


def test_two_screens_can_be_compared(tmp_path):
    paths = [tmp_path / "old.json", tmp_path / "new.json"]
    for path, lenders in zip(paths, (LEVEL, SHORT), strict=True):
        report = screened(table(north=lenders)).model_copy(update={"data": {"sha256": path.name}})
        assert Report.model_validate(report.as_dict()).redlining == report.redlining
        path.write_text(json.dumps(report.as_dict()))
    comparison = compare_reports(*paths)
    assert [each.kind for each in comparison.findings.new] == ["redlining"]
    assert [each.worsened for each in comparison.groups] == [True, True]
    assert not comparison.cautions


@pytest.mark.parametrize(
    ("name", "low", "high", "reference"),
    [
        (SHARE, [10.5, 20.5], [70.5, 80.5, 90.5], "under 70.5"),
        ("minority_share", [0.1, 0.2], [0.7, 0.8, 0.9], "everyone else"),
        ("majority_minority_tract", ["No"], ["Yes", "Yes"], "No"),
    ],
)
def test_minority_tracts_are_not_a_reviews_reference(name, low, high, reference):
    frame = pd.DataFrame({name: (low + high) * 100}).assign(score=lambda rows: rows.index % 7)
    groups = reviewed(frame, "score", name)["review"]["sensitive"][name]["groups"]
    assert [group["group"] for group in groups if group["reference"]] == [reference]
