"""report.html: one self-contained page. The template draws its own SVG, so every label is escaped text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from .._errors import harmless
from . import plots
from .record import Report


def render(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("fairfhe._report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"num": _number, "pct": _percent, "p": _p_value}
    environment.globals |= {"plots": plots}
    page = environment.get_template("report.html").render(dict(report))
    return harmless(page)  # the whole page, so that no place in a template can be missed


def _number(value: float | None, form: str = ".4g") -> str:
    return "–" if value is None else format(value, form).replace("-", "−")


def _percent(value: float | None) -> str:
    return _number(value, ".1%")


def _p_value(value: float | None) -> str:
    if value is None:
        return "–"
    return "< 0.0001" if value < 1e-4 else f"{value:.2g}"
