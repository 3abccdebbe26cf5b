"""A programme gives each review the report that it has alone, and shares one connection among them."""

import io
import json
import queue
import re
import threading
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bench.redlining import AREA, LENDER, SHARE, applications, screened
from fairfhe import FairfheError, InputError
from fairfhe._ckks.workers import InlinePool
from fairfhe._jobs.programme import conduct_programme, preview_programme
from fairfhe._progress import Progress
from fairfhe._protocol.ml_policy import MlPolicy
from fairfhe._records.report import Finding
from fairfhe._report.comparison import compare_reports
from fairfhe._report.comparison_programmes import compare_programmes
from fairfhe._report.manifest import changes, read_manifest
from fairfhe._report.programme import line_of, summary_files, summary_of
from fairfhe._report.programme_results import folder_name
from fairfhe._scenario.loading import load
from fairfhe._scenario.programme import load_programme, validate_programme
from fairfhe._split import server, sums_comp
from tests.split.test_transcript import transcript, without_steps
from tests.support.parties import MemoryWire, join, run_ml, task_from_files

slow = pytest.mark.slow
ROWS = 1500
DENIALS = {"name": "Denials", "each": "product", "review": {"score": "action", "approved": "Yes", "denied": "No"}}
PRICES = {"name": "Prices", "review": {"score": "apr"}, "pricing": {}, "data": {"only": {"action": "Yes"}}}


def write_tables(folder, seed=0):
    """Black applicants for a car loan are denied more. Comp's columns follow the seed, and ML's do not."""
    rng = np.random.default_rng(0)
    product = rng.permutation(np.repeat(["Car", "Home", "Boat", "Secret"], [740, 737, 20, 3]))
    fico, race = rng.normal(700, 40, ROWS).round(), rng.choice(["White", "Black"], ROWS)
    denied = rng.random(ROWS) < 0.2 + 0.35 * ((race == "Black") & (product == "Car"))
    ml = pd.DataFrame({"product": product, "fico": fico, "action": np.where(denied, "No", "Yes")}).rename_axis("id")
    ml["apr"] = (14 - fico / 100 + rng.normal(0, 0.3, ROWS)).round(2)
    comp = pd.DataFrame({"race": race, "site": rng.choice(["East", "West"], ROWS)}).rename_axis("id")
    if seed:
        comp["race"] = np.random.default_rng(seed).permutation(race)
        comp = comp.sample(ROWS - 40, random_state=seed)
    for name, table in {"ml": ml, "comp": comp, "pooled": ml.join(comp)}.items():
        table.to_csv(folder / f"{name}.csv")
    return folder


@pytest.fixture
def folder(tmp_path):
    return write_tables(tmp_path)


def programme_of(*reviews, split=False, **tables):
    data = {"path": "comp.csv" if split else "pooled.csv", "sensitive": ["race"], "features": ["fico"]}
    shared = {"data": data, "parity": {"given": ["fico"], "form": "linear"}, "crypto": {"backend": "clear"}}
    shared |= {"split": {"key": "id", "ml_path": "ml.csv"}} if split else {}
    return validate_programme(shared | tables | {"reviews": list(reviews)}, "year.toml")


def served(folder, work, **ml_options):
    """What `work` makes of a connection to ML, and the frames that each side sent."""
    there, back = queue.Queue(), queue.Queue()
    comp, ml = MemoryWire(back, there), MemoryWire(there, back)

    def serve():
        with suppress(FairfheError):
            run_ml(ml, InlinePool(2), data=folder / "ml.csv", **ml_options)
        back.put(None)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        return work(lambda: comp), comp.sent, ml.sent
    finally:
        there.put(None)
        thread.join()


def run(programme, folder, out=None, resume=False, **ml_options):
    def work(connect):
        return conduct_programme(programme, folder, connect, Progress(), folder=out and folder / out, resume=resume)

    return served(folder, work, **ml_options)


def kinds(frames):
    return [name for name, _ in transcript(frames)]


