"""What a job is likely to cost, from its shape alone.

The rates are fitted to the jobs in docs/benchmarks.md, which ran on Pyfhel with two workers unless they bootstrap.
Other machines differ by a factor of two or so.
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial

from ._ckks.backend import Parameters, deep
from ._ckks.layout import TableShape
from ._holder import usual_bytes
from ._limits import MOST_ROWS_RUN
from ._protocol.questions import Workload
from ._protocol.shape import SteppedShape
from ._rows.terms import Design
from ._scenario.settings import Scenario
from ._split.packing import bucket
from ._split.regression_layout import DeepLayout
from ._stats.given import usual_functions
from ._types import BackendName

ROUNDS = 2
_TOO_LONG_SECONDS = 6 * 3600
_START_SECONDS = 1.0  # of ML, and of the keys
_FIGURES_SECONDS = 8e-7  # for one row and one sensitive feature
_SPLINE_SECONDS = 2.5e-6  # the same for each given column
_PRODUCT_SECONDS = {"pyfhel": 3.2e-5, "tenseal": 3.6e-5, "openfhe": 1.5e-4, "clear": 2e-6}  # pooled, like the next
_REFRESH_SECONDS = {"pyfhel": 0.012, "tenseal": 0.014, "openfhe": 0.06, "clear": 5e-4}
_SLOWNESS = {"pyfhel": 1.0, "tenseal": 1.5, "clear": 0.1}  # on split data


@dataclass(frozen=True)
class Forecast:
    seconds: float
    memory_bytes: float = 0
    traffic_bytes: float = 0

    def __add__(self, other: "Forecast") -> "Forecast":
        return Forecast(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


def _ciphertext_bytes(parameters: Parameters, level: int) -> int:
    return 16 * parameters.ring * (level + 1)  # two polynomials of 8-byte words


def evaluation_seconds(rows: int, scenario: Scenario) -> float:
    per_row = _FIGURES_SECONDS + _SPLINE_SECONDS * len(scenario.parity.given)
    return ROUNDS * rows * len(scenario.data.sensitive) * per_row


def describe(cost: Forecast, design: Design, terms: int, backend: str) -> str:
    """Reading is done by now, so it counts with the processor time that it took."""
    cost += Forecast(time.process_time() + _START_SECONDS)
    return f"{_subject(design, terms, backend)}. For two rounds, expect roughly {_in_words(cost)}."


def describe_bootstrapped(first: Forecast, two: Forecast, design: Design, terms: int, scenario: Scenario) -> str:
    """A round can take hours here, and no one knows how many there will be. So each has its own figure."""
    text = (
        f"{_subject(design, terms, scenario.crypto.backend)}. For the first round, expect roughly {_in_words(first)}. "
        f"If it removes a proxy, another round follows, of roughly {_duration(two.seconds - first.seconds)}."
    )
    if first.seconds <= _TOO_LONG_SECONDS:
        return text
    text += ' With refresh = "interactive" and solve = "comp", the same audit is far quicker.'
    if scenario.model.kind == "logistic" and scenario.crypto.solve == "ml":
        text += ' If ML must bootstrap, solve = "comp" alone is much quicker too.'
    return text


def _subject(design: Design, terms: int, backend: str) -> str:
    how = "WITHOUT ENCRYPTION" if backend == "clear" else f"on {backend}"
    return f"Auditing {design.rows:,} rows and {terms} terms {how}"


def _in_words(cost: Forecast) -> str:
    time_taken, memory = _duration(cost.seconds), f"{cost.memory_bytes / 1e9:.1f} GB of memory"
    if not cost.traffic_bytes:
        return f"{time_taken} and {memory}"
    return f"{time_taken}, {memory} and {cost.traffic_bytes / 1e6:,.0f} MB of traffic"


def _duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


class _Pooled:
    """The rates of a pooled audit. Those of bootstrapping are fitted to adult-bootstrap."""

    START_BYTES = 6e8  # the processes with their libraries
    PLAIN_BYTES_PER_CELL = 24  # Comp's own copies of the table
    BOOTSTRAP_SECONDS = 23.0  # 17 were measured with four digits; six make a key switch a third larger
    BOOTSTRAP_PRODUCT_SECONDS = 0.005
    BOOTSTRAP_START_SECONDS = 120
    BOOTSTRAP_MEMORY_BYTES = 10.6e9
    BOOTSTRAP_KEY_BYTES = 8.6e9
    REFRESHES_PER_BOOTSTRAP = 3  # a bootstrap leaves six levels, and a refresh two


def forecast_pooled(shape: TableShape, matrices: int, renewals: float) -> Forecast:
    """The cost of so many matrices of sums over all rows, and so many ciphertexts that run out of levels."""
    rates = _Pooled
    layout, parameters = shape.layout, shape.parameters
    size = _ciphertext_bytes(parameters, parameters.levels)
    table = layout.chunks * shape.chunk_parts * size
    products = matrices * layout.work(shape.reweighted, shape.inverted)
    memory = rates.START_BYTES + rates.PLAIN_BYTES_PER_CELL * shape.rows * layout.columns + 2 * layout.sums * size
    if shape.reweighted:
        memory += 2 * layout.chunks * layout.groups * size
    if parameters.bootstrap_passes:
        seconds = rates.BOOTSTRAP_START_SECONDS + products * rates.BOOTSTRAP_PRODUCT_SECONDS
        seconds += renewals / rates.REFRESHES_PER_BOOTSTRAP * rates.BOOTSTRAP_SECONDS
        return Forecast(seconds, rates.BOOTSTRAP_MEMORY_BYTES + memory, rates.BOOTSTRAP_KEY_BYTES + table)
    seconds = products * _PRODUCT_SECONDS[parameters.backend]
    seconds += renewals * _REFRESH_SECONDS[parameters.backend]
    spent = size / 3  # a ciphertext with one prime left
    return Forecast(seconds, memory, table + renewals * (spent + size) + matrices * layout.sums * spent)


class _Stepped:
    """The rates of a logistic fit in which ML bootstraps each step."""

    START_SECONDS = 120.0  # for the keys, and the bootstrap's tables
    BOOTSTRAP_SECONDS = 15.0
    SERIES_SECONDS = 3.0
    DIAGONAL_SECONDS = 0.07  # its three products in one step, with their part of the rotations
    ENCRYPTION_SECONDS = 0.12
    HESSIAN_SECONDS = 0.02  # of one product, with its part of the rotations
    CLEAR_SPEED = 300
    START_BYTES = 11e9
    KEY_BYTES = 7e9


def forecast_bootstrapped(shape: SteppedShape, steps: Sequence[int]) -> Forecast:
    """`steps` has the count for each fit."""
    rates = _Stepped
    parameters, layout = shape.table.parameters, shape.table.layout
    parts, width, fits = len(shape.parts), shape.diagonals.width, len(steps)
    blocks = 2 * layout.chunks
    size = partial(_ciphertext_bytes, parameters)
    table = parts * width * (size(shape.forward_level) + size(shape.backward_level))
    table += blocks * layout.groups * size(shape.blocks_level)
    each_fit = width * size(shape.preconditioner_level) + layout.sums * size(0)
    over_rows = parts * (rates.SERIES_SECONDS + width * rates.DIAGONAL_SECONDS)
    seconds = rates.START_SECONDS + ((2 * parts + fits) * width + blocks * layout.groups) * rates.ENCRYPTION_SECONDS
    seconds += sum(steps) * (over_rows + rates.BOOTSTRAP_SECONDS)
    seconds += fits * (over_rows + blocks * layout.sums * rates.HESSIAN_SECONDS)
    if parameters.backend == "clear":
        return Forecast(seconds / rates.CLEAR_SPEED, table / 4, table / 4)
    return Forecast(seconds, rates.START_BYTES + table + 2 * each_fit, rates.KEY_BYTES + table + fits * each_fit)


class _Split:
    """The rates of an audit on split data."""

    START_SECONDS = 2.0
    ML_READING_SECONDS = 4e-7  # for one row and term
    START_BYTES = 8e8
    PLAIN_BYTES_PER_CELL = 40
    FIGURES = 6  # sums for each group
    BINS_PER_NUMBER = 10
    FEATURES = 5  # of a score


class _Sums:
    """The rates of encrypted sums by group."""

    MERGING_SECONDS = 2.5e-3  # of one vector's totals
    VECTOR_SECONDS = 4.5e-8  # in each row, like the next two
    COLUMN_SECONDS = 3e-7
    COLUMN_BYTES = 16
    ID_BYTES = 8
    KEY_BYTES = 1.3e7


def _sums_cost(rows: int, vectors: float, columns: int, backend: BackendName) -> Forecast:
    rates = _Sums
    seconds = vectors * (rates.MERGING_SECONDS + rows * rates.VECTOR_SECONDS) + rows * columns * rates.COLUMN_SECONDS
    traffic = rates.KEY_BYTES + rows * (rates.ID_BYTES + columns * rates.COLUMN_BYTES)
    return Forecast(seconds * (_SLOWNESS["clear"] if backend == "clear" else 1), 0, traffic)


def forecast_split(design: Design, groups: int, scenario: Scenario) -> Forecast:
    rates = _Split
    columns = groups + bucket(len(design.sensitive_columns) + 2)
    basis = usual_functions(len(scenario.parity.given))
    per_score = rates.FIGURES + len(design.levels) + 2 * rates.FEATURES + (1 + rates.FEATURES) * basis
    bins = len(design.terms) + rates.BINS_PER_NUMBER * sum(levels is None for levels in design.levels.values())
    vectors = len(design.terms) + bins + (ROUNDS + len(scenario.further_scores)) * per_score
    sums, cells = _sums_cost(design.rows, vectors, columns, scenario.crypto.backend), design.rows * len(design.terms)
    seconds = rates.START_SECONDS + cells * rates.ML_READING_SECONDS + evaluation_seconds(design.rows, scenario)
    return sums + Forecast(seconds, rates.START_BYTES + rates.PLAIN_BYTES_PER_CELL * cells + 2 * sums.traffic_bytes)


class _Regression:
    """The rates of the encrypted regressions that a logistic fit adds to a split audit."""

    POINTS = 5  # of one fit
    KEY_SECONDS, KEY_BYTES, WORKER_BYTES = 4.0, 1.3e8, 9e8
    POINT_SECONDS = 0.6
    BLOCK_SECONDS = 0.06  # at one point, like the next two
    TERM_SECONDS = 4e-4
    COLUMN_SECONDS = 0.01
    PAIR_SECONDS = 2e-4  # for one block, once in a fit
    SHIFT_BYTES, COLUMN_BYTES = 1.7e6, 8e5


def with_regressions(cost: Forecast, design: Design, backend: BackendName) -> Forecast:
    rates = _Regression
    terms = len(design.features)
    blocks = -(-design.rows // DeepLayout(deep(backend), design.rows, terms).block_rows)
    levels = Counter(design.sources[j] for j in design.features).values()
    pairs = (terms**2 - sum(count**2 for count in levels)) / 2 + terms
    seconds, traffic = rates.KEY_SECONDS, rates.KEY_BYTES
    for columns in ROUNDS * [bucket(len(own) + 2) for own in design.sensitive.values()]:
        per_point = rates.BLOCK_SECONDS + terms * rates.TERM_SECONDS + columns * rates.COLUMN_SECONDS
        over_blocks = max(2, blocks) * (rates.POINTS * per_point + pairs * rates.PAIR_SECONDS)
        seconds += rates.POINTS * rates.POINT_SECONDS + over_blocks
        traffic += rates.POINTS * (blocks + 1) * rates.SHIFT_BYTES
        traffic += (blocks + rates.POINTS) * columns * rates.COLUMN_BYTES
    seconds *= _SLOWNESS[backend]
    return cost + Forecast(seconds, rates.WORKER_BYTES, traffic)


class _Review:
    """The rates of a review."""

    START_SECONDS = 1.0
    ROW_SECONDS = 2e-6
    FEATURE_SECONDS = 1.5e-7  # in each row, like the next
    FUNCTION_SECONDS = 1e-7  # of the parity test's basis
    ML_START_SECONDS = 3.0
    OTHER_PROCESSES_BYTES = 1.2e9  # Comp and ML's workers, while ML's own process is at its largest
    SCORE_VECTORS = 180  # for the groups' figures and outcomes
    VECTORS_PER_FEATURE = 11  # its deciles, and its part of the score
    VECTORS_PER_FUNCTION = 6
    VECTORS_PER_TERM = 13  # of the expansions
    FEWEST_EXPANDED = 300
    # One pass over the rows on the deep ring, for one sensitive feature. A sandwich takes one, and a fit several.
    PASS_SECONDS, PASS_BYTES = 2e-5, 600  # in each row
    LEVEL_SECONDS = 8e-8  # in each row, for each absorbed level or cluster
    PASSES_OF_A_FIT = 6
    DEEP_BYTES = 1.5e9


@dataclass(frozen=True)
class ReviewShape:
    rows: int
    workload: Workload
    encrypted_columns: int


def forecast_review(shape: ReviewShape, scenario: Scenario) -> str:
    """Reading is done by now, so it counts with the processor time that it took."""
    rates, features, given = _Review, shape.workload.features, len(scenario.parity.given)
    per_row = rates.ROW_SECONDS + rates.FEATURE_SECONDS * features + rates.FUNCTION_SECONDS * usual_functions(given)
    seconds = time.process_time() + rates.START_SECONDS + shape.rows * per_row
    cost = Forecast(seconds, usual_bytes(shape.rows, features, given))
    if scenario.split:
        cost += _encrypted_cost(shape, scenario) + _deep_cost(shape, scenario)
    text = f"Reviewing {shape.rows:,} rows and {features:,} features: expect roughly {_in_words(cost)}."
    if scenario.search:
        text += " That leaves out the search."
    if shape.rows > MOST_ROWS_RUN:
        text += f" No review of more than {MOST_ROWS_RUN:,} rows has been measured."
    return text


def _encrypted_cost(shape: ReviewShape, scenario: Scenario) -> Forecast:
    rates, held = _Review, shape.workload
    per_score = rates.SCORE_VECTORS + rates.VECTORS_PER_FUNCTION * (usual_functions(held.numbers) + held.indicators)
    if scenario.adjusts:
        per_score += held.levels or rates.FEWEST_EXPANDED + rates.VECTORS_PER_TERM * held.indicators
    vectors = rates.VECTORS_PER_FEATURE * held.features + (1 + len(scenario.further_scores)) * per_score
    sums = _sums_cost(shape.rows, vectors, shape.encrypted_columns, scenario.crypto.backend)
    return sums + Forecast(rates.ML_START_SECONDS, rates.OTHER_PROCESSES_BYTES)


def _deep_cost(shape: ReviewShape, scenario: Scenario) -> Forecast:
    """The cost of the adjusted figures that no expansion serves: with fixed effects, clusters or shares."""
    rates, data, parity, levels = _Review, scenario.data, scenario.parity, shape.workload.levels
    features = len(data.sensitive) if levels else len(data.shares) + len(data.bisg)
    if not (features and scenario.adjusts):
        return Forecast(0)
    has_odds = (
        parity.cut_off is not None
        or parity.approval_rate
        or (scenario.review and scenario.review.approved)
        or scenario.events
    )
    rows = shape.rows * features * (1 + rates.PASSES_OF_A_FIT * bool(has_odds))
    seconds = _Regression.KEY_SECONDS + rows * (rates.PASS_SECONDS + levels * rates.LEVEL_SECONDS)
    traffic = _Regression.KEY_BYTES + rows * rates.PASS_BYTES
    return Forecast(seconds * _SLOWNESS[scenario.crypto.backend], rates.DEEP_BYTES, traffic)
