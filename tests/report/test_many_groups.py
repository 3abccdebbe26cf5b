"""What the page shows first when there are many groups."""

import pytest
from sklearn.metrics import roc_auc_score

from fairfhe._report import drivers
from fairfhe._report.comparison_record import load_report
from tests.support.decisions import decided, decisions
from tests.support.pages import statuses_in

FAIR = [(f"Fair {number}", 300, 180) for number in range(8)]
BEHIND = [(f"Behind {number}", 200 + number, 80) for number in range(14)]
GROUPS = ("White", 3000, 1800), ("Black", 1500, 630), ("Tiny", 40, 2), *FAIR, *BEHIND


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return decided(tmp_path_factory.mktemp("many"), *GROUPS, zone=2)


def test_the_first_page_has_every_failing_group_and_the_rest_follow(folder):
    first, rest = (folder / "report.html").read_text().split('id="all-standings"')
    assert '"words">Black<' in first
    assert '"words">Fair 0<' not in first
    table, _, named = first.partition("Also failing")
    failing = ["Black", "Tiny", *(label for label, _, _ in BEHIND)]
    assert all(f'"words">{label}<' in table or f"“{label}”" in named.partition("</p>")[0] for label in failing)
    assert f"The whole table follows, with {len(GROUPS) - len(statuses_in(first))} more rows." in first
    assert all(f'"words">{label}<' in rest for label, _, _ in GROUPS)


def test_drivers_are_drawn_for_the_groups_with_most_people_affected(folder):
    report = load_report(folder)
    charted = drivers.charted_groups("race", report.final.sensitive["race"], "high", report.findings)
    assert charted == ["Black", "Behind 13", "Behind 12", "Behind 11"]


def test_a_proxy_chart_shows_the_strength_for_its_own_group(folder):
    found, frame = load_report(folder).final.sensitive["race"], decisions(*GROUPS, zone=2)
    expected = roc_auc_score(frame.race == "Black", frame.zone)
    assert found.columns["zone"].auc_by_group["Black"] == pytest.approx(expected, abs=0.02)
    for group, is_strong in (("Black", True), ("Behind 0", False)):
        plot = drivers.scatter(found, group, 0.8)
        assert (next(dot.x for dot in plot.dots if dot.column == "zone") > plot.limit) == is_strong
