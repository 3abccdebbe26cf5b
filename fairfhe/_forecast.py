"""What a job is likely to cost, from its shape alone."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass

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

# What a job is likely to cost, in words. Each method of an audit estimates its own encrypted work.

ROUNDS = 2
_TOO_LONG_SECONDS = 6 * 3600
# Measured on the machine of docs/benchmarks.md. Other machines differ by a factor of two or so.
_START_SECONDS = 1.0  # of ML, and of the keys
_FIGURES_SECONDS = 8e-7  # for one row and one sensitive feature
_SPLINE_SECONDS = 2.5e-6  # the same for each given column


@dataclass(frozen=True)
class Forecast:
    seconds: float
    memory_bytes: float
    traffic_bytes: float

    def __add__(self, other: "Forecast") -> "Forecast":
        return Forecast(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


def evaluation_seconds(rows: int, scenario: Scenario) -> float:
    per_row = _FIGURES_SECONDS + _SPLINE_SECONDS * len(scenario.parity.given)
    return ROUNDS * rows * len(scenario.data.sensitive) * per_row


def describe(cost: Forecast, design: Design, terms: int, backend: str) -> str:
    """Reading is done by now, so it counts with the processor time that it took."""
    cost += Forecast(time.process_time() + _START_SECONDS, 0, 0)
    return f"{_subject(design, terms, backend)}. For two rounds, expect roughly {in_words(cost)}."


def describe_bootstrapped(first: Forecast, two: Forecast, design: Design, terms: int, scenario: Scenario) -> str:
    """A round can take hours here, and no one knows how many there will be. So each has its own figure."""
    text = (
        f"{_subject(design, terms, scenario.crypto.backend)}. For the first round, expect roughly {in_words(first)}. "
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


def in_words(cost: Forecast) -> str:
    time_taken, memory = _duration(cost.seconds), f"{cost.memory_bytes / 1e9:.1f} GB of memory"
    if not cost.traffic_bytes:
        return f"{time_taken} and {memory}"
    return f"{time_taken}, {memory} and {cost.traffic_bytes / 1e6:,.0f} MB of traffic"


def _duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


# What a pooled audit's encrypted work is likely to cost, from its shape alone.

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


def forecast_pooled(shape: TableShape, work: Work) -> Forecast:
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


# What the bootstrapped steps are likely to cost.

# Fitted to the bootstrapped jobs in docs/benchmarks.md. Other machines differ by a factor of two or so.
_STEPPED_START_SECONDS = 120.0  # for the keys, and the bootstrap's tables
_STEPPED_BOOTSTRAP_SECONDS = 15.0
_SERIES_SECONDS = 3.0
_DIAGONAL_SECONDS = 0.07  # its three products in one step, with their share of the rotations
_STEPPED_ENCRYPTION_SECONDS = 0.12
_HESSIAN_SECONDS = 0.02  # of one product, with its share of the rotations
_CLEAR_SPEED = 300
_STEPPED_START_BYTES = 11e9
_STEPPED_KEY_BYTES = 7e9


def forecast_bootstrapped(shape: SteppedShape, steps: Sequence[int]) -> Forecast:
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
    seconds = (
        _STEPPED_START_SECONDS + ((2 * parts + fits) * width + blocks * layout.groups) * _STEPPED_ENCRYPTION_SECONDS
    )
    seconds += sum(steps) * (over_rows + _STEPPED_BOOTSTRAP_SECONDS)
    seconds += fits * (over_rows + blocks * layout.sums * _HESSIAN_SECONDS)
    if parameters.backend == "clear":
        return Forecast(seconds / _CLEAR_SPEED, table / 4, table / 4)
    return Forecast(seconds, _STEPPED_START_BYTES + table + 2 * each_fit, _STEPPED_KEY_BYTES + table + fits * each_fit)


# What a split audit is likely to cost, from its shape alone.

# Measured on the machine of docs/benchmarks.md, with Pyfhel and two workers.
SLOWNESS = {"pyfhel": 1.0, "tenseal": 1.5, "clear": 0.1}
_SPLIT_ENCRYPTION_SECONDS = 4e-3
_ENCODING_SECONDS = 2e-4  # of one plain vector, for one ciphertext of rows
_SPLIT_PRODUCT_SECONDS = 5e-5
_TOTAL_SECONDS = 1e-3  # the rotations for one total
_ML_READING_SECONDS = 4e-7  # for one row and term
_SPLIT_START_BYTES = 8e8
_SPLIT_PLAIN_BYTES_PER_CELL = 40
_FIGURES = 6  # sums for each group
_BINS_PER_NUMBER = 10
_FEATURES = 5  # of a score


def forecast_split(design: Design, groups: int, scenario: Scenario, parameters: Parameters) -> Forecast:
    parts = -(-design.rows // parameters.slots)
    own = bucket(len(design.sensitive_columns) + 2)
    basis = usual_functions(len(scenario.parity.given))
    per_score = _FIGURES + len(design.levels) + 2 * _FEATURES + (1 + _FEATURES) * basis
    scores = ROUNDS + len(scenario.split.scores if scenario.split else ())
    vectors = len(design.terms) + scores * per_score
    totals = len(design.terms) * own + scores * per_score * groups
    bins = len(design.terms) + _BINS_PER_NUMBER * sum(levels is None for levels in design.levels.values())
    vectors += bins
    totals += bins * groups
    sent = parts * (own + groups)
    seconds = sent * _SPLIT_ENCRYPTION_SECONDS + vectors * parts * _ENCODING_SECONDS
    seconds += totals * (parts * _SPLIT_PRODUCT_SECONDS + _TOTAL_SECONDS)
    seconds *= SLOWNESS[parameters.backend]
    cells = design.rows * len(design.terms)
    seconds += cells * _ML_READING_SECONDS + evaluation_seconds(design.rows, scenario)
    size = 16 * parameters.ring * (parameters.levels + 1)
    memory = _SPLIT_START_BYTES + _SPLIT_PLAIN_BYTES_PER_CELL * cells + 2 * sent * size
    return Forecast(seconds, memory, sent * size + totals / LONGEST_PERIOD * size)


# What the encrypted regressions add to the cost of a split audit.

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


# What a review is likely to cost, from its shape alone.

# Fitted to the reviews in docs/benchmarks.md. Other machines differ by a factor of two or so.
_REVIEW_START_SECONDS = 1.0
_ROW_SECONDS = 2e-6
_FEATURE_SECONDS = 1.5e-7  # in each row, like the next
_FUNCTION_SECONDS = 1e-7  # of the parity test's basis
_ML_START_SECONDS = 3.0
_REVIEW_ENCRYPTION_SECONDS = 2e-3  # of one block of one column
_REVIEW_ENCODING_SECONDS = 9e-5  # of one block of one vector
_REVIEW_PRODUCT_SECONDS = 7e-6
_REVIEW_TOTAL_SECONDS = 3e-4  # to fold, conceal and decrypt one sum
_OTHER_PROCESSES_BYTES = 1.2e9  # Comp and ML's workers, while ML's own process is at its largest
_REVIEW_KEY_BYTES = 1.2e7
_ID_BYTES = 8
_SCORE_VECTORS = 180  # for the groups' figures and outcomes
_VECTORS_PER_FEATURE = 11  # its deciles, and its part of the score
_VECTORS_PER_FUNCTION = 6
_EXPANSION_VECTORS_PER_CONTROL = 120
_MOST_EXPANDED_CONTROLS = 4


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
    cost += Forecast(time.process_time(), 0, 0)
    text = f"Reviewing {shape.rows:,} rows and {shape.features:,} features: expect roughly {in_words(cost)}."
    if extras := _unforeseen(scenario):
        text += f" That leaves out {' and '.join(extras)}."
    if shape.rows > MOST_ROWS_RUN:
        text += f" No review of more than {MOST_ROWS_RUN:,} rows has been measured."
    return text


def _plain_cost(shape: ReviewShape, given: int) -> Forecast:
    per_row = _ROW_SECONDS + _FEATURE_SECONDS * shape.features + _FUNCTION_SECONDS * usual_functions(given)
    return Forecast(_REVIEW_START_SECONDS + shape.rows * per_row, usual_bytes(shape.rows, shape.features, given), 0)


def _encrypted_cost(shape: ReviewShape, parity: Parity, parameters: Parameters) -> Forecast:
    blocks, columns, given = -(-shape.rows // parameters.slots), shape.encrypted_columns, len(parity.given)
    expansions = 2 if parity.errors == "robust" else 1
    vectors = _SCORE_VECTORS + _VECTORS_PER_FEATURE * shape.features
    vectors += _VECTORS_PER_FUNCTION * usual_functions(given) + expansions * _EXPANSION_VECTORS_PER_CONTROL * given
    per_block = columns * _REVIEW_ENCRYPTION_SECONDS + vectors * (
        _REVIEW_ENCODING_SECONDS + columns * _REVIEW_PRODUCT_SECONDS
    )
    seconds = SLOWNESS[parameters.backend] * (blocks * per_block + vectors * columns * _REVIEW_TOTAL_SECONDS)
    size = 16 * parameters.ring * (parameters.levels + 1)
    returned = vectors * columns / (2 * LONGEST_PERIOD) * size / 2
    traffic = _REVIEW_KEY_BYTES + _ID_BYTES * shape.rows + blocks * columns * size + returned
    return Forecast(_ML_START_SECONDS + seconds, _OTHER_PROCESSES_BYTES, traffic)


def _unforeseen(scenario: Scenario) -> list[str]:
    """The parts of this review whose cost depends on more than its shape."""
    parity = scenario.parity
    has_cut_off = parity.cut_off is not None or parity.approval_rate is not None
    controls = len(parity.given) + (parity.form == "flexible")  # the prediction is one more
    is_beyond_expansion = controls > _MOST_EXPANDED_CONTROLS and (has_cut_off or parity.errors == "robust")
    has_deeper_fits = parity.absorb or parity.cluster or scenario.data.weights or is_beyond_expansion
    parts = {
        "the search": scenario.search,
        "the further scores": scenario.further_scores,
        "the encrypted fits behind the adjusted figures": scenario.split and has_deeper_fits,
    }
    return [part for part, is_present in parts.items() if is_present]
