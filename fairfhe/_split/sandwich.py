"""Comp encrypts its side of a fit, and checks the sums of squares that come back."""

import numpy as np

from .._protocol import messages as m
from .._protocol.questions import ScoreQuestion
from .._protocol.session import Session
from .._protocol.source import GroupFit
from .._types import Floats, Ints
from .packing import bucket
from .regression_comp import upload_rows
from .regression_layout import FACTOR_LEVEL, WIDEST_SERIES, DeepLayout, influence_level, shift_level
from .sums_comp import Mismatch, mismatch, secret_mix

# A total is asked for in units of a guess at it. It wraps around at 4,096, and its noise is about 1e-6.
_LEAST_TOTAL = 0.01
_NOISY_TOTAL = 1e-4  # below which a total says only that the guess was far too high
_MOST_MISMATCH = 5e-4  # of the largest total, or of 1
_RAISED_GUESS = 1e4
_MOST_REFINEMENTS = 3


class EncryptedSandwich:
    """The sandwich variances of the `chosen` groups' coefficients in one fit."""

    def __init__(
        self, session: Session, score: ScoreQuestion, fit: GroupFit, chosen: Ints, clusters: int | None
    ) -> None:
        self._session, self._score, self._fit, self._chosen = session, score, fit, chosen
        self._clusters = clusters
        self._layout = DeepLayout(session.deep_keys.backend.parameters, len(fit.groups.columns), fit.terms)
        self._zeros = bucket(fit.groups.most) - 1 - len(chosen)  # no variance is the reference's, and one is the check

    def variances(self) -> Floats:
        """The classical variances are the first guess, so the score's units do not matter."""
        guess = self._fit.classical_variances[self._chosen]
        try:
            totals = self._ask(guess)
        except Mismatch:  # an overflow ends with larger units, and an altered sum does not
            guess = guess * _RAISED_GUESS
            totals = self._ask(guess)
        for _ in range(_MOST_REFINEMENTS):
            if totals.min(initial=1) >= _LEAST_TOTAL:
                break
            guess = guess * np.maximum(totals, _NOISY_TOTAL)
            totals = self._ask(guess)
        return np.asarray(guess * np.maximum(totals, _LEAST_TOTAL))  # too wide an interval, rather than one of noise

    def _ask(self, guess: Floats) -> Floats:
        """Each variance over its guess."""
        fit = self._fit
        # A mix of one alone would be ±1, under which a total and its check wrap around alike. Every weight is at
        # least a third, so that no draw of the mix can shrink an alteration to within the check's tolerance.
        count = len(guess) + self._zeros
        mix = (count + 1) * secret_mix(count + 1)[1:]
        self._send(np.pad(fit.inverse[:, self._chosen] / np.sqrt(guess), [(0, 0), (0, self._zeros)]), mix)
        totals = self._receive_rotated(mix, self._clusters) if self._clusters else self._receive_squares(mix)
        return totals[: len(guess)]

    def _receive_squares(self, mix: Floats) -> Floats:
        session = self._session
        parts = session.link.receive_parts(m.Sums, len(mix) + 1)
        return _checked(np.array([session.deep_keys.decrypt_complex(part).real.mean() for part in parts]), mix)

    def _receive_rotated(self, mix: Floats, clusters: int) -> Floats:
        """The same from the clusters' rotated totals, which come bundle by bundle."""
        session, packing, width = self._session, self._layout.packing, len(mix) + 1
        bundles, totals = packing.bundles(clusters), np.zeros((clusters, width))
        for number, part in enumerate(session.link.receive_parts(m.Sums, len(bundles) * width)):
            bundle = bundles[number // width]
            totals[bundle, number % width] = packing.unpack(session.deep_keys.decrypt_complex(part), len(bundle))
        return np.asarray(np.sum(_checked(totals, mix) ** 2, axis=0))

    def _send(self, inverse: Floats, mix: Floats) -> None:
        session, fit, layout = self._session, self._fit, self._layout
        keys, masked = session.deep_keys, fit.logistic
        coef = fit.coef / WIDEST_SERIES.reach if fit.logistic else fit.coef
        vectors = [(coef, shift_level(logistic=fit.logistic))]
        vectors += [(column, influence_level(masked=masked)) for column in inverse.T]
        for_controls = (
            keys.encrypt(layout.repeated(vector[: fit.terms] / layout.rows**0.5), level + 1)
            for vector, level in vectors
        )
        request = m.Sandwich(
            score=self._score,
            logistic=fit.logistic,
            coef=tuple(for_controls),
            mix=tuple(keys.encrypt(np.full(layout.parameters.slots, each), FACTOR_LEVEL + 1) for each in mix),
        )
        session.link.send(request)
        columns = [(fit.groups.columns @ vector[fit.terms :], level) for vector, level in vectors]
        if masked:
            columns.append((fit.kept.astype(float), influence_level(masked=True)))
        upload_rows(session, layout, columns)


def _checked(totals: Floats, mix: Floats) -> Floats:
    """The totals without their check, which is last along the last axis."""
    mismatch(totals[..., :-1] @ mix, totals[..., -1], _MOST_MISMATCH * max(1.0, np.abs(totals).max()))
    return totals[..., :-1]
