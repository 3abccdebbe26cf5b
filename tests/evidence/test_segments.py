"""Figures by segment, period and cut-off, against Fairlearn and statsmodels, wherever the segment's column lies."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from scipy.stats import fisher_exact
from statsmodels.stats.contingency_tables import StratifiedTable

from bench.segments import applications
from fairfhe import InputError, actors
from fairfhe._records.report import Report
from fairfhe._report.comparison import compare_reports
from fairfhe._report.page import render
from fairfhe._report.standings import unusual_periods
from fairfhe._rows.roles import read_segments
from fairfhe._scenario.data import Data
from fairfhe._tables.files import from_frame
from tests.support.parties import audit, group_of, reviewed, split_audit
from tests.support.tables import counted, divide, loans

TABLE = applications(0, rows=9000, branches=4, planted=0.6).drop(columns="sex")
TABLE["score"] = np.random.default_rng(0).normal(TABLE.approved * 3.0).round(2)
TABLE = TABLE.drop(columns="approved")
SETTINGS = {"segments": {"by": "branch", "period": "quarter"}, "parity": {"favourable": "high", "cut_off": 1.5}}
APPROVED = TABLE.score >= 1.5


@pytest.fixture(scope="module", params=["pooled", "at ML", "at Comp", "encrypted"])
def report(request, tmp_path_factory):
    if request.param == "pooled":
        return reviewed(TABLE, "score", **SETTINGS)
    folder = tmp_path_factory.mktemp("segments")
    divide(
        folder,
        TABLE,
        {"at ML": ["race"], "at Comp": ["race", "branch", "quarter"]}.get(request.param, ["race", "branch"]),
    )
    data, backend = (
        {"target": None, "features": None, "sensitive": "race"},
        "pyfhel" if request.param == "encrypted" else "clear",
    )
    return split_audit(folder, backend, data=data, review={"score": "score"}, **SETTINGS)


def race(report):
    return report["review"]["sensitive"]["race"]


def by_label(holder):
    return {group["group"]: group for group in holder["groups"]}


@pytest.mark.slow
@pytest.mark.parametrize("column", ["branch", "quarter"])
def test_each_segment_has_fairlearn_s_rates(report, column):
    features = {"sensitive_features": TABLE.race, "control_features": TABLE[column].astype(str)}
    rates = MetricFrame(metrics=selection_rate, y_true=APPROVED, y_pred=APPROVED, **features).by_group
    for (level, label), rate in rates.dropna().items():
        group = by_label(race(report)["segments"][column][level])[label]
        assert group["approval_rate"] == pytest.approx(rate, 1e-3)
        assert (group["adverse_impact_ratio"] or 1) == pytest.approx(rate / rates[level, "White"], 1e-3)


@pytest.mark.slow
def test_the_ratio_across_segments_is_mantel_and_haenszel_s(report):
    two = TABLE[TABLE.race != "Hispanic"]
    tables = [pd.crosstab(each.race, each.score < 1.5).to_numpy() for _, each in two.groupby("branch")]
    within = group_of(report, "Black")["within"]
    assert within["branch"]["ratio"] == pytest.approx(StratifiedTable(tables).riskratio_pooled, 1e-3)
    assert within["branch"]["differs_p"] < 1e-4 < 0.01 < within["quarter"]["differs_p"]
    smaller_tail = min(fisher_exact(tables[1], side).pvalue for side in ("less", "greater"))
    assert by_label(race(report)["segments"]["branch"]["1"])["Black"]["parity_p"] == pytest.approx(
        min(1, 2 * smaller_tail), 1e-3
    )


@pytest.mark.slow
def test_only_the_planted_segment_is_raised(report):
    (finding,) = (each for each in report["findings"] if (each.get("segment") or "").startswith("branch="))
    assert (finding["segment"], finding["group"]) == ("branch=0", "Black")
    assert finding["text"].startswith("Where branch is “0”, applicants with race “Black” are approved 0.")


@pytest.mark.slow
def test_the_page_shades_the_finding_and_draws_periods_and_cut_offs(report):
    page = render(Report.model_validate(report))
    assert page.count('<td class="beyond">') == len([each for each in report["findings"] if each.get("segment")])
    assert page.count('<figure class="trend">') == 4
    assert "No quarter differs from the rest" in page


def test_a_period_is_flagged_when_it_moves(review):
    worse = (TABLE.quarter == "Q3 2026") & (TABLE.race == "Hispanic")
    report = review(TABLE.assign(score=TABLE.score - 3 * worse), "score", **SETTINGS)
    flagged = unusual_periods(Report.model_validate(report).review, "quarter")
    assert [(cell.level, cell.group.group) for cell in flagged] == [("Q3 2026", "Hispanic")]
    assert "quarter=Q3 2026" in [each.get("segment") for each in report["findings"]]


@pytest.mark.slow
def test_a_segment_s_finding_is_gone_only_if_that_segment_was_examined_again(tmp_path):
    fair = applications(1, rows=9000, branches=4).rename(columns={"approved": "score"})
    runs = {"old": (TABLE, SETTINGS), "fair": (fair, {"segments": SETTINGS["segments"]}), "whole": (fair, {})}
    for name, (frame, tables) in runs.items():
        actors.review("score", frame, sensitive="race", favourable="high", settings=tables).save(tmp_path / name)
    mended, blind = (compare_reports(tmp_path / "old", tmp_path / name).findings for name in ("fair", "whole"))
    assert "branch=0" in [finding.segment for finding in mended.gone]
    assert "branch=0" in [finding.segment for finding in blind.unexamined]


@pytest.mark.slow
def test_the_default_cut_offs_are_the_deciles(report):
    cut_offs = race(report)["cut_offs"]
    assert [(TABLE.score < each["cut_off"]).mean() for each in cut_offs] == pytest.approx(
        np.arange(1, 10) / 10, abs=0.005
    )
    for each in cut_offs:
        rates, black = (TABLE.score >= each["cut_off"]).groupby(TABLE.race).mean(), by_label(each)["Black"]
        assert black["adverse_impact_ratio"] == pytest.approx(rates.Black / rates.White, 1e-3)
        assert black["shortfall"] == pytest.approx(max(0, rates.White - rates.Black) * black["rows"], 1e-3)


@pytest.mark.parametrize(
    "labels",
    [
        ["Q4 2025", "Q1 2026", "Q2 2026"],
        ["2025Q4", "2026Q1"],
        ["-1", "2", "10", "missing"],
        ["Nov", "Dec"],
        ["December 2025", "April 2026"],
        ["12/31/2025", "1/15/2026", "10/1/2026"],
        ["week 9", "week 10"],
    ],
)
def test_periods_come_in_their_natural_order(labels):
    table = from_frame(pd.DataFrame({"period": [None if each == "missing" else each for each in labels[::-1]]}))
    segments = read_segments(table, "period", Data(path="t", sensitive="race"), np.arange(len(labels)))
    assert list(segments.levels) == labels
    assert list(segments.codes) == list(range(len(labels)))[::-1]


def test_a_shortfall_in_every_segment_is_found_when_the_whole_hides_it(review):
    blocks = [
        ("easy", "White", 400, 0.9),
        ("easy", "Black", 1500, 0.65),
        ("hard", "White", 2000, 0.4),
        ("hard", "Black", 300, 0.28),
    ]
    rows = [(a, b, hit, round(n * (rate if hit else 1 - rate))) for a, b, n, rate in blocks for hit in (0, 1)]
    report = review(counted(["product", "race", "approved"], *rows), "approved", segments={"by": "product"})
    assert group_of(report, "Black")["adverse_impact_ratio"] > 1
    assert "product" in [each.get("segment") for each in report["findings"] if each.get("group") == "Black"]


def test_a_price_is_compared_by_its_means(review):
    rng = np.random.default_rng(0)
    frame = TABLE.assign(score=rng.normal(7 + 0.6 * ((TABLE.race == "Hispanic") & (TABLE.branch == 2))))
    report = review(frame, "score", pricing={}, parity={"favourable": "low"}, segments={"by": "branch"})
    means = frame[frame.branch == 2].groupby("race").score.mean()
    cell = by_label(race(report)["segments"]["branch"]["2"])["Hispanic"]
    assert cell["raw_gap"] == pytest.approx(means.Hispanic - means.White, 1e-3)
    assert "branch=2" in [each.get("segment") for each in report["findings"]]
    assert not race(report)["cut_offs"]


def test_an_audit_has_segments_in_its_test_rows():
    data = {"target": "approved", "positive": "yes", "sensitive": "race", "features": ["income"], "holdout": 0.5}
    final = audit(loans(1200), data=data, segments={"by": "job"})["rounds"][-1]["evaluation"]
    cells = [
        group["rows"] for each in final["sensitive"]["race"]["segments"]["job"].values() for group in each["groups"]
    ]
    assert sum(cells) == final["rows"] == 600


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ({"by": "score"}, "reviewed score"),
        ({"by": "income"}, "more than 200 values"),
        ({"cut_offs": [620]}, "outside the range"),
    ],
)
def test_bad_segments_are_refused(segments, message):
    with pytest.raises(InputError, match=message):
        reviewed(TABLE.assign(income=range(len(TABLE))), "score", segments=segments)
