"""Comp's side of logistic regression in the CryptoCredit paper's own mode, where ML bootstraps."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._errors import AuditError, RunStatus
from .._evidence.fit_check import Estimate, failed, invert
from .._forecast import Forecast, forecast_bootstrapped
from .._protocol import messages as m
from .._protocol.shape import MOST_STEPS, REACH, SteppedShape, nearest, step_size, steps_before_look
from .._rows.sample import DesignMatrix
from .._types import Floats
from .fitter import PooledFitter, length_in_errors, penalised_inverse

# Both leave room within the tolerance of Comp's check. A standard error moves by at most half as much as the log-odds.
_MOST_COEF_ERROR = 5e-3  # in standard errors
_MOST_LOG_ODDS_ERROR = 1.2e-3
_OTHER_MODE = 'use refresh = "interactive"'
# What the coefficient of a standardised column is multiplied by in a ciphertext. A bootstrap's noise is 4e-7, and its
# relative error grows with the square of a value, to 1e-4 at 64.
_GAIN = 4.0


class PlainLikelihood:
    """The penalised likelihood of some of the design's columns. Coefficients cover all of its columns.

    From it Comp works out the preconditioner P, whether ML has converged, and whether it can. None of that is a result.
    """

    def __init__(self, design: DesignMatrix, columns: Sequence[int]) -> None:
        self._design, self._columns = design, list(columns)
        self._x, self._penalty = design.matrix[:, self._columns], design.penalty[self._columns]
        self.preconditioner = np.zeros((len(design.terms),) * 2)
        self.preconditioner[np.ix_(self._columns, self._columns)] = invert(self._hessian(design.weights / 4))

    def _hessian(self, weights: Floats) -> Floats:
        return np.asarray((self._x.T @ (sparse.diags_array(weights) @ self._x)).toarray() + np.diag(self._penalty))

    def is_in_reach(self, coef: Floats) -> bool:
        """False too for what is no number."""
        return bool(np.abs(self._design.matrix @ coef).max() <= REACH)

    def has_converged(self, coef: Floats) -> bool:
        """Whether Newton's next step would be negligible."""
        weights, own = self._design.weights, coef[self._columns]
        miss = expit(-(self._x @ own))
        gradient = self._x.T @ (weights * miss) - self._penalty * own
        step = invert(self._hessian(weights * miss * (1 - miss))) @ gradient
        in_errors = length_in_errors(self._design, step, gradient)
        return bool(in_errors <= _MOST_COEF_ERROR and np.abs(self._x @ step).max() <= _MOST_LOG_ODDS_ERROR)

    def rehearse(self, start: Floats | None) -> tuple[int, Floats]:
        """How many steps ML will take, and about where they end. It refuses at once what would fail after hours."""
        points, taken = self._points(start), 0
        while taken < MOST_STEPS:
            for _ in range(steps_before_look(taken, from_zero=start is None)):
                coef, taken = next(points), taken + 1
                if not self.is_in_reach(coef):
                    raise self._out_of_reach(coef)
            if self.has_converged(coef):
                return taken, coef
        raise _still_moving()

    def _points(self, start: Floats | None) -> Iterator[Floats]:
        design = self._design
        update = np.zeros(len(design.terms))
        coef, unused = update if start is None else start, np.diag(self.preconditioner) == 0
        for rate, momentum in map(step_size, count()):
            gradient = design.matrix.T @ (design.weights * expit(-(design.matrix @ coef))) - design.penalty * coef
            update = momentum * update + rate * (self.preconditioner @ gradient - unused * coef)
            coef = coef + update
            yield coef

    def _out_of_reach(self, coef: Floats) -> AuditError:
        design = self._design
        furthest = int(np.abs(design.matrix @ coef).argmax())
        term = design.terms[int(np.abs(design.matrix[[furthest]].toarray()[0] * coef).argmax())]
        return AuditError(
            f"The logistic fit leaves the sigmoid's range: a row's log-odds pass ±{REACH:.0f}, mostly through "
            f"{term.name!r}. There is no verdict. Cut extreme values into bins with data.bins, set a larger "
            f"model.ridge, or {_OTHER_MODE}, whose range is far wider.",
            RunStatus.NOT_CONVERGED,
        )


def _still_moving() -> AuditError:
    return AuditError(
        f"The logistic fit does not converge in {MOST_STEPS} bootstrapped steps, as the likelihood is nearly flat in "
        "some direction. There is no verdict. Set a larger model.ridge, join rare levels with data.merge, or "
        f"{_OTHER_MODE}.",
        RunStatus.NOT_CONVERGED,
    )


