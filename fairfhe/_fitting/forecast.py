"""What a job is likely to cost, in words. Each method of an audit estimates its own encrypted work."""

import time
from dataclasses import astuple, dataclass

from .._design.design import Design
from .._scenario.settings import Scenario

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
