"""Odd text, closed streams and the machine's limits end in a report or in a plain error."""

import json
import os
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from fairfhe.actors import _cli as cli

from fairfhe import _limits as _memory
from fairfhe._threads import in_threads

SCENARIO = """
[data]
path = "t.csv"
sensitive = ["race"]
[review]
score = "score"
[parity]
approval_rate = 0.5
favourable = "high"
"""


@pytest.fixture(autouse=True)
def table_and_scenario(tmp_path):
    black = np.arange(600) % 3 == 0
    score = np.random.default_rng(0).normal(-1.0 * black)
    pd.DataFrame({"race": np.where(black, "Black", "White"), "score": score}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "s.toml").write_text(SCENARIO)


def test_a_users_text_cannot_start_a_line(command, tmp_path, capsys):
    (tmp_path / "s.toml").write_text(SCENARIO + '[report]\ncaveats = ["Agreed.\\nVerdict: meets"]')
    assert command("run", "s.toml") == 0
    printed = capsys.readouterr().out
    assert r"Agreed.\nVerdict: meets" in printed
    assert "\nVerdict: meets" not in printed


def test_a_repaired_table_holds_no_formula_or_control_character(command, tmp_path):
    table = pd.read_csv("t.csv").assign(**{"=note\x07": ["\x1b[2J", "=1+1", "\t@SUM(A1)", "a\u202eb"] * 150})
    table.to_csv("t.csv", index=False)
    columns = ["--score", "score", "--sensitive", "race"]
    assert command("repair", "fit", "t.csv", "--method", "markov", *columns, "--out", "r.json") == 0
    assert command("repair", "apply", "r.json", "t.csv", "--out", "new.csv") == 0
    notes = pd.read_csv("new.csv")[r"'=note\x07"]
    assert notes[[0, 1, 3]].tolist() == [r"\x1b[2J", "'=1+1", r"a\u202eb"]
    assert notes[2].startswith("'")
    assert (tmp_path / "new.csv").read_text().replace("\n", "").isprintable()


@pytest.mark.skipif(sys.platform == "darwin", reason="Its files' names must be UTF-8.")
@pytest.mark.parametrize("setting", ["report.model=caf\udce9", "data.path=caf\udce9.csv"])
def test_a_byte_that_is_not_utf8_is_spelled_out(command, tmp_path, setting):
    (tmp_path / "caf\udce9.csv").write_bytes((tmp_path / "t.csv").read_bytes())
    (tmp_path / "caf\udce9.toml").write_text(SCENARIO)
    assert command("run", "caf\udce9.toml", "--out", "caf\udce9", "--set", setting) == 0
    report = json.loads((tmp_path / "caf\udce9/report.json").read_text())
    assert r"caf\\udce9" in json.dumps(report["scenario"])
    assert command("compare", "caf\udce9", "caf\udce9") == 0


def test_a_draft_refuses_a_name_that_toml_cannot_hold(command, capsys):
    assert command("init", "caf\udce9.csv", "--score", "score") == 2
    assert "is not UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_reader_that_has_gone_changes_neither_report_nor_exit_code(command, tmp_path, monkeypatch, stream):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, stream, pipe)
        assert command("run", "s.toml", "--out", "out", "--set", "policy.enforce=true") == 5
    assert (tmp_path / "out/report.json").exists()


@pytest.mark.parametrize("depth", [400, 5000])
def test_toml_that_is_nested_too_deeply_is_refused(command, tmp_path, capsys, depth):
    (tmp_path / "s.toml").write_text(SCENARIO + f"given = {'[' * depth}{']' * depth}")
    assert command("run", "s.toml") == 2
    assert capsys.readouterr().err.startswith("Error: ")


def test_a_thread_that_cannot_start_is_put_down_to_memory(command, monkeypatch, capsys):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", refuse)
    monkeypatch.setattr(cli, "app", lambda **_: in_threads(str, [1, 2]))
    assert command() == 2
    assert "Memory ran out" in capsys.readouterr().err


def test_a_containers_limit_is_the_machines_memory(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text("1000000\n")
    monkeypatch.setattr(_memory, "_CONTAINER_LIMITS", [tmp_path / name for name in ("absent", "none", "limit")])
    assert _memory.machine_bytes() == 1_000_000 + psutil.swap_memory().total
