"""The bins that a correction gives points to. They are chosen without the groups or the target."""

from collections.abc import Sequence

import numpy as np

from ..._design.correction import Bins
from ..._evidence.holder.score import dividing
from ..._tables.columns import MISSING, POOLED, Column, Levels, Numbers
from ..._tables.names import match_key
from ..._types import Bools, Ints

_DECILES = np.arange(1, 10) / 10
_MOST_LEVELS = 30  # the commonest of a feature. Each costs an encrypted sum in every step


def bins_for(column: Column, row_sets: Sequence[Bools], least: int) -> Bins | None:
    """Bins that have `least` rows in each of the sets of rows, or None if there are not two."""
    bins = _levels(column, row_sets, least) if isinstance(column, Levels) else _ranges(column, row_sets, least)
    return bins if len(bins.names) > 1 else None


def _fewest_rows(codes: Ints, count: int, row_sets: Sequence[Bools]) -> Ints:
    return np.asarray(np.min([np.bincount(codes[rows & (codes >= 0)], minlength=count) for rows in row_sets], axis=0))


def _levels(column: Levels, row_sets: Sequence[Bools], least: int) -> Bins:
    rows = _fewest_rows(column.codes, len(column.levels), row_sets)
    stand_ins = {match_key(MISSING), match_key(POOLED)}  # new rows would not have these labels
    commonest_first = [column.levels[code] for code in np.argsort(-rows, kind="stable") if rows[code] >= least]
    levels = [level for level in commonest_first if match_key(level) not in stand_ins]
    return Bins(levels=tuple(sorted(levels[:_MOST_LEVELS])))


def _ranges(column: Numbers, row_sets: Sequence[Bools], least: int) -> Bins:
    """Deciles, of which a small one joins its neighbour."""
    if not len(column.quantities):
        return Bins()
    bounds = sorted({dividing(column.quantities, None, share) for share in _DECILES.tolist()})
    while bounds:
        rows = _fewest_rows(Bins(bounds=tuple(bounds)).of(column), len(bounds) + 1, row_sets)
        if rows.min() >= least:
            break
        del bounds[min(int(rows.argmin()), len(bounds) - 1)]
    return Bins(bounds=tuple(bounds))
