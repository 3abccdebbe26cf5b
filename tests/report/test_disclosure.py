"""No output describes fewer than report.min_cell people, by subtraction either."""

import io
import json
from contextlib import redirect_stdout
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors._api import AuditResult
from fairfhe.actors._console import summarise
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe._records.report import Report
from fairfhe._report.comparison import compare_reports
from fairfhe._report.disclosure import screened_disparity, screened_left_out, screened_report, withheld_note
from fairfhe._report.page import render
from fairfhe._report.results import Checkpoint
from fairfhe._report.workbook import workbook
from tests.support.parties import audit, group_of, reviewed, split_audit
from tests.support.tables import counted, divide

pytestmark = pytest.mark.slow

FLOOR = 11
FEATURES = ["race", "sex", "both"]
CROSSED = {"sensitive": FEATURES, "crossed": {"both": ["race", "sex"]}}
WHOLE = {"min_cell": 1}
few = st.integers(0, FLOOR - 1)


def applicants(seed, rare=0, crossed=0, cell=0, branch=0, no_score=0, no_race=0, defaults=0):
    """Each argument is the size of a planted set of people. All other cells are large."""
    rng, rows = np.random.default_rng(seed), 1500

    def people(count, **fixed):
        drawn = {
            "race": rng.choice(["White", "Black", "Asian", "Unknown"], count, p=[0.4, 0.25, 0.2, 0.15]),
            "sex": rng.choice(["Female", "Male"], count),
            "branch": rng.choice(["North", "South", "East"], count),
            "repaid": rng.choice([0, 1], count, p=[0.4, 0.6]),
            "score": rng.uniform(size=count).round(3),
        }
        return pd.DataFrame(drawn | fixed, range(count))

    frame = pd.concat(
        [
            people(rows),
            people(rare, race="Zoroastrian"),
            people(70, race="Pacific", sex="Male", repaid=np.arange(70) >= (defaults or 30)),
            people(crossed, race="Pacific", sex="Female", repaid=np.arange(crossed) % 2),
            people(120, race="White", branch="West"),
            people(cell, race="Black", branch="West"),
            people(branch, branch="Outpost", race="White"),
            people(no_score, race="Asian", sex="Female", score=np.nan),
            people(no_race, race=None),
        ],
        ignore_index=True,
    ).astype({"repaid": int})
    score = (0.8 * frame.score + 0.2 * frame.repaid) * np.where(frame.race == "Black", 0.7, 1)
    return frame.assign(score=score.round(3), income=rng.normal(size=len(frame)).round(2))


def review_of(frame, folder=None, **tables):
    data = CROSSED | {"target": "repaid", "features": ["income"]}
    tables |= {"segments": {"by": "branch"}, "parity": {"favourable": "high", "cut_off": 0.45}}
    if folder is None:
        return reviewed(frame, "score", data=data, **tables)
    divide(folder, frame, ["race", "sex"])
    return split_audit(folder, data=data, review={"score": "score"}, **tables)


def stored(report):
    return Report.model_validate(report).as_dict()


def everything_shown(report):
    """The text of the JSON, the page, the workbook, the terminal and the Python result."""
    typed, terminal = Report.model_validate(report), io.StringIO()
    with redirect_stdout(terminal):
        summarise(typed, Path("out"))
    sheets = pd.read_excel(io.BytesIO(workbook(typed)), sheet_name=None, header=None)
    result = AuditResult(typed.as_dict(), None)
    tables = [*sheets.values(), result.groups, result.columns, result.checks, result.tests, result.candidates]
    texts = [json.dumps(typed.as_dict(), ensure_ascii=False), render(typed), terminal.getvalue()]
    return "\n".join([*texts, *(table.to_csv() for table in tables)]).replace("&amp;", "&")


def has_figures(group):
    return any(
        value not in (None, [], {}) for key, value in group.items() if key not in ("group", "reference", "status")
    )


