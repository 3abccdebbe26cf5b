"""`fairfhe compare` tells change from chance, between two results and over more."""

import json

import numpy as np
import pytest
from scipy.stats import norm
from statsmodels.stats.proportion import confint_proportions_2indep

from fairfhe._records.base import Interval
from fairfhe._report.charts import Point, Series, with_flags
from fairfhe._report.comparison import compare_reports
from fairfhe._stats.strata import outliers
from tests.support.commands import fairfhe
from tests.support.decisions import decided

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def quarters(tmp_path_factory):
    """Ratios of 0.82, 0.78, 0.81 and 0.5."""
    folder = tmp_path_factory.mktemp("quarters")
    approved = {"q1": 295, "q2": 281, "q3": 292, "<q4>": 180}
    return [decided(folder / name, ("White", 1000, 600), ("Black", 600, count)) for name, count in approved.items()]


def test_a_finding_that_comes_or_goes_within_chance_is_listed_apart(quarters):
    first, second, third, fourth = quarters
    assert list(compare_reports(first, second).findings.by_heading) == [
        "Raised now, but the figure moved within chance"
    ]
    went = compare_reports(second, third).findings
    assert went.headline == "Findings: 0 new, 0 gone, 0 still there, 1 that came or went within chance."
    assert len(went.went_within_chance) == 1
    assert list(compare_reports(third, fourth).findings.by_heading) == ["New"]


def test_a_finding_that_a_stricter_policy_raises_is_new(quarters, tmp_path):
    strict = decided(tmp_path, ("White", 1000, 600), ("Black", 600, 296), settings={"policy": {"air": 0.9}})
    assert list(compare_reports(quarters[0], strict).findings.by_heading) == ["New"]


def test_a_segments_finding_is_not_the_whole_tables(quarters, tmp_path):
    report = json.loads((quarters[3] / "report.json").read_text())
    report["findings"].append(report["findings"][0] | {"segment": "channel=broker"})
    report["figures"].append(report["figures"][0] | {"segment": "channel=broker"})
    (tmp_path / "report.json").write_text(json.dumps(report))
    changes = compare_reports(quarters[3], tmp_path).findings
    assert [finding.segment for finding in changes.remaining] == [None]
    assert [finding.segment for finding in changes.unknown_before] == ["channel=broker"]


def test_a_trend_flags_only_the_result_that_shifted(quarters, tmp_path):
    done = fairfhe("compare", *quarters, "--out", tmp_path)
    assert "Trend over 4 results: 1 figure outside what chance allows." in done.stdout
    (series,) = json.loads((tmp_path / "compare.json").read_text())["trend"]["series"]
    assert [point["flagged"] for point in series["points"]] == [False, False, False, True]
    assert series["points"][3]["figure"] == pytest.approx(0.5)
    page = (tmp_path / "compare.html").read_text()
    assert page.count('class="ring"') == 1
    assert "<q4>" not in page


def test_an_estimate_is_an_outlier_from_the_normal_tests_critical_value():
    edge = norm.isf(0.005) * np.sqrt(1 + 1 / 3)
    assert outliers(np.array([0, 0, 0, edge * 0.999]), np.ones(4), 0.01) == []
    assert outliers(np.array([0, 0, 0, edge * 1.001]), np.ones(4), 0.01) == [3]
    assert outliers(np.array([0, 0, 0, 100.0]), np.ones(4), 0.01) == [3]


def simulated_flags(rng, last_ratio):
    """The flags of four groups over four quarters. Every ratio is 0.8, but for the third group's last."""
    reference, family = rng.binomial(4000, 0.6, 4), []
    for rows in (60, 200, 600, 2000):
        approved = rng.binomial(rows, 0.6 * np.array([0.8, 0.8, 0.8, last_ratio if rows == 600 else 0.8]))
        lows, highs = confint_proportions_2indep(approved, rows, reference, 4000, compare="ratio", method="log")
        figures = map(Interval, approved / rows / (reference / 4000), lows, highs)
        points = [Point(label="", figure=figure) for figure in figures]
        family.append(Series(title="", points=points, is_ratio_of_counts=True))
    return np.array([[point.flagged for point in series.points] for series in with_flags(family)])


def test_steady_quarters_are_seldom_flagged_and_a_shift_is_found():
    rng = np.random.default_rng(0)
    false_alarms = np.mean([simulated_flags(rng, 0.8).any() for _ in range(1000)])
    found = np.mean([simulated_flags(rng, 0.6)[2, 3] for _ in range(300)])
    print(false_alarms, found)
    assert 0.015 < false_alarms < 0.06
    assert found > 0.9
