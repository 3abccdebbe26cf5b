"""The product on Windows' own Python and wheels, under Wine.

The file's name keeps it out of a plain `./test`. Run it with `./test tests/windows/under_wine.py`.
"""

import json
import shlex
import shutil
import subprocess

import pytest

from tests.docs.test_manual import sessions
from tests.support.commands import fairfhe, listening, run_audit, sets
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow


def on_windows(folder, *arguments):
    """The lines that `fairfhe ARGUMENTS` prints under Wine, where it must succeed."""
    done = subprocess.run(
        [ROOT / "tools/wine.sh", *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=500,
    )
    assert done.returncode == 0, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout.splitlines()


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def test_the_tutorial_prints_what_is_shown(folder):
    steps = [(shlex.split(command), shown) for command, shown in sessions(ROOT / "docs/tutorial.md")]
    steps = [(words[1:], shown) for words, shown in steps if words[0] == "fairfhe"]
    assert steps
    for arguments, shown in steps:
        assert [line for line in on_windows(folder, *arguments) if line in shown] == shown


def test_an_encrypted_audit_finds_the_model_that_linux_finds_in_the_clear(folder):
    on_windows(folder, "run", "german-logistic", "--workers", "2", "--out", "windows")
    linux = run_audit("german-logistic", folder / "linux", "--workers", "1", *sets("crypto.backend=clear"))
    windows = read(folder / "windows/report.json")
    assert (windows["crypto"]["backend"], windows["crypto"]["encrypted"]) == ("tenseal", True)
    assert windows["verdict_reason"] == linux["verdict_reason"]
    assert read(folder / "windows/model.json")["coef"] == pytest.approx(
        read(folder / "linux/model.json")["coef"], abs=1e-3
    )


def test_a_windows_comp_and_a_linux_ml_find_the_pooled_figures(folder):
    score = ["--score", "scorecard", "--favourable", "high"]
    settings = sets("crypto.backend=tenseal", "parity.cut_off=620")
    for command in (
        ["keys", "ml"],
        ["init", "examples/applications.csv", *score, "--out", "pooled.toml"],
        ["init", "examples/people.csv", "--ml-data", "examples/scores.csv", *score, "--out", "split.toml"],
    ):
        assert fairfhe(*command, cwd=folder).returncode == 0
    on_windows(folder, "keys", "comp")
    with listening(folder, "--data", folder / "examples/scores.csv", "--workers", "1") as ml:
        link = ["--connect", ml.endpoint, "--key", "comp.key_secret", "--server-key", "ml.key"]
        on_windows(folder, "comp", "split.toml", *link, *settings, "--out", "windows")
    windows = read(folder / "windows/report.json")
    linux = run_audit(folder / "pooled.toml", folder / "linux", *settings)
    assert windows["crypto"]["encrypted"]
    assert windows["findings"]
    assert [found["text"] for found in windows["findings"]] == [found["text"] for found in linux["findings"]]