def published_sets(report, frame):
    """The people behind each figure. Every output is drawn from the report, so it has no others."""
    sets = [np.ones(len(frame), bool)]
    for name, found in report["review"]["sensitive"].items():
        labels = frame[name]
        tables = [(True, found["groups"]), (True, found["against_best"])]
        tables += [(True, each["groups"]) for each in found["cut_offs"]]
        tables += [(frame.branch == level, each["groups"]) for level, each in found["segments"]["branch"].items()]
        for where, groups in tables:
            compares = any(group.get(key) for group in groups for key in ("smd", "raw_gap", "shortfall"))
            for group in groups:
                members = where & (labels == group["group"])
                if has_figures(group) or (group["reference"] and compares):
                    sets.append(members)
                if group.get("false_denial_rate") is not None or group.get("false_approval_rate") is not None:
                    sets += [members & (frame.repaid == 1), members & (frame.repaid == 0)]
        sets += [labels == label for label in found.get("gap", {})]
        if found["unjudged"]:
            sets.append(labels.str.contains("Unknown") | (labels.map(labels.value_counts()) < 30))
    return np.array(sets, float)


def small_sets(frame):
    """Each small cell of each table, and each small pair of cells of one table."""
    for ways in ([], ["race"], ["sex"], ["both"]):
        for more in ([], ["branch"], ["repaid"]):
            cells = frame.groupby(ways + more).indices if ways + more else {}
            small = {key: rows for key, rows in cells.items() if len(rows) < FLOOR}
            for keys in (*combinations(small, 1), *combinations(small, 2)):
                if len(rows := np.concatenate([small[key] for key in keys])) < FLOOR:
                    yield keys, np.isin(np.arange(len(frame)), rows)


def solvable(report, frame):
    """The small sets whose results are a sum of multiples of published ones."""
    used = frame.dropna(subset=["race", "score"]).reset_index(drop=True)
    used["both"] = used.race + " & " + used.sex
    if 0 < (used.race == "Zoroastrian").sum() < FLOOR and "Zoroastrian" not in str(report["review"]):
        joined = group_of(report, "Unknown")["rows"] == used.race.isin(["Unknown", "Zoroastrian"]).sum()
        used["race"] = used.race.replace("Zoroastrian", "Unknown") if joined else used.race
    _, strengths, directions = np.linalg.svd(published_sets(report, used), full_matrices=False)
    span = directions[strengths > 1e-8]
    return [keys for keys, members in small_sets(used) if abs(np.sum((span @ members) ** 2) - members.sum()) < 1e-6]


def telling_losses(report):
    """The counts of rows left out that say who a few lost rows are, or what became of them."""
    left_out, telling = report["left_out"], []
    for name, losses in left_out["by_group"].items():
        shown = [loss["lost"] for loss in losses if loss["lost"] is not None]
        if shown and any(0 < lost < FLOOR for lost in (*shown, report["rows"]["dropped"] - sum(shown))):
            telling.append(name)
    for name in ("by_outcome", "by_decision"):
        if 0 < sum(loss["lost"] or 0 for loss in left_out[name] if loss["label"] != "missing") < FLOOR:
            telling.append(name)
    return telling


def figures_of(report):
    """Each group's own figures, in each table."""
    figures = {}
    for name, found in report["review"]["sensitive"].items():
        tables = {None: found["groups"]} | {
            level: each["groups"] for level, each in found["segments"]["branch"].items()
        }
        for level, groups in tables.items():
            for group in filter(has_figures, groups):
                for key in group.keys() - {"within", "differs_p", "withheld", "status", "calibration_curve"}:
                    if group[key] is not None:
                        figures[name, level, group["group"], key] = group[key]
    return figures


def subjects(report):
    return [(each["kind"], each["sensitive"], each.get("group"), each.get("segment")) for each in report["findings"]]


