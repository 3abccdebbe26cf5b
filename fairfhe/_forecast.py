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
from ._protocol.shape import SteppedShape
from ._rows.terms import Design
from ._scenario.settings import Parity, Scenario
from ._split.packing import LONGEST_PERIOD, bucket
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

    ENCRYPTION_SECONDS = 4e-3
    ENCODING_SECONDS = 2e-4  # of one plain vector, for one ciphertext of rows
    PRODUCT_SECONDS = 5e-5
    TOTAL_SECONDS = 1e-3  # the rotations for one total
    ML_READING_SECONDS = 4e-7  # for one row and term
    START_BYTES = 8e8
    PLAIN_BYTES_PER_CELL = 40
    FIGURES = 6  # sums for each group
    BINS_PER_NUMBER = 10
    FEATURES = 5  # of a score


def forecast_split(design: Design, groups: int, scenario: Scenario, parameters: Parameters) -> Forecast:
    rates = _Split
    parts = -(-design.rows // parameters.slots)
    own = bucket(len(design.sensitive_columns) + 2)
    basis = usual_functions(len(scenario.parity.given))
    per_score = rates.FIGURES + len(design.levels) + 2 * rates.FEATURES + (1 + rates.FEATURES) * basis
    scores = ROUNDS + len(scenario.split.scores if scenario.split else ())
    vectors = len(design.terms) + scores * per_score
    totals = len(design.terms) * own + scores * per_score * groups
    bins = len(design.terms) + rates.BINS_PER_NUMBER * sum(levels is None for levels in design.levels.values())
    vectors += bins
    totals += bins * groups
    sent = parts * (own + groups)
    seconds = sent * rates.ENCRYPTION_SECONDS + vectors * parts * rates.ENCODING_SECONDS
    seconds += totals * (parts * rates.PRODUCT_SECONDS + rates.TOTAL_SECONDS)
    seconds *= _SLOWNESS[parameters.backend]
    cells = design.rows * len(design.terms)
    seconds += cells * rates.ML_READING_SECONDS + evaluation_seconds(design.rows, scenario)
    size = _ciphertext_bytes(parameters, parameters.levels)
    memory = rates.START_BYTES + rates.PLAIN_BYTES_PER_CELL * cells + 2 * sent * size
    return Forecast(seconds, memory, sent * size + totals / LONGEST_PERIOD * size)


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
    ENCRYPTION_SECONDS = 2e-3  # of one block of one column
    ENCODING_SECONDS = 9e-5  # of one block of one vector
    PRODUCT_SECONDS = 7e-6
    TOTAL_SECONDS = 3e-4  # to fold, conceal and decrypt one sum
    OTHER_PROCESSES_BYTES = 1.2e9  # Comp and ML's workers, while ML's own process is at its largest
    KEY_BYTES = 1.2e7
    ID_BYTES = 8
    SCORE_VECTORS = 180  # for the groups' figures and outcomes
    VECTORS_PER_FEATURE = 11  # its deciles, and its part of the score
    VECTORS_PER_FUNCTION = 6
    EXPANSION_VECTORS_PER_CONTROL = 120
    MOST_EXPANDED_CONTROLS = 4


@dataclass(frozen=True)
class ReviewShape:
    rows: int
    features: int
    encrypted_columns: int


def forecast_review(shape: ReviewShape, scenario: Scenario, parameters: Parameters) -> str:
    """Reading is done by now, so it counts with the processor time that it took."""
    cost = _plain_cost(shape, len(scenario.parity.given))
    if scenario.split:
        cost += _encrypted_cost(shape, scenario.parity, parameters)
    cost += Forecast(time.process_time())
    text = f"Reviewing {shape.rows:,} rows and {shape.features:,} features: expect roughly {_in_words(cost)}."
    if extras := _unforeseen(scenario):
        text += f" That leaves out {' and '.join(extras)}."
    if shape.rows > MOST_ROWS_RUN:
        text += f" No review of more than {MOST_ROWS_RUN:,} rows has been measured."
    return text


def _plain_cost(shape: ReviewShape, given: int) -> Forecast:
    rates = _Review
    per_row = (
        rates.ROW_SECONDS + rates.FEATURE_SECONDS * shape.features + rates.FUNCTION_SECONDS * usual_functions(given)
    )
    return Forecast(rates.START_SECONDS + shape.rows * per_row, usual_bytes(shape.rows, shape.features, given))


def _encrypted_cost(shape: ReviewShape, parity: Parity, parameters: Parameters) -> Forecast:
    rates = _Review
    blocks, columns, given = -(-shape.rows // parameters.slots), shape.encrypted_columns, len(parity.given)
    expansions = 2 if parity.errors == "robust" else 1
    vectors = rates.SCORE_VECTORS + rates.VECTORS_PER_FEATURE * shape.features
    vectors += (
        rates.VECTORS_PER_FUNCTION * usual_functions(given) + expansions * rates.EXPANSION_VECTORS_PER_CONTROL * given
    )
    per_block = columns * rates.ENCRYPTION_SECONDS + vectors * (
        rates.ENCODING_SECONDS + columns * rates.PRODUCT_SECONDS
    )
    seconds = _SLOWNESS[parameters.backend] * (blocks * per_block + vectors * columns * rates.TOTAL_SECONDS)
    size = _ciphertext_bytes(parameters, parameters.levels)
    returned = vectors * columns / (2 * LONGEST_PERIOD) * size / 2
    traffic = rates.KEY_BYTES + rates.ID_BYTES * shape.rows + blocks * columns * size + returned
    return Forecast(rates.ML_START_SECONDS + seconds, rates.OTHER_PROCESSES_BYTES, traffic)


def _unforeseen(scenario: Scenario) -> list[str]:
    """The parts of this review whose cost depends on more than its shape."""
    parity = scenario.parity
    has_cut_off = parity.cut_off is not None or parity.approval_rate is not None
    controls = len(parity.given) + (parity.form == "flexible")  # the prediction is one more
    is_beyond_expansion = controls > _Review.MOST_EXPANDED_CONTROLS and (has_cut_off or parity.errors == "robust")
    has_deeper_fits = parity.absorb or parity.cluster or scenario.data.weights or is_beyond_expansion
    parts = {
        "the search": scenario.search,
        "the further scores": scenario.further_scores,
        "the encrypted fits behind the adjusted figures": scenario.split and has_deeper_fits,
    }
    return [part for part, is_present in parts.items() if is_present]
