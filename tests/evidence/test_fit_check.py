"""Comp's check refuses an ML that cheats."""

import dataclasses
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe import AuditError
from fairfhe._ckks.matrix import SweptMatrix
from fairfhe._evidence.fit_check import Estimate, Tolerance, check_linear
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe.learn import Learner, Result, Vector
from tests.support.parties import fitter_of, join, task_of
from tests.support.tables import FEATURES, LOGISTIC, loans


def exact_fit(frame, features):
    design = fitter_of(task_of(frame, data={"features": features})).design
    x, y = design.matrix.toarray()[:, design.features], design.matrix.toarray()[:, design.target]
    coef, (squares,), *_ = np.linalg.lstsq(x, y)
    return design, Estimate(coef, np.linalg.inv(x.T @ x), squares / (len(y) - len(coef)))


@pytest.mark.slow
@given(st.integers(0, 6), st.sampled_from(["coef", "se", "variance", "data"]), st.sampled_from([-1, 1]))
def test_an_altered_estimate_fails(term, what, sign):
    design, true = exact_fit(loans(), FEATURES)
    check_linear(design, design.features, true, Tolerance(1e-3, 1e-3))
    one = sign * np.eye(7)[term]
    altered = {
        "coef": {"coef": true.coef + 0.002 * one * np.sqrt(true.variance * np.diag(true.inverse))},
        "se": {"inverse": true.inverse * np.outer(1 + 0.002 * one, 1 + 0.002 * one)},
        "variance": {"variance": true.variance * (1 + 0.003 * sign)},
        "data": {"coef": design.matrix.toarray()[term, design.features]},
    }
    with pytest.raises(AuditError, match="failed Comp's check"):
        check_linear(design, design.features, dataclasses.replace(true, **altered[what]), Tolerance(1e-3, 1e-3))


def twins():
    """A design whose last two terms are nearly collinear, and its exact fit."""
    frame = loans()
    frame["twin"] = frame.tenure + 4e-3 * np.random.default_rng(1).normal(size=400)
    return exact_fit(frame, [*FEATURES, "twin"])


@pytest.mark.parametrize(("noise", "passes"), [(0.02, True), (0.5, False)])
def test_noise_that_moves_no_standard_error_passes_unless_it_is_gross(noise, passes):
    design, true = twins()
    both = np.eye(8)[-2:].sum(axis=0)
    noisy = dataclasses.replace(true, inverse=true.inverse + noise / 2 * np.outer(both, both))
    assert np.diag(noisy.inverse) == pytest.approx(np.diag(true.inverse), rel=1e-5)
    with nullcontext() if passes else pytest.raises(AuditError, match="standard errors are wrong"):
        check_linear(design, design.features, noisy, Tolerance(1e-3, 1e-3))


def test_a_variance_that_is_wrong_only_in_the_second_order_fails():
    design, true = twins()
    root = np.linalg.cholesky(true.inverse)
    directions = root / np.linalg.norm(root, axis=1, keepdims=True)
    twin = directions[-1]
    unseen = np.linalg.svd(directions)[2][-1]  # hardly any term lies this way
    bend = np.eye(8) + 0.05 * (np.outer(twin, unseen) + np.outer(unseen, twin))
    shrink = 0.05**2 * np.outer(twin, twin)  # as much as the bend hides from the first order
    wrong = dataclasses.replace(true, inverse=root @ (bend - shrink) @ root.T)
    assert wrong.inverse[-1, -1] / true.inverse[-1, -1] < 0.998
    with pytest.raises(AuditError, match="standard errors are wrong"):
        check_linear(design, design.features, wrong, Tolerance(1e-3, 1e-3))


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


@pytest.mark.slow
@settings(max_examples=12)
@given(st.sampled_from(["linear", "logistic"]), st.sampled_from(["coef", "se", "data"]), st.integers(0, 6))
def test_an_ml_that_alters_its_result_fails_the_check(kind, what, term):
    class Cheat(Learner):
        def fit(self, columns):
            shape = self.table._table.shape
            layout = shape.layout
            factor = np.ones((layout.columns,) * 2)
            factor[term, -1 if what == "coef" else term] = 1.005 if what == "se" else 3
            for result in super().fit(columns):
                matrix, coef = result.matrix._inner.cipher, result.coef and result.coef._cipher
                if what == "data":  # other encrypted facts about the table, in the coefficients' place
                    other = self.table.cross_products()._inner.cipher
                    matrix, coef = (matrix, other * 0.001) if coef else (other, None)
                elif what == "coef" and coef:
                    coef = coef + layout.pack_vector(0.01 * np.eye(layout.columns)[term])
                else:
                    matrix = matrix * layout.pack_matrix(factor)
                yield Result(
                    result.matrix._with(SweptMatrix(matrix, shape)), coef and Vector(coef, layout), result.step
                )

    chosen = LOGISTIC if kind == "logistic" else {"data": {"features": FEATURES}}
    report = join(task_of(loans(proxy=1), **chosen, crypto={"solve": "ml"}), learner=Cheat)
    assert (report["status"], report["accepted"]) == ("check-failed", None)
