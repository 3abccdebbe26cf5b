"""The files that the release wrote open, resume and compare, although the rule and the defaults have changed since."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.stored import opened

STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def among_the_stored_files(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def fairfhe(line, exit_code=0):
    command = [sys.executable, "-m", "fairfhe.actors", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == exit_code and "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def read(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize(
    ("name", "verdict"), [("fails", "fails"), ("meets", "meets"), ("price", "inconclusive"), ("audit", "fails")]
)
def test_a_stored_report_opens_whole(name, verdict):
    report = read(f"{name}/report.json")
    result = opened(Path(name))
    assert result.verdict == verdict
    assert list(result.findings.text) == [finding["text"] for finding in report["findings"]]
    assert list(result.checks.name) == [check["name"] for check in report["checks"]]
    result.save("again")
    assert read("again/report.json") == report
    assert Path("again/report.html").stat().st_size and Path("again/report.xlsx").stat().st_size


def test_a_checkpoint_resumes_unless_the_user_changed_a_setting():
    assert "policy.air" in fairfhe("run audit.toml --out unfinished --resume --set policy.air=0.9", 2)
    fairfhe("run audit.toml --out unfinished --resume --workers 1")
    assert read("unfinished/report.json")["cost"]["resumed_rounds"] == 1
    assert read("unfinished/model.json")["coef"] == pytest.approx(read("audit/model.json")["coef"], abs=1e-4)


def test_each_entry_of_a_register_matches_or_is_said_not_to():
    fairfhe("run fails.toml --out again --set policy.enforce=true", 5)
    report = read("again/report.json")
    assert [each["accepted"]["reason"] for each in report["findings"] if each.get("accepted")] == ["Minute 12"]
    assert [note[:7] for note in report["notes"] if "policy.accepted" in note] == ["Entry 2", "Entry 3"]


@pytest.mark.parametrize("name", ["fails", "price"])
def test_the_same_loans_under_todays_defaults_show_no_change_in_the_lender(name):
    fairfhe(f"run {name}.toml --out again")
    assert "The form of the controls was linear, and is flexible" in fairfhe(f"compare {name} again --out changes")
    found = read("changes/compare.json")
    assert not found["findings"]["new"] and not found["findings"]["gone"]
    assert {pair["remark"] for pair in found["groups"]} <= {"unchanged", "measured differently", ""}
    assert found.keys() >= read("compared/compare.json").keys()
