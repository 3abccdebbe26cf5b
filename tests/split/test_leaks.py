"""Requests that got round ML's policy or ledger in earlier releases, made with real processes on loopback."""

import json
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support.commands import fairfhe, listening
from tests.support.tables import loans

pytestmark = pytest.mark.slow

FRAME = loans(1000).rename(index="p{}".format)[["race", "income", "tenure", "y", "approved"]]
FRAME["default"] = np.random.default_rng(1).integers(2, size=len(FRAME))
FRAME["one_row"] = (FRAME.index == "p7").astype(int)
FRAME["part_income"] = FRAME.y
SCENARIO = """
split.key = "id"
data.path = "comp.csv"
data.sensitive = ["race"]
"""
REVIEW = 'review.score = "y"\nparity.favourable = "high"\ndata.features = ["income"]\n'


class Lender:
    def __init__(self, home, folder, ml):
        self.home, self.folder, self.ml, self.ledger = home, folder, ml, folder / "ledger.jsonl"

    def ask(self, settings, *options, rows=FRAME.index, backend="clear"):
        FRAME.loc[rows, ["race"]].to_csv(self.folder / "comp.csv", index_label="id")
        (self.folder / "ask.toml").write_text(f'{SCENARIO}crypto.backend = "{backend}"\n{settings}')
        out = self.folder / f"out-{len(list(self.folder.glob('out-*')))}"
        keys = ["--key", self.home / "comp.key_secret", "--server-key", self.home / "ml.key"]
        done = fairfhe("comp", self.folder / "ask.toml", "--connect", self.ml.endpoint, *keys, "--out", out, *options)
        done.report = json.loads((out / "report.json").read_text()) if (out / "report.json").exists() else None
        self.ml.wait_for("Waiting", seconds=20)  # the ledger is then complete
        return done

    def refusal(self, *request, **options):
        done = self.ask(*request, **options)
        assert done.returncode == 2, done.stderr
        return done.stderr.splitlines()[-1]

    def events(self):
        return [json.loads(line) for line in self.ledger.read_text().splitlines()]


@contextmanager
def serving(home, folder, policy):
    FRAME.drop(columns="race").to_csv(folder / "ml.csv", index_label="id")
    (folder / "policy.toml").write_text(f"min_rows = 100\nmin_cell = 30\n{policy}")
    with listening(home, "--data", folder / "ml.csv", "--workers", 1, "--policy", folder / "policy.toml") as ml:
        yield Lender(home, folder, ml)


@pytest.fixture(scope="module")
def shared_lender(home, tmp_path_factory):
    with serving(home, tmp_path_factory.mktemp("lender"), "unencrypted = true") as lender:
        yield lender


@pytest.fixture
def lender(shared_lender):
    shared_lender.ledger.unlink(missing_ok=True)
    return shared_lender


@pytest.fixture(scope="module")
def shared_strict(home, tmp_path_factory):
    with serving(home, tmp_path_factory.mktemp("strict"), "audits = 1") as lender:
        yield lender


@pytest.fixture
def strict(shared_strict):
    shared_strict.ledger.unlink(missing_ok=True)
    return shared_strict


def test_a_refusal_about_the_rows_is_charged_and_then_tells_nothing(strict):
    def probe(value):
        return strict.refusal(f'{REVIEW}data.only.one_row = ["{value}"]', "--dry-run", backend="tenseal")

    assert "no fewer than 100 rows" in probe(1)
    assert "budget of audits" in probe(1)
    assert "budget of audits" in probe(0)


def test_mistakes_are_free_and_a_dry_run_pays_for_its_run(strict):
    assert "no column 'incme'" in strict.refusal(REVIEW.replace("income", "incme"), backend="tenseal")
    assert strict.refusal(REVIEW + "parity.cut_off = 700", backend="tenseal")
    for options in (["--dry-run"], []):
        assert strict.ask(REVIEW, *options, backend="tenseal").returncode == 0
    assert sum(each["charged"] for each in strict.events()) == 1
    assert any("comp asks for a review" in line for line in strict.ml.seen)
    assert any("encrypted sums. comp has 0 of 1 audits left" in line for line in strict.ml.seen)


def test_the_clear_back_end_is_not_served(strict):
    assert "no unencrypted back end" in strict.refusal(REVIEW)
    assert [(each["backend"], each["charged"]) for each in strict.events()] == [("clear", False)]


def test_a_filter_cannot_single_out_a_row(lender):
    assert lender.ask(REVIEW).returncode == 0
    assert "must differ by none, or by 30" in lender.refusal(REVIEW + 'data.only.one_row = ["0"]', "--dry-run")


def test_the_ledger_names_what_was_read_and_checks_its_files(lender):
    settings = (
        'review.score = "y"\nparity.favourable = "high"\nreview.contributions = "part_"\ndata.only.default = ["0"]'
    )
    assert lender.ask(settings, "--dry-run").returncode == 0
    (answered,) = (each for each in lender.events() if each["event"] == "answered")
    (lender.folder / "ledger.jsonl.filters" / answered["row_set"]).write_bytes(b"")
    assert "its ledger is damaged" in lender.refusal(REVIEW)
    assert set(answered["columns"]) == {"id", *FRAME.columns.drop("race")}
    assert sum(each["charged"] for each in lender.events()) == 1


@pytest.mark.parametrize("damaged", [b"", bytes(500), b'{"time":"2026-'], ids=["emptied", "zeros", "cut"])
def test_a_damaged_ledger_resets_no_budget_and_is_left_alone(lender, damaged):
    lender.ledger.write_bytes(damaged)
    assert "its ledger is damaged" in lender.refusal(REVIEW, "--dry-run")
    assert lender.ledger.read_bytes() == damaged


def test_a_write_cut_short_is_survived(lender):
    whole = {"event": "answered", "client": "x", "method": "", "columns": [], "request": "r", "charged": True}
    lender.ledger.write_text(json.dumps(whole) + '\n{"time":"2026-')
    assert lender.ask(REVIEW, "--dry-run").returncode == 0
    assert [each["event"] for each in lender.events()] == ["answered", "begun", "answered", "ended"]
