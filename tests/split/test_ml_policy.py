"""What a Comp can get of ML's file, with real processes on loopback. Each leak here was open in release 53c1bbe."""

import hashlib
import json
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors import _transport as transport_keys
from fairfhe.actors._transport import CompWire

from fairfhe import InputError
from fairfhe._ckks import keys
from fairfhe._ckks.embedding import embedding
from fairfhe._ckks.keys import generate
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._protocol.ml_policy import load_policy
from fairfhe._scenario.loading import load
from fairfhe._split.packing import rotation_steps
from tests.support.commands import comp, fairfhe, listening, sets
from tests.support.parties import run_comp, split_audit, task_from_files
from tests.support.reference import assert_equals_statsmodels, assert_fit, reference_fit
from tests.support.tables import APPROVED, divide, loans

pytestmark = pytest.mark.slow

FRAME = loans(1500).rename(index="applicant-{}".format)
FRAME["ssn"] = [f"078-05-{number:04}" for number in range(len(FRAME))]
FRAME["job"] = FRAME.job.mask(FRAME.index == "applicant-7", "astronaut")
JOINED = FRAME.replace({"job": {"astronaut": FRAME.job.mode()[0]}})
POLICY = """
columns = ["id", "y", "income", "year", "job", "tenure"]
min_rows = 1000
min_cell = 30
audits = 3
unencrypted = true
"""


class Visit:
    """A Comp's requests to one ML."""

    def __init__(self, home, folder, ml):
        self.home, self.folder, self.ml = home, folder, ml

    def settings(self, rows, *overrides):
        FRAME[["age", "race"]][rows].to_csv(self.folder / "comp.csv", index_label="id")
        return [f"data.path={self.folder}/comp.csv", "split.key=id", "audit.alpha=1e-300", *overrides]

    def ask(self, rows, *overrides, own="comp", options=()):
        out = self.folder / f"out-{len(list(self.folder.glob('out-*')))}"
        settings = sets(*self.settings(rows, "crypto.backend=clear", *overrides))
        done = fairfhe(*comp(self.home, self.ml.endpoint, out, *settings, *options, own=own))
        done.report = json.loads((out / "report.json").read_text()) if (out / "report.json").exists() else None
        return done

    def overhear(self, rows, *overrides):
        """An audit with Comp in this process. Returns the report, and the frames each way."""
        task = task_from_files(load(self.home / "loans.toml", self.settings(rows, *overrides)), self.home)
        own, (server,) = (
            transport_keys.own_pair(self.home / "comp.key_secret"),
            transport_keys.public_keys([self.home / "ml.key"]),
        )
        sent, received = [], []

        class Tapped(CompWire):
            def send(self, frame):
                sent.append(bytes(frame))
                super().send(frame)

            def receive(self):
                received.append(bytes(super().receive()))
                return received[-1]

        with Tapped(self.ml.endpoint, keys=own, server_key=server) as wire:
            return run_comp(task, wire).report.as_dict(), sent, received


@contextmanager
def serving(home, folder, policy=None, rows=slice(None)):
    FRAME.drop(columns=["age", "race"])[rows].to_csv(folder / "ml.csv", index_label="id")
    options = ["--data", folder / "ml.csv", "--workers", 1, "--allow", home / "stranger.key"]
    if policy:
        (folder / "policy.toml").write_text(policy)
        options += ["--policy", folder / "policy.toml"]
    with listening(home, *options) as ml:
        yield Visit(home, folder, ml)


@pytest.fixture(scope="module")
def open_ml(home, tmp_path_factory):
    with serving(home, tmp_path_factory.mktemp("open")) as visit:
        yield visit


def test_serving_with_no_policy_is_warned_of(open_ml):
    assert any("no --policy" in line for line in open_ml.ml.seen)


@pytest.mark.parametrize(
    "overrides",
    [
        ["data.target=ssn"],
        ["data.only.ssn=078-05-000"],
        ["data.weights=ssn"],
        ["data.baseline.job=nurce"],
        ["data.target=ssm"],
    ],
)
def test_no_refusal_holds_a_cell_or_a_suggestion(open_ml, overrides):
    done = open_ml.ask(slice(None), *overrides)
    told = done.stdout + done.stderr
    assert done.returncode == 2
    assert not any(text in told for text in ("078-05-00", "astronaut", "nurse", "Did you mean"))
    detail = open_ml.ml.wait_for("own detail")
    assert any(text in detail for text in ("078-05-00", "nurse", "Did you mean 'ssn'"))


@pytest.mark.parametrize("overrides", [["data.features=ssn"], ["parity.given=ssn"]])
def test_no_answer_holds_a_cell_of_a_column_that_names_people(open_ml, overrides):
    done = open_ml.ask(slice(None), *overrides)
    assert done.returncode in (0, 2, 3)
    assert "078-05-" not in done.stdout + done.stderr + json.dumps(done.report)


def test_ml_itself_refuses_few_rows(open_ml):
    with pytest.raises(InputError, match="no fewer than 30 rows"):
        open_ml.overhear(slice(None), "crypto.backend=clear", "data.features=income", "data.only.job=astronaut")