def assert_equal_alone(report, folder):
    alone = join(task_from_files(report.scenario, folder), data=folder / "ml.csv")
    for key, value in report.as_dict().items():
        assert key in ("created", "cost", "safeguards") or value == alone[key], key


@slow
@pytest.mark.parametrize("split", [False, True])
def test_each_report_is_that_of_its_review_alone(folder, split, monkeypatch):
    reads, read = [], server.read_table
    monkeypatch.setattr(server, "read_table", lambda path: reads.append(path) or read(path))
    outcome, to_ml, to_comp = run(programme_of(DENIALS, PRICES, split=split), folder)
    summary = outcome.summary
    assert [line.title for line in summary.reviews] == ["Denials: Car", "Denials: Home", "Prices"]
    assert (summary.verdict, summary.reviews[0].verdict) == ("fails", "fails")
    assert {(each.level, each.group) for each in summary.findings} == {("Car", "Black")}
    assert {line.significance for line in summary.reviews} == {0.05 / 3}
    assert [(each.level, each.stops_a_pass) for each in summary.not_reviewed] == [("Boat", False), (None, False)]
    assert not any(b"Secret" in frame for frame in to_comp)
    assert len(reads) == kinds(to_ml).count("Proposal") == kinds(to_comp).count("Roster") == split
    _, *later = " ".join(kinds(to_ml)).split("Inquiry")
    assert len(later) == 3 * split
    assert not any(kind in each for each in later[1:] for kind in ("SensitiveColumn", "KeyPiece"))
    for report in outcome.reports.values():
        assert_equal_alone(report, folder)


@slow
def test_a_filter_of_comps_has_its_own_columns_even_when_ml_must_forget_others(folder, monkeypatch):
    monkeypatch.setattr(sums_comp, "MAX_TERMS", 12)
    outcome, to_ml, _ = run(programme_of(PRICES | {"each": "site"}, split=True), folder)
    assert "ForgetColumns" in kinds(to_ml)
    assert [line.level for line in outcome.summary.reviews] == ["East", "West"]
    assert_equal_alone(outcome.reports["02-prices-west"], folder)


@slow
def test_ml_gets_the_same_whatever_comps_file(tmp_path_factory):
    programme = programme_of(DENIALS, PRICES, split=True)
    first, second = (run(programme, write_tables(tmp_path_factory.mktemp("comp"), seed))[1] for seed in (0, 1))
    assert without_steps(transcript(first)) == without_steps(transcript(second))


@slow
def test_mls_policy_holds_for_each_review_and_a_refusal_loses_no_other(folder):
    ledger = folder / "ledger.jsonl"
    limits = MlPolicy(unencrypted=True, audits=2, ledger=str(ledger), columns=["id", "product", "fico", "action"])
    programme = programme_of(PRICES, DENIALS, {"name": "All", "review": DENIALS["review"]}, split=True)
    previews, *_ = served(folder, lambda connect: list(preview_programme(programme, folder, connect)), policy=limits)
    assert [bool(each.rows) for each in previews[:4]] == [False, True, True, False]
    prices, car, home, whole = run(programme, folder, policy=limits)[0].summary.reviews
    assert (car.rows, home.rows) == (740, 737)
    assert "no column 'apr'" in str(previews[0].error)
    assert "budget" in prices.reason
    assert "budget" in whole.reason
    assert sum(json.loads(line)["charged"] for line in ledger.read_text().splitlines()) == 2


@pytest.mark.parametrize("split", [False, True])
def test_a_level_that_the_filters_empty_is_not_reviewed(folder, split):
    only = {"only": {"product": ["Home", "Boat"]}, "range": {"fico": {"from": 0}}}
    empty = DENIALS | {"name": "None", "data": {"range": {"fico": {"below": 0}}}}
    summary = run(programme_of(DENIALS | {"data": only}, empty, split=split), folder)[0].summary
    assert [line.title for line in summary.reviews] == ["Denials: Home"]
    assert {each.title for each in summary.not_reviewed if not each.stops_a_pass} == {"Denials: Boat"}
    assert {"None: Car", "None: Home"} < {each.title for each in summary.not_reviewed if each.stops_a_pass}


