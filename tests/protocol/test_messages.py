"""Properties of the whole protocol, with both parties in memory."""

import contextlib
import itertools
import subprocess
import sys
import zlib

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe import PeerError
from fairfhe import _keys as keys
from fairfhe._algebra import layout
from fairfhe._protocol import frames
from fairfhe._protocol import messages as m
from tests.support.parties import audit, half_of, join, task_of
from tests.support.paths import ROOT
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import APPROVED, FEATURES, loans

tables = st.builds(loans, rows=st.integers(60, 700), seed=st.integers(0, 999), proxy=st.sampled_from([0, 0.7, 3]))
policies = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([0.05, 0.5, 0.95]),
        "correction": st.sampled_from(["none", "bonferroni", "holm", "fdr"]),
        "on_flag": st.sampled_from(["drop-term", "drop-column"]),
        "recode": st.sampled_from([{}, {"job": {"office": ["clerk", "nurse"], "trade": ["driver", "smith"]}}]),
    }
)
DATA = {"features": FEATURES, "sensitive": ["age", "race"]}


@given(tables, policies, st.booleans())
def test_an_audit_ends_and_only_ever_shrinks_or_merges(frame, policy, intercept):
    report = audit(frame, data=DATA, audit=policy, model={"intercept": intercept})
    rounds = report["rounds"]
    for before, after in itertools.pairwise(rounds):
        old, new = set(before["model"]["coef"]), set(after["model"]["coef"])
        assert len(new) < len(old) and new - old <= {"job=trade"} and not new & set(before["flagged"])
    assert report["status"] == ("no-features" if rounds[-1]["flagged"] else "accepted")
    if report["accepted"]:
        assert set(report["accepted"].columns) <= set(FEATURES)
        assert report["accepted"].coef == rounds[-1]["model"]["coef"]
    job = frame.job.map({"clerk": 0, "nurse": 0, "driver": 1, "smith": 1})
    assert_equals_statsmodels(report, frame.assign(**{"job=trade": job}), frame.y)


@given(st.integers(0, 999))
def test_a_planted_proxy_is_flagged_and_removed(seed):
    report = audit(loans(500, seed, proxy=2), data=DATA)
    assert "tenure" in report["rounds"][0]["flagged"]
    assert "tenure" not in report["accepted"].columns


