"""What a pooled audit's encrypted work is likely to cost, from its shape alone."""

from dataclasses import dataclass

from .._algebra.shape import TableShape
from .._fitting.forecast import Forecast

# Pyfhel's are fitted to the audits in docs/benchmarks.md, and TenSEAL's scaled with them.
# Other machines differ by a factor of two or so.
_PRODUCT_SECONDS = {"pyfhel": 3.2e-5, "tenseal": 3.6e-5, "openfhe": 1.5e-4, "clear": 2e-6}
_REFRESH_SECONDS = {"pyfhel": 0.012, "tenseal": 0.014, "openfhe": 0.06, "clear": 5e-4}
_START_BYTES = 6e8  # the processes with their libraries
_PLAIN_BYTES_PER_CELL = 24  # Comp's own copies of the table
# The same for adult-bootstrap.
_BOOTSTRAP_SECONDS = 23.0  # 17 were measured with four digits; six make a key switch a third larger
_BOOTSTRAP_PRODUCT_SECONDS = 0.005
_BOOTSTRAP_START_SECONDS = 120
_BOOTSTRAP_MEMORY_BYTES = 10.6e9
_BOOTSTRAP_KEY_BYTES = 8.6e9
_REFRESHES_PER_BOOTSTRAP = 3  # a bootstrap leaves six levels, and a refresh two


@dataclass(frozen=True)
class Work:
    matrices: int  # of sums over all rows
    renewals: float  # ciphertexts that run out of levels


def estimate_cost(shape: TableShape, work: Work) -> Forecast:
    layout, parameters = shape.layout, shape.parameters
    size = 16 * parameters.ring * (parameters.levels + 1)  # two polynomials of 8-byte words
    table = layout.chunks * shape.chunk_parts * size
    products = work.matrices * layout.work(shape.reweighted, shape.inverted)
    memory = _START_BYTES + _PLAIN_BYTES_PER_CELL * shape.rows * layout.columns + 2 * layout.sums * size
    if shape.reweighted:
        memory += 2 * layout.chunks * layout.groups * size
    if parameters.bootstrap_passes:
        seconds = _BOOTSTRAP_START_SECONDS + products * _BOOTSTRAP_PRODUCT_SECONDS
        seconds += work.renewals / _REFRESHES_PER_BOOTSTRAP * _BOOTSTRAP_SECONDS
        return Forecast(seconds, _BOOTSTRAP_MEMORY_BYTES + memory, _BOOTSTRAP_KEY_BYTES + table)
    seconds = products * _PRODUCT_SECONDS[parameters.backend]
    seconds += work.renewals * _REFRESH_SECONDS[parameters.backend]
    spent = size / 3  # a ciphertext with one prime left
    return Forecast(seconds, memory, table + work.renewals * (spent + size) + work.matrices * layout.sums * spent)
