"""Comp's side of a logistic regression on ML's columns X and its own encrypted columns S."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import AuditError, PeerError, RunStatus
from .._evidence.fit_check import LOGISTIC, Estimate, bfgs, failed, invert, not_converged
from .._protocol import messages as m
from .._protocol.link import Link, expect
from .._protocol.questions import ScoreQuestion
from .._protocol.session import Session
from .._protocol.source import Regressors
from .._types import Bools, Complexes, Floats, Ints
from .packing import bucket, in_blocks
from .regression_layout import COLUMN_LEVEL, DEEP, ROTATION_STEPS, SERIES, DeepLayout, encrypted_pairs
from .sums_comp import mismatch, secret_mix


@dataclass(frozen=True)
class BaseFit:
    """ML's plain fit without Comp's columns, as Comp receives it."""

    rows: int  # that ML uses
    coef: Floats
    score: Floats
    hessian: Floats
    pairs: Ints  # of columns that meet in some row
    drifting: tuple[int, ...]
    whitened: bool = False  # if so, `hessian` is only close to ML's, and the coefficients stay with ML


def receive_base_fit(link: Link, *, approvals_of: ScoreQuestion | None = None) -> BaseFit:
    """ML's fit of a score's approvals on the controls, or else of the round's columns."""
    link.send(m.FitBase(approvals_of=approvals_of))
    answer = link.next_message()
    if approvals_of and isinstance(answer, m.WhitenedBase):
        zeros, no_pairs = np.zeros(answer.terms), np.zeros((0, 2), int)
        return BaseFit(answer.rows, zeros, zeros, answer.curvature * np.eye(answer.terms), no_pairs, (), whitened=True)
    fitted = expect(answer, m.FittedBase)
    terms = len(fitted.coef)
    sizes = {len(each) for each in (fitted.coef, fitted.score, fitted.hessian, *fitted.hessian)}
    if sizes != {terms} or max(fitted.drifting, default=0) >= terms:
        raise PeerError("ML fitted other terms than those that were due.")
    meeting = np.unpackbits(np.frombuffer(fitted.meeting, np.uint8), count=terms * terms).reshape(terms, terms)
    pairs = np.argwhere(np.triu(meeting))
    return BaseFit(
        fitted.rows, np.array(fitted.coef), np.array(fitted.score), np.array(fitted.hessian), pairs, fitted.drifting
    )


def upload_rows(session: Session, layout: DeepLayout, columns: Sequence[tuple[Floats, int]]) -> None:
    """Sends a RowBlock for each block of rows. Each column comes with the level at which to encrypt it."""
    levels = [level for _, level in columns]
    blocks = (in_blocks(column, layout.block_rows, layout.parameters.slots) for column, _ in columns)
    for block in zip(*blocks, strict=True):
        session.link.send_parts(m.RowBlock, map(session.deep_keys.encrypt, block, levels))
        session.await_room()
    session.finish_upload()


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

    @property
    def is_masked(self) -> bool:
        return self._kept is not None

    def begin(self, hessian: m.Hessians) -> Slopes:
        """The derivatives at ML's plain fit. Any part of the Hessian that is not summed is taken from that fit."""
        layout, keys = self._layout, self._session.deep_keys
        for_ml, for_comp = np.split(self._mix, [layout.terms])
        masked = self.is_masked
        probe = keys.encrypt(layout.repeated(for_ml), COLUMN_LEVEL + 1 + masked)
        columns = [*self._columns.T, self._columns @ for_comp]
        self._session.link.send(
            m.Regression(columns=len(columns), disjoint=self._disjoint, probe=probe, hessian=hessian, masked=masked)
        )
        uploaded = [(column * layout.rows**0.5, COLUMN_LEVEL) for column in columns]
        if self._kept is not None:
            uploaded.append((self._kept.astype(float), COLUMN_LEVEL + 1))
        upload_rows(self._session, layout, uploaded)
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


# In log-odds. The last step is taken unseen, so the Hessian is that far from the optimum's: 0.03 % in an error.
_CONVERGED = 5e-4
LONGEST_STEP = 2.5
_SHORT_STEP = 0.05  # along which a Hessian hardly changes
MOST_STEPS = 40
_STEPS_PER_HESSIAN = 6
_LEAST_HESSIAN_NOISE = 2e-10


@dataclass(frozen=True)
class Objective:
    """What is maximised. Each field has ML's columns, and then Comp's."""

    start: Floats  # ML's plain fit, and zeros
    penalty: Floats
    typical: Floats  # a usual change in the column; 0 where its coefficient is of no interest


