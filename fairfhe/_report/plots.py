"""Where the marks go in the plots of an audit's rounds. plots.html draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .record import CoefficientTest, Estimates, RoundResult

_MOST_TERMS = 12


@dataclass(frozen=True)
class CoefficientMoves:
    moves: dict[str, float]  # √W, with the sign of the move
    limit: int
    ticks: list[int]


def coefficient_moves(model: Estimates, test: CoefficientTest) -> CoefficientMoves:
    terms = sorted(test.wald, key=test.wald.__getitem__, reverse=True)[:_MOST_TERMS]
    moves = {term: math.copysign(math.sqrt(test.wald[term]), test.coef[term] - model.coef[term]) for term in terms}
    limit = math.ceil(max(2.5, *map(abs, moves.values())))
    step = math.ceil(limit / 4)
    return CoefficientMoves(moves, limit, [step * i for i in range(-(limit // step), limit // step + 1)])


@dataclass(frozen=True)
class RoundMark:
    round: int
    x: float  # from 0 to 1, like y
    y: float


@dataclass(frozen=True)
class TradeOff:
    points: list[RoundMark]
    measure: str
    widest: float
    low: float
    high: float


def trade_off(rounds: Sequence[RoundResult], name: str) -> TradeOff | None:
    """Each round's quality against its widest gap between groups."""
    measure = "rmse" if rounds[0].evaluation.accuracy is None else "accuracy"
    gaps: dict[int, float] = {}
    qualities: dict[int, float] = {}
    for number, record in enumerate(rounds, 1):
        own = [abs(group.smd.value) for group in record.evaluation.sensitive[name].groups if group.smd]
        if own:
            gaps[number] = max(own)
            qualities[number] = getattr(record.evaluation, measure)
    if not gaps:
        return None
    widest = 1.15 * max(0.1, *gaps.values())
    lowest, highest = min(qualities.values()), max(qualities.values())
    margin = 0.01 * highest + (highest - lowest) / 5 or 1.0
    low, high = lowest - margin, highest + margin
    points = [RoundMark(number, gap / widest, (qualities[number] - low) / (high - low)) for number, gap in gaps.items()]
    return TradeOff(points, measure, widest, low, high)


def round_ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose a range."""
    if low == high:
        return [low - 1, low, low + 1]
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= (high - low) / 5)
    return [step * i for i in range(math.floor(low / step), math.ceil(high / step) + 1)]