class LogisticBootstrapped(PooledFitter):
    """Comp encrypts the table and each fit's P, and says when ML's coefficients have converged."""

    digits = 3

    @cached_property
    def _stepped(self) -> SteppedShape:
        return SteppedShape(self.shape)

    @cached_property
    def _finished(self) -> dict[frozenset[int], Floats]:
        return {}

    @property
    def _unit(self) -> float:
        """What takes a coefficient from the design's units to a ciphertext's."""
        return float(_GAIN / np.sqrt(self.design.rows))

    def expected_cost(self, rounds: int) -> Forecast:
        """A later round is taken to need as many steps as the first."""
        return forecast_bootstrapped(self._stepped, rounds * self._first_round_steps)

    @cached_property
    def _first_round_steps(self) -> list[int]:
        permitted = self.features.permitted
        steps, coef = self._rehearse(permitted, None)
        return [steps, *(self._rehearse([*permitted, *added], coef)[0] for added in self.design.added.values())]

    def _rehearse(self, columns: Sequence[int], start: Floats | None) -> tuple[int, Floats]:
        with self.naming_separation(columns):
            return PlainLikelihood(self.design, columns).rehearse(start)

    def send_table(self) -> None:
        session, shape = self.session, self._stepped
        ciphertexts = 2 * len(shape.parts) * shape.diagonals.width + 2 * self.layout.chunks * self.layout.groups
        encrypted = ([session.keys.encrypt(values, level)] for values, level in self._packed_table())
        with session.timing("upload"):
            self.upload(shape.rotation_steps, encrypted, ciphertexts, weighted=False)
            penalty = shape.diagonals.short(self.design.penalty / self._unit)
            session.link.send(m.Penalty(parts=(session.keys.encrypt(penalty),)))

    def _packed_table(self) -> Iterator[tuple[Floats, int]]:
        """The table three times over: for the log-odds, for the gradient and for the Hessian."""
        shape, matrix, weights = self._stepped, self.design.matrix, self.design.weights[:, None]
        for rows in shape.parts:
            for diagonal in shape.diagonals.pack(matrix[rows].toarray() / (self._unit * REACH)):
                yield diagonal, shape.forward_level
        for rows in shape.parts:  # halved, as ML multiplies by 1 − tanh, which is twice the chance of a miss
            for diagonal in shape.diagonals.pack_transposed(matrix[rows].toarray() * weights[rows] / 2):
                yield diagonal, shape.backward_level
        for rows in map(self.layout.chunk_rows, range(self.layout.chunks)):
            for group in self.layout.pack(matrix[rows].toarray() * np.sqrt(weights[rows])):
                yield group, shape.blocks_level

    def receive_estimate(self, columns: list[int]) -> Estimate:
        session, shape, likelihood = self.session, self._stepped, PlainLikelihood(self.design, columns)
        start = nearest(self._finished, columns)
        expected_steps, _ = likelihood.rehearse(None if start is None else self._finished[start])
        diagonals = shape.diagonals.pack_square(self._unit * likelihood.preconditioner)
        encrypted = (session.keys.encrypt(each, shape.preconditioner_level) for each in diagonals)
        session.link.send_parts(m.Preconditioner, encrypted)
        coef = self._converged(likelihood, expected_steps, from_zero=start is None)
        self._finished[frozenset(columns)] = coef
        session.progress.step("Summing the Hessian")
        inverse = penalised_inverse(self.design, self.ask_hessian(), columns)
        return Estimate(coef[columns], inverse, 1 / self.design.weight_scale)

    def _converged(self, likelihood: PlainLikelihood, expected_steps: int, *, from_zero: bool) -> Floats:
        """Asks for steps until the coefficients have converged. ML learns how many that took, and nothing else."""
        session, taken = self.session, 0
        while taken < MOST_STEPS:
            session.link.send(m.Continue() if taken else m.Train())
            for _ in range(steps_before_look(taken, from_zero=from_zero)):
                taken += 1
                session.progress.step(f"Step {taken} of about {max(taken, expected_steps)}")
                session.link.receive(m.Stepped)
            (slots,) = session.decrypted(m.Trained, 1)
            coef = self._stepped.diagonals.from_short(slots)[: len(self.design.terms)] / self._unit
            if not likelihood.is_in_reach(coef):
                raise failed("its log-odds have left the sigmoid's range")
            if likelihood.has_converged(coef):
                return coef
            if taken >= 2 * expected_steps + steps_before_look(0, from_zero=True):
                raise failed("its steps do not reach the optimum")
        raise _still_moving()
