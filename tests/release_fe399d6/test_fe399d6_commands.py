"""Each command, on the files that the release read and wrote."""

import io
import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from tests.support.stored import OF_CHOOSING

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "stored"
COMMAND = [sys.executable, "-m", "fairfhe.actors"]
CLEAR = "--set crypto.backend=clear --workers 1"
LINEAR = "--set parity.form=linear --set parity.errors=classical"  # the release's defaults, which were wrong

# These fields must be there, but their values may change.
WORDING = {"text", "notes", "warnings", "worse_off", "conclusion", "headline", "subject", "remark", "cautions"}
OF_THE_RUN = {"created", "cost", "crypto", "checked", "protections", "sha256", "ml_sha256"}
NOT_PINNED = WORDING | OF_THE_RUN | {"parity_test", "search"}
# The keys of these tables are sentences, library names or internal names, so they may change too.
FREE_KEYS = {"versions", "reasons", "phase_seconds", "parameters", "moved"}
# A column's AUC depends on random halvings, and a logistic fit stops within a hundredth of a standard error.
TOLERANCES = {"columns.auc": 0.05, "columns.auc_low": 0.05, "tests": 5e-3}


@pytest.fixture(autouse=True)
def among_the_stored_files(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def fairfhe(line, exit_code=0):
    done = subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, timeout=300)
    assert done.returncode == exit_code and "Traceback" not in done.stderr, done.stderr
    return done.stdout


def read(path):
    return json.loads(Path(path).read_text())


def tolerance(path):
    applying = [size for keys, size in TOLERANCES.items() if set(keys.split(".")) <= set(path)]
    return max(applying, default=5e-4)


def assert_holds(found, released, free=lambda path: False, path=(), pinned=True):
    """Every released field is still there, with its value, unless `free` says that the value may change."""
    if isinstance(released, dict):
        for key, value in released.items():
            inner = (*path, key)
            assert key in found, inner
            if key not in FREE_KEYS:
                assert_holds(found[key], value, free, inner, pinned and key not in NOT_PINNED and not free(inner))
    elif released is None:
        return
    elif isinstance(released, list) and pinned:
        assert len(found) == len(released), path
        for one, other in zip(found, released, strict=True):
            assert_holds(one, other, free, path)
    elif isinstance(released, list):
        assert isinstance(found, list), path
    elif not pinned:
        return
    elif isinstance(released, float):
        assert found == pytest.approx(released, rel=2e-3, abs=tolerance(path)), path
    else:
        assert found == released, path


def identities(findings):
    assert all(isinstance(finding["text"], str) for finding in findings)
    return {tuple(finding.get(key) for key in ("kind", "sensitive", "group", "column")) for finding in findings}


def is_interval(path):
    return path[-1].endswith(("_low", "_high"))


def assert_report_holds(found, released, free=lambda path: False):
    assert identities(found["findings"]) >= identities(released["findings"])

    def is_free(path):
        tied_group = path[-1] == "group" and "columns" in path  # either of two groups has the highest AUC
        default_limit = path == ("scenario", "policy", "smd")  # which now depends on what is reviewed
        return path == ("findings",) or default_limit or tied_group or free(path)

    assert_holds(found, released, is_free)


def assert_scores_hold(model, released_path, within=1e-9):
    released = pd.read_csv(released_path)
    found = pd.read_csv(io.StringIO(fairfhe(f"score {model} loans.csv --id id"))).head(len(released))
    pd.testing.assert_frame_equal(found[released.columns], released, check_dtype=False, atol=within)


def assert_changes_hold(found, released):
    """Each released row of a comparison is still there, with its old and new figures."""
    for row in released:
        figures = {key: value for key, value in row.items() if key not in ("low", "high", "remark")}
        alike = [{key: other[key] for key in figures} for other in found if other.keys() >= row.keys()]
        assert pytest.approx(figures, abs=1e-4) in alike, row


def test_a_pooled_review_with_its_policy_enforced():
    fairfhe(f"run pooled-review.toml --out again --set policy.enforce=true {LINEAR}", exit_code=5)
    released = read("pooled-review/report.json")
    released["scenario"]["policy"]["enforce"] = True
    assert_report_holds(read("again/report.json"), released)
    assert "Scorecard 7" in Path("again/report.html").read_text(encoding="utf-8")


