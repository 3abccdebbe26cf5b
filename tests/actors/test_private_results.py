"""Only their owner can read results, whole or half-written."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from fairfhe.actors._claim import claim

from fairfhe._files import write_files
from fairfhe._locks import FOLDER_LOCK
from fairfhe._report.manifest import changes, read_manifest, write_manifest
from tests.support.tables import loans

KILLED_WRITER = """
import os, pathlib, signal, sys
from fairfhe._files import write_files
os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
write_files(pathlib.Path(sys.argv[1]), {"files.xlsx": "ids beside race", "alternatives/1.json": "{}"})
"""


@pytest.fixture(autouse=True)
def open_umask():
    usual = os.umask(0)
    yield
    os.umask(usual)


def assert_private(folder):
    for path in (folder, *folder.rglob("*")):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path


@pytest.mark.parametrize("umask", [0, 0o022, 0o777])
def test_new_files_and_folders_are_private_and_the_users_folder_keeps_its_mode(tmp_path, umask):
    tmp_path.chmod(0o755)
    os.umask(umask)
    write_files(tmp_path / "a/b", {"report.json": "{}", "alternatives/1.json": b"{}"})
    with claim(tmp_path / "a/c/d"):
        assert_private(tmp_path / "a")
    assert tmp_path.stat().st_mode & 0o777 == 0o755


@pytest.mark.slow
def test_the_commands_write_private_results(command, tmp_path):
    loans(400).drop(columns="y").to_csv(tmp_path / "loans.csv", index=False)
    for line in (
        "init loans.csv --sensitive race --out out/drafts/audit.toml",
        "run out/drafts/audit.toml --set crypto.backend=clear --workers 1 --out out/runs/first",
        "compare out/runs/first out/runs/first --out out/compared",
        "score out/runs/first/model.json loans.csv --out out/scores/scores.csv",
        "repair fit loans.csv --method gaussian --score income --sensitive race --given tenure --out out/fit/r.json",
        "repair apply out/fit/r.json loans.csv --out out/repaired/loans.csv",
    ):
        assert command(*line.split()) == 0
    assert_private(tmp_path / "out")


def claim_only(folder):
    with claim(folder):
        pass


@pytest.mark.parametrize("next_run", [claim_only, lambda folder: write_files(folder, {"report.json": "{}"})])
def test_what_a_kill_leaves_is_private_and_the_next_run_removes_it(tmp_path, next_run):
    out = tmp_path / "out"
    subprocess.run([sys.executable, "-c", KILLED_WRITER, out], check=False)
    assert list(out.glob(".writing-*/files.xlsx"))
    assert_private(out)
    next_run(out)
    assert not list(out.glob(".writing-*"))


def test_a_claim_ends_with_its_process_and_is_no_part_of_a_result(tmp_path):
    killed = "import os, pathlib, sys\nfrom fairfhe._locks import holding\n"
    killed += "with holding(pathlib.Path(sys.argv[1])): os._exit(0)"
    subprocess.run([sys.executable, "-c", killed, tmp_path], check=True)
    assert (tmp_path / FOLDER_LOCK).exists()
    with claim(tmp_path):
        write_files(tmp_path, {"scenario.toml": ""})
        write_manifest(tmp_path, {})
        manifest = read_manifest(tmp_path)
        assert (list(manifest.files), manifest.others, changes(tmp_path, manifest)) == (["scenario.toml"], [], [])
    assert not (tmp_path / FOLDER_LOCK).exists()
    (tmp_path / FOLDER_LOCK).write_text("no lock")
    assert changes(tmp_path, manifest) == [f"{FOLDER_LOCK} was added."]


def test_a_link_with_the_name_of_a_leftover_is_not_followed(tmp_path):
    write_files(tmp_path / "kept", {"report.json": "{}"})
    (tmp_path / ".writing-link").symlink_to(tmp_path / "kept")
    write_files(tmp_path, {"scores.csv": ""})
    assert (tmp_path / "kept/report.json").exists()


def test_writers_that_share_a_folder_leave_each_other_alone(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: write_files(tmp_path / "out", {f"{number}.csv": "x"}), range(100)))
    assert len(list((tmp_path / "out").iterdir())) == 100
