"""What Comp does for any regression with its own columns added."""

import numpy as np

from ..._fitting.check import Estimate
from ..._protocol import messages as m
from ..._session.session import Session
from ..._sums.comp import Regressors
from ..._types import Bools
from .base_fit import BaseFit
from .derivatives import Derivatives
from .layout import DEEP, ROTATION_STEPS
from .newton import Objective, ShiftSolver
from .quasi_newton import GroupEstimate, WhitenedSolver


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
