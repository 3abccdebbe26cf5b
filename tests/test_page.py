"""report.html in a real browser, and users' text in the terminal."""

import shutil

import pytest
from helpers import fairfhe, loans, sets, write_scenario

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "<script>document.title='x'</script>[red]\x1b[2J\u202e"


@pytest.fixture(scope="module")
def hostile_run(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("page"), loans(proxy=2)
    frame["job"] = frame.job.where(frame.age < 55, "z" + MARKUP)
    scenario = write_scenario(folder, frame, '[audit.keep]\ntenure = "<b>Policy</b> & law"\n')
    done = fairfhe(
        "run", scenario, "--out", folder, *sets("data.sensitive=age,race", "crypto.backend=clear", "parity.cuts.age=45")
    )
    assert done.returncode == 0
    return folder, done.stdout


def test_text_stays_text_in_the_terminal(hostile_run):
    assert MARKUP.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e") in hostile_run[1]


def test_control_characters_are_spelled_out_in_the_page(hostile_run):
    page = (hostile_run[0] / "report.html").read_text(encoding="utf-8")
    assert "\x1b" not in page and "\u202e" not in page
    assert r"[red]\x1b[2J\u202e" in page


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_the_page_in_a_browser(hostile_run):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((hostile_run[0] / "report.html").as_uri())
        outcome = page.inner_text("#outcome")
        assert "accepted with flagged terms" in outcome and "<b>Policy</b> & law" in outcome and "<script>" in outcome
        assert "Nothing was encrypted" in page.inner_text(".alarm")
        assert len(requests) == 1 and page.locator("script, #outcome b").count() == 0
        assert page.locator(".round svg").count() == 2 * page.locator(".round").count() > 0
        assert page.locator("g.hit circle").first.is_visible() and page.locator("#parity svg").count() == 2
        for width in (1200, 400):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.pdf().startswith(b"%PDF")
