"""The files that the release wrote open, resume and compare, although the rule and the defaults have changed since."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tests.support.commands import COMMAND, Running
from tests.support.stored import assert_saved_whole, opened

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def among_the_stored_files(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def fairfhe(line, exit_code=0):
    done = subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, timeout=300)
    assert done.returncode == exit_code and "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def read(path):
    return json.loads(Path(path).read_text())


VERDICTS = {"meets": "meets", "binned": "meets", "price": "inconclusive"}
VERDICTS |= dict.fromkeys(["fails", "audit", "dealers", "files", "drop", "correct", "retrain"], "fails")
VERDICTS |= dict.fromkeys(["known", "outside"], "fails")


@pytest.mark.parametrize(("name", "verdict"), VERDICTS.items())
def test_a_stored_report_opens_whole(name, verdict):
    report = read(f"{name}/report.json")
    result = opened(Path(name))
    assert result.verdict == verdict
    assert list(result.findings.text) == [finding["text"] for finding in report["findings"]]
    assert list(result.checks.name) == [check["name"] for check in report["checks"]]
    result.save("again")
    assert_saved_whole(Path("again"), report)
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


@pytest.mark.parametrize(
    "model",
    [
        "binned/model.json",
        "drop/alternatives/02-scorecard-without-zone.json",
        "correct/alternatives/03-corrected-by-0-3.json",
    ],
)
def test_a_stored_model_or_correction_scores(model):
    fairfhe(f"score {model} new.csv --id id --out again.csv")
    released = pd.read_csv(Path(Path(model).parts[0], "scores.csv"))
    pd.testing.assert_frame_equal(pd.read_csv("again.csv")[released.columns], released)


def test_a_stored_repair_applies():
    fairfhe("repair apply markov.json new.csv --out again.csv --seed 1")
    assert list(pd.read_csv("again.csv").repaired) == list(pd.read_csv("repaired.csv").repaired)


def test_a_stored_recipe_is_the_one_that_its_report_names_and_trains():
    result, loans = opened(Path("retrain")), pd.read_csv("loans.csv")
    best = result.candidates.set_index("name").loc[result.report["search"]["recommended"]]
    recipe = read(Path("retrain", best["model"]))
    model = LogisticRegression(C=recipe["estimator"]["parameters"]["C"]).fit(loans[recipe["columns"]], loans.repaid)
    assert roc_auc_score(loans.repaid, model.decision_function(loans[recipe["columns"]])) == pytest.approx(
        best.auc, abs=0.01
    )


def test_a_stored_draft_runs():
    assert "1,200" in fairfhe("run draft.toml --dry-run")


def test_stored_keys_policy_ledger_and_randomised_copy_are_served():
    """The policy allows two audits, and the ledger holds one. Nobody is drawn again, so the figures are the same."""
    for name in ("lender.key_secret", "auditor.key_secret", "ml.randomised"):
        Path(name).chmod(0o600)
    serve = (
        "ml --listen tcp://127.0.0.1:* --key lender.key_secret --allow auditor.key --data ml.csv --policy policy.toml"
    )
    with Running(*COMMAND, *serve.split(), "--backend", "clear", "--workers", "1") as ml:
        endpoint = ml.wait_for("Waiting").split()[-1]
        comp = f"comp outside.toml --connect {endpoint} --key auditor.key_secret --server-key lender.key"
        fairfhe(f"{comp} --out second")
        assert "budget" in fairfhe(f"{comp} --set data.features=zone --out third", 2)
    report, released = read("second/report.json"), read("outside/report.json")
    for key in ("epsilon", "protected_columns"):
        assert report["protections"][key] == released["protections"][key]
    assert report["protections"]["policy"]["used"] == 2
    rates, before = (opened(Path(name)).groups.set_index("group").approval_rate for name in ("second", "outside"))
    assert rates.to_dict() == pytest.approx(before.to_dict(), abs=1e-4)
    assert read("ledger.jsonl.copy") == read(STORED / "ledger.jsonl.copy")
