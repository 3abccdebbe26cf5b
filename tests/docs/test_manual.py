"""The manual's commands print what it says, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def sessions(page):
    """Each command of the page's console blocks, with the lines that are shown after it."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.S):
        for session in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, *shown = session.splitlines()
            yield command, [line for line in shown if line != "..."]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md", "docs/pricing.md", "docs/audit.md"])
def test_each_command_prints_what_is_shown(tmp_path, name):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    commands = list(sessions(ROOT / name))
    assert commands
    for command, shown in commands:
        command = command.replace("./run ", "fairfhe run ")  # which is what it runs, once it has set up .venv
        done = subprocess.run(f"{command} 2>&1", shell=True, cwd=tmp_path, env=variables, capture_output=True)
        assert done.returncode == 0, done.stdout
        assert [line for line in done.stdout.decode().splitlines() if line in shown] == shown


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
