"""Nested records as the rows of a two-column table, for the appendix."""

from collections.abc import Iterator, Mapping

from . import summary
from .record import Report


def settings_in_play(report: Report) -> dict[str, str]:
    """The scenario's settings, without those that this kind of run never reads."""
    idle = idle_settings(report)
    return {key: text for key, text in fact_rows(report.scenario.model_dump()) if not key.startswith(idle)}


def idle_settings(report: Report) -> tuple[str, ...]:
    """How the names of the settings that played no part begin."""
    scenario, figures = report.scenario, summary.shown_evaluation(report)
    idle = []
    if summary.is_review(report):
        idle += ["model.", "audit.correction", "audit.remove", "audit.on_flag", "audit.recode", "audit.keep"]
        idle += ["data.holdout", "policy.power_lost", "crypto.refresh", "crypto.solve"]
    if summary.without_ml(report):
        idle.append("crypto.")
    if figures and figures.cut_off is None:
        idle += ["policy.air", "policy.adjusted_odds_ratio"]
    if not scenario.adjusts:
        idle += ["parity.errors", "policy.adjusted_"]
    if scenario.parity.cluster or scenario.data.weights:  # these choose the errors
        idle.append("parity.errors")
    return tuple(idle)


def fact_rows(facts: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each value that is not empty, as text, with its key dotted as `--set` takes it."""
    for key, value in facts.items():
        if isinstance(value, Mapping):
            yield from fact_rows(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield from fact_rows({str(number): each for number, each in enumerate(value, 1)}, f"{prefix}{key}.")
        elif text := _text(value):
            yield prefix + key, text


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return str(value)
