"""From a scenario to a signed report, in a browser."""

import json
import re
import shutil
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import openpyxl
import pandas as pd
import psutil
import pytest
import tomli

from fairfhe._scenario.programme import validate_programme

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "fairfhe.actors"]
MARKUP = "<img src=x onerror=alert(1)>"
SHARED = """\
# Written by hand
[data]
path = "loans.csv"  # this quarter
id = "application_id"
sensitive = ["race"]
features = ["income", "fico", "dti", "district"]

[parity]
given = ["income", "fico", "dti"]
favourable = "high"
cut_off = 620
"""
REVIEW = SHARED + '\n[review]\nscore = "scorecard"\n\n[files]\nid = "application_id"\npairs = 12\n'
PROGRAMME = f"""{SHARED}
[[policy.accepted]]
kind = "proxy"
sensitive = "race"
column = "district"
up_to = 0.99
owner = "Board"
reason = "Needed"
until = 2999-01-01

[[reviews]]
name = "All"
review.score = "scorecard"

[[reviews]]
name = "By sex"
each = "sex"
policy.air = 0.9
review = {{ score = "scorecard" }}
"""


@pytest.fixture
def loans(tmp_path):
    table = pd.read_csv(ROOT / "examples/applications.csv").replace({"race": {"Black": MARKUP}})
    table[:3000].to_csv(tmp_path / "loans.csv", index=False)
    table[3000:].to_csv(tmp_path / "later.csv", index=False)


def click(tab, name, role="link"):
    tab.get_by_role(role, name=name, exact=True).first.click()
    tab.wait_for_load_state()


def accept(tab, finding, until="2999-01-01"):
    tab.locator(".findings > li", has_text=finding).first.get_by_text("Accept this finding").click()
    tab.get_by_label("Owner").fill(MARKUP)
    tab.get_by_label("Reason").fill("Minute 12")
    tab.get_by_label("Last day").fill(until)
    click(tab, "Accept", "button")


def report_of(folder):
    return json.loads((folder / "report.json").read_text(encoding="utf-8"))


def commands_in(folder):
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if "tied " + str(folder) in " ".join(each.info["cmdline"] or [])
    ]


def test_a_review_is_run_read_decided_run_again_signed_and_compared(tab, address, tmp_path, loans):
    scenario, first, second = tmp_path / "review.toml", *(tmp_path / f"results/review-{n}" for n in (1, 2))
    scenario.write_text(REVIEW)
    tab.goto(f"{address}run?scenario=review.toml")
    tab.get_by_text("Rows: 3,000 used").wait_for()
    click(tab, "Run", "button")
    tab.goto("about:blank")  # as if the tab were closed
    tab.goto(f"{address}run?scenario=review.toml")
    click(tab, "Open the result")
    as_written = {path: path.read_bytes() for path in first.iterdir()}
    assert MARKUP in tab.locator(".findings").inner_text()
    click(tab, "What drives it")
    assert "what drives the gaps" in tab.frame_locator("#stored").locator(":target").inner_text()
    click(tab, "Back to the result")

    accept(tab, "times as often", until="2001-01-01")
    assert "expired on 2001-01-01" in tab.get_by_role("alert").inner_text()
    tab.get_by_label("Last day").fill("2999-01-01")
    click(tab, "Accept", "button")
    click(tab, "Matched files")
    for conclusion in ("undecided", "not explained"):
        pair = tab.locator("#pair-2")
        pair.get_by_label("Conclusion").select_option(conclusion)
        pair.get_by_label("Explanation").fill("=No note on file")
        pair.get_by_label("Reviewer").fill("Second line")
        pair.get_by_role("button").click()
        tab.get_by_role("heading", name=f"Pair 2, by race: {conclusion}").wait_for()
    (concluded,) = tomli.loads(scenario.read_text())["files"]["conclusions"]
    assert scenario.read_text().startswith(SHARED)
    assert {path: path.read_bytes() for path in first.iterdir()} == as_written

    subprocess.run([*COMMAND, "run", "review.toml", "--out", "typed"], cwd=tmp_path, check=True, capture_output=True)
    typed = tmp_path / "typed"
    before, after = ([(each["value"], each["status"]) for each in report_of(one)["figures"]] for one in (first, typed))
    assert before == after != []
    assert [each["accepted"]["owner"] for each in report_of(typed)["findings"] if each.get("accepted")] == [MARKUP]
    assert re.search(r"conclusion: 1 of \d+ \(1 not explained\)", (typed / "report.html").read_text(encoding="utf-8"))
    for name in ("report.json", "report.html", "scenario.toml"):
        assert not re.search(f"{concluded['id']}|No note", (typed / name).read_text(encoding="utf-8"))
    rows = openpyxl.load_workbook(typed / "files.xlsx")["Pairs"].values
    assert [(row[3], *row[-3:]) for row in rows if row[-1]][1:] == [
        (concluded["id"], "Second line", "=No note on file", "not explained")
    ]

    tab.goto(f"{address}result?result=typed")
    click(tab, "Run review.toml again")
    tab.get_by_text("Rows: 3,000 used").wait_for()
    tab.get_by_label("New file").select_option("later.csv")
    tab.get_by_label("Period").fill("Second half")
    click(tab, "Run on this file", "button")
    click(tab, "Open the result")
    assert report_of(second)["data"] != report_of(first)["data"]
    assert 'path = "later.csv"  # this quarter' in scenario.read_text()
    click(tab, "Make a key and sign", "button")
    tab.get_by_text("It is signed by the key in compliance.signing.").wait_for()
    with tab.expect_download() as download:
        tab.get_by_text("Download all as a zip").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert sorted(archive.namelist()) == sorted(f"review-2/{path.name}" for path in second.iterdir())
    (second / "report.html").write_text("changed")
    tab.reload()
    tab.get_by_text("report.html was changed.").wait_for()

    tab.goto(f"{address}compare?result=results/review-1&result=results/review-2")
    click(tab, "Compare", "button")
    tab.frame_locator("#stored").locator("#outcome").wait_for()
    assert json.loads((tmp_path / "results/comparison/compare.json").read_bytes())["old"]["path"].endswith("review-1")


