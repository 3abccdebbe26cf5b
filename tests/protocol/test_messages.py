"""Frames and messages, whether sound, malformed, out of turn or damaged on their way."""

import re
import zlib

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe import PeerError
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from tests.support.parties import audit, join, task_of
from tests.support.tables import AGE_AND_RACE, loans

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


@pytest.mark.slow
@given(st.sampled_from(["to_ml", "to_comp"]), st.integers(0, 4), messages)
def test_a_message_out_of_turn_is_refused(direction, position, intruder):
    def alter(frame, number):
        if number != position:
            return [frame]
        in_turn = type(frames.decode(frame, number)) is type(intruder)
        return [frames.encode(m.Farewell(cpu_seconds=0.0) if in_turn else intruder, number)]

    is_a_refusal = isinstance(intruder, m.Failure) and direction == "to_comp"  # which ML may send at any time
    with pytest.raises(PeerError, match="^ML stopped" if is_a_refusal else "out of turn|where this job needs"):
        join(task_of(loans(), data=AGE_AND_RACE), **{direction: alter})


@pytest.mark.slow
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
        report = join(task_of(loans(proxy=2), data=AGE_AND_RACE), **{direction: alter})
    except PeerError as error:
        assert re.search("arrived damaged|above the limit|lost, repeated or reordered", str(error))
        return
    assert position >= len(history) - 2  # only the closing frames, which carry no result, can go unnoticed
    assert report["rounds"] == audit(loans(proxy=2), data=AGE_AND_RACE)["rounds"]


@pytest.mark.slow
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

    task = task_of(loans(), data=AGE_AND_RACE, crypto={"backend": "pyfhel", "refresh": "none"})
    try:
        ending = join(task, **{direction: alter})["status"]
    except PeerError as error:  # a crash at ML is a PeerError too, so the words must name the damage
        ending = str(error).removeprefix("ML stopped: ")
    assert ending in ("check-failed", "The other party sent a malformed ciphertext.")
