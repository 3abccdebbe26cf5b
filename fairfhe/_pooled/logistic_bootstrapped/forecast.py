"""What the bootstrapped steps are likely to cost."""

from collections.abc import Sequence

from ..._fitting.forecast import Forecast
from .shape import SteppedShape

# Fitted to the bootstrapped jobs in docs/benchmarks.md. Other machines differ by a factor of two or so.
_START_SECONDS = 120.0  # for the keys, and the bootstrap's tables
_BOOTSTRAP_SECONDS = 15.0
_SERIES_SECONDS = 3.0
_DIAGONAL_SECONDS = 0.07  # its three products in one step, with their share of the rotations
_ENCRYPTION_SECONDS = 0.12
_HESSIAN_SECONDS = 0.02  # of one product, with its share of the rotations
_CLEAR_SPEED = 300
_START_BYTES = 11e9
_KEY_BYTES = 7e9


def estimate_cost(shape: SteppedShape, steps: Sequence[int]) -> Forecast:
    """`steps` has the count for each fit."""
    parameters, layout = shape.table.parameters, shape.table.layout
    parts, width, fits = len(shape.parts), shape.diagonals.width, len(steps)
    blocks = 2 * layout.chunks

    def size(level: int) -> int:
        return 16 * parameters.ring * (level + 1)

    table = parts * width * (size(shape.forward_level) + size(shape.backward_level))
    table += blocks * layout.groups * size(shape.blocks_level)
    each_fit = width * size(shape.preconditioner_level) + layout.sums * size(0)
    over_rows = parts * (_SERIES_SECONDS + width * _DIAGONAL_SECONDS)
    seconds = _START_SECONDS + ((2 * parts + fits) * width + blocks * layout.groups) * _ENCRYPTION_SECONDS
    seconds += sum(steps) * (over_rows + _BOOTSTRAP_SECONDS)
    seconds += fits * (over_rows + blocks * layout.sums * _HESSIAN_SECONDS)
    if parameters.backend == "clear":
        return Forecast(seconds / _CLEAR_SPEED, table / 4, table / 4)
    return Forecast(seconds, _START_BYTES + table + 2 * each_fit, _KEY_BYTES + table + fits * each_fit)
