"""Brings what earlier releases stored to today's form. No other module knows of their forms.

Their reports have no table of figures. It is built here from the stored findings and the limits then in force, and not
by today's rule, so that it agrees with the verdict that was signed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from .._scenario.policy import Limit
from .._scenario.settings import Scenario
from .._wording import counted
from .base import Interval, Json
from .evidence import Disparity, Group
from .figures import (
    OF_COLUMNS,
    RATIOS,
    Figure,
    Measure,
    Status,
    adverse_side,
    figure_between,
    is_past_limit,
    turned,
    worst_first,
)

if TYPE_CHECKING:
    from .report import Finding, Report

# What was in force wherever an earlier release's scenario is silent.
_FORMER_DEFAULTS: dict[str, Json] = {
    "parity": {"form": "linear", "errors": "classical"},
    "policy": {"smd": 0.3},
    "report": {"min_cell": 1},
}
# The measures behind each kind of finding, in the order in which they were tried.
_MEASURES: dict[str, tuple[Measure, ...]] = {
    "disparity": ("air", "smd"),
    "adjusted": ("adjusted_gap", "adjusted_odds_ratio"),
    "false_denials": ("false_denials",),
    "calibration": ("calibration",),
    "proxy": ("proxy_auc", "power_lost"),
}
_NO_FINDINGS = "Findings were not assessed: this report was stored before they were part of an audit."
_NO_VERDICT = "This report is older than verdicts, so it had none of their checks."
_ONE_TESTED = "only its choice has figures and intervals from the test rows."
_NO_FLOOR = (
    "This run is older than report.min_cell. Its modelling side saw the names of the sensitive terms and, on split "
    "data, which rows the compliance side used, by their ids. That is more than the appendix says."
)


def upgraded_identity(identity: Json) -> Json:
    """A checkpoint's settings, less those that were only an earlier release's defaults."""
    if "parity.form" in identity:
        return identity
    former = {f"{table}.{key}": value for table, keys in _FORMER_DEFAULTS.items() for key, value in keys.items()}
    return {key: value for key, value in identity.items() if (key, value) not in former.items()}


def upgraded_fields(stored: Any) -> Any:
    """A report, a checkpoint or a part of one, before it is validated."""
    match stored:
        case list():
            return list(map(upgraded_fields, stored))
        case {"auc": float(auc), "group": str(group)}:  # a column's strength was kept only for the group it tells best
            return {"auc_by_group": {group: auc}} | stored
        case {"choosing_rows": int(rows), "candidates": list()} if rows:
            note = f"This older search chose on {rows:,} rows set aside from training, and {_ONE_TESTED}"
            return stored | {"notes": list(dict.fromkeys([*stored.get("notes", []), note]))}
    if not isinstance(stored, dict):
        return stored
    parts = {key: upgraded_fields(stored[key]) for key in stored.keys() & {"review", "rounds", "evaluation", "search"}}
    for key in (key for key in ("sensitive", "columns") if isinstance(stored.get(key), dict)):
        parts[key] = {name: upgraded_fields(each) for name, each in stored[key].items()}
    return stored | parts


def upgraded(report: "Report") -> "Report":
    """The report with its table of figures. Its verdict, and the words of its findings, stay as they are."""
    if "figures" in report.model_fields_set:
        return report
    scenario = _as_then_in_force(report.scenario)
    scores = ({None: report.final.sensitive} | report.scores).items() if report.final else ()
    rows = [
        row for score, each in scores for name, found in each.items() for row in _rows(name, found, scenario, score)
    ]
    findings = [_with_its_figure(_named(each, report), rows) for each in report.findings]
    raised = [row for finding in findings for row in _raised_by(finding, rows, report)]
    places = set(map(_place, raised))
    others = [row for row in rows if _place(row) not in places and (row.named or row.stops_a_pass)]
    figures = [*(row.model_copy(update={"named": True}) for row in raised), *(_unraised(row, report) for row in others)]
    changes: Json = {"scenario": scenario, "findings": findings, "figures": worst_first(figures)}
    if report.final and report.verdict is None:
        found = f"{counted(len(findings), 'finding')} against the policy. " if findings else ""
        changes["verdict_reason"] = found + _NO_VERDICT if "findings" in report.model_fields_set else _NO_FINDINGS
    if "min_cell" not in report.model_fields_set and report.crypto.encrypted:
        changes["notes"] = [*report.notes, _NO_FLOOR]
    return report.model_copy(update=changes)


def _as_then_in_force(scenario: Scenario) -> Scenario:
    tables = {}
    for name, former in _FORMER_DEFAULTS.items():
        table = getattr(scenario, name)
        tables[name] = table.model_copy(update={key: former[key] for key in former.keys() - table.model_fields_set})
    return scenario.model_copy(update=tables)


def _place(row: Figure) -> tuple[str | None, ...]:
    return row.sensitive, row.group, row.against, row.segment, row.column, row.score, row.measure


def _row(measure: Measure, figure: Interval | None, limit: Limit | None, **fields: object) -> Figure:
    """A figure that is within its limit, or else open. With no limit, its interval must hold parity."""
    value, low, high = astuple(figure) if figure else (None,) * 3
    blank = dict.fromkeys(("group", "against", "segment", "column", "score", "p", "reason"))
    given = blank | {"adverse": "high", "named": True, "status": "within"} | fields
    row = Figure.model_validate(given | {"measure": measure, "value": value, "low": low, "high": high, "limit": limit})
    if row.bounds is None:
        return row.model_copy(update={"status": "open", "reason": "not computed"})
    best, worst = row.bounds
    if limit is None:  # a significant gap with no limit stopped a pass only through a finding
        return row.model_copy(update={"status": "noted"}) if row.shortfall(best) > 0 else row
    if is_past_limit(row, row.value if measure in OF_COLUMNS else worst):
        status, reason = ("noted", "segment") if row.segment else ("open", "uncertain")
        return row.model_copy(update={"status": status, "reason": reason})
    return row


def _rows(name: str, found: Disparity, scenario: Scenario, score: str | None) -> Iterator[Figure]:
    """Every comparison that was made. One that is not `named` yet is listed only if it stops a pass."""
    policy, place = scenario.policy, {"sensitive": name, "score": score}
    tables: dict[str | None, Sequence[Group]] = {None: found.groups}
    tables |= {f"{key}={level}": each.groups for key, own in found.segments.items() for level, each in own.items()}
    for segment, groups in tables.items():
        for group, other in _pairs(groups):
            for measure, figure in _estimates(group, other, scenario, is_main=not (score or segment)).items():
                adverse = adverse_side(measure, scenario.parity.favourable)
                pair = {"group": group.group, "against": other.group, "adverse": adverse}
                row = _row(measure, figure, getattr(policy, measure), **place, **pair, segment=segment)
                yield row
                if policy.against_reference and (mirror := turned(row)):
                    pair |= {"group": other.group, "against": group.group}
                    yield _row(measure, mirror, row.limit, **place, **pair, segment=segment, named=False)
    for group, other in _pairs(found.against_best):
        pair = {"group": group.group, "against": other.group, "adverse": "low"}
        for measure, figure in _estimates(group, other, scenario, is_main=False).items():
            if group.group != found.reference:
                yield _row(measure, figure, getattr(policy, measure), **place, **pair, named=False)
    for group, other in _pairs(found.groups):
        pair = {"group": group.group, "against": other.group, "adverse": "low"}
        for column, within in group.within.items():
            if within.ratio:
                yield _row("air", within.ratio, policy.air, **place, **pair, segment=column)
    for column, each in found.columns.items() if score is None else ():
        if each.auc is not None and each.auc_low is not None:
            auc = Interval(each.auc, each.auc_low, min(1.0, round(2 * each.auc - each.auc_low, 4)))
            yield _row("proxy_auc", auc, policy.proxy_auc, **place, column=column, group=each.group)
        if (lost := each.power_lost) is not None:
            yield _row("power_lost", Interval(lost, lost, lost), policy.power_lost, **place, column=column)


def _pairs(groups: Sequence[Group]) -> Iterator[tuple[Group, Group]]:
    for reference in (group for group in groups if group.reference):
        yield from ((group, reference) for group in groups if group.is_judged and not group.reference)


def _estimates(group: Group, other: Group, scenario: Scenario, *, is_main: bool) -> Mapping[Measure, Interval | None]:
    """A group's figures, with None for one that had a limit and could not be computed."""
    found: dict[Measure, Interval | None] = {
        "air": group.adverse_impact_ratio_linear or group.adverse_impact_ratio,
        "smd": group.smd_linear or group.smd,
    }
    found = {measure: figure for measure, figure in found.items() if figure}
    if not is_main:
        return found
    adjusted: dict[Measure, Interval | None] = {key: getattr(group, key) for key in _MEASURES["adjusted"]}
    measured = {measure: figure for measure, figure in adjusted.items() if figure}
    limited = {measure: figure for measure, figure in measured.items() if getattr(scenario.policy, measure) is not None}
    found |= limited or measured
    for measure in (*_MEASURES["false_denials"], *_MEASURES["calibration"]):
        if getattr(scenario.policy, measure) is not None:
            found[measure] = figure_between(measure, group, other, scenario.parity.favourable)
    return found


