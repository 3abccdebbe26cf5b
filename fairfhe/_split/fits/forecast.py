"""What a split audit is likely to cost, from its shape alone."""

from ..._ckks.parameters import Parameters
from ..._design.design import Design
from ..._fitting.forecast import ROUNDS, Forecast, evaluation_seconds
from ..._scenario.settings import Scenario
from ..._stats.given import usual_functions
from ..padding import bucket
from ..sums.packing import LONGEST_PERIOD

# Measured on the machine of docs/benchmarks.md, with Pyfhel and two workers.
SLOWNESS = {"pyfhel": 1.0, "tenseal": 1.5, "clear": 0.1}
_ENCRYPTION_SECONDS = 4e-3
_ENCODING_SECONDS = 2e-4  # of one plain vector, for one ciphertext of rows
_PRODUCT_SECONDS = 5e-5
_TOTAL_SECONDS = 1e-3  # the rotations for one total
_ML_READING_SECONDS = 4e-7  # for one row and term
_START_BYTES = 8e8
_PLAIN_BYTES_PER_CELL = 40
_FIGURES = 6  # sums for each group
_BINS_PER_NUMBER = 10
_FEATURES = 5  # of a score


def estimate_cost(design: Design, groups: int, scenario: Scenario, parameters: Parameters) -> Forecast:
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
    seconds = sent * _ENCRYPTION_SECONDS + vectors * parts * _ENCODING_SECONDS
    seconds += totals * (parts * _PRODUCT_SECONDS + _TOTAL_SECONDS)
    seconds *= SLOWNESS[parameters.backend]
    cells = design.rows * len(design.terms)
    seconds += cells * _ML_READING_SECONDS + evaluation_seconds(design.rows, scenario)
    size = 16 * parameters.ring * (parameters.levels + 1)
    memory = _START_BYTES + _PLAIN_BYTES_PER_CELL * cells + 2 * sent * size
    return Forecast(seconds, memory, sent * size + totals / LONGEST_PERIOD * size)
