"""report.html in a real browser, and users' text in the terminal."""

import json
import re
import shutil
from pathlib import Path

import pytest
from fairfhe.actors._console import summarise

from fairfhe._records.report import Report
from fairfhe._report.page import render
from tests.support.commands import fairfhe, sets
from tests.support.pages import statuses_in
from tests.support.parties import reviewed
from tests.support.paths import STORED_53C1BBE
from tests.support.tables import decisions, loans, write_scenario

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "<script>document.title='x'</script>[red]\x1b[2J\u202e"
STORED = STORED_53C1BBE / "pooled/report.json"
FINDING = {"kind": "proxy", "sensitive": "race", "column": MARKUP, "text": f"{MARKUP} stands in for race."}
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")


def stored(**changes):
    return Report.model_validate(json.loads(STORED.read_text()) | changes)


def interval(name, value):
    return {name: value, f"{name}_low": value - 0.05, f"{name}_high": value + 0.05}


def group(name, ratio=None, **more):
    figures = interval("approval_rate", 0.3) | (interval("adverse_impact_ratio", ratio) if ratio else {})
    return {"group": name, "rows": 500, "reference": False, "smd": None, "status": "ok"} | figures | more


def review(groups, findings=(), split=None):
    """Of a score with no target, and with no encryption."""
    gap = {each["group"]: -0.2 for each in groups}
    column = {"auc": 0.95, "auc_low": 0.9, "group": "b", "power_lost": None, "proxy": bool(findings), "gap": gap}
    race = {
        "groups": [group("white", reference=True), *groups],
        "parity_test": {"test": "rcot", "statistic": 9, "p_value": 0.001, "warnings": []},
        "probabilistic": any("adverse_impact_ratio_linear" in each for each in groups),
        "columns": {MARKUP: column},
        "gap": dict.fromkeys(gap, -0.25),
        "unexplained_gap": dict.fromkeys(gap, -0.05),
    }
    figures = {"on": "all", "rows": 900, "cut_off": 0.5, "favourable": "high", "given": [], "surrogate_r2": 0.9}
    return stored(
        status="reviewed",
        rounds=[],
        review=figures | {"sensitive": {"race": race}},
        findings=findings,
        crypto=stored().crypto.as_dict() | {"encrypted": False},
        scenario={"data": {"path": "", "sensitive": ["race"]}, "review": {"score": "gbm"}, "split": split},
    )


def body(report):
    """The text between the style and the appendix."""
    page = render(report).partition("<body>")[2].partition('id="appendix"')[0]
    return " ".join(re.sub(r"<[^>]*>", " ", page).split())


def terminal(report, capsys):
    summarise(report, Path("out"))
    return capsys.readouterr().out.strip()


def test_a_model_with_a_finding_is_not_called_accepted(capsys):
    report = stored(findings=[FINDING])
    assert terminal(report, capsys).startswith("1 finding against the policy")
    for text in (body(report), terminal(report, capsys)):
        assert "stands in for race" in text
        assert "accepted" not in text.lower()


@pytest.mark.parametrize(
    ("report", "words"),
    [
        (stored(), "Findings were not assessed"),
        (stored(status="no-features", reason="None is left.", findings=[]), "No model was accepted"),
    ],
)
def test_what_was_not_assessed_is_not_free_of_findings(report, words, capsys):
    for text in (body(report), terminal(report, capsys)):
        assert words in text
        assert "no finding" not in text.lower()


def test_the_page_and_the_terminal_lead_with_the_verdict(capsys):
    frame = decisions("race", ("White", 3000, 1800), ("Black", 1000, 500))
    report = Report.model_validate(reviewed(frame, "approved", parity={"given": "income"}))
    assert terminal(report, capsys).startswith("Verdict: fails.")
    for text in (body(report), terminal(report, capsys)):
        assert "Found: 1 adjusted gap." in text
        assert "With the controls held equal, applicants with race “Black” have 1.54 times the odds of denial" in text