class ShiftSolver:
    """Steps from ML's plain fit to the optimum with Comp's columns. Most steps need only a gradient."""

    def __init__(self, derivatives: Derivatives, objective: Objective) -> None:
        self._derivatives, self._objective = derivatives, objective
        self._penalty = np.diag(objective.penalty)

    def solve(self) -> Estimate:
        point = np.zeros(len(self._penalty))
        # ML's own part of the Hessian holds only where no row is left out.
        slopes = self._derivatives.begin("whole" if self._derivatives.is_masked else "sensitive")
        assert slopes.hessian is not None
        hessian = slopes.hessian + self._penalty
        gradient, inverse = self._gradient(slopes.score, point), invert(hessian)
        last_length, age = 1.0, 0
        for _ in range(MOST_STEPS):
            step = inverse @ gradient
            length = self._length(step, hessian)
            step /= max(1.0, length / LONGEST_STEP)
            looks_last = length * min(1.0, length / last_length) <= _CONVERGED / 2
            whole = looks_last or age >= _STEPS_PER_HESSIAN
            point = point + step
            slopes = self._derivatives.at(point, "whole" if whole else "none")
            fall = gradient - self._gradient(slopes.score, point)
            gradient, last_length, age = gradient - fall, max(length, 1e-12), age + 1
            if slopes.hessian is None:
                inverse = bfgs(inverse, step, fall)
                continue
            hessian = slopes.hessian + self._penalty
            inverse, age = invert(hessian), 0
            if length <= _SHORT_STEP and self._length(inverse @ gradient, hessian) <= _CONVERGED:
                _require_predicted(step, fall, hessian, inverse)
                self._require_precise(inverse)
                return Estimate(self._objective.start + point + inverse @ gradient, inverse)
        raise not_converged(f"it was still moving after {MOST_STEPS} steps")

    def _gradient(self, score: Floats, point: Floats) -> Floats:
        return score - self._objective.penalty * (self._objective.start + point)

    def _length(self, step: Floats, hessian: Floats) -> float:
        return step_length(step, hessian, self._objective, self._derivatives.rows)

    def _require_precise(self, inverse: Floats) -> None:
        noise, shown = self._derivatives, self._objective.typical > 0
        reach = (np.linalg.norm(inverse, axis=0) / np.sqrt(np.diag(inverse)))[shown].max(initial=0)
        se_error = max(noise.hessian_noise, _LEAST_HESSIAN_NOISE) * reach**2 / 2
        require_precise(noise.score_noise * reach, se_error, most_se_error=LOGISTIC.se / 2)


def step_length(step: Floats, hessian: Floats, objective: Objective, rows: int) -> float:
    """A step's length in log-odds: of any one term, or of a usual row among those that weigh in the fit."""
    usual = np.sqrt(step @ hessian @ step / (rows * np.diag(hessian).mean()))
    return float(max(usual, np.abs(step * objective.typical).max()))


def require_precise(coef_error: float, se_error: float, *, most_se_error: float) -> None:
    """Refuses a fit that noise could move too far. `coef_error` is in standard errors, and `se_error` is relative."""
    if coef_error > LOGISTIC.coef / 2 or se_error > most_se_error:
        raise AuditError(
            "The columns are so nearly collinear that noise could move a result beyond its tolerance. "
            "Leave out a column that all but repeats others, or set model.ridge.",
            RunStatus.CHECK_FAILED,
        )


def _require_predicted(step: Floats, fall: Floats, hessian: Floats, inverse: Floats) -> None:
    """The mix ties each set of totals together. This ties the Hessian to the gradients."""
    miss = fall - hessian @ step
    if np.sqrt(miss @ inverse @ miss) > 0.1 * np.sqrt(step @ hessian @ step) + LOGISTIC.coef / 2:
        raise failed("its Hessian does not predict the change in its gradient")


# In standard errors. One more step follows.
_QUASI_CONVERGED = 3e-3
_COLUMN_ERROR = 5e-3  # of a column of the inverse, relative, in the Hessian's norm. A variance's is its square
_MOST_PRODUCTS = 20  # for each group
_UNDETERMINED = 0.05  # the damping's share of a group's curvature, beyond which the rows do not determine its ratio


@dataclass(frozen=True)
class GroupEstimate:
    """The shift from ML's fit to the optimum, and the groups' columns of the inverse Hessian there."""

    coef: Floats
    inverse: Floats
    variances: Floats  # infinite where the rows do not determine a coefficient


