"""Comp's analyst sets up a review with the other team in the browser, and runs it against a real `fairfhe ml`."""

import html
import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from fairfhe.actors._transport import create

from fairfhe._drafting.describing import describe
from fairfhe._tables.files import read_table

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "<img src=x onerror=alert(1)>"
SCENARIO = """
[data]
path = "people.csv"
sensitive = ["race", "sex"]
features = ["fico"]
only = { sex = ["Male", "Female"] }

[split]
key = "application_id"

[review]
score = "scorecard"

[parity]
favourable = "high"
cut_off = 620
reference = { race = "White" }
"""


@pytest.fixture
def ml(tmp_path, tmp_path_factory):
    """ML's folder, with its table, catalogue and keys. Comp's folder gets its own table."""
    folder = tmp_path_factory.mktemp("ml")
    for place, name in ((tmp_path, "people.csv"), (folder, "scores.csv")):
        lines = (EXAMPLES / name).read_text().replace("Eastgate", MARKUP).splitlines(keepends=True)
        (place / name).write_text("".join(lines[:601]))
    (folder / "catalogue.json").write_text(describe(read_table(folder / "scores.csv"), None).as_text())
    create(folder / "ml")
    return folder


@contextmanager
def operator(folder, command):
    """Gives the page's command in ML's folder, and yields the address at which ML then listens."""
    command = command.replace("ML-TABLE.csv", "scores.csv").replace("ML-ADDRESS:5720", "127.0.0.1:*")
    arguments = [sys.executable, "-m", "fairfhe.actors", *shlex.split(command)[1:], "--workers", "1"]
    with subprocess.Popen(arguments, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                found[1] for line in process.stderr if (found := re.search("Waiting for an audit at (.+)", line))
            )
        finally:
            process.terminate()


def upload(tab, step, path):
    tab.locator(f"#{step} input[type=file]").set_input_files(path)
    with tab.expect_navigation():
        tab.locator(f"#{step} form[method=post] button").click()


def download(tab, name, folder):
    with tab.expect_download() as started:
        tab.get_by_text(f"Download {name}").click()
    started.value.save_as(folder / started.value.suggested_filename)


def done(tab):
    return [section.get_attribute("id") for section in tab.locator("section:has(.done)").all()]


@pytest.mark.slow
def test_the_steps_lead_from_the_catalogue_to_a_result(tab, address, tmp_path, ml):
    tab.goto(f"{address}teams")
    assert done(tab) == []
    upload(tab, "catalogue", ml / "scores.csv")
    assert "no catalogue" in tab.locator("#catalogue .error").inner_text()
    upload(tab, "catalogue", ml / "catalogue.json")
    assert [path.name for path in tmp_path.glob("*.json")] == ["catalogue.json"]
    assert MARKUP in tab.locator("#catalogue table").text_content()
    tab.get_by_role("button", name="Set up a new review").click()
    tab.wait_for_url(f"{address}table?table=people.csv&catalogue=catalogue.json")

    (review := tmp_path / "review.toml").write_text(SCENARIO)
    tab.goto(f"{address}teams")
    tab.get_by_role("button", name="Make my keys").click()
    download(tab, "comp.key", ml)
    download(tab, "review.for-ml.toml", ml)
    for path, fault in ((ml / "ml.key_secret", "secret key"), (ml / "comp.key", "own key"), (review, "no public key")):
        upload(tab, "ml-key", path)
        assert fault in tab.locator("#ml-key .error").inner_text()
    assert not (tmp_path / "ml.key").exists()
    create(ml / "stranger")
    upload(tab, "ml-key", ml / "stranger.key")
    assert done(tab) == ["catalogue", "review", "keys", "ml-key"]
    assert "Encrypted" in tab.locator("#sent").inner_text()
    sent = tab.locator("#sent details").text_content()
    assert "parity.cut_off620" in sent
    assert not re.search("White|Female|people.csv", sent)

    review.write_text(SCENARIO.replace('"fico"', '"fico", "dti"') + '[crypto]\nbackend = "clear"\n')
    tab.reload()
    assert "Not encrypted" in tab.locator("#sent").inner_text()
    assert "Give ML the new file" in tab.locator("#hand-over").inner_text()
    download(tab, "review.for-ml.toml", ml)
    assert "dti" in (ml / "review.for-ml.toml").read_text()

    with operator(ml, tab.locator("#command").inner_text()) as endpoint:
        tab.get_by_label("ML's address").fill(endpoint)
        tab.get_by_role("button", name="Connect and run").click()
        assert "did not prove" in tab.get_by_role("alert").inner_text()
        tab.goto(f"{address}teams")
        upload(tab, "ml-key", ml / "ml.key")
        tab.get_by_label("ML's address").fill(endpoint.removeprefix("tcp://"))
        tab.get_by_role("button", name="Connect and run").click()
        tab.get_by_role("link", name="Open the result").click()
    assert "Verdict" in tab.locator("#outcome").inner_text()
    tab.goto(f"{address}teams")
    assert done(tab) == ["catalogue", "review", "keys", "ml-key", "hand-over", "connect"]
    (report,) = tmp_path.rglob("report.json")
    assert json.loads(report.read_text())["rows"]["used"] == 600


def test_no_page_serves_a_secret_key(address, tmp_path):
    create(tmp_path / "comp")
    secret = (tmp_path / "comp.key_secret").read_text().split('"')[-2]
    shutil.copy(tmp_path / "comp.key_secret", tmp_path / "comp.key")
    pages = ["teams?catalogue=", "teams?scenario=", "table?table=", "scenario?scenario=", "own-key?file="]
    for page in pages:
        answer = httpx.get(f"{address}{page}comp.key_secret", trust_env=False)
        assert secret not in html.unescape(answer.text), page
    assert "holds a secret key" in answer.text
