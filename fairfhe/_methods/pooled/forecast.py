"""What an audit is likely to cost, from its shape alone."""

from dataclasses import dataclass

from ..._algebra.shape import TableShape

# Measured on the machine of docs/benchmarks.md. Other machines differ by a factor of two or so.
_PRODUCT_SECONDS = {"pyfhel": 1.3e-4, "tenseal": 2e-4, "openfhe": 6e-4, "clear": 1e-5}
_REFRESH_SECONDS = {"pyfhel": 0.013, "tenseal": 0.02, "openfhe": 0.06, "clear": 5e-4}
_START_SECONDS = 2
_START_BYTES = 6e8  # the processes with their libraries
_PLAIN_BYTES_PER_CELL = 24  # Comp's own copies of the table
# The same for adult-bootstrap.
_BOOTSTRAP_SECONDS = 23.0  # 17 were measured with four digits; six make a key switch a third larger
_BOOTSTRAP_PRODUCT_SECONDS = 0.02
_BOOTSTRAP_START_SECONDS = 120
_BOOTSTRAP_MEMORY_BYTES = 10.6e9
_BOOTSTRAP_KEY_BYTES = 8.6e9
_REFRESHES_PER_BOOTSTRAP = 4  # a bootstrap leaves six levels, and a refresh two


@dataclass(frozen=True)
class Work:
    matrices: int  # of sums over all rows
    renewals: float  # ciphertexts that run out of levels


@dataclass(frozen=True)
class _Cost:
    seconds: float
    memory_bytes: float
    traffic_bytes: float


def _estimate(shape: TableShape, work: Work, terms: int) -> _Cost:
    layout, parameters = shape.layout, shape.parameters
    size = 16 * parameters.ring * (parameters.levels + 1)  # two polynomials of 8-byte words
    table = 2 * layout.chunks * layout.groups * size
    products = work.matrices * layout.work(shape.reweighted, shape.inverted)
    memory = _START_BYTES + _PLAIN_BYTES_PER_CELL * shape.rows * terms + 2 * layout.sums * size
    if shape.reweighted:
        memory += table
    if parameters.bootstrap_passes:
        seconds = _BOOTSTRAP_START_SECONDS + products * _BOOTSTRAP_PRODUCT_SECONDS
        seconds += work.renewals / _REFRESHES_PER_BOOTSTRAP * _BOOTSTRAP_SECONDS
        return _Cost(seconds, _BOOTSTRAP_MEMORY_BYTES + memory, _BOOTSTRAP_KEY_BYTES + table)
    seconds = _START_SECONDS + products * _PRODUCT_SECONDS[parameters.backend]
    seconds += work.renewals * _REFRESH_SECONDS[parameters.backend]
    spent = size / 3  # a ciphertext with one prime left
    return _Cost(seconds, memory, table + work.renewals * (spent + size) + work.matrices * layout.sums * spent)


def forecast(shape: TableShape, work: Work, terms: int) -> str:
    cost, backend = _estimate(shape, work, terms), shape.parameters.backend
    how = "WITHOUT ENCRYPTION" if backend == "clear" else f"on {backend}"
    return (
        f"Auditing {shape.rows:,} rows and {terms} terms {how}. For two rounds, expect roughly "
        f"{_duration(cost.seconds)}, {cost.memory_bytes / 1e9:.1f} GB of memory and "
        f"{cost.traffic_bytes / 1e6:,.0f} MB of traffic."
    )


def _duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"
