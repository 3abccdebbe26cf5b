"""What each side is sent in a linear audit of split data."""

import numpy as np
import pytest

from fairfhe._ckks import keys
from fairfhe._ckks.embedding import embedding
from fairfhe._ckks.keys import generate
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from tests.support.parties import split_audit
from tests.support.tables import divide, scored

pytestmark = pytest.mark.slow


def test_neither_side_is_sent_the_others_values(tmp_path, monkeypatch):
    made, frame = [], scored(900)
    monkeypatch.setattr(keys, "generate", lambda parameters: made.append(generate(parameters)) or made[-1])

    def overheard(frame):
        divide(tmp_path, frame)
        no_flags = {"alpha": 1e-300}  # ML is meant to learn which terms were removed
        report = split_audit(tmp_path, "pyfhel", {"scores": ["gbm"]}, data={"sensitive": ["age"]}, audit=no_flags)
        sides = (report[side] for side in ("sent_to_ml", "sent_to_comp"))
        return report, *([frames.decode(f, i) for i, f in enumerate(side)] for side in sides)

    def plain(messages):
        return [message for message in messages if not isinstance(message, m.KeyPiece | m.SensitiveColumn)]

    # Comp's plain messages do not depend on who has which age, and its file's order does not show.
    report, to_ml, to_comp = overheard(frame)
    assert plain(to_ml) == plain(overheard(frame.assign(age=frame.age.to_numpy()[::-1]))[1])
    unit = (frame.age - frame.age.mean()) / np.linalg.norm(frame.age - frame.age.mean())
    assert not any(np.float64(x).tobytes()[2:] in f for x in (*frame.age[:5], *unit[:5]) for f in report["sent_to_ml"])
    # Beyond its totals, a ciphertext holds only the flooding noise. The plain numbers are too few to hold a column.
    sums = [part for message in to_comp if isinstance(message, m.Sums) for part in message.parts]
    assert sums
    asked = [sum(map(len, each.columns.values())) for each in to_ml if isinstance(each, m.Ask)]
    vectors = [sum(shape.count for shape in each.shapes) for each in to_comp if isinstance(each, m.Answered)]
    coefficients = embedding(8192).coefficients(np.array([made[0].decrypt_complex(part) for part in sums]))
    assert 0 < np.sum(np.abs(coefficients) > 1e-10) <= np.dot(asked, vectors)
    facts = b"".join(frames.encode(message, 0) for message in to_comp if not isinstance(message, m.Sums))
    hashes = sum(len(message.data) for message in to_comp if isinstance(message, m.HashedIds))
    (roster,) = (message for message in to_comp if isinstance(message, m.Roster))
    assert hashes == 8 * (len(frame) + 2 * roster.respelt)
    assert len(facts) - hashes < 8 * len(frame)
    values = frame[["income", "tenure", "gbm", "y"]].to_numpy().ravel()
    assert not any(form in facts for x in values for form in (x.tobytes(), x.tobytes()[::-1], f"{x}".encode()))
