"""report.html: one self-contained page. The templates draw their own SVG, so every label is escaped text."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from .._errors import harmless
from . import drivers, frontier, plots, policy_table, segment_charts, summary, trend
from .cover import cover
from .facts import fact_rows, settings_in_play
from .record import Report
from .wording import beside, money


def render(report: Report) -> str:
    helpers: dict[str, object] = {
        "plots": plots,
        "drivers": drivers,
        "frontier": frontier,
        "policy_table": policy_table,
        "segment_charts": segment_charts,
        "summary": summary,
        "trend": trend,
    }
    figures, is_review = summary.shown_evaluation(report), summary.is_review(report)
    helpers |= {"noun": summary.noun(report), "settings": settings_in_play(report), "cover": cover(report)}
    return fill("report.html", helpers, dict(report) | {"report": report, "figures": figures, "is_review": is_review})


def fill(template: str, helpers: Mapping[str, object], values: Mapping[str, object]) -> str:
    environment = Environment(
        loader=PackageLoader("fairfhe._report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"num": _number, "pct": _percent, "p": _p_value, "beside": _beside, "fact_rows": fact_rows}
    environment.filters["money"] = lambda amount: money(amount).replace("-", "−")
    for name, helper in helpers.items():
        environment.globals[name] = helper
    page = environment.get_template(template).render(values)
    return harmless(page)  # the whole page, so that no place in a template can be missed


def _number(value: float | None, form: str = ".4g") -> str:
    if value is None:
        return "–"
    text = format(value, form)
    if not text.strip("+-0.%"):  # what rounds to zero has no sign
        return text.lstrip("+-")
    return text.replace("-", "−")


def _percent(value: float | None) -> str:
    return _number(value, ".1%")


def _p_value(value: float | None) -> str:
    if value is None:
        return "–"
    return "< 0.0001" if value < 1e-4 else f"{value:.2g}"


def _beside(value: float, limit: float) -> str:
    return beside(value, limit).replace("-", "−")
