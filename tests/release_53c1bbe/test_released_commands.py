"""Each command, on the files that the release read and wrote."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import tomli

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "stored"
COMMAND = [sys.executable, "-m", "fairfhe.actors"]
# These fields must be there, but their values differ from run to run, were wrong, or may improve.
NOT_PINNED = {"created", "cost", "versions", "parameters", "parity_test", "notes", "warnings", "refresh_budget"}
NOT_PINNED |= {"adverse_impact_ratio_low", "adverse_impact_ratio_high", "checked"}


@pytest.fixture(autouse=True)
def among_the_stored_files(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def fairfhe(line, exit_code=0):
    done = subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, timeout=300)
    assert done.returncode == exit_code and "Traceback" not in done.stderr, done.stderr
    return done.stdout


def read(path):
    return json.loads(Path(path).read_text())


def assert_holds(found, released, where="", pinned=True):
    """Every released field is still there, with its value. New fields may stand beside them."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in found, f"{where}.{key}"
            if key != "versions":
                assert_holds(found[key], value, f"{where}.{key}", pinned and key not in NOT_PINNED)
    elif not pinned:
        return
    elif isinstance(released, list):
        assert len(found) == len(released), where
        for one, other in zip(found, released, strict=True):
            assert_holds(one, other, where)
    elif isinstance(released, float):
        assert found == pytest.approx(released, rel=2e-3, abs=1e-6), where
    else:
        assert found == released, where


@pytest.mark.parametrize(("scenario", "results"), [("loans.toml", "pooled"), ("split.toml", "split")])
def test_a_scenario_gives_its_report_and_model(scenario, results):
    fairfhe(f"run {scenario} --out again --workers 1 --memory 1")
    assert_holds(read("again/report.json"), read(f"{results}/report.json"))
    assert_holds(read("again/model.json"), read(f"{results}/model.json") | {"format": 2})
    assert Path("again/report.html").stat().st_size


@pytest.mark.parametrize(("scenario", "results"), [("loans.toml", "pooled"), ("split.toml", "split")])
def test_a_checkpoint_resumes(scenario, results):
    Path("unfinished").mkdir()
    shutil.copy(f"{results}/checkpoint.json", "unfinished")
    fairfhe(f"run {scenario} --out unfinished --resume")
    report = read("unfinished/report.json")
    assert report["cost"]["resumed_rounds"] == 1
    assert_holds(report["rounds"], read(f"{results}/report.json")["rounds"])


@pytest.mark.parametrize(
    ("learner", "kind", "has_jobs"), [("WithoutJobs", "linear", False), ("Delegating", "logistic", True)]
)
def test_a_learner(learner, kind, has_jobs):
    mode = f"--set crypto.backend=clear --set crypto.refresh=interactive --set crypto.solve=ml --set model.kind={kind}"
    fairfhe(f"run loans.toml --learner learner.py:{learner} {mode} --set data.sensitive=sex --set parity.cuts.age=")
    assert ("job=clerk" in read("audits/loans-1/model.json")["coef"]) == has_jobs


def test_key_pairs_link_two_hosts():
    for name in ("ml", "comp"):
        Path(f"keys/{name}.key_secret").chmod(0o600)
    serve = "ml --listen tcp://127.0.0.1:* --key keys/ml.key_secret --allow keys/comp.key --data loans.csv"
    options = "--backend clear --workers 1 --memory 1 --timeout 60"
    with subprocess.Popen([*COMMAND, *serve.split(), *options.split()], stderr=subprocess.PIPE, text=True) as ml:
        try:
            endpoint = next(line for line in ml.stderr if "Waiting" in line).split()[-1]
            keys = "--key keys/comp.key_secret --server-key keys/ml.key"
            fairfhe(f"comp split.toml --connect {endpoint} {keys} --out linked --timeout 60")
            fairfhe(f"comp loans.toml --connect {endpoint} {keys} --out unserved", exit_code=4)
        finally:
            ml.kill()
    assert_holds(read("linked/report.json")["rounds"], read("split/report.json")["rounds"])
    fairfhe("keys new")
    assert Path("new.key").exists() and Path("new.key_secret").exists()


def test_init_and_a_dry_run():
    fairfhe("init loans.csv --target approved --sensitive age --out draft.toml")
    data = tomli.loads(Path("draft.toml").read_text())["data"]
    assert (data["target"], data["positive"], data["sensitive"]) == ("approved", "yes", ["age"])
    assert "400" in fairfhe("run draft.toml --dry-run")
    assert not Path("audits").exists()


def test_exit_codes():
    fairfhe("run loans.toml --set data.target=absent", exit_code=2)
    fairfhe("run loans.toml --out pooled", exit_code=2)
    only_a_proxy = "--set data.features=tenure --set audit.keep.income= --set crypto.backend=clear"
    fairfhe(f"run loans.toml --out none {only_a_proxy}", exit_code=3)
    assert read("none/report.json")["status"] == "no-features"


def test_a_model_scores():
    released = pd.read_csv("scores.csv")
    found = pd.read_csv(io.StringIO(fairfhe("score pooled/model.json loans.csv --id id --reasons 4")))
    pd.testing.assert_frame_equal(found[released.columns].head(20), released, check_dtype=False)


def test_parity():
    question = "parity loans.csv --score risk --given income --json --missing ? --seed 0"
    figures = "--favourable high --cut-off 0 --outcome repaid=1 --reference M"
    assert_holds(json.loads(fairfhe(f"{question} --sensitive sex --test kci {figures}")), read("parity.json"))
    found = json.loads(fairfhe(f"{question} --sensitive age --at 62 --sweep 40 --test rcot"))
    assert found["p_value"] < 1e-6 and found["sweep"][0]["threshold"] == 40 and "62 and over" in found["cut"]
    found = json.loads(fairfhe("parity loans.csv --score risk --sensitive age --ml-data loans.csv --key id --json"))
    assert found["p_value"] < 1e-6 and found["statistic"] > 0 and found["rows"] == 400


@pytest.mark.parametrize("method", ["markov", "gaussian", "cross-subsidy"])
def test_a_repair_applies(method):
    fairfhe(f"repair apply {method}.json loans.csv --out out.csv --seed 1")
    assert list(pd.read_csv("out.csv").repaired.head(20)) == pytest.approx(list(pd.read_csv("repaired.csv")[method]))


def test_a_repair_is_fitted():
    columns = "--score risk --sensitive sex --given repaid"
    summary = json.loads(fairfhe(f"repair fit loans.csv --method gaussian {columns} --out new.json --held-out 0.25"))
    assert summary["held_out_rows"] == 100 and summary["held_out"].keys() >= {"cost", "gap_before", "gap_after"}
    assert_holds(read("new.json"), read("gaussian.json"))