def test_a_group_too_small_to_judge_is_named(capsys):
    report = review([group("b", 0.95), group("few", status="insufficient evidence")])
    for text in (body(report), terminal(report, capsys)):
        assert "older than verdicts" in text
        assert "Insufficient evidence by race: few" in text


@pytest.mark.parametrize(
    ("other", "policy", "expected"),
    [
        (("b", 2000, 840), {}, ["Reference", "Fails"]),
        (("b", 60, 28), {}, ["Reference", "Noted: small"]),
        (("b", 300, 148), {}, ["Reference", "Open: uncertain"]),
        (("b", 2000, 1080), {}, ["Reference", "Meets it"]),
        (("b", 2000, 1080), {"smd": 0.05}, ["Reference", "Fails"]),
        (("b", 2000, 1680), {}, ["Fails", "Meets it"]),
        (("Unknown", 2000, 600), {}, ["Reference", "Not judged"]),
        (("b", 200, 0), {}, ["Reference", "Fails"]),
    ],
)
def test_a_group_has_the_status_of_its_worst_figure(other, policy, expected):
    frame = decisions("race", ("white", 4000, 2400), other)
    report = Report.model_validate(reviewed(frame, "approved", policy=policy))
    assert statuses_in(render(report)) == list(zip(["white", other[0]], expected, strict=True))


def test_an_estimate_by_regression_on_shares_is_the_one_shown():
    assert "Ratio of approvals 0.60" in body(review([group("b", 0.9, **interval("adverse_impact_ratio_linear", 0.6))]))


def test_probabilities_of_membership_do_not_clear_a_column():
    text = body(review([group("b", 0.95, **interval("adverse_impact_ratio_linear", 0.9))]))
    assert "likely to be understated" in text


@pytest.mark.parametrize("split", [None, {"key": "id"}])
def test_only_a_review_with_ml_needs_encryption(split, capsys):
    report = review([group("b", 0.7)], [FINDING], split)
    text = body(report)
    assert ("Nothing was encrypted" in text) == ("NONE" in terminal(report, capsys)) == bool(split)
    assert "Unexplained" in text
    assert "R² = 0.900" in text
    assert "rcot" not in text
    assert "<script>" not in render(report)


@pytest.mark.slow
@needs_chromium
def test_many_findings_leave_the_ratios_on_the_first_page():
    from playwright.sync_api import sync_playwright

    findings = [FINDING | {"text": "A long finding that takes two lines to say. " * 4}] * 20
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 950})  # within the margins: A4's width and Letter's height
        page.set_content(render(review([group(f"g{i}", 0.7) for i in range(9)], findings, {"key": "id"})))
        table = page.locator("#standings").bounding_box()
        assert table["y"] + table["height"] < 950
        assert page.locator("#outcome li, #more-findings li").count() == 20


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


@pytest.mark.slow
def test_text_stays_text_in_the_terminal(hostile_run):
    assert MARKUP.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e") in hostile_run[1]


@pytest.mark.slow
def test_control_characters_are_spelled_out_in_the_page(hostile_run):
    page = (hostile_run[0] / "report.html").read_text(encoding="utf-8")
    assert "\x1b" not in page
    assert "\u202e" not in page
    assert r"[red]\x1b[2J\u202e" in page


@pytest.mark.slow
@needs_chromium
def test_the_page_in_a_browser(hostile_run):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((hostile_run[0] / "report.html").as_uri())
        assert "keeps flagged terms" in page.inner_text("#outcome")
        removals = page.inner_text("#removals")
        assert "<b>Policy</b> & law" in removals
        assert "<script>" in removals
        assert "Nothing was encrypted" in page.inner_text(".alarm")
        assert len(requests) == 1
        assert page.locator("script, b").count() == 0
        assert page.locator(".round svg").count() == 2 * page.locator(".round").count() > 0
        assert page.locator("g.hit circle").first.is_visible()
        assert page.locator("#parity svg").count() == 2
        for width in (1200, 400):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.pdf().startswith(b"%PDF")
