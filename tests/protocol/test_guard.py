"""ML's guard and ledger: what is refused, what it costs, and what is recorded."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fairfhe.actors._transport import create, named_keys

from fairfhe._notes import Code, Note, Refusal
from fairfhe._protocol import messages as m
from fairfhe._protocol.guard import Guard
from fairfhe._protocol.ml_policy import MlPolicy, load_policy
from fairfhe._protocol.responder import MlSettings
from tests.support.commands import fairfhe, listening
from tests.support.paths import ROOT

ROWS = 1003
STORED = ROOT / "tests/release_fe399d6/stored"


def first(count):
    return np.arange(ROWS) < count


class Lender:
    """An ML with a ledger in a folder, and its console."""

    def __init__(self, folder, **limits):
        self.ledger, self.console = folder / "ledger.jsonl", []
        self.limits = MlPolicy(ledger=str(self.ledger), **limits) if limits else None

    def guard(self, client="KEY", backend="tenseal"):
        settings = MlSettings(
            policy=self.limits, ledger=self.ledger, client=client, key_names={"KEY": "auditor"}, log=self.console.append
        )
        return Guard(settings, proposal(backend))

    def ask(self, rows=ROWS, *, settings=b"s", digest="file", figures=True, **who):
        """The code of the refusal, or None if the job is answered."""
        guard, note = self.guard(**who), None
        try:
            guard.begin(settings, ["id"])
            guard.reads(["income", "id"])
            guard.admit(digest, first(rows), rows, testing=False)
            guard.count(4, figures=False)
            if figures:
                guard.count(1200, figures=True)
        except Refusal as refusal:
            note = refusal.note
        guard.end(note)
        return note and note.code

    def events(self):
        return [json.loads(line) for line in self.ledger.read_text().splitlines()]

    def spent(self):
        return sum(event["charged"] for event in self.events())


def proposal(backend="tenseal"):
    return m.Proposal(kind="review", method="split_linear", backend=backend, library="1", refresh="none")


@pytest.mark.parametrize(
    ("limits", "floor"), [({}, 11), ({"audits": 1}, 30), ({"min_cell": 2}, 11), ({"min_cell": 50}, 50)]
)
def test_the_floor(tmp_path, limits, floor):
    guard = Lender(tmp_path, **limits).guard()
    assert guard.floor == floor
    assert guard.terms.min_cell == floor if limits else guard.terms is None


def test_an_ml_without_a_ledger_writes_nothing_and_keeps_the_floor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guard = Guard(MlSettings(), proposal("clear"))
    guard.begin(b"s", [])
    with pytest.raises(Refusal, match="no fewer than 30 rows"):
        guard.admit("file", first(29), 29, testing=False)
    guard.admit("file", first(ROWS - 10), ROWS - 10, testing=False)
    assert guard.floor == 11
    guard.end(None)
    assert not list(tmp_path.iterdir())


def test_a_job_is_recorded_and_the_console_names_the_client(tmp_path):
    lender = Lender(tmp_path, audits=4)
    assert lender.ask() is None
    begun, answered, ended = lender.events()
    assert (begun["charged"], answered["charged"], ended["charged"]) == (False, True, False)
    assert (ended["name"], ended["columns"], ended["rows"], ended["sums"]) == ("auditor", ["id", "income"], ROWS, 1204)
    assert lender.console == [
        "auditor asks for a review, on tenseal.",
        "Answering auditor about 1,003 rows, with the columns id, income.",
        "auditor was sent 1,204 encrypted sums. auditor has 3 of 4 audits left.",
    ]
    assert lender.ledger.stat().st_mode & 0o777 == 0o600


def test_each_key_has_its_own_budget(tmp_path):
    lender = Lender(tmp_path, audits=2)
    assert [lender.ask() for _ in range(3)] == [None, None, Code.NO_BUDGET]
    assert lender.ask(client="OTHER") is None
    assert lender.spent() == 3


def test_only_a_policy_file_refuses_the_clear_back_end(tmp_path):
    assert Lender(tmp_path, audits=9).ask(backend="clear") is Code.UNENCRYPTED
    assert Lender(tmp_path).spent() == 0
    assert Lender(tmp_path, unencrypted=True).ask(backend="clear") is None
    assert Lender(tmp_path).ask(backend="clear") is None


def test_a_refusal_of_settings_and_a_pooled_audit_are_recorded_and_free(tmp_path):
    lender = Lender(tmp_path, audits=1)
    for settings, note in ((b"s", Note(code=Code.NO_COLUMN, column="incme")), (b"", None)):
        guard = lender.guard()
        guard.begin(settings, [])
        guard.end(note)
    assert [event["event"] for event in lender.events()] == ["begun", "refused", "begun", "ended"]
    assert [lender.ask(), lender.ask()] == [None, Code.NO_BUDGET]


@pytest.mark.parametrize(("rows", "code"), [(299, Code.FEW_ROWS), (ROWS - 29, Code.NEAR_ROWS)])
def test_a_refusal_that_tells_of_the_rows_costs_an_audit(tmp_path, rows, code):
    lender = Lender(tmp_path, audits=2, min_rows=300)
    assert [lender.ask(), lender.ask(rows), lender.ask(rows)] == [None, code, Code.NO_BUDGET]
    assert lender.spent() == 2


def test_an_early_refusal_is_charged_before_it_is_raised(tmp_path):
    lender = Lender(tmp_path)
    guard = lender.guard()
    guard.begin(b"s", [])
    guard.require_rows(30, testing=False)
    with pytest.raises(Refusal, match="no fewer than 30 rows"):
        guard.require_rows(29, testing=False)
    assert lender.spent() == 1


def test_a_test_file_costs_nothing_more_and_needs_no_min_rows(tmp_path):
    lender = Lender(tmp_path, audits=1, min_rows=500)
    guard = lender.guard()
    guard.begin(b"s", [])
    guard.admit("file", first(ROWS), ROWS, testing=False)
    guard.admit("test", first(30), 30, testing=True)
    with pytest.raises(Refusal) as refused:
        guard.require_rows(29, testing=True)
    guard.end(refused.value.note)
    assert refused.value.note.code is Code.FEW_TEST_ROWS
    assert lender.spent() == guard.terms.used == 1


def test_rows_near_those_of_any_clients_earlier_request_are_refused(tmp_path):
    lender = Lender(tmp_path)
    assert lender.ask(500) is None
    assert [lender.ask(rows, client="OTHER") for rows in (501, 490)] == [Code.NEAR_ROWS] * 2
    assert [lender.ask(500), lender.ask(511), lender.ask(501, digest="another")] == [None] * 3


def test_the_whole_file_is_refused_after_nearly_all_of_it(tmp_path):
    lender = Lender(tmp_path)
    assert [lender.ask(ROWS - 10), lender.ask()] == [None, Code.NEAR_ROWS]


def test_a_dry_run_covers_one_run_of_the_same_client_settings_and_file(tmp_path):
    lender = Lender(tmp_path, audits=1)
    assert lender.ask(figures=False) is None
    assert lender.ask(settings=b"other") is Code.NO_BUDGET
    assert lender.ask(digest="another") is Code.NO_BUDGET
    assert lender.ask(5, digest="another") is Code.NO_BUDGET
    assert [lender.ask(client="OTHER"), lender.ask(client="OTHER")] == [None, Code.NO_BUDGET]
    assert [lender.ask(), lender.ask()] == [None, Code.NO_BUDGET]


def test_dry_runs_do_not_cover_each_other_for_ever(tmp_path):
    lender = Lender(tmp_path, audits=1)
    assert [lender.ask(figures=False) for _ in range(3)] == [None, None, Code.NO_BUDGET]


def test_a_job_that_never_ended_covers_nothing(tmp_path):
    lender = Lender(tmp_path, audits=1)
    guard = lender.guard()
    guard.begin(b"s", [])
    guard.admit("file", first(ROWS), ROWS, testing=False)
    assert lender.ask() is Code.NO_BUDGET


def test_servers_that_share_a_ledger_cannot_overspend(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(lambda _: Lender(tmp_path, audits=3).ask(), range(8)))
    assert codes.count(None) == 3


DAMAGE = {
    "emptied": lambda content: b"",
    "blank": lambda content: b"\n",
    "zeros": lambda content: bytes(len(content)),
    "zeros at its end": lambda content: content[:-50] + bytes(50),
    "zeros after a whole line": lambda content: content + bytes(50),
    "cut inside its first line": lambda content: content[:40],
    "a bad line before a cut one": lambda content: b"?" + content[:-50],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_ledger_is_refused_and_left_alone(tmp_path, damage):
    lender = Lender(tmp_path)
    lender.ask()
    damaged = DAMAGE[damage](lender.ledger.read_bytes())
    lender.ledger.write_bytes(damaged)
    assert lender.ask() is Code.BAD_LEDGER
    assert lender.ledger.read_bytes() == damaged


@pytest.mark.parametrize("cut", [1, 50])
def test_a_last_line_that_was_cut_short_is_mended(tmp_path, cut):
    lender = Lender(tmp_path, audits=2)
    lender.ask()
    lender.ledger.write_bytes(lender.ledger.read_bytes()[:-cut])
    assert lender.ask() is None
    assert lender.spent() == 2


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_lost_set_of_rows_is_refused(tmp_path, damage):
    lender = Lender(tmp_path)
    lender.ask(500)
    damage(*(tmp_path / "ledger.jsonl.filters").iterdir())
    assert lender.ask() is Code.BAD_LEDGER


def test_a_stored_ledger_keeps_its_budget_without_its_folder(tmp_path):
    shutil.copy(STORED / "ledger.jsonl", tmp_path)
    lender = Lender(tmp_path, audits=2)
    client = lender.events()[0]["client"]
    assert [lender.ask(client=client), lender.ask(client=client)] == [None, Code.NO_BUDGET]
    assert lender.ledger.read_bytes().startswith((STORED / "ledger.jsonl").read_bytes())


def test_needless_keys_of_a_policy_still_load(tmp_path):
    (tmp_path / "policy.toml").write_text('filters = ["job"]\nmissing = ["NA"]\nmay_be_empty = []\naudits = 3')
    assert load_policy(tmp_path / "policy.toml").audits == 3


def test_keys_are_named_by_their_files(tmp_path):
    for stem in ("a/auditor", "a/comp", "b/comp"):
        create(tmp_path / stem)
    names = list(named_keys([tmp_path / "a", tmp_path / "b/comp.key"]).values())
    assert names == ["auditor", str(tmp_path / "a/comp.key"), str(tmp_path / "b/comp.key")]


@pytest.mark.slow
def test_ml_starts_without_making_an_empty_ledger_and_warns_of_comps_rows(home, tmp_path):
    (tmp_path / "ledger.jsonl.rows").mkdir()
    with listening(home, "--workers", 1, cwd=tmp_path) as ml:
        assert "ledger.jsonl has 0 audits" in ml.seen[0]
        assert "delete the folder" in ml.seen[1]
    assert not (tmp_path / "ledger.jsonl").exists()


@pytest.mark.slow
def test_ml_does_not_start_on_an_empty_ledger(tmp_path):
    (tmp_path / "ledger.jsonl").touch()
    done = fairfhe("ml", "--listen", "ipc://ml", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: The ledger")
    assert "delete it" in done.stderr
