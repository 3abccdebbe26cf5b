"""What the encrypted regressions add to the cost of a split audit."""

from collections import Counter

from ...._ckks.parameters import deep
from ...._design.design import Design
from ...._fitting.forecast import ROUNDS, Forecast
from ...._types import BackendName
from ...padding import bucket
from ...regression.layout import DeepLayout
from ..forecast import SLOWNESS

# Fitted to the split audits in docs/benchmarks.md, with Pyfhel and two workers.
_POINTS = 5  # of one fit
_KEY_SECONDS, _KEY_BYTES, _WORKER_BYTES = 4.0, 1.3e8, 9e8
_POINT_SECONDS = 0.6
_BLOCK_SECONDS = 0.06  # at one point, like the next two
_TERM_SECONDS = 4e-4
_COLUMN_SECONDS = 0.01
_PAIR_SECONDS = 2e-4  # for one block, once in a fit
_SHIFT_BYTES, _COLUMN_BYTES = 1.7e6, 8e5


def with_regressions(cost: Forecast, design: Design, backend: BackendName) -> Forecast:
    terms = len(design.features)
    blocks = -(-design.rows // DeepLayout(deep(backend), design.rows, terms).block_rows)
    levels = Counter(design.sources[j] for j in design.features).values()
    pairs = (terms**2 - sum(count**2 for count in levels)) / 2 + terms
    seconds, traffic = _KEY_SECONDS, _KEY_BYTES
    for columns in ROUNDS * [bucket(len(own) + 2) for own in design.sensitive.values()]:
        per_point = _BLOCK_SECONDS + terms * _TERM_SECONDS + columns * _COLUMN_SECONDS
        seconds += _POINTS * _POINT_SECONDS + max(2, blocks) * (_POINTS * per_point + pairs * _PAIR_SECONDS)
        traffic += _POINTS * (blocks + 1) * _SHIFT_BYTES + (blocks + _POINTS) * columns * _COLUMN_BYTES
    seconds *= SLOWNESS[backend]
    return Forecast(cost.seconds + seconds, cost.memory_bytes + _WORKER_BYTES, cost.traffic_bytes + traffic)
