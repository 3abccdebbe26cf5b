"""Each group's AUC and calibration, from the sums of the vectors in holder/outcomes.py."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..._protocol.vectors import VectorName
from ..._report.evidence_record import CalibrationPoint
from ..._stats.auc import auc_of_counts
from ..._stats.intervals import Z_95, put_interval
from ..._stats.parity_result import SMALL_GROUP
from ..._sums.comp import Sums
from ..._types import Bools, Floats

_PLACES = 4  # far above the noise of an encrypted sum
_NEGLIGIBLE = 1e-7  # of a group's weight


def add_outcomes(figures: pd.DataFrame, by_group: Sums) -> None:
    """Adds the figures that need a target, for each group with enough known outcomes."""
    if VectorName.KNOWN_OUTCOMES not in by_group:
        return
    sums = {str(name): values.to_numpy() for name, values in by_group.of(VectorName.KNOWN_OUTCOMES).table.iterrows()}
    figures["known_outcomes"] = rows = np.abs(sums["rows"].round(_PLACES))
    shown = (rows >= SMALL_GROUP) & (sums["weight"] > 0)
    weight = np.where(shown, sums["weight"], np.nan)
    figures["observed"] = _rate(sums["observed"] / weight)
    if VectorName.POSITIVES_BY_RANK in by_group:
        figures["auc"] = list(
            _aucs(by_group[VectorName.POSITIVES_BY_RANK], by_group[VectorName.NEGATIVES_BY_RANK], shown)
        )
    if "expected" in sums:
        figures["expected"] = _rate(sums["expected"] / weight)
        _put_calibration(figures, sums, weight)
    if VectorName.CURVE_ROWS in by_group:
        curves = [list(_curve(by_group, group)) for group in range(len(figures))]
        figures["calibration_curve"] = pd.Series(curves, figures.index, dtype=object)


def _rate(values: Floats) -> Floats:
    return np.abs(values.round(_PLACES))


def _aucs(positives: Floats, negatives: Floats, shown: Bools) -> Iterator[float]:
    for hits, misses, is_shown in zip(positives.T, negatives.T, shown, strict=True):
        has_both = min(hits.sum(), misses.sum()) > _NEGLIGIBLE * (hits.sum() + misses.sum())
        yield round(abs(auc_of_counts(hits, misses)), _PLACES) if is_shown and has_both else np.nan


def _put_calibration(figures: pd.DataFrame, sums: dict[str, Floats], weight: Floats) -> None:
    gap = (sums["observed"] - sums["expected"]) / weight
    scatter = sums["squared residual"] - 2 * gap * sums["residual"] + gap**2 * sums["squared weight"]
    # Where a rare outcome happens not to occur, the residuals hardly vary, and alone would give a false precision.
    reach = Z_95 * np.sqrt(np.maximum(scatter, sums["binomial variance"]).clip(0)) / weight
    value, low, high = np.round([gap, gap - reach, gap + reach], _PLACES)
    put_interval(figures, "calibration", value, low, high)


def _curve(by_group: Sums, group: int) -> Iterator[CalibrationPoint]:
    weighing = VectorName.CURVE_WEIGHT if VectorName.CURVE_WEIGHT in by_group else VectorName.CURVE_ROWS
    names = VectorName.CURVE_ROWS, weighing, VectorName.CURVE_EXPECTED, VectorName.CURVE_OBSERVED
    for rows, weight, *sums in zip(*(by_group[name][:, group] for name in names), strict=True):
        if round(rows, _PLACES) >= SMALL_GROUP and weight > 0:
            expected, observed = _rate(np.array(sums) / weight).tolist()
            yield CalibrationPoint(rows=round(rows), expected=expected, observed=observed)