@pytest.mark.parametrize("backend", ["pyfhel", "tenseal"])
def test_the_same_request_twice_shares_no_polynomial(open_ml, monkeypatch, backend):
    made, encrypted = [], {}

    def same_keys(parameters):
        """And the same ciphertext for the same values, so that only ML's randomness differs."""
        if not made:
            holder = generate(parameters)
            stored, encrypt = list(holder.evaluation_keys(rotation_steps(parameters))), holder.encrypt_seeded
            holder.evaluation_keys = lambda _: [(name, key) for name, key in stored if key.seek(0) == 0]
            holder.encrypt_seeded = lambda values: encrypted.setdefault(values.tobytes(), encrypt(values))
            made.append(holder)
        return made[0]

    monkeypatch.setattr(keys, "generate", same_keys)
    halves = []
    for _ in range(2):
        report, _, received = open_ml.overhear(slice(None), f"crypto.backend={backend}")
        assert_equals_statsmodels(report, JOINED, FRAME.y)
        sums = [
            each for number, frame in enumerate(received) if isinstance(each := frames.decode(frame, number), m.Sums)
        ]
        halves.append(
            {
                half.tobytes()
                for each in sums
                for part in each.parts
                for half in np.frombuffer(part, np.uint64, offset=113).reshape(2, -1)
            }
        )
    assert halves[0]
    assert not halves[0] & halves[1]
    coefficients = embedding(8192).coefficients(made[0].decrypt_complex(sums[-1].parts[0])[None])
    assert coefficients[np.abs(coefficients) < 1e-10].std() == pytest.approx(7.8e-12, rel=0.2)
    assert report["protections"]["flooding_bits"] == 21


def test_the_policy_holds_across_restarts(home, tmp_path):
    def refused(done, reason):
        return done.returncode == 2 and reason in done.stderr and done.report is None

    with serving(home, tmp_path, POLICY) as visit:
        assert refused(visit.ask(slice(1200), "data.features=ssn"), "does not allow it")
        assert refused(visit.ask(slice(1200), "data.only.job=nurse"), "no fewer than 1,000 rows")
        assert visit.ask(slice(1200), options=["--dry-run"]).returncode == 0
        first = visit.ask(slice(1200)).report
        assert first["protections"]["policy"] == {"min_rows": 1000, "min_cell": 30, "audits": 3, "used": 2}
        assert "astronaut" not in json.dumps(first)
        assert "audit 2 of 3" in (tmp_path / "out-0/report.html").read_text()
    with serving(home, tmp_path, POLICY) as visit:
        all_but_one = "data.only.job=clerk,driver,nurse,smith"
        assert refused(visit.ask(slice(1200), all_but_one, own="stranger"), "nearly the rows of an earlier audit")
        assert visit.ask(slice(1201)).returncode == 0
        assert refused(visit.ask(slice(1200)), "budget of audits")
        assert visit.ask(slice(1200), "data.features=", own="stranger").returncode == 0
        visit.ml.wait_for("stranger has 1 of 3")
    events = pd.read_json(tmp_path / "ledger.jsonl", lines=True)
    assert events.groupby("name").charged.sum().to_dict() == {"comp": 3, "stranger": 2}
    assert events.sums.iloc[-1] > 0
    assert events.rows.iloc[-1] == len(FRAME)
    assert (events.event == "refused").sum() == 4


def test_private_matching_sends_no_id(home, tmp_path):
    pytest.importorskip("private_set_intersection", reason="openmined-psi is not installed; few systems have a wheel")
    with serving(home, tmp_path, rows=slice(300, None)) as visit:
        plain, *plainly = visit.overhear(slice(1200), "crypto.backend=clear")
        report, sent, received = visit.overhear(slice(1200), "crypto.backend=clear", "split.match=private")
    heard = b"".join([*sent, *received, *plainly[0], *plainly[1]])
    assert not any(isinstance(frames.decode(frame, number), m.HashedIds) for number, frame in enumerate(received))
    for key in FRAME.index[::31]:
        hashes = [hashlib.new(name, key.encode()) for name in ("md5", "sha1", "sha256", "sha512")]
        forms = [
            key.encode(),
            *(each.digest()[:12] for each in hashes),
            *(each.hexdigest()[:16].encode() for each in hashes),
        ]
        assert not any(form in heard for form in forms)
    model = report["rounds"][0]["model"]
    assert_fit(model, reference_fit(FRAME[300:], FRAME.y[300:], model["coef"]))
    assert report["rows"] == plain["rows"] | {"matched_share": 0.75}
    assert report["rounds"][0]["model"] == plain["rounds"][0]["model"]
    assert report["left_out"]["reasons"] == plain["left_out"]["reasons"]
    assert any("Private matching found only 75%" in each["text"] for each in report["findings"])


def test_rare_levels_are_pooled_in_training_and_test_rows(tmp_path):
    frame = loans(3000)
    frame["job"] = frame.job.mask(
        frame.index < 60, "rare " + (frame.index // 15).astype(str).to_series(index=frame.index)
    )
    frame["tenure"] = frame.tenure.mask(frame.index > 2995, 999)
    divide(tmp_path, frame)
    (tmp_path / "policy.toml").write_text("min_cell = 30\nunencrypted = true")
    data = APPROVED | {"holdout": 0.2, "codes": {"tenure": [999]}}
    report = split_audit(
        tmp_path, data=data, model={"kind": "logistic"}, search={}, limits=load_policy(tmp_path / "policy.toml")
    )
    assert "job=(rare levels)" in report["rounds"][0]["model"]["coef"]
    assert "(rare levels)" in report["accepted"].columns["job"]
    assert not any(text in frame for text in (b"rare 1", b"tenure=999") for frame in report["sent_to_comp"])


@pytest.mark.parametrize(
    ("policy", "ledger", "message"),
    [
        ("min_row = 5", "", "Did you mean 'min_rows'"),
        ('audits = "4"', "", "audits: Input"),
        ("", "{\n", "damaged line"),
    ],
)
def test_a_bad_policy_or_ledger_stops_ml(tmp_path, policy, ledger, message):
    (tmp_path / "policy.toml").write_text(policy)
    (tmp_path / "ledger.jsonl").write_text(ledger)
    done = fairfhe("ml", "--listen", "ipc://ml", "--data", "policy.toml", "--policy", "policy.toml", cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
