"""Where the marks go in the chart of a search. search.html draws them."""

from dataclasses import dataclass

import numpy as np

from .search_record import Alternative, Search


@dataclass(frozen=True)
class FrontierChart:
    models: list[Alternative]  # on the test rows, from the highest AUC down
    aucs: list[float]  # the ticks, like the next
    ratios: list[float]

    def x(self, auc: float) -> float:
        return round(70 + 620 * (auc - self.aucs[0]) / (self.aucs[-1] - self.aucs[0]), 1)

    def y(self, ratio: float) -> float:
        return round(230 - 215 * (ratio - self.ratios[0]) / (self.ratios[-1] - self.ratios[0]), 1)


def chart(search: Search, limit: float) -> FrontierChart | None:
    if search.current is None or search.current.air is None:
        return None
    models = [each for each in search.candidates if each.on == "test" and each.air is not None]
    shown = [search.current, *models]
    aucs = _ticks([each.auc for each in shown], 0.01)
    ratios = _ticks([limit, *(each.air or 0.0 for each in shown)], 0.1)
    return FrontierChart(sorted(models, key=lambda each: -each.auc), aucs, ratios)


def _ticks(values: list[float], least_span: float) -> list[float]:
    low, high = min(values) - least_span / 5, max(values) + least_span / 5
    steps = (factor * 10.0**power for power in range(-3, 3) for factor in (1, 2, 5))
    step = next((each for each in steps if 7 * each >= max(high - low, least_span)), high)
    return [round(step * count, 3) for count in np.arange(np.floor(low / step), np.ceil(high / step) + 1).tolist()]