def _named(finding: "Finding", report: "Report") -> "Finding":
    """The finding with the check and the score that, at first, only its kind and its words gave."""
    score = next((each for each in report.scores if finding.text.startswith(f"Under {each}, applicants")), None)
    check = "coverage" if finding.kind == "rows" else None
    return finding.model_copy(update={"score": finding.score or score, "check": finding.check or check})


def _is_on_a_figure(finding: "Finding") -> bool:
    """An adjusted gap with no limit was a check that did not hold."""
    return finding.kind in _MEASURES and bool(finding.sensitive) and (finding.check is None or bool(finding.group))


def _rows_of(finding: "Finding", rows: Sequence[Figure]) -> list[Figure]:
    return [row for row in rows if row.measure in _MEASURES[finding.kind] and finding.is_at(row)]


def _with_its_figure(finding: "Finding", rows: Sequence[Figure]) -> "Finding":
    """The finding with its measure, its value and the group that it is against, where those were not stored."""
    if not _is_on_a_figure(finding) or finding.text.startswith("The score uses"):
        return finding
    fitting = (
        row
        for row in _rows_of(finding, rows)
        if finding.measure in (None, row.measure)
        and finding.against in (None, row.against)
        and (finding.measure or row.limit is None or is_past_limit(row, row.value))
    )
    if row := max(fitting, key=lambda row: f"“{row.against}”" in finding.text, default=None):
        value = row.size_of(row.value) if finding.value is None else finding.value
        return finding.model_copy(update={"measure": row.measure, "against": row.against, "value": value})
    return finding