def test_a_split_review():
    fairfhe(f"run split-review.toml --out again {CLEAR} {LINEAR}")
    assert_report_holds(read("again/report.json"), read("split-review/report.json"))


def test_a_review_with_shares():
    fairfhe("run shares.toml --out again")
    estimates = {"columns", "surrogate_r2", "unexplained_gap", "by_group"}
    released = read("shares/report.json") | {"findings": []}  # its ratios are too near the limit
    assert_report_holds(read("again/report.json"), released, lambda path: is_interval(path) or path[-1] in estimates)


def test_a_split_logistic_audit():
    fairfhe("run split-logistic.toml --out again --workers 1")
    assert_report_holds(read("again/report.json"), read("split-logistic/report.json"))
    assert_holds(read("again/model.json"), read("split-logistic/model.json") | {"format": 2})


def test_a_checkpoint_resumes():
    fairfhe("run split-logistic.toml --out unfinished --resume --workers 1")
    report = read("unfinished/report.json")
    assert report["cost"]["resumed_rounds"] == 1
    assert_holds(report["rounds"][-1]["model"], read("split-logistic/report.json")["rounds"][-1]["model"])


def test_an_audit_with_gaps_codes_bins_dates_weights_and_a_filter():
    fairfhe("run untidy.toml --out again --workers 1")
    report, released = read("again/report.json"), read("untidy/report.json")
    assert_report_holds(report, released, lambda path: path[0] in ("rows", "left_out", "rounds"))
    assert_holds(read("again/model.json"), read("untidy/model.json"))
    assert_scores_hold("again/model.json", "untidy/scores.csv", within=1e-4)


def test_an_audit_with_a_search():
    fairfhe("run search.toml --out again --workers 1")
    report, released = read("again/report.json"), read("search/report.json")
    search, released_search = report["search"], released.pop("search")
    assert_report_holds(report, released)
    assert search.keys() >= released_search.keys() - OF_CHOOSING and isinstance(search["conclusion"], str)

    candidates = search["candidates"]
    assert {candidate["method"] for candidate in candidates} >= {"drop", "reweight", "score"}
    assert {search["chosen"], search["recommended"]} <= {None, *(candidate["name"] for candidate in candidates)}
    for candidate in (search["current"], *candidates):
        assert candidate.keys() >= released_search["current"].keys() - OF_CHOOSING
        assert isinstance(candidate["dropped"], list) and isinstance(candidate["frontier"], bool)
        assert all(isinstance(candidate[figure], int | float) for figure in ("auc", "air", "approval_rate"))
        assert candidate["model"] is None or read(Path("again", candidate["model"]))["coef"]
    if search["chosen"] is not None:
        assert_holds(search["confirmation"], released_search["confirmation"], pinned=False)


@pytest.mark.parametrize(
    ("model", "scores"),
    [
        ("split-logistic/model.json", "split-logistic/scores.csv"),
        ("untidy/model.json", "untidy/scores.csv"),
        ("search/alternatives/02-reweighted-5.json", "search/alternative-scores.csv"),
    ],
)
def test_a_stored_model_scores(model, scores):
    assert_scores_hold(model, scores)


def test_a_sheet_is_scored():
    rows = pd.read_csv("loans.csv").head(5)
    with pd.ExcelWriter("new.xlsx") as workbook:
        rows.head(2).to_excel(workbook, sheet_name="Other", index=False)
        rows.to_excel(workbook, sheet_name="Loans", index=False, startrow=2)
    fairfhe("score split-logistic/model.json new.xlsx --sheet Loans --header-row 3 --on-unknown skip --out new.csv")
    assert list(pd.read_csv("new.csv").score) == pytest.approx(list(pd.read_csv("split-logistic/scores.csv").score[:5]))


@pytest.mark.parametrize(
    ("results", "stored"),
    [("pooled-review split-review/report.json", "compared-reviews"), ("split-logistic two-columns", "compared-audits")],
)
def test_two_results_are_compared(results, stored):
    fairfhe(f"compare {results} --out again")
    found, released = read("again/compare.json"), read(f"{stored}/compare.json")
    assert_holds(found, released, pinned=False)
    assert identities(found["findings"]["remaining"]) >= identities(released["findings"]["remaining"])
    for table in ("groups", "coefficients", "quality"):
        assert_changes_hold(found[table], released[table])
    drivers = {(each["sensitive"], each["group"]): each["columns"] for each in found["drivers"]}
    for each in released["drivers"]:
        assert_changes_hold(drivers[each["sensitive"], each["group"]], each["columns"][1:])  # the first is their sum
    assert found["settings"].keys() >= released["settings"].keys()
    assert Path("again/compare.html").stat().st_size


