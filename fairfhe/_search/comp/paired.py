"""A candidate's ratios beside the current model's, with intervals that know that both judge the same people."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..._protocol.messages import TrialOutline
from ..._report.record import GroupChange, Interval
from ..._stats.parity_result import SMALL_GROUP
from ..._types import Floats, Ints
from ..holder.trial import OWN, SHARED
from .trials import Entry, Groups

Z = float(ndtri(0.975))
_COUNT_PLACES = 4  # far above CKKS's noise


@dataclass(frozen=True)
class Measured:
    entry: Entry
    outline: TrialOutline
    groups: list[GroupChange]  # references too

    @property
    def compared(self) -> list[GroupChange]:
        return [group for group in self.groups if not group.reference]

    @property
    def air(self) -> float | None:
        return min((group.after for group in self.compared), default=None)

    @property
    def merit(self) -> float:
        """Nothing is gained beyond parity."""
        return min(1.0, self.air or 0.0)

    def change_of(self, sensitive: str, group: str) -> GroupChange | None:
        return next((each for each in self.compared if (each.sensitive, each.group) == (sensitive, group)), None)


def measure(entries: Sequence[Entry], outlines: Sequence[TrialOutline], sums: Floats, groups: Groups) -> list[Measured]:
    shared, own = np.split(np.abs(sums.round(_COUNT_PLACES)), [len(SHARED)])
    by_entry = own.reshape(len(entries), len(OWN), -1)
    return [
        Measured(entry, outline, _changes(shared, each, groups))
        for entry, outline, each in zip(entries, outlines, by_entry, strict=True)
    ]


def _changes(shared: Floats, own: Floats, groups: Groups) -> list[GroupChange]:
    (rows, w, ww, wa, wwa), (wb, wwb, wwab), base = shared, own, groups.reference
    judged = (rows >= SMALL_GROUP) & (rows[base] >= SMALL_GROUP) & (wa[base] > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        a, b = wa / w, np.maximum(wb, 0.5 * (base == np.arange(len(base)))) / w  # a reference may lose every approval

        def variance(place: Ints, of_a: Floats, of_b: Floats) -> Floats:
            """Of a group's mean of (of_b × b − of_a × a). One more row that differs keeps a few from seeming sure."""
            mean = of_b * b[place] - of_a * a[place]
            squares = of_b**2 * wwb[place] + of_a**2 * wwa[place] - 2 * of_a * of_b * wwab[place]
            squares += mean**2 * ww[place] - 2 * mean * (of_b * wwb[place] - of_a * wwa[place])
            return np.asarray((np.abs(squares) + of_a * of_b * ww[place] / rows[place]) / w[place] ** 2)

        before, after = a / a[base], b / b[base]
        own_part = variance(np.arange(len(base)), 1 / a[base], 1 / b[base])
        reach = Z * np.sqrt(own_part + variance(base, before / a[base], after / b[base]))
    change = after - before
    return [
        GroupChange(
            sensitive=groups.names[g][0],
            group=groups.names[g][1],
            reference=bool(base[g] == g),
            rows=round(rows[g]),
            before=round(before[g], 4),
            after=round(after[g], 4),
            change=Interval(
                value=round(change[g], 4) + 0.0,
                low=0.0 if base[g] == g else round(change[g] - reach[g], 4),
                high=0.0 if base[g] == g else round(change[g] + reach[g], 4),
            ),
            more_approved=round(wb[g] - wa[g]),
        )
        for g in np.flatnonzero(judged).tolist()
    ]
