"""`fairfhe run`, through the two real processes."""

import json
import signal
import subprocess
import sys
import tempfile
from functools import partial
from importlib import metadata
from pathlib import Path

import pandas as pd
import psutil
import pytest
from fairfhe.actors._claim import claim, claim_default

from fairfhe import InputError
from fairfhe._scenario.loading import bundled
from tests.support.commands import COMMAND, fairfhe, run_audit, sets
from tests.support.paths import REFERENCE
from tests.support.reference import assert_equals_reference, assert_equals_statsmodels
from tests.support.tables import loans, write_scenario

QUICK = sets("crypto.refresh=none", "crypto.solve=comp")


@pytest.mark.slow
@pytest.mark.parametrize("settings", [QUICK, []], ids=["at-comp", "at-ml"])
def test_adult_reproduces_the_paper(tmp_path, settings):
    report = run_audit("adult-linear", tmp_path, *settings)
    assert_equals_reference(report, "adult-linear")
    first = report["rounds"][0]
    for row in pd.read_csv(REFERENCE / "paper-table-2.csv").itertuples():
        assert round(first["model"]["coef"][row.term], 4) == row.coef_without_age
        assert round(first["tests"]["age"]["coef"][row.term], 4) == row.coef_with_age
    assert [round(first["tests"]["age"]["wald"][term], 2) for term in first["flagged"]] == [11.79, 4.35]
    assert report["rows"] == {"read": 32561, "used": 30162, "dropped": 2399}
    assert report["rounds"][-1]["evaluation"]["accuracy"] == pytest.approx(0.83, abs=0.005)
    assert (report["crypto"]["backend"], report["crypto"]["security_bits"]) == ("pyfhel", 128)
    assert report["crypto"]["refreshes"] or report["cost"]["bytes_to_ml"] < 400e6
    model = json.loads((tmp_path / "model.json").read_text())
    assert model["terms"]["marital-status=Unmarried"]["levels"] == [
        "Divorced",
        "Never-married",
        "Separated",
        "Widowed",
    ]
    assert "age" not in model["columns"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_german_equals_statsmodels(tmp_path, kind):
    frame = pd.read_csv(bundled()["german-linear"].with_name("german.csv.gz"))
    assert_equals_statsmodels(run_audit(f"german-{kind}", tmp_path), frame, frame.credit == "good", kind)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "workers", "intercept"), [(30, 2, "true"), (4097, 1, "false"), (9000, 3, "true")])
def test_awkward_units_equal_statsmodels(tmp_path, rows, workers, intercept):
    frame = loans(rows, proxy=1)
    frame["income"] *= 1e9
    options = sets("data.sensitive=age,race", f"model.intercept={intercept}", "audit.alpha=1e-300")
    options += sets("report.min_cell=1")  # the reference has a term for each job, and 30 rows make them rare
    report = run_audit(write_scenario(tmp_path, frame), tmp_path / "out", "--workers", workers, *options, *QUICK)
    assert_equals_statsmodels(report, frame, frame.y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["adult-liner"], "Did you mean 'adult-linear'"),
        (["german-linear", *sets("data.path=absent.csv")], "absent.csv cannot be read"),
        (["german-linear", *sets("data.target=credt")], "no column 'credt'"),
        (["german-linear", *sets("audit.alpah=0.1")], "unknown key 'alpah'. Did you mean 'alpha'"),
        (["german-linear", *sets("audit.alpha=5")], "audit.alpha"),
        (["german-linear", *sets("model.kind=logistic")], "more multiplications in a row"),
    ],
)
def test_bad_input_gets_one_message_before_any_encryption(command, capfd, tmp_path, arguments, message):
    assert command("run", *arguments) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_an_earlier_run_is_never_overwritten(command, capsys, tmp_path):
    (tmp_path / "report.json").write_text("earlier")
    assert command("run", "german-linear", "--out", tmp_path) == 2
    assert str(tmp_path) in capsys.readouterr().err
    assert (tmp_path / "report.json").read_text() == "earlier"