def test_a_draft_for_split_data_runs():
    choices = "--target repaid --positive yes --favourable high --sensitive sex --header-row 1"
    pd.read_csv("ml.csv")[["id", "income", "debt", "repaid"]].to_csv("few.csv", index=False)
    fairfhe(f"init comp.csv --ml-data few.csv --key id {choices} --out draft.toml")
    fairfhe(f"run draft.toml --out again --set audit.alpha=1e-6 {CLEAR}")
    report = read("again/report.json")
    assert (report["status"], report["rows"]["used"]) == ("accepted", 800)


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        (
            "--sensitive sex --reference M --given savings --code savings=-9 --on-missing level --only region=N "
            "--weights weight",
            "parity-weights.json",
        ),
        ("--sensitive p_white --sensitive p_black --shares --reference p_white", "parity-shares.json"),
    ],
)
def test_parity(options, stored):
    found = json.loads(fairfhe(f"parity loans.csv --score score --favourable high --cut-off 0.005 --json {options}"))
    of_the_test = {"statistic", "p_value", "null"}
    assert_holds(
        found, read(stored), lambda path: is_interval(path) or path[-1] in of_the_test or "adjusted" in path[-1]
    )


def test_bad_input_gives_exit_code_2():
    fairfhe("run pooled-review.toml --set review.score=absent", exit_code=2)
    fairfhe("compare pooled-review split-logistic/model.json", exit_code=2)


def test_flags_that_need_other_hosts_or_files_are_offered():
    assert {"--test-data", "--dask-plain-rows"} <= set(fairfhe("ml --help").split())
    assert "--dry-run" in fairfhe("comp --help").split()


@contextmanager
def lender():
    """An ML under the stored policy and ledger. It yields the start of the auditor's command."""
    for name in ("lender", "auditor"):
        Path(f"{name}.key_secret").chmod(0o600)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    endpoint = f"tcp://127.0.0.1:{port}"
    serve = f"ml --listen {endpoint} --key lender.key_secret --allow auditor.key --data ml.csv --policy policy.toml"
    with subprocess.Popen([*COMMAND, *serve.split(), "--workers", "1"]) as ml:
        try:
            deadline = time.monotonic() + 120
            while not is_listening(port):
                assert ml.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield f"comp outside.toml --connect {endpoint} --key auditor.key_secret --server-key lender.key"
        finally:
            ml.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_stored_ledger_counts_against_the_budget():
    """The policy allows two audits, and the ledger holds one."""
    pd.read_csv("comp.csv").head(600).to_csv("fewer.csv", index=False)
    with lender() as comp:
        fairfhe(f"{comp} --set data.path=fewer.csv --out second")
        fairfhe(f"{comp} --set data.features=income --out third", exit_code=2)
    report = read("second/report.json")
    assert report["rows"]["used"] == 600 and report["crypto"]["encrypted"]
    assert report["protections"].keys() >= read("outside/report.json")["protections"].keys()
    assert_holds(report["protections"]["policy"], {"min_rows": 300, "min_cell": 30, "audits": 2, "used": 2})
    events = [json.loads(line) for line in Path("ledger.jsonl").read_text().splitlines()]
    answered = [event for event in events if event.get("event") == "answered"]
    # The release recorded 600, since it showed ML which of its rows Comp holds. That was a leak.
    assert answered[-1]["rows"] == 800 and answered[-1]["client"] == answered[0]["client"]
    assert answered[-1].keys() >= {"time", "columns", "sums"}


def test_rows_near_those_of_a_stored_ledger_are_charged_to_the_budget():
    """The release refused these rows, which took showing ML the rows that Comp holds. That was a leak."""
    pd.read_csv("comp.csv").head(799).to_csv("fewer.csv", index=False)
    with lender() as comp:
        fairfhe(f"{comp} --set data.path=fewer.csv --out second")
        fairfhe(f"{comp} --out third", exit_code=2)
    assert read("second/report.json")["rows"]["used"] == 799