@slow
def test_a_failed_review_stops_a_pass_and_resume_runs_only_that(folder):
    lenient = {"policy": {"adjusted_gap": 1, "smd": 1}}
    broken = PRICES | {"name": "<b>Fees", "review": {"score": "fee"}}
    summary = run(programme_of(PRICES, broken, **lenient), folder, "out")[0].summary
    assert [summary.verdict, *(line.verdict for line in summary.reviews)] == ["inconclusive", "meets", None]
    page, first = (folder / "out/summary.html").read_text(), (folder / "out/01-prices/report.json").stat()
    assert "Did not finish: &lt;b&gt;Fees" in page
    mended = broken | {"review": {"score": "apr"}}
    with pytest.raises(InputError, match="Cannot resume"):
        run(programme_of(PRICES, mended), folder, "out", resume=True)
    assert run(programme_of(PRICES, mended, **lenient), folder, "out", resume=True)[0].summary.verdict == "meets"
    assert (folder / "out/01-prices/report.json").stat().st_mtime_ns == first.st_mtime_ns
    assert {path.name for path in (folder / "out").iterdir()} == {
        *("01-prices", "02-b-fees", "manifest.json", "scenario.toml"),
        *("summary.html", "summary.json", "summary.xlsx"),
    }
    assert not changes(folder / "out", read_manifest(folder / "out"))
    assert load_programme(folder / "out/scenario.toml").scenarios[0].pricing
    assert load(folder / "out/01-prices/scenario.toml").policy.significance == 0.025


@slow
def test_the_summary_shows_accepted_findings_and_programmes_are_compared(folder):
    entry = {"kind": "disparity", "sensitive": "race", "group": "Black", "down_to": 0.1}
    entry |= {"owner": "=Head of credit", "reason": "Under repair", "until": "2999-01-01"}
    policy = {"accepted": [entry], "enforce": True}
    assert run(programme_of(DENIALS, PRICES, policy=policy), folder, "old")[0].is_stopped
    page = (folder / "old/summary.html").read_text()
    assert re.search(r"Accepted findings.*01-denials-car/report.html.*Head of credit.*2999-01-01", page, re.DOTALL)
    assert "=Head of credit" in [
        cell.value for cell in openpyxl.load_workbook(folder / "old/summary.xlsx")["Findings"][3]
    ]
    cars = DENIALS | {"data": {"only": {"product": "Car"}}}
    run(
        programme_of(
            cars,
            PRICES | {"review": {"score": "fico"}, "data": {"features": ["apr"]}, "parity": {"given": []}},
            PRICES | {"name": "Rates"},
        ),
        folder,
        "new",
    )
    found = compare_programmes(folder / "old", folder / "new")
    assert {each.title: each.change for each in found.reviews} == {
        "Denials: Car": "compared",
        "Denials: Home": "went",
        "Prices": "different",
        "Rates": "came",
    }
    assert found.reviews[0].comparison.findings.remaining
    car, home = folder / "old/01-denials-car", folder / "old/02-denials-home"
    assert not compare_reports(car, home).findings.gone
    with pytest.raises(InputError, match=r"no trend.*“Car”.*“Home”"):
        compare_reports(car, car, home)
    with pytest.raises(InputError, match="not a programme's result"):
        compare_programmes(folder / "old", car)


def test_tables_are_merged_key_by_key_and_set_changes_the_shared_ones(tmp_path):
    (tmp_path / "year.toml").write_text("""
        data = { path = "t.csv", sensitive = ["race"], only = { year = 2025 } }
        parity = { given = ["fico", "ltv"], favourable = "high" }
        [[reviews]]
        name = "Scores"
        each = "product"
        review.score = "score"
        data.only.channel = "Broker"
        parity.given = ["dti"]
    """)
    (entry,) = load_programme(tmp_path / "year.toml", ["data.only.year=2026", "policy.significance=0.1"]).entries
    scenario = entry.scenario_at("Car", 20)
    assert scenario.data.only == {"year": ["2026"], "channel": ["Broker"], "product": ["Car"]}
    assert (scenario.parity.given, scenario.policy.significance) == (["dti"], 0.1)


