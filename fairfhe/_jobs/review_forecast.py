"""What a review is likely to cost, from its shape alone."""

import time
from dataclasses import dataclass

from .._ckks.parameters import Parameters
from .._fitting.forecast import Forecast, in_words
from .._holder.memory import usual_bytes
from .._limits import MOST_ROWS_RUN
from .._scenario.settings import Parity, Scenario
from .._split.fits.forecast import SLOWNESS
from .._split.sums.packing import LONGEST_PERIOD
from .._stats.given import usual_functions

# Fitted to the reviews in docs/benchmarks.md. Other machines differ by a factor of two or so.
_START_SECONDS = 1.0
_ROW_SECONDS = 2e-6
_FEATURE_SECONDS = 1.5e-7  # in each row, like the next
_FUNCTION_SECONDS = 1e-7  # of the parity test's basis
_ML_START_SECONDS = 3.0
_ENCRYPTION_SECONDS = 2e-3  # of one block of one column
_ENCODING_SECONDS = 9e-5  # of one block of one vector
_PRODUCT_SECONDS = 7e-6
_TOTAL_SECONDS = 3e-4  # to fold, conceal and decrypt one sum
_OTHER_PROCESSES_BYTES = 1.2e9  # Comp and ML's workers, while ML's own process is at its largest
_KEY_BYTES = 1.2e7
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
    return Forecast(_START_SECONDS + shape.rows * per_row, usual_bytes(shape.rows, shape.features, given), 0)


def _encrypted_cost(shape: ReviewShape, parity: Parity, parameters: Parameters) -> Forecast:
    blocks, columns, given = -(-shape.rows // parameters.slots), shape.encrypted_columns, len(parity.given)
    expansions = 2 if parity.errors == "robust" else 1
    vectors = _SCORE_VECTORS + _VECTORS_PER_FEATURE * shape.features
    vectors += _VECTORS_PER_FUNCTION * usual_functions(given) + expansions * _EXPANSION_VECTORS_PER_CONTROL * given
    per_block = columns * _ENCRYPTION_SECONDS + vectors * (_ENCODING_SECONDS + columns * _PRODUCT_SECONDS)
    seconds = SLOWNESS[parameters.backend] * (blocks * per_block + vectors * columns * _TOTAL_SECONDS)
    size = 16 * parameters.ring * (parameters.levels + 1)
    returned = vectors * columns / (2 * LONGEST_PERIOD) * size / 2
    traffic = _KEY_BYTES + _ID_BYTES * shape.rows + blocks * columns * size + returned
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
