"""Coverage-guided fuzzing of the frame decoder. A test runs it briefly; for longer, give it -max_total_time=600."""

import contextlib
import sys
import tempfile
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fairfhe"]):
    from fairfhe import PeerError
    from fairfhe._protocol import link as frames
    from fairfhe._protocol import messages as m

SEEDS = [
    m.Proposal(kind="audit", method="linear_at_comp", backend="clear", library="", refresh="none"),
    m.Terms(rows=9, names=("a", "y"), sources=(0, 1)),
    m.Round(permitted=(0, 1), sensitive=((2,),)),
    m.KeyPiece(name="rotation", data=b"key", last=True),
    m.Point(parts=(b"a", b"b"), wide=False),
    m.Farewell(cpu_seconds=1.5),
]


def decode(body):
    with contextlib.suppress(PeerError):  # the checksum is made right, or nothing would get past it
        message = frames.decode(zlib.crc32(body).to_bytes(4, "big") + body, 0)
        assert frames.decode(frames.encode(message, 0), 0) == message


with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(SEEDS):
        Path(corpus, str(number)).write_bytes(frames.encode(seed, 0)[4:])
    atheris.Setup([*sys.argv, corpus], decode)
    atheris.Fuzz()
