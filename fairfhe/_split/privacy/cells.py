"""A level that few rows have describes those rows. ML refuses or pools such levels before it describes any."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..._design.controls import ControlColumns, control_sources
from ..._errors import Refusal
from ..._holder.rows import ColumnGate
from ..._scenario.settings import Parity
from ..._stats.binned import Bins, without_small_bins
from ..._stats.noise import Noise
from ..._stats.parity_result import SMALL_GROUP
from ..._tables.columns import POOLED, Column, Levels, Numbers, as_series, fill_of
from ..._tables.names import setting_for
from ..._types import Floats, Ints

_STRAY_LEVELS = 4  # of one row each: so few are typing slips, not names
_LEAST_CLUSTERS = 5  # their totals add up to 0, so with two, the sum of squares tells each
_MOST_LEVELS = 4000  # absorbed, or clusters. Half as many slots of every ciphertext of rows stay empty


class PrivacyGate(ColumnGate):
    """Refuses or pools what would describe single rows. With no policy there is no `min_cell`."""

    rotates_levels = True

    def __init__(self, min_cell: int | None, noise: Mapping[str, Noise] | None = None) -> None:
        self._min_cell = min_cell
        self._noise = noise or {}
        self.smallest_bin = max(SMALL_GROUP, min_cell or 0)
        self.expands = min_cell is None  # a high power's sum rests on a group's few most extreme rows
        self.checks_scores = min_cell is not None
        self.draws_by_content = min_cell is None  # Comp sees which rows are held out, and knows the seed
        self._pooling: Pooling | None = None
        self._control_notes: list[str] = []

    @property
    def notes(self) -> list[str]:
        return [*(self._pooling.notes if self._pooling else []), *self._control_notes]

    def features(self, features: dict[str, Column]) -> dict[str, Column]:
        refuse_names({name: np.bincount(each.codes) for name, each in features.items() if isinstance(each, Levels)})
        self._pooling = Pooling(features, self._min_cell) if self._min_cell else None
        return self.test_features(features)

    def test_features(self, features: dict[str, Column]) -> dict[str, Column]:
        return self._pooling.applied(features) if self._pooling else features

    def noise_of(self, name: str) -> Noise | None:
        return setting_for(name, self._noise)

    def segments(self, segments: Levels) -> Levels:
        """Segments that are too small to show any cell are joined, so that they are not even named."""
        rows = np.bincount(segments.codes)
        refuse_names({segments.name: rows})
        kept = rows >= max(SMALL_GROUP, self._min_cell or 0)
        levels = [level for level, is_kept in zip(segments.levels, kept, strict=True) if is_kept]
        codes = np.where(kept, np.cumsum(kept) - 1, len(levels))[segments.codes]
        if self._min_cell and levels and 0 < rows[~kept].sum() < self._min_cell:
            largest = int(rows[kept].argmax())
            levels[largest] += f" and {POOLED}"
            return Levels(segments.name, np.where(codes == len(levels), largest, codes), tuple(levels))
        return segments if kept.all() else Levels(segments.name, codes, (*levels, POOLED))

    def number(self, name: str, values: Floats) -> None:
        if not self._min_cell:
            return
        refuse_lopsided(name, values, self._min_cell)
        known = ~np.isnan(values)
        if 0 < min(known.sum(), (~known).sum()) < self._min_cell:
            raise Refusal(
                f"column {name!r} is known, or unknown, in fewer than {self._min_cell} rows, "
                "and sums would give those away."
            )

    def weights(self, name: str, values: Floats) -> None:
        self.number(name, values)
        if self._min_cell and values.sum() ** 2 < self._min_cell * np.sum(values**2):  # Kish's effective rows
            raise Refusal(f"the weights in {name!r} rest on fewer than {self._min_cell} rows.")

    def cut_offs(self, score: Floats, wanted: Sequence[float], *, required: bool) -> list[float]:
        """Between any two cut-offs, and beyond each, there are no rows or `min_cell`."""
        if not (least := self._min_cell):
            return list(wanted)
        allowed, ends = [], [0, len(score)]
        for cut_off in wanted:
            below = int(np.sum(score < cut_off))
            if not any(0 < abs(below - end) < least for end in ends):
                allowed.append(cut_off)
                ends.append(below)
            elif required:
                raise Refusal(f"a cut-off sets fewer than {least} rows apart, and sums would give those away.")
        return allowed

    def bins(self, codes: Bins) -> Bins:
        return without_small_bins(codes, self._min_cell) if self._min_cell else codes

    def controls(self, controls: pd.DataFrame, settings: Parity) -> pd.DataFrame:
        """Levels are counted in the rows that have every control, since only those are summed."""
        given = ControlColumns.of(controls, settings).given.select_dtypes("category")
        refuse_names({str(name): np.asarray(each.value_counts()) for name, each in given.items()})
        if not self._min_cell:
            return controls
        complete, passed = controls.notna().all(axis=1).to_numpy(), controls.copy()
        for role, cells in controls.items():
            name = control_sources(settings).get(str(role), str(role))
            if not isinstance(cells.dtype, pd.CategoricalDtype):
                refuse_lopsided(name, cells.to_numpy(float)[complete], self._min_cell)
                continue
            levels = Levels.of(name, np.asarray(cells.cat.codes, np.int64), list(map(str, cells.cat.categories)))
            pooling = Pooling({name: levels.take(complete)}, self._min_cell)
            passed[role] = as_series(pooling.applied({name: levels})[name]).set_axis(controls.index)
            self._control_notes += pooling.notes
        return passed

    def absorbed(self, levels: int) -> None:
        if levels > _MOST_LEVELS:
            raise Refusal(f"it absorbs at most {_MOST_LEVELS:,} levels of a column. A pooled table has no such limit.")

    def clusters(self, name: str, count: int) -> None:
        if count < _LEAST_CLUSTERS:
            shared = f"column {name!r} has under {_LEAST_CLUSTERS} clusters, and their errors would give a total away."
            raise Refusal(shared, f"It has {count}.")
        if count > _MOST_LEVELS:
            raise Refusal(f"it sums by at most {_MOST_LEVELS:,} clusters. A pooled table has no such limit.")


def refuse_names(counts: Mapping[str, Ints]) -> None:
    """Refuses a column whose levels mostly name single rows. `counts` has the rows in each level of each column."""
    for name, rows in counts.items():
        if (single := np.sum(rows == 1)) > max(_STRAY_LEVELS, np.count_nonzero(rows) / 2):
            shared = f"most levels of column {name!r} name single rows, so it will not describe them. Leave it out."
            raise Refusal(shared, f"There are {single:,} such levels.")


def refuse_lopsided(name: str, values: Floats, least: int) -> None:
    """A number that is the same in all but a few rows is a rare level by another name."""
    counts = pd.Series(values).value_counts()
    if 0 < counts.iloc[1:].sum() < least:
        raise Refusal(f"column {name!r} varies in fewer than {least} rows, and sums of it would give those away.")


class Pooling:
    """The joining of rare levels. It is decided on the training rows, and applied to the test rows alike."""

    def __init__(self, features: Mapping[str, Column], least: int) -> None:
        self._rare = {name: rare for name, column in features.items() if (rare := _rare_levels(column, least))}
        self._into = {name: _pool_for(features[name], rare, least) for name, rare in self._rare.items()}
        self._fills = {name: fill_of(each) for name, each in features.items() if isinstance(each, Numbers)}
        self.notes = [
            f"ML's policy pooled the levels or codes of {name!r} that have under {least} rows, into {into}."
            for name, into in self._into.items()
        ]
        for name, column in self.applied(features).items():
            if isinstance(column, Numbers):
                refuse_lopsided(name, column.quantities, least)
                if 0 < len(column.quantities) < least:
                    raise Refusal(f"column {name!r} has a quantity in fewer than {least} rows.")

    def applied(self, features: Mapping[str, Column]) -> dict[str, Column]:
        return {name: self._pooled(column) if name in self._rare else column for name, column in features.items()}

    def _pooled(self, column: Column) -> Column:
        rare = self._rare[column.name]
        if isinstance(column, Levels):
            return column.merged({self._into[column.name]: rare})
        if column.states is None:
            return column
        coded, states = column.states.among(rare), column.states
        rest = Levels.of(column.name, np.where(coded, -1, states.codes), states.levels)
        values = np.where(coded, self._fills[column.name], column.values)
        return Numbers(column.name, values, rest if rest.levels else None)


def _rare_levels(column: Column, least: int) -> list[str]:
    levels = column if isinstance(column, Levels) else column.states
    if levels is None:
        return []
    rows = np.bincount(levels.codes[levels.present], minlength=len(levels.levels))
    return [level for level, count in zip(levels.levels, rows, strict=True) if count < least]


def _pool_for(column: Column, rare: list[str], least: int) -> str:
    """Rare levels that are still rare together join the commonest."""
    if isinstance(column, Numbers):
        return "its mean"
    commonest = column.levels[int(np.bincount(column.codes).argmax())]
    return POOLED if column.among(rare).sum() >= least or commonest in rare else commonest
