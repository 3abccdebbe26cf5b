"""Comp asks for the gradient and the Hessian at a point, and checks the totals that come back."""

from dataclasses import dataclass

import numpy as np

from ..._errors import AuditError, RunStatus
from ..._protocol import messages as m
from ..._session.session import Session
from ..._sums.comp import Regressors
from ..._types import Bools, Complexes, Floats
from ..padding import bucket
from ..sums.mix import mismatch, secret_mix
from .base_fit import BaseFit
from .layout import COLUMN_LEVEL, SERIES, DeepLayout, encrypted_pairs, first_hessian
from .upload import upload_rows

# In standard errors. A series' error can add up over the rows, to 2√rows times itself.
_MOST_SERIES_ERROR = 5e-3
# What the check allows: some thirty times the noise. A gradient's has a part that grows with the rows.
_SCORE_MISMATCH, _SCORE_MISMATCH_PER_ROW, _HESSIAN_MISMATCH = 1e-6, 2e-10, 2e-7
_WITNESS_NOISE = 1e-2


class OutOfReach(AuditError):
    """Some row's shift may lie beyond the widest series."""

    def __init__(self, reach: float) -> None:
        self.finding = (
            f"Adding the sensitive feature may move some rows' log-odds by more than {reach:g}, the range of "
            "the encrypted series"
        )
        super().__init__(
            f"{self.finding}, so there is no verdict. It may help to set model.ridge, to join rare levels with "
            "data.merge, or to use data.bins.",
            RunStatus.NOT_CONVERGED,
        )


@dataclass(frozen=True)
class Slopes:
    """The gradient and the Hessian over ML's columns and then Comp's, without any penalty."""

    score: Floats
    hessian: Floats | None


class Derivatives:
    """The derivatives of one fit. The `added` columns have length 1 under the weights.

    With `kept`, the fit has those rows alone, and the columns are 0 in the others.
    """

    def __init__(self, session: Session, base: BaseFit, added: Regressors, kept: Bools | None) -> None:
        self._session, self._base, self._kept, self._disjoint = session, base, kept, added.disjoint
        self.rows, (named, own) = base.rows, added.columns.shape
        self._size, self._zeros = len(base.coef) + own, bucket(added.most + 1) - 1 - own
        self._columns = np.pad(added.columns, [(0, 0), (0, self._zeros)])
        self._layout = DeepLayout(session.deep_keys.backend.parameters, named, len(base.coef))
        self._pairs = encrypted_pairs(own + self._zeros + 1, disjoint=added.disjoint)
        self._mix = secret_mix(self._size + self._zeros)  # the check is ML's columns and Comp's, mixed by it
        self._series = [n for n, each in enumerate(SERIES) if 2 * each.error * self.rows**0.5 <= _MOST_SERIES_ERROR]
        self.score_noise = self.hessian_noise = 0.0

    def begin(self) -> Slopes:
        """The derivatives at ML's plain fit. Its part of the Hessian is known, and passes the check with the rest."""
        layout, keys = self._layout, self._session.deep_keys
        for_ml, for_comp = np.split(self._mix, [layout.terms])
        masked = self._kept is not None
        probe = keys.encrypt(layout.repeated(for_ml), COLUMN_LEVEL + 1 + masked)
        columns = [*self._columns.T, self._columns @ for_comp]
        self._session.link.send(m.Regression(columns=len(columns), disjoint=self._disjoint, probe=probe, masked=masked))
        uploaded = [(column * layout.rows**0.5, COLUMN_LEVEL) for column in columns]
        if self._kept is not None:
            uploaded.append((self._kept.astype(float), COLUMN_LEVEL + 1))
        upload_rows(self._session, layout, uploaded)
        hessian = first_hessian(masked=masked, whitened=self._base.whitened)
        _, *totals = self._receive(hessian)
        return self._checked(totals, hessian)

    def at(self, point: Floats, hessian: m.Hessians) -> Slopes:
        """`point` is δ, then γ."""
        while True:
            witness, *totals = self._ask(point, hessian)
            self._session.progress.advance()
            if np.abs(witness - witness[0].real).max() < _WITNESS_NOISE and -_WITNESS_NOISE < witness[0].real <= 1:
                return self._checked(totals, hessian)
            if len(self._series) == 1:
                raise OutOfReach(SERIES[self._series[0]].reach)
            del self._series[0]

    def _ask(self, point: Floats, hessian: m.Hessians) -> list[Complexes]:
        session, layout, series = self._session, self._layout, SERIES[self._series[0]]
        delta, gamma = np.split(np.pad(point, (0, self._zeros)) / series.reach, [layout.terms])
        level = series.level(hessian if self._kept is None else "whole")  # a mask takes the level that a Hessian would
        coef = session.deep_keys.encrypt(layout.repeated(delta / layout.rows**0.5), level + 1)
        session.link.send(m.Shift(series=self._series[0], hessian=hessian, coef=coef))
        upload_rows(session, layout, [(self._columns @ gamma, level)])
        return self._receive(hessian)

    def _receive(self, hessian: m.Hessians) -> list[Complexes]:
        session, columns = self._session, self._columns.shape[1] + 1
        count = len(self._layout.periods(columns, len(self._pairs), len(self._base.pairs), hessian))
        return [session.deep_keys.decrypt_complex(part) for part in session.link.receive_parts(m.Sums, count)]

    def _checked(self, totals: list[Complexes], hessian: m.Hessians) -> Slopes:
        layout, packing, gain = self._layout, self._layout.packing, self._layout.parameters.gain
        terms, columns = layout.terms, self._columns.shape[1] + 1
        due = iter(totals)
        with_residual = [next(due).real.mean() for _ in range(columns)]
        among_encrypted = [next(due).real.mean() / gain for _ in self._pairs] if hessian != "none" else []
        score = np.concatenate([packing.unpack(next(due), terms), with_residual]) / layout.damping
        most = _SCORE_MISMATCH + _SCORE_MISMATCH_PER_ROW * layout.rows
        self.score_noise = mismatch(score[:-1] @ self._mix, score[-1], most)
        if hessian == "none":
            return Slopes(score[: self._size], None)
        upper = np.zeros((terms + columns,) * 2)
        for j in range(columns):
            upper[:terms, terms + j] = packing.unpack(next(due), terms) / gain
        for (j, k), total in zip(self._pairs, among_encrypted, strict=True):
            upper[terms + j, terms + k] = total
        if hessian == "whole":
            for bundle in packing.bundles(len(self._base.pairs)):
                upper[tuple(self._base.pairs[bundle].T)] = packing.unpack(next(due), len(bundle)) / gain
        else:
            upper[:terms, :terms] = np.triu(self._base.hessian)
        square = upper[:-1, :-1] + np.triu(upper[:-1, :-1], 1).T
        # A guess at ML's block cannot pass the check. Comp's rows hold every total that was summed.
        exact = slice(terms if self._base.whitened else 0, None)
        self.hessian_noise = mismatch(square[exact] @ self._mix, upper[:-1, -1][exact], _HESSIAN_MISMATCH)
        return Slopes(score[: self._size], square[: self._size, : self._size])
