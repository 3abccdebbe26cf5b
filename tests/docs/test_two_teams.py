"""The tutorial for two teams, with each kept to its own folder."""

import re
import shlex
import shutil
from contextlib import ExitStack

import pytest

from tests.support.commands import COMMAND, Running, fairfhe
from tests.support.paths import ROOT

STEP = re.compile(r"^(ml|comp)\$ fairfhe (.*)\n((?:(?!\w+\$ |```).*\n)*)|^(ML|Comp) hands over (.*)", re.M)
ADDRESS = "tcp://127.0.0.1:5720"


@pytest.mark.slow
def test_each_command_prints_what_is_shown_and_a_new_column_needs_no_restart(tmp_path):
    for team, name in (("ml", "scores.csv"), ("comp", "people.csv")):
        (tmp_path / team).mkdir()
        shutil.copy(ROOT / "examples" / name, tmp_path / team)
    endpoint = "tcp://127.0.0.1:*"
    with ExitStack() as stack:
        for team, command, shown, giver, files in STEP.findall((ROOT / "docs/two-teams.md").read_text("utf-8")):
            for name in re.findall("`(.*?)`", files):
                shutil.copy(tmp_path / giver.lower() / name, tmp_path / ("comp" if giver == "ML" else "ml"))
            if giver:
                continue
            words = shlex.split(command.replace(ADDRESS, endpoint))
            if words[0] == "ml":
                ml = stack.enter_context(Running(*COMMAND, *words, cwd=tmp_path / team))
                endpoint = ml.wait_for("Waiting").split()[-1]
                printed = "".join(ml.seen).replace(endpoint, ADDRESS)
            else:
                done = fairfhe(*words, cwd=tmp_path / team)
                assert done.returncode == 0, done.stderr
                printed = done.stdout + done.stderr
            expected = [line for line in shown.splitlines() if line != "..."]
            assert [line for line in printed.splitlines() if line in expected] == expected

        wanted = tmp_path / "ml/review.for-ml.toml"
        whole = wanted.read_text()
        again = [*words[:-2], "--dry-run", "--set", "crypto.backend=clear"]
        wanted.write_text(whole.replace(', "district"', ""))
        assert "ask ML to add it to `columns`" in fairfhe(*again, cwd=tmp_path / "comp").stderr
        shutil.copy(tmp_path / "comp/review.toml", wanted)  # a whole scenario does as well
        assert fairfhe(*again, cwd=tmp_path / "comp").returncode == 0
        ml.wait_for("now also needs: district.")