class WhitenedSolver:
    """Solves one fit, whose `objective` starts at 0. The first `terms` columns are ML's, and are whitened.

    Their block of the Hessian is never summed. The groups' columns of its inverse come from conjugate directions, and
    its product with a direction is the fall in the gradient over a short step along it.
    """

    def __init__(self, derivatives: Derivatives, objective: Objective, terms: int) -> None:
        self._derivatives, self._objective, self._terms = derivatives, objective, terms
        self._penalty = objective.penalty
        slopes = derivatives.begin("sensitive")
        assert slopes.hessian is not None
        self._point, self._gradient = np.zeros(len(self._penalty)), slopes.score
        self._first_hessian = slopes.hessian + np.diag(self._penalty)
        self._guess = invert(self._first_hessian)  # at the inverse Hessian

    def solve(self) -> GroupEstimate:
        with_groups = self._climb()
        inverse = self._inverse_columns(with_groups)
        coef = self._point + self._guess @ self._gradient
        coef[self._terms :] = self._point[self._terms :] + inverse.T @ self._gradient
        variances = np.diag(inverse[self._terms :])
        determined = variances * self._penalty.max() < _UNDETERMINED
        reach = (np.linalg.norm(inverse, axis=0) / np.sqrt(variances))[determined].max(initial=0)
        noise = self._derivatives.score_noise
        product_noise = noise * np.sqrt(self._first_hessian[0, 0]) / _SHORT_STEP
        require_precise(noise * reach, product_noise * reach**2 / 2, most_se_error=_COLUMN_ERROR)
        return GroupEstimate(coef, inverse, np.where(determined, variances, np.inf))

    def _climb(self) -> Floats:
        """Moves to the optimum, and returns the groups' columns of the Hessian there."""
        for _ in range(MOST_STEPS):
            step = self._guess @ self._gradient
            is_last = step @ self._gradient <= _QUASI_CONVERGED**2
            length = step_length(step, self._first_hessian, self._objective, self._derivatives.rows)
            step /= max(1.0, length / LONGEST_STEP)
            self._point = self._point + step
            slopes = self._derivatives.at(self._point, "sensitive" if is_last else "none")
            gradient = slopes.score - self._penalty * self._point
            fall, self._gradient = self._gradient - gradient, gradient
            if slopes.hessian is None:
                self._guess = bfgs(self._guess, step, fall)
            elif gradient @ self._guess @ gradient <= _QUASI_CONVERGED**2:
                return np.asarray((slopes.hessian + np.diag(self._penalty))[:, self._terms :])
        raise AuditError(f"The fit was still moving after {MOST_STEPS} steps.", RunStatus.NOT_CONVERGED)

    def _inverse_columns(self, with_groups: Floats) -> Floats:
        """`directions` stay orthonormal under the Hessian, and `images` are their products with it."""
        terms, count = self._terms, with_groups.shape[1]
        wanted = np.vstack([np.zeros((terms, count)), np.eye(count)])
        root = np.linalg.cholesky(invert(with_groups[terms:]))
        directions, images = wanted @ root, with_groups @ root
        for _ in range(1 + _MOST_PRODUCTS * count):
            columns = directions @ directions[terms:].T
            residuals = wanted - images @ directions[terms:].T
            corrections = self._guess @ residuals
            corrections -= directions @ (images.T @ corrections)
            errors = np.sum(residuals * corrections, axis=0) / np.diag(columns[terms:])
            if errors.max(initial=0) <= _COLUMN_ERROR**2:
                return np.asarray(columns + corrections)
            direction, image = self._product(corrections[:, errors.argmax()], directions)
            directions, images = np.column_stack([directions, direction]), np.column_stack([images, image])
        raise AuditError("The errors did not reach their precision.", RunStatus.NOT_CONVERGED)

    def _product(self, direction: Floats, earlier: Floats) -> tuple[Floats, Floats]:
        """The direction at length 1 under the Hessian, and its product with that."""
        step = direction * _SHORT_STEP / np.sqrt(direction @ self._first_hessian @ direction)
        moved = self._point + step
        fall = self._gradient - (self._derivatives.at(moved, "none").score - self._penalty * moved)
        if step @ fall <= 0:
            raise AuditError("The controls all but determine a group.", RunStatus.NOT_CONVERGED)
        length = np.sqrt(step @ fall)
        # The mix ties each set of totals together. This ties the Hessian to the gradients, as the step is conjugate.
        if np.linalg.norm(earlier.T @ fall) > 0.1 * length + LOGISTIC.coef / 2:
            raise failed("its Hessian does not predict the change in its gradient")
        return step / length, fall / length


class Regressions:
    """Adds Comp's columns to ML's plain fits. The deep ring's keys are sent before the first."""

    def __init__(self, session: Session) -> None:
        self._session, self._has_sent_deep_keys = session, False

    def send_keys(self) -> None:
        """Sends the deep ring's keys, unless ML has them."""
        if self._has_sent_deep_keys:
            return
        session = self._session
        session.link.send(m.DeepKeys())
        for name, key in session.deep_keys.evaluation_keys([0, *ROTATION_STEPS]):
            session.send_key(DEEP + name, key)
        session.send_key(DEEP + "public", session.deep_keys.public_key())
        session.finish_upload()
        self._has_sent_deep_keys = True

    def add_columns(self, base: BaseFit, added: Regressors, objective: Objective) -> Estimate:
        self.send_keys()
        return ShiftSolver(Derivatives(self._session, base, added, None), objective).solve()

    def add_groups(self, base: BaseFit, groups: Regressors, objective: Objective, kept: Bools) -> GroupEstimate:
        """The same over the `kept` rows, where ML's coefficients are of no interest.

        The mask is always sent, since its absence would tell that no group has one decision throughout.
        """
        self.send_keys()
        terms = len(base.coef)
        derivatives = Derivatives(self._session, base, groups, kept)
        if base.whitened:
            return WhitenedSolver(derivatives, objective, terms).solve()
        fit = ShiftSolver(derivatives, objective).solve()
        return GroupEstimate(fit.coef, fit.inverse[:, terms:], np.diag(fit.inverse)[terms:])
