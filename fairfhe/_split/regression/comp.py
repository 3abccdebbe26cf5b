"""What Comp does for any regression with its own columns added."""

from collections.abc import Sequence

from ..._fitting.check import Estimate
from ..._protocol import messages as m
from ..._types import Floats
from ..fits.comp import SplitComp
from .alone import Alone
from .derivatives import Derivatives
from .layout import DEEP, Layout
from .newton import Newton, Objective


class RegressionComp(SplitComp):
    _has_sent_deep_keys = False

    def regress(
        self, alone: Alone, columns: Floats, pairs: Sequence[tuple[int, int]], objective: Objective
    ) -> Estimate:
        session = self.session
        if not self._has_sent_deep_keys:
            layout = Layout(session.deep_keys.backend.parameters, len(columns), len(alone.coef))
            session.link.send(m.DeepKeys())
            for name, key in session.deep_keys.evaluation_keys([0, *layout.packing.rotation_steps]):
                session.send_key(DEEP + name, key)
            session.send_key(DEEP + "public", session.deep_keys.public_key())
            session.finish_upload()
            self._has_sent_deep_keys = True
        return Newton(Derivatives(session, alone, columns, pairs), objective).solve()