def test_a_run_that_is_stopped_or_fails_leaves_nothing(tab, address, tmp_path, loans):
    (tmp_path / "review.toml").write_text(REVIEW.replace('"scorecard"', '"scorecar"'))
    tab.goto(f"{address}run?scenario=review.toml")
    click(tab, "Run", "button")
    click(tab, "Stop", "button")
    tab.get_by_text("The run was stopped").wait_for()
    assert all("--dry-run" in each.info["cmdline"] for each in commands_in(tmp_path))
    click(tab, "Run", "button")
    tab.get_by_text("The run failed").wait_for()
    mend = tab.get_by_text("Mend this in the settings").first.get_attribute("href")
    assert re.match(r"settings\?scenario=review.toml&error=.*scorecar", mend)
    assert list(tmp_path.glob("results/*")) == []


@contextmanager
def workbench(folder):
    with subprocess.Popen([*COMMAND, "open", "--no-browser", folder], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.strip() for line in server.stdout if "http://" in line)
        finally:
            server.kill()


def test_a_programme_ends_with_its_server_is_resumed_and_accepts_for_one_level(tab, serve, tmp_path, loans):
    scenario, result = tmp_path / "year.toml", tmp_path / "results/year-1"
    scenario.write_text(PROGRAMME)
    with workbench(tmp_path) as address:
        origin = {"Origin": address.rsplit("/", 2)[0]}
        httpx.post(f"{address}run/start?scenario=year.toml", headers=origin, trust_env=False)
        (command,) = commands_in(tmp_path)
        while not (result / "checkpoint.json").exists():
            assert command.status() != psutil.STATUS_ZOMBIE
            time.sleep(0.005)
    while commands_in(tmp_path):
        time.sleep(0.02)
    assert not (result / "summary.json").exists()
    with serve(tmp_path) as address:
        tab.goto(f"{address}run?scenario=year.toml")
        click(tab, "Resume", "button")
        click(tab, "Open the result")
        for review in ("By sex: Female", "All"):
            click(tab, review)
            accept(tab, "times as often")
            tab.get_by_text("In the register for the next run").wait_for()
            click(tab, "Back to the programme")
        click(tab, "All")
        click(tab, "Match files in the next run", "button")
    whole, by_sex = validate_programme(tomli.loads(scenario.read_text()), "year.toml").entries
    reviews = whole.scenario, by_sex.scenario_at("Female", 3), by_sex.scenario_at("Male", 3)
    owners = [[entry.owner for entry in each.policy.accepted] for each in reviews]
    assert owners == [["Board", MARKUP], ["Board", MARKUP], ["Board"]]
    assert [each.files is not None for each in reviews] == [True, False, False]


def test_results_of_earlier_releases_open_and_no_stored_page_runs_a_script(tab, address, tmp_path):
    stored = sorted(ROOT.glob("tests/release_*/stored/**/report.json"))
    assert stored
    with httpx.Client(trust_env=False) as client:
        for number, path in enumerate(stored):
            shutil.copytree(path.parent, tmp_path / str(number))
            assert 'class="headline"' in client.get(f"{address}result?result={number}").text, path
    (tmp_path / "0/report.html").write_text(
        f'<p data-live>Kept</p><script>document.title = "ran"</script><script src="{address}workbench.js"></script>'
    )
    tab.goto(f"{address}stored/0/report.html")
    assert (tab.inner_text("p"), tab.title(), tab.evaluate("typeof keepLive")) == ("Kept", "", "undefined")


def test_a_run_waits_for_answers_and_for_the_other_team(tab, address, tmp_path, loans):
    (tmp_path / "apart.toml").write_text(SHARED + '[review]\nscore = "scorecard"\n[split]\nkey = "application_id"\n')
    tab.goto(f"{address}run?scenario=apart.toml")
    assert tab.get_by_text("Connect to the other team").get_attribute("href") == "teams?scenario=apart.toml"
    draft = [*COMMAND, "init", "loans.csv", "--score", "scorecard", "--favourable", "high", "--out", "draft.toml"]
    subprocess.run(draft, cwd=tmp_path, check=True, capture_output=True)
    refusal = tab.request.post(f"{address}run/start?scenario=draft.toml", headers={"Origin": address.rsplit("/", 2)[0]})
    assert "Answer its questions first" in refusal.text()
    assert not (tmp_path / "results").exists()