def _raised_by(finding: "Finding", rows: Sequence[Figure], report: "Report") -> list[Figure]:
    """The finding's own figure, and any other view of the same gap that is past its limit too."""
    if not _is_on_a_figure(finding):
        return []
    alike = [row for row in _rows_of(finding, rows) if row.against == finding.against and finding.measure]
    raised = [row for row in alike if row.measure == finding.measure or is_past_limit(row, row.value)]
    if not any(row.measure == finding.measure for row in raised):
        raised.append(_bare_row(finding, report))
    status: Status = "open" if finding.check else "beyond"
    said = {"status": status, "reason": None, "text": finding.text, "accepted": finding.accepted}
    return [row.model_copy(update=said) for row in raised]


def _bare_row(finding: "Finding", report: "Report") -> Figure:
    """The row of a finding that has no interval, such as that on a group that is never approved."""
    place = finding.model_dump(include={"sensitive", "group", "against", "segment", "column", "score"})
    if finding.kind == "proxy":
        return _row("direct_use" if report.review else "kept_term", None, None, **place)
    measures = _MEASURES[finding.kind]
    measure = next((each for each in measures if each == finding.measure), measures[0])
    row = _row(measure, None, getattr(report.scenario.policy, measure), **place, adverse="low")
    return row.model_copy(update={"value": finding.value if measure in RATIOS else None})


def _unraised(row: Figure, report: "Report") -> Figure:
    """A row with no finding. Nothing stopped a pass that was given."""
    changes: Json = {"named": True}
    if row.stops_a_pass and report.verdict == "meets":
        changes["status"] = "noted"
    elif row.stops_a_pass:
        who = row.column or f"“{row.group}” against “{row.against}”"
        changes["text"] = f"By {row.sensitive}, a figure of {who} was not shown to be within its limit."
    return row.model_copy(update=changes)
