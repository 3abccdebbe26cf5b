"""Comp's check refuses an ML that cheats."""

import dataclasses

import numpy as np
import pytest
from helpers import FEATURES, half_of, join, loans, task_of
from hypothesis import given
from hypothesis import strategies as st

from fairfhe import AuditError
from fairfhe._comp.check import Estimate, Tolerance, check_linear
from fairfhe._protocol import frames
from fairfhe._protocol import messages as m


@given(st.integers(0, 6), st.sampled_from(["coef", "se", "variance", "data"]), st.sampled_from([-1, 1]))
def test_an_altered_estimate_fails(term, what, sign):
    design = half_of(task_of(loans(), data={"features": FEATURES})).design
    x, y = design.matrix.toarray()[:, design.features], design.matrix.toarray()[:, design.target]
    coef, (squares,), *_ = np.linalg.lstsq(x, y)
    true = Estimate(coef, np.linalg.inv(x.T @ x), squares / (400 - 7))
    check_linear(design, design.features, true, Tolerance(1e-3, 1e-3))
    one = sign * np.eye(7)[term]
    altered = {
        "coef": {"coef": coef + 0.002 * one * np.sqrt(true.variance * np.diag(true.inverse))},
        "se": {"inverse": true.inverse * np.outer(1 + 0.002 * one, 1 + 0.002 * one)},
        "variance": {"variance": true.variance * (1 + 0.003 * sign)},
        "data": {"coef": x[term]},
    }
    with pytest.raises(AuditError, match="failed Comp's check"):
        check_linear(design, design.features, dataclasses.replace(true, **altered[what]), Tolerance(1e-3, 1e-3))


def test_wrong_sums_end_the_audit_and_ml_is_not_told_why():
    def alter(frame, number):
        message = frames.decode(frame, number)
        if isinstance(message, m.Sums):
            scaled = [part[:1] + (np.frombuffer(part, complex, offset=1) * 1.01).tobytes() for part in message.parts]
            return [frames.encode(m.Sums(parts=tuple(scaled)), number)]
        return [frame]

    report = join(task_of(loans(), data={"features": FEATURES}), to_comp=alter)
    assert (report["status"], report["rounds"], report["accepted"]) == ("check-failed", [], None)
    assert frames.decode(report["sent_to_ml"][-1], len(report["sent_to_ml"]) - 1) == m.Terminate()