@pytest.mark.parametrize("where", ["pooled", "split"])
@settings(max_examples=8)
@given(seed=st.integers(0, 99), planted=st.tuples(*[few] * 7))
def test_no_planted_set_can_be_solved_for(tmp_path_factory, where, seed, planted):
    frame = applicants(seed, *planted)
    report = review_of(frame, tmp_path_factory.mktemp("split") if where == "split" else None)
    assert solvable(report, frame) == []
    assert telling_losses(report) == []
    shown = everything_shown(report)
    assert not [label for label in ("Zoroastrian", "Outpost", "Pacific & Female") if label in shown]


@settings(max_examples=4)
@given(seed=st.integers(0, 99), planted=st.tuples(*[few] * 6))
def test_withholding_changes_no_verdict_and_no_shown_figure(seed, planted):
    frame = applicants(seed, 0, *planted)
    report, whole = review_of(frame), review_of(frame, report=WHOLE)
    assert (report["verdict"], report["verdict_reason"]) == (whole["verdict"], whole["verdict_reason"])
    assert subjects(report) == subjects(whole)
    assert figures_of(report).items() <= figures_of(whole).items()
    assert group_of(report, "Black")["adverse_impact_ratio"] < 0.8


def test_the_whole_figures_do_give_the_planted_sets_away():
    frame = applicants(0, rare=1, crossed=2, cell=3, branch=4, no_score=1, no_race=1, defaults=2)
    whole = review_of(frame, report=WHOLE)
    planted = {("Zoroastrian",), ("Pacific & Female",), (("Black", "West"),), ("Outpost",), (("Pacific", 0),)}
    assert planted <= set(solvable(whole, frame))
    assert telling_losses(whole) == [*FEATURES, "by_outcome", "by_decision"]
    assert "Zoroastrian" in everything_shown(whole)


def test_a_table_of_large_cells_is_left_as_it_is():
    frame = counted(["race", "approved"], ("White", 1, 300), ("White", 0, 1), ("Black", 0, 29))
    whole = Report.model_validate(reviewed(frame, "approved", report=WHOLE)).model_copy(update={"min_cell": FLOOR})
    assert screened_report(whole).as_dict() == whole.as_dict()


def in_branches(**tables):
    """Three Asian applicants in one branch can be covered only by a cell with a finding, or by its reference."""
    cells = [("a", "White", 400, 320), ("a", "Black", 337, 151), ("a", "Asian", 3, 1)]
    cells += [("b", "White", 3000, 2400), ("b", "Black", 3000, 2400), ("b", "Asian", 200, 160)]
    blocks = [(*who, decision, n) for *who, rows, good in cells for decision, n in ((1, good), (0, rows - good))]
    return reviewed(counted(["branch", "race", "approved"], *blocks), "approved", segments={"by": "branch"}, **tables)


def test_a_finding_whose_cell_is_withheld_is_stated_in_round_figures():
    report = in_branches()
    (finding,) = (each for each in report["findings"] if each.get("segment") == "branch=a")
    assert (report["verdict"], finding["group"], finding["value"]) == ("fails", "Black", 0.56)
    assert "“Black” are approved about 0.56 times as often as “White”" in finding["text"]
    cells = report["review"]["sensitive"]["race"]["segments"]["branch"]["a"]["groups"]
    assert {cell["group"]: cell["rows"] for cell in cells} == {"Asian": None, "Black": None, "White": 400}
    assert withheld_note(FLOOR) in report["notes"]


def test_the_register_judges_the_whole_figure_and_does_not_quote_it():
    entry = {"kind": "disparity", "sensitive": "race", "group": "Black", "segment": "branch=a", "down_to": 0.5602}
    entry |= {"owner": "Risk", "reason": "Known", "until": "2999-01-01"}
    (finding,) = in_branches(policy={"accepted": [entry]})["findings"]
    assert finding["text"].endswith("it has worsened beyond the accepted 0.5602.")
    assert not finding.get("accepted")