@pytest.mark.parametrize(
    ("reviews", "message"),
    [
        ([], r"\[\[reviews\]\]"),
        ([{"review": {"score": "apr"}}], "review 1: name: this key is required"),
        ([PRICES, PRICES | {"name": "prices"}], "two reviews are named"),
        ([{"name": "Audit"}], "needs the table `review`"),
        ([PRICES | {"parity": {"gven": []}}], "review 1, 'Prices': parity: unknown key 'gven'"),
        ([PRICES, DENIALS | {"split": {"ml_path": "other.csv"}}], "share one ML"),
    ],
)
def test_a_faulty_programme_is_refused(reviews, message):
    with pytest.raises(InputError, match=message):
        programme_of(*reviews, split=True)


@pytest.mark.parametrize("title", ["CON", "../..", "a/b\\c:d*?", "貸付", "x. ", "é" * 999, "\0"])
def test_a_folders_name_is_safe_anywhere(title):
    assert re.fullmatch(r"07-[a-z0-9]([a-z0-9-]{0,46}[a-z0-9])?", folder_name(7, 20, title))


def test_a_redlining_screen_runs_in_a_programme_under_merged_labels(tmp_path):
    frame = applications(0, planted=0.4)
    frame.to_csv(tmp_path / "hmda.csv", index=False)
    screen = {"lender": {"column": "lei", "is": LENDER}, "minority_share": SHARE, "area": AREA}
    data = {"path": "hmda.csv", "merge": {"action_taken": {"Made": ["1"], "Other": ["6", "7", "8"]}}}
    named = screen | {"loans": ["Made"], "not_applications": ["Other"]}
    reviews = [{"name": "Codes", "redlining": screen}, {"name": "Names", "redlining": named}]
    programme = validate_programme({"data": data, "reviews": reviews}, "year.toml")
    outcome = conduct_programme(programme, tmp_path, None, Progress(), folder=tmp_path / "out")
    plain = screened(frame, policy={"significance": 0.025})
    assert any(row.measure == "redlining_loans" and row.value for row in plain.figures)
    assert [report.figures for report in outcome.reports.values()] == [plain.figures] * 2
    assert outcome.summary.verdict == "fails"
    assert "Possible redlining" in (tmp_path / "out/summary.html").read_text()


def test_the_summary_lists_open_figures_and_accuses_no_check_or_reference(folder):
    frame = pd.read_csv(folder / "pooled.csv")
    frame[frame["product"] == "Home"].head(150).to_csv(folder / "pooled.csv")
    report = next(iter(run(programme_of({"name": "All", "review": DENIALS["review"]}), folder)[0].reports.values()))
    check = Finding(kind="check", sensitive="race", check="coverage", text="Many gave no answer.")
    report = report.model_copy(update={"findings": [check]})
    line = line_of("All", None, "all", report)
    assert {each.group: each.status for each in line.groups} == {"Black": "open", "White": "open"}
    summary = summary_of([line], [], {"all": report}, report.scenario.report)
    first, last = summary.open_figures
    assert report.features_of()["race"].reference == "Black"  # the larger group here
    assert (first.figure.group, last.figure.group) == ("White", "Black")
    files = summary_files(summary)
    page = files["summary.html"]
    assert re.search(r"There is no finding.*Open figures.*“White”.*Caveats on the reviews.*Many gave", page, re.DOTALL)
    assert (page.count('class="group open"'), page.count(">Ref.<")) == (1, 1)
    sheets = openpyxl.load_workbook(io.BytesIO(files["summary.xlsx"])).sheetnames
    assert {"Open figures", "Caveats on reviews"} <= set(sheets)
    assert "Findings" not in sheets