@pytest.mark.slow
def test_no_feature_left_is_exit_3_with_a_report(tmp_path):
    scenario = write_scenario(tmp_path, loans(proxy=3))
    done = fairfhe("run", scenario, "--out", tmp_path / "out", *sets("data.features=tenure", "crypto.backend=clear"))
    assert done.returncode == 3
    assert "Encryption: NONE" in done.stdout
    assert json.loads((tmp_path / "out/report.json").read_text())["status"] == "no-features"
    assert not (tmp_path / "out/model.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "code"), [("ml", 4), ("worker", 4), ("comp", -9), ("ctrl-c", 130)])
def test_a_death_ends_the_run_and_leaves_nothing(tmp_path, victim, code):
    command = [*COMMAND, "run", "adult-linear", "--out", tmp_path / "out"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as comp:
        assert any("Encrypting" in line for line in comp.stderr)
        (ml,) = psutil.Process(comp.pid).children()
        family = [ml, *ml.children()]
        assert not any("adult" in word for word in (*ml.cmdline(), ml.cwd()))
        if victim == "ctrl-c":
            comp.send_signal(signal.SIGINT)
        else:
            worker = next(child for child in family if "spawn_main" in " ".join(child.cmdline()))
            {"ml": ml, "worker": worker, "comp": comp}[victim].kill()
        assert comp.wait(30) == code
        assert "Traceback" not in comp.stderr.read()
    assert [p for p in psutil.wait_procs(family, 5)[1] if p.status() != psutil.STATUS_ZOMBIE] == []
    left = [path.name for path in tmp_path.rglob("*")]
    assert left == (
        ["out", ".fairfhe-lock"] if victim == "comp" else []
    )  # SIGKILL leaves no time to remove the empty folder


CLEAR = sets("crypto.backend=clear")


@pytest.mark.slow
def test_runs_at_once_each_claim_their_own_folder(command, capsys, tmp_path):
    scenario = write_scenario(tmp_path, loans())
    with claim_default("loans", resume=False) as first:
        assert command("run", scenario, *CLEAR) == 0
        assert first.name == "loans-1"
        assert (tmp_path / "audits/loans-2/report.json").exists()
        (first / "checkpoint.json").touch()
        for options in (["--resume"], ["--resume", "--out", first.absolute()]):
            assert command("run", scenario, *CLEAR, *options) == 2
            assert "in use by another run" in capsys.readouterr().err
        (first / "checkpoint.json").unlink()
    assert not first.exists()
    (tmp_path / "audits/loans-10").mkdir()
    (tmp_path / "audits/loans-10/checkpoint.json").touch()
    with claim_default("loans", resume=True) as resumed:
        assert resumed.name == "loans-10"


def test_a_claim_is_exclusive_and_removes_only_what_it_created(tmp_path):
    (tmp_path / "mine").mkdir()
    for out in (tmp_path / "mine", tmp_path / "mine/new/out"):
        with claim(out):
            with pytest.raises(InputError, match="in use by another run"), claim(out):
                pass
            assert out.is_dir()
        assert list(tmp_path.rglob("*")) == [tmp_path / "mine"]


def test_a_default_folder_that_cannot_be_made_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("audits").symlink_to("absent")
    with pytest.raises(InputError, match="cannot be written"), claim_default("loans", resume=False):
        pass


@pytest.mark.slow
def test_a_temporary_folder_with_a_long_name_that_is_not_ascii(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        scratch = Path(short, "一" * 44)
        scratch.mkdir()
        monkeypatch.setenv("TMPDIR", str(scratch))
        run_audit(write_scenario(tmp_path, loans()), tmp_path / "out", *sets("crypto.backend=tenseal"), *QUICK)
        assert list(scratch.iterdir()) == []


def test_version_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--version"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"fairfhe {metadata.version('fairfhe')}\n")
    assert not {"numpy", "pandas", "pydantic", "zmq"} & set(done.stderr.split())


def test_help_loads_no_heavy_library():
    code = "import sys, fairfhe.actors._cli; print(*sys.modules)"
    assert not {"numpy", "pandas", "zmq", "pydantic"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
