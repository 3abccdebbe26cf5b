"""How much a randomised copy widens the intervals, which follows from the groups' sizes alone."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from ..._report.wording import first_names
from ..._stats.labels import is_non_answer
from ..._stats.parity_result import SMALL_GROUP
from .groups import Grouping


def noise_widths(noise: float, grouping: Grouping) -> Iterator[str]:
    """A sentence for each feature. `noise` is the variance in each row, in the score's units."""
    for name, groups in grouping.features.items():
        pairs = zip(groups.names, groups.sizes, strict=True)
        sizes = {group: size for group, size in pairs if size >= SMALL_GROUP and not is_non_answer(group)}
        if len(sizes) < 2:
            continue
        largest = sizes.pop(max(sizes, key=sizes.__getitem__))
        reach = {group: ndtri(0.975) * np.sqrt(noise / size + noise / largest) for group, size in sizes.items()}
        widths = first_names([f"±{each:.2g} for “{group}”" for group, each in reach.items()])
        yield (
            f"ML's noise alone gives a gap by {name}, from the largest group, a 95 % interval of {widths}. "
            "That is in the score's units, or in the rate of a decision. Weights, shares and controls widen it."
        )