@given(tables, st.sampled_from([1e-9, 0.01, 1e9]), st.integers(0, 99))
def test_row_order_and_units_change_nothing(frame, factor, seed):
    changed = frame.sample(frac=1, random_state=seed).assign(
        income=frame.income * factor, year=frame.year - 2000, age=frame.age * 12, y=frame.y / factor
    )
    for one, other in zip(audit(frame, data=DATA)["rounds"], audit(changed, data=DATA)["rounds"], strict=True):
        assert one["flagged"] == other["flagged"]
        assert one["tests"]["age"]["wald"] == pytest.approx(other["tests"]["age"]["wald"], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("lanes", [1, 2, 4, 8, 16, 32])
@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_rows_around_a_ciphertexts_capacity(monkeypatch, lanes, offset):
    monkeypatch.setattr(layout, "cheapest", lambda rows, columns, slots, *_: layout.Layout(rows, columns, slots, lanes))
    for blocks in (1, 2):
        frame = loans(blocks * 4096 // lanes + offset)
        assert_equals_statsmodels(audit(frame, data=DATA, crypto={"solve": "ml" if offset else "comp"}), frame, frame.y)
    report = audit(frame, data=DATA | APPROVED, model={"kind": "logistic"})
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")


columns = st.lists(st.integers(0, 500), min_size=1, max_size=9).map(tuple)
messages = st.one_of(
    st.builds(m.Round, permitted=columns, sensitive=st.lists(columns, min_size=1, max_size=3).map(tuple)),
    st.builds(m.Selection, columns=columns),
    st.builds(m.Rows, parts=st.lists(st.binary(), min_size=1).map(tuple)),
    st.builds(m.KeyPiece, name=st.text(), data=st.binary(), last=st.booleans()),
    st.builds(m.Failure, reason=st.text()),
    st.just(m.Terminate()),
)


def framed(*envelope):
    body = msgpack.packb(envelope)
    return zlib.crc32(body).to_bytes(4, "big") + body


@given(messages, st.integers(0, 2**40))
def test_frames_round_trip(message, sequence):
    assert frames.decode(frames.encode(message, sequence), sequence) == message


junk = st.recursive(
    st.none() | st.floats() | st.integers(-9, -1) | st.text(), lambda inner: st.lists(inner, max_size=3)
)


@given(
    junk,
    st.sampled_from(["Selection", "Sums", "Round", "Job", "Unknown"]),
    st.sampled_from(["columns", "parts"]),
)
def test_malformed_messages_are_refused(value, name, field):
    for frame in (
        framed(frames.VERSION, 0, name, {field: value}),
        framed(frames.VERSION, 0, name, value),
        framed(value),
    ):
        with pytest.raises(PeerError):
            frames.decode(frame, 0)


def test_another_version_is_named():
    with pytest.raises(PeerError, match="versions differ: 99"):
        frames.decode(framed(99, "anything"), 0)


@given(st.sampled_from(["to_ml", "to_comp"]), st.integers(0, 4), messages)
def test_a_message_out_of_turn_is_refused(direction, position, intruder):
    def alter(frame, number):
        if number != position:
            return [frame]
        in_turn = type(frames.decode(frame, number)) is type(intruder)
        return [frames.encode(m.Farewell(cpu_seconds=0.0) if in_turn else intruder, number)]

    with pytest.raises(PeerError):
        join(task_of(loans(), data=DATA), **{direction: alter})


@settings(max_examples=3)
@given(tables)
def test_nothing_sent_to_ml_holds_a_value_or_the_secret_key(frame):
    made = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "generate", lambda p, real=keys.generate: made.append(real(p)) or made[-1])
        study = task_of(frame, data=DATA, crypto={"backend": "pyfhel"})
        sent = join(study)["sent_to_ml"]
    assert leaks(sent, study) == []
    secret = made[0].backend.context.to_bytes_secret_key(compr_mode="none")
    assert not any(secret[start : start + 16] in frame for start in (200, 70_000, 150_000) for frame in sent)
    in_the_clear = task_of(frame, data=DATA)
    assert leaks(join(in_the_clear)["sent_to_ml"], in_the_clear)  # the search can find a leak


def leaks(sent, study):
    half = half_of(study)
    design = half.design
    ages = design.sample.sensitive["age"].values[:3]
    scaled = design.matrix[:3].toarray()[:, design.sensitive["age"][0]] * np.sqrt(half.session.parameters.gain)
    secrets = [*ages, *scaled, design.scale[1], design.centre[1]]
    forms = [form for x in secrets for form in (x.tobytes(), x.tobytes()[::-1], f"{x:.9f}".encode())]
    return [form for form in forms if any(form in frame for frame in sent)]


def test_ml_imports_nothing_that_decrypts():
    halves = ", ".join(".".join(path.relative_to(ROOT).with_suffix("").parts) for path in ROOT.glob("fairfhe/**/ml.py"))
    code = f"import sys, fairfhe.actors._processes.local_ml, fairfhe._ckks.pyfhel, {halves}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "fairfhe._jobs.ml" in loaded
    assert [name for name in loaded if name.startswith(("fairfhe._session", "fairfhe._keys"))] == []


@settings(max_examples=80)
@given(
    st.sampled_from(["to_ml", "to_comp"]),
    st.integers(0, 6),
    st.sampled_from(["truncated", "oversized", "replayed", "reordered", "flipped"]),
    st.floats(0, 1, exclude_max=True),
)
def test_a_damaged_stream_never_changes_a_result_unnoticed(direction, position, damage, where):
    def alter(frame, number):
        history.append(frame)
        if number != position:
            return [frame]
        at = int(where * len(frame))
        early = frames.encode(frames.decode(frame, number), number + 1)
        return {
            "truncated": lambda: [frame[:at]],
            "oversized": lambda: [frame + bytes(frames.MAX_FRAME)],
            "replayed": lambda: [frame, history[int(where * len(history))]],
            "reordered": lambda: [early, frame],
            "flipped": lambda: [frame[:at] + bytes([frame[at] ^ 1 << at % 8]) + frame[at + 1 :]],
        }[damage]()

    history = []
    try:
        report = join(task_of(loans(proxy=2), data=DATA), **{direction: alter})
    except PeerError:
        return
    assert position >= len(history) - 2  # only the closing frames, which carry no result, can go unnoticed
    assert report["rounds"] == audit(loans(proxy=2), data=DATA)["rounds"]


@settings(max_examples=15)
@given(st.sampled_from(["to_ml", "to_comp"]), st.floats(0, 1, exclude_max=True))
def test_a_ciphertext_damaged_before_its_checksum_is_caught(direction, where):
    def alter(frame, number):
        message = frames.decode(frame, number)
        if not isinstance(message, m.Batch):
            return [frame]
        part = bytearray(message.parts[0])
        part[113 + int(where * (len(part) - 113))] ^= 1
        return [frames.encode(type(message)(parts=(bytes(part), *message.parts[1:])), number)]

    with contextlib.suppress(PeerError):
        report = join(
            task_of(loans(), data=DATA, crypto={"backend": "pyfhel", "refresh": "none"}), **{direction: alter}
        )
        assert report["status"] == "check-failed"
