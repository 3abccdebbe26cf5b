"""Comp encrypts the table and each fit's P, and says when ML's coefficients have converged."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ..._errors import AuditError
from ..._fitting.check import Estimate, failed, invert
from ..._fitting.forecast import Forecast
from ..._protocol import messages as m
from ..._types import Floats
from ..comp import PooledFitter
from ..separation import refuse_separation
from .forecast import estimate_cost
from .plain import PlainLikelihood, still_moving
from .shape import SteppedShape
from .steps import MOST_STEPS, REACH, nearest, steps_before_look

# What the coefficient of a standardised column is multiplied by in a ciphertext. A bootstrap's noise is 4e-7, and its
# relative error grows with the square of a value, to 1e-4 at 64.
_GAIN = 4.0


class LogisticBootstrapped(PooledFitter):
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
        return estimate_cost(self._stepped, rounds * self._first_round_steps)

    @cached_property
    def _first_round_steps(self) -> list[int]:
        permitted = self.features.permitted
        steps, coef = self._rehearse(permitted, None)
        return [steps, *(self._rehearse([*permitted, *added], coef)[0] for added in self.design.added.values())]

    def _rehearse(self, columns: Sequence[int], start: Floats | None) -> tuple[int, Floats]:
        try:
            return PlainLikelihood(self.design, columns).rehearse(start)
        except AuditError:
            if self.can_separate:
                refuse_separation(self.design, columns)
            raise

    def send_table(self) -> None:
        session, shape = self.session, self._stepped
        ciphertexts = 2 * len(shape.parts) * shape.diagonals.width + 2 * self.layout.chunks * self.layout.groups
        with session.timing("upload"):
            session.offer_job()
            session.send_terms(self.design)
            session.send_keys(shape.rotation_steps)
            session.progress.step("Encrypting and sending rows", ciphertexts)
            for values, level in self._packed_table():
                session.link.send(m.Rows(parts=(session.keys.encrypt(values, level),)))
                session.await_room()
                session.progress.advance()
            session.finish_upload()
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
        session.link.send(m.Curvature())
        hessian = self.receive_cross_products() / 4 + np.diag(self.design.penalty)
        return Estimate(coef[columns], invert(hessian[np.ix_(columns, columns)]), 1 / self.design.weight_scale)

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
        raise still_moving()
