"""The register of accepted findings, and a policy that ignores the reference's being behind."""

import json
from datetime import date

import pandas as pd
import pytest
from pydantic import ValidationError

from fairfhe._records.report import Finding
from fairfhe._report.comparison_record import load_report
from fairfhe._scenario.policy import PolicySettings
from fairfhe._verdict.verdict import apply_register
from tests.support.commands import fairfhe
from tests.support.decisions import decided, decisions

GROUPS = ("White", 1000, 600), ("Black", 600, 252)  # a ratio of 0.7
SIGNED = {"owner": "Model risk", "reason": "Minute <12>", "until": "2027-06-30"}
ENTRY = {"kind": "disparity", "sensitive": "race", "group": "Black", "down_to": 0.65} | SIGNED
SCENARIO = """
[data]
path = "loans.csv"
sensitive = ["race"]
[review]
score = "approved"
[parity]
favourable = "high"
cut_off = 0.5
[policy]
enforce = true
[[policy.accepted]]
kind = "disparity"
sensitive = "race"
group = "Black"
down_to = 0.65
owner = "Model risk"
reason = "Minute <12>"
until = {}
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return load_report(decided(tmp_path_factory.mktemp("unequal"), *GROUPS))


def registered(report, entry, today=date(2027, 6, 30), **changes):
    """The report's one finding, changed so, under a register of one entry; and the notes."""
    (finding,) = report.findings
    scores, policy = {None: report.final.sensitive}, PolicySettings(accepted=[entry])
    (finding,), notes = apply_register([(Finding(**dict(finding) | changes), None)], scores, policy, today)
    return finding, notes


@pytest.mark.slow
def test_an_accepted_finding_is_shown_and_gives_exit_code_5_once_it_expires(tmp_path):
    decisions(*GROUPS).to_csv(tmp_path / "loans.csv", index=False)
    runs = []
    for until in ("2999-01-01", '"2001-01-01"'):
        (tmp_path / "s.toml").write_text(SCENARIO.format(until))
        runs.append(fairfhe("run", "s.toml", "--out", f"out{len(runs)}", cwd=tmp_path))
    held, expired = runs
    assert (held.returncode, expired.returncode) == (0, 5), held.stderr
    assert "expired on 2001-01-01" in expired.stdout
    stored = json.loads((tmp_path / "out0/report.json").read_text())
    assert stored["verdict"] == "fails"
    assert "Accepted: 1 of 1 finding." in stored["verdict_reason"]
    assert stored["findings"][0]["value"] == pytest.approx(0.7)
    shown = "Accepted until 2999-01-01 (Model risk: Minute <12>)."
    assert shown in held.stdout
    assert shown.replace("<12>", "&lt;12&gt;") in (tmp_path / "out0/report.html").read_text()
    assert shown in pd.read_excel(tmp_path / "out0/report.xlsx").to_csv()
    assert load_report(tmp_path / "out0").findings[0].accepted.bound == 0.65


def test_an_entry_holds_to_its_last_day_and_its_bound(report):
    assert registered(report, ENTRY, value=0.65)[0].accepted
    for changes, words in (
        ({"today": date(2027, 7, 1)}, "expired on 2027-06-30"),
        ({"value": 0.649}, "worsened to 0.649"),
        ({"measure": "smd", "value": 0.9}, "needs up_to"),
        ({"value": None}, "needs words"),
    ):
        finding, notes = registered(report, ENTRY, **changes)
        assert not finding.accepted
        assert words in finding.text
        assert not notes
    assert registered(report, ENTRY | {"up_to": 0.5}, measure="smd", value=0.4)[0].accepted
    assert not registered(report, ENTRY | {"up_to": 0.5}, measure="smd", value=0.6)[0].accepted


@pytest.mark.parametrize(
    "other",
    [
        {"segment": "channel=broker"},
        {"against": "Asian"},
        {"group": "black"},
        {"score": "gbm", "against": "White"},
    ],
)
def test_an_entry_accepts_only_the_finding_that_it_names(report, other):
    finding, (note,) = registered(report, ENTRY, **other)
    assert not finding.accepted
    assert "Entry 1 of policy.accepted" in note
    assert registered(report, ENTRY | other, **other)[0].accepted


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (ENTRY | {"down_to": None}, "down_to"),
        (ENTRY | {"owner": " "}, "owner"),
        ({"kind": "rows", "check": "coverage"} | SIGNED, "words"),
    ],
)
def test_an_incomplete_entry_is_refused(entry, message):
    with pytest.raises(ValidationError, match=message):
        PolicySettings(accepted=[entry])


def test_the_register_does_not_go_to_ml(report):
    settings = report.scenario.model_dump() | {"policy": {"accepted": [ENTRY]}, "split": {"key": "id"}}
    scenario = type(report.scenario).model_validate(settings)
    assert "Model risk" in scenario.model_dump_json()
    assert "Model risk" not in scenario.for_ml().model_dump_json()


@pytest.mark.parametrize("counts", [True, False])
def test_the_reference_being_behind_counts_only_if_the_policy_says_so(tmp_path, counts):
    settings = {"policy": {"against_reference": counts, "adjusted_gap": 0.05}}
    found = load_report(
        decided(tmp_path, ("White", 2000, 900), ("Asian", 1000, 750), given="income", settings=settings)
    )
    assert {finding.kind for finding in found.findings} == ({"disparity", "adjusted"} if counts else set())
    assert found.verdict == ("fails" if counts else "meets")
    assert any(row.status == "beyond" and row.group == "White" for row in found.figures) == counts


def test_an_entry_for_a_check_does_not_accept_a_figure_nor_the_other_way_round(report):
    for entry, changes in ((ENTRY | {"check": "adjusted"}, {}), (ENTRY, {"check": "adjusted"})):
        finding, (note,) = registered(report, entry, **changes)
        assert not finding.accepted
        assert "Entry 1 of policy.accepted" in note
    on_check = {"check": "coverage", "kind": "rows", "group": None}
    entry = ENTRY | on_check | {"down_to": None, "words": "approved"}
    assert registered(report, entry, **on_check, value=None, measure=None, against=None)[0].accepted


@pytest.mark.slow
def test_an_open_figure_gives_exit_code_5_until_every_one_is_accepted(tmp_path):
    decisions(("White", 1000, 600), ("Black", 200, 100)).to_csv(tmp_path / "loans.csv", index=False)  # 0.83
    scenario = SCENARIO.format("2999-01-01")
    unjudged = scenario.replace("enforce = true", "enforce = true\nadjusted_gap = 0.1")  # with no controls
    entry = "[[policy.accepted]]" + scenario.partition("[[policy.accepted]]")[2].replace("disparity", "adjusted")
    cases = [
        (scenario.partition("[[policy.accepted]]")[0], 5),
        (scenario, 0),
        (unjudged + entry, 5),
        (unjudged + entry + 'words = "could not be computed"', 0),
    ]
    for number, (text, code) in enumerate(cases):
        (tmp_path / "s.toml").write_text(text)
        done = fairfhe("run", "s.toml", "--out", f"out{number}", cwd=tmp_path)
        assert done.returncode == code, done.stdout + done.stderr
        assert load_report(tmp_path / f"out{number}").verdict == "inconclusive"
