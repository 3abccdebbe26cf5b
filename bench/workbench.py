"""The seconds that an analyst waits for each page of `fairfhe open`, in Chromium, for a long and a wide table."""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.csv

from .applicants import applicants

SHAPES = ((1_000_000, 35), (20_000, 300))  # rows and columns
_NOT_FEATURES = 5  # of the columns of `applicants`


def _walk(tab, table: Path) -> dict[str, float]:
    """Goes through the pages in an analyst's order. The first one's time includes the program's start."""
    seconds = {}

    def timed(page: str, action: Callable[[], object]) -> None:
        started = time.perf_counter()
        with tab.expect_navigation() as navigation:
            action()
        seconds[page] = time.perf_counter() - started
        if not navigation.value.ok:
            raise RuntimeError(f"{page}: {tab.inner_text('body')}")

    def link(name: str) -> Callable[[], object]:
        return tab.get_by_role("link", name=name, exact=True).first.click

    command = [sys.executable, "-m", "fairfhe.actors", "open", table, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            addresses = (found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            timed("The table, from the command's start", lambda: tab.goto(next(addresses)))
            tab.select_option("#score", "score")
            tab.select_option("#favourable", "high")
            timed("Drafting, to the questions", tab.get_by_role("button", name="Draft the review").click)
            timed("An answer", tab.get_by_role("button", name="Confirm").first.click)
            timed("The columns", link("2. Columns"))
            timed("One column", link("race"))
            timed("The settings", link("3. Settings"))
            timed("The questions", link("1. Questions"))
            timed("The run", link("4. Run and results"))
            timed("The files", link("Files"))
            timed("The table again", link(table.name))
        finally:
            server.terminate()
    return seconds


def measure(shapes: tuple[tuple[int, int], ...] = SHAPES) -> dict[str, dict[str, float]]:
    from playwright.sync_api import sync_playwright

    found = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for rows, columns in shapes:
            with tempfile.TemporaryDirectory() as folder, browser.new_page() as tab:
                tab.set_default_timeout(600_000)
                pyarrow.csv.write_csv(applicants(rows, columns - _NOT_FEATURES), table := Path(folder, "loans.csv"))
                found[f"{rows:,} rows, {columns} columns"] = _walk(tab, table)
    return found
