"""report.html: one self-contained page. The template draws its own SVG, so every label is escaped text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .._errors import harmless

_MOVERS = 12


def render(report: Mapping[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("fairfhe._report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"num": _number, "pct": _percent, "p": _p_value}
    environment.globals |= {"movers": _movers, "trade_off": _trade_off}
    page = environment.get_template("report.html").render(report)
    return harmless(page)  # the whole page, so that no place in a template can be missed


def _number(value: float | None, form: str = ".4g") -> str:
    return "–" if value is None else format(value, form).replace("-", "−")


def _percent(value: float | None) -> str:
    return _number(value, ".1%")


def _p_value(value: float | None) -> str:
    return "–" if value is None else "< 0.0001" if value < 1e-4 else f"{value:.2g}"


def _movers(model: Mapping[str, Any], test: Mapping[str, Any]) -> dict[str, Any]:
    """The terms that move most, in units of the move's standard error, so that the length is √W."""
    terms = sorted(test["wald"], key=test["wald"].get, reverse=True)[:_MOVERS]
    moves = {t: math.copysign(math.sqrt(test["wald"][t]), test["coef"][t] - model["coef"][t]) for t in terms}
    limit = math.ceil(max(2.5, *map(abs, moves.values())))
    step = math.ceil(limit / 4)
    return {"moves": moves, "limit": limit, "ticks": [step * i for i in range(-(limit // step), limit // step + 1)]}


def _trade_off(rounds: Sequence[Mapping[str, Any]], name: str) -> dict[str, Any]:
    """Each round's quality against its widest gap between groups, with both placed between 0 and 1."""
    measure = "accuracy" if "accuracy" in rounds[0]["evaluation"] else "rmse"
    points = []
    for number, record in enumerate(rounds, 1):
        gaps = [abs(g["smd"]) for g in record["evaluation"]["sensitive"][name]["groups"] if g["smd"] is not None]
        if gaps:
            points.append({"round": number, "gap": max(gaps), "quality": record["evaluation"][measure]})
    if not points:
        return {"points": []}
    qualities, widest = [point["quality"] for point in points], 1.15 * max(0.1, *(point["gap"] for point in points))
    margin = 0.01 * max(qualities) + (max(qualities) - min(qualities)) / 5 or 1.0
    low, high = min(qualities) - margin, max(qualities) + margin
    placed = [point | {"x": point["gap"] / widest, "y": (point["quality"] - low) / (high - low)} for point in points]
    return {"points": placed, "measure": measure, "widest": widest, "low": low, "high": high}