def test_a_comparison_calls_no_withheld_figure_a_change(tmp_path):
    frame = applicants(0, crossed=3)
    for name, report in (("old", review_of(frame, report=WHOLE)), ("new", review_of(frame))):
        (tmp_path / f"{name}.json").write_text(json.dumps(stored(report)))
    comparison = compare_reports(tmp_path / "old.json", tmp_path / "new.json")
    assert not comparison.findings.new
    assert not comparison.findings.gone
    assert {pair.remark for pair in comparison.groups if pair.name == "Pacific & Male"} == {"withheld in one run"}


def test_a_warning_of_uneven_losses_quotes_no_small_count():
    frame = counted(["race", "approved"], ("White", 1, 500), ("White", 0, 500), ("Black", 1, 33), ("Black", None, 7))
    whole, report = reviewed(frame, "approved", report=WHOLE), reviewed(frame, "approved")
    assert "% of Black" in everything_shown(whole)
    assert "% of Black" not in everything_shown(report)
    assert report["left_out"]["warnings"] == ["Rows were lost unevenly by race. The counts are withheld."]
    assert subjects(report) == subjects(whole)
    typed = Report.model_validate(whole)
    screened = screened_left_out(typed.left_out, typed.scenario.data, FLOOR).as_dict()
    assert report["left_out"] == screened | {"by_decision": []}  # under a floor, 7 rows' decision is not even summed


def test_a_score_test_withholds_a_small_group_and_one_more():
    found = Report.model_validate(review_of(applicants(0, rare=2), report=WHOLE)).review.sensitive["race"]
    shown = screened_disparity(found, FLOOR)
    assert [group.group for group in shown.groups if group.rows is None] == ["Unknown"]
    assert "Zoroastrian" not in shown.model_dump_json()


def test_accuracy_is_rounded_where_it_would_give_a_dropped_row_away():
    frame = applicants(0, no_race=1)
    report, whole = review_of(frame), review_of(frame, report=WHOLE)
    assert report["review"]["accuracy"] == round(whole["review"]["accuracy"], 2) != whole["review"]["accuracy"]


def test_a_calibration_curve_leaves_no_few_rows_over():
    report = review_of(applicants(3))
    groups = [group for found in report["review"]["sensitive"].values() for group in found["groups"]]
    curves = {group["known_outcomes"] - sum(point["rows"] for point in group["calibration_curve"]) for group in groups}
    assert any(group["calibration_curve"] for group in groups)
    assert not curves & set(range(1, FLOOR))


@pytest.mark.parametrize("race", ["Pacific", "Aleut"])  # the first label is the baseline of the coefficients
def test_an_audit_its_search_and_its_checkpoint_name_no_small_group(tmp_path, race):
    frame = applicants(0, crossed=3).replace("Pacific", race)
    data = CROSSED | {"target": "repaid", "features": ["income", "score"]}
    tables = {"data": data, "model": {"kind": "logistic"}, "search": {"methods": ["drop"]}}
    tables["audit"] = {"keep": {"score": "It is the bureau's."}}
    report, whole = audit(frame, **tables), Report.model_validate(audit(frame, report=WHOLE, **tables))
    assert f"{race} & Female" not in everything_shown(report)
    terms = report["rounds"][-1]["tests"]["both"]["coef"]
    assert f"both={race} & Male" not in terms
    assert ("intercept" in terms) == ("both=White & Male" in terms) == (race == "Pacific")
    checkpoint = Checkpoint(tmp_path, whole.scenario, {}, FLOOR, whole.left_out)
    checkpoint.save(whole.rounds)
    assert f"{race} & Female" not in (tmp_path / "checkpoint.json").read_text()
    resumed = checkpoint.load()
    assert [record.flagged for record in resumed] == [record.flagged for record in whole.rounds]
    checkpoint.save(resumed)
    assert checkpoint.load() == resumed
