"""What changed between results. What one run did not examine is never shown as a change for the better.

One run's figure is looked up in the other's table, which may state it against another reference group. A finding is
new, or gone, only if the other run has its figure and that figure changed.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from .._errors import InputError
from .._records.base import Interval, Record
from .._records.evidence import Disparity, Group
from .._records.figures import OF_COLUMNS, RATIOS, Figure, estimate_of, is_past_limit, turned
from .._records.report import Finding, Report
from .._tables.columns import match_key
from . import summary
from .charts import Point, Series, with_flags
from .comparison_record import (
    BY_REGRESSION,
    TITLES,
    Comparison,
    DriverChanges,
    FigurePair,
    FindingChanges,
    GroupPair,
    RunSummary,
    Trend,
    load_report,
)
from .comparison_subjects import differences
from .page import fact_rows
from .redlining import area_standings
from .standings import signed_limit

# The fields that hold a name, or are keyed by names, and what those name.
_NAMES = {
    **dict.fromkeys(["group", "against", "gap"], "group"),
    **dict.fromkeys(["sensitive", "column", "columns", "given"], "column"),
    "segment": "segment",
    "coef": "term",
}

# Why only one run raises a finding.
Cause = Literal["change", "chance", "rule", "unexamined"]

_MOST_DRIVERS = 6  # for each group
_QUALITY = {"auc": "AUC", "gini": "Gini", "ks": "KS", "accuracy": "Accuracy", "rmse": "RMSE"}


def compare_reports(*paths: Path, names: Sequence[Path] = ()) -> Comparison:
    """Compares the last two of the results, and follows the trend over all of them if there are more.

    A trend's points go by the folders in `names`, or else by the results' own.
    """
    reports = spelt_alike([load_report(path) for path in paths])
    for (first, old), (second, new) in pairwise(zip(paths, reports, strict=True)):
        if len(paths) > 2 and (found := differences(old.scenario, new.scenario)):
            raise InputError(
                f"{first} and {second} are different reviews, so they make no trend. {' '.join(found.values())} "
                "Two results alone can be put side by side."
            )
    (old, new), (old_path, new_path) = reports[-2:], paths[-2:]
    before, after = (dict(fact_rows(each.scenario.model_dump())) for each in (old, new))
    by_event = _by_event([old, new])
    return Comparison(
        format=1,
        old=_run_summary(old, old_path),
        new=_run_summary(new, new_path),
        cautions=list(_cautions(old, new)),
        findings=finding_changes(old, new),
        groups=[
            pair.model_copy(update={"event": event}) for event, parts in by_event.items() for pair in _groups(*parts)
        ],
        drivers=list(_drivers(*next(iter(by_event.values())))),
        coefficients=_pairs(_coefficients(old), _coefficients(new)),
        quality=_pairs(_quality(old), _quality(new)),
        settings={
            key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
        },
        trend=_trend(reports, paths, _labels(reports, names or paths)) if len(paths) > 2 else None,
    )


def spelt_alike(reports: Sequence[Report]) -> list[Report]:
    """The reports, with each name as the earliest one spells it."""
    spellings: dict[tuple[str, str], str] = {}

    def respelt(content: Any, kind: str | None = None) -> Any:
        if isinstance(content, str):
            return spellings.setdefault((kind, match_key(content)), content) if kind else content
        if isinstance(content, list):
            return [respelt(each, kind) for each in content]
        if isinstance(content, dict):
            return {respelt(key, kind): respelt(each) for key, each in content.items()}
        if isinstance(content, Record):
            fields = {name: respelt(each, _NAMES.get(name)) for name, each in content}
            return content.model_copy(
                update={name: each for name, each in fields.items() if each != getattr(content, name)}
            )
        return content

    return [respelt(report) for report in reports]


def _by_event(reports: Sequence[Report]) -> dict[str | None, list[Report]]:
    """Each run's report of each event, with None for a score or a decision. A run that lacks one has no figures."""
    events = dict.fromkeys(part.scenario.event for report in reports for part in report.parts or [report])
    nothing: dict[str, object] = {"figures": [], "final": None, "parts": []}
    return {event: [each.of_event(event) or each.model_copy(update=nothing) for each in reports] for event in events}


def reference_of(found: Disparity | None) -> str | None:
    return found.reference if found else None


def judged_groups(found: Disparity | None) -> dict[str | None, Group]:
    return {group.group: group for group in found.groups if group.has_enough_rows} if found else {}


def followed(reports: Sequence[Report], name: str, reference: str | None) -> dict[tuple[str, str], Figure]:
    """Each overall figure that some run judged, as the latest has it against `reference`, by group and title.

    The reports are of one event, as `_by_event` gives them.
    """
    rows = {}
    for report in reports:
        found = report.features_of().get(name)
        own = {row.measure: row for row in report.figures if row.is_overall and row.sensitive == name}
        for group in (group for group in found.groups if group.group != reference) if found else ():
            for measure in (measure for measure in TITLES if measure in own):
                by_shares = measure == "air" and found and any(g.adverse_impact_ratio_linear for g in found.groups)
                title = BY_REGRESSION if by_shares else TITLES[measure]
                rows[group.group, title] = own[measure].model_copy(update={"group": group.group, "against": reference})
    return rows


def method_of(report: Report, row: Figure) -> tuple[object, ...]:
    """The settings that must agree, for two runs' values of a figure to mean the same."""
    parity, pricing = report.scenario.parity, report.scenario.pricing
    if row.measure not in ("adjusted_gap", "adjusted_odds_ratio"):
        return ()
    return set(parity.held_equal), parity.held_equal and parity.form, parity.favourable, pricing and pricing.unit


def is_clearly_worse(change: Interval, row: Figure) -> bool:
    return change.low > 0 if row.adverse == "high" else change.high < 0


def estimate_in(report: Report, like: Figure) -> Interval | None:
    """The run's estimate of the same figure, or None if its table neither has nor implies one."""
    if (own := report.of_event(like.event)) is None:
        return None
    report, place = own, (like.sensitive, like.measure, like.segment, like.column, like.score)
    alike = [row for row in report.figures if (row.sensitive, row.measure, row.segment, row.column, row.score) == place]
    if like.measure in OF_COLUMNS:
        return estimate_of(alike[0]) if alike else None
    rows = {(row.group, row.against): row for row in alike}
    if row := rows.get((like.group, like.against)):
        return estimate_of(row)
    found = report.features_of(like.score).get(like.sensitive)
    groups = judged_groups(found)
    if like.group not in groups or like.against not in groups:
        return None
    if row := rows.get((like.against, like.group)):
        return turned(row)
    top, bottom = (rows.get((label, reference_of(found))) for label in (like.group, like.against))
    if like.measure != "air" or like.segment or top is None or bottom is None:
        return None
    if groups[like.group].adverse_impact_ratio_linear:
        return _quotient(estimate_of(top), estimate_of(bottom))
    return _ratio_of_rates(groups[like.group].approval_rate, groups[like.against].approval_rate)


def _quotient(top: Interval | None, bottom: Interval | None) -> Interval | None:
    """One ratio over another, with the widest bounds that theirs allow, since their correlation is not stored."""
    if top is None or bottom is None or bottom.low <= 0:
        return None
    return Interval(top.value / bottom.value, top.low / bottom.high, top.high / bottom.low)


def _ratio_of_rates(rate: Interval | None, base: Interval | None) -> Interval | None:
    """The ratio of two groups' rates, with an interval from theirs by Zou and Donner's method, in logarithms."""
    if rate is None or base is None or min(rate.value, rate.low, base.value, base.low) <= 0:
        return None
    ratio = rate.value / base.value
    below = math.hypot(math.log(rate.value / rate.low), math.log(base.high / base.value))
    above = math.hypot(math.log(rate.high / rate.value), math.log(base.value / base.low))
    return Interval(ratio, ratio * math.exp(-below), ratio * math.exp(above))


def _are_apart(old: Report, new: Report) -> bool:
    """Whether neither run examined what the other did. Two scores for the same applicants can be compared."""
    return bool(differences(old.scenario, new.scenario).keys() - {"score"})


def finding_changes(old: Report, new: Report) -> FindingChanges:
    if _are_apart(old, new):
        return FindingChanges(remaining=[], new=[], gone=[], unknown_before=new.findings, unexamined=old.findings)
    came, went = _only_in(new, old), _only_in(old, new)
    before = set(map(_identity, old.findings))
    return FindingChanges(
        remaining=[finding for finding in new.findings if _identity(finding) in before],
        new=came["change"],
        gone=went["change"],
        came_within_chance=came["chance"],
        went_within_chance=went["chance"],
        came_by_rule=came["rule"],
        went_by_rule=went["rule"],
        unknown_before=came["unexamined"],
        unexamined=went["unexamined"],
    )


def _identity(finding: Finding) -> tuple[object, ...]:
    """A group's finding is the same one whichever group it is behind, and by whichever measure of that kind."""
    which = finding.measure == "air_of_applications" if finding.group else finding.check
    place = finding.sensitive, finding.column, finding.group, finding.score, finding.segment, finding.event
    return finding.kind, *place, which


def _only_in(source: Report, other: Report) -> dict[Cause, list[Finding]]:
    shared = set(map(_identity, other.findings))
    causes: dict[Cause, list[Finding]] = {"change": [], "chance": [], "rule": [], "unexamined": []}
    for finding in source.findings:
        if _identity(finding) not in shared:
            ours, theirs = source.of_event(finding.event), other.of_event(finding.event)
            causes[_cause(finding, ours, theirs) if ours and theirs else "unexamined"].append(finding)
    return causes


def _cause(finding: Finding, source: Report, other: Report) -> Cause:
    """`source` and `other` are the two runs' reports of the finding's own event."""
    if not other.redlining and (other.final is None or finding.sensitive not in (None, *other.final.sensitive)):
        return "unexamined"
    rows = [row for row in source.figures if row.stops_a_pass and finding.is_at(row) and row.against == finding.against]
    if row := next((row for row in rows if finding.measure in (None, row.measure)), None):
        return _cause_of_figure(row, source, other)
    if not any(check.name == finding.check for check in other.checks):
        return "unexamined"
    # A check has no figure. It shows a change only if other rows were held to the same limits.
    is_alike = source.scenario.policy.limits == other.scenario.policy.limits
    return "change" if is_alike and not _share_a_file(source, other) else "rule"


def _share_a_file(first: Report, second: Report) -> bool:
    return bool(set(first.data.values()) & set(second.data.values()))


def _cause_of_figure(row: Figure, source: Report, other: Report) -> Cause:
    ours, theirs = estimate_of(row), estimate_in(other, row)
    if theirs is None:
        return "change" if _is_ruled_out(row, other) else "unexamined"
    if method_of(source, row) != method_of(other, row):
        return "rule"
    policies = source.scenario.policy, other.scenario.policy
    stated = {getattr(policy, row.measure, None) for policy in policies}
    is_by_lenders_choice = len(stated) > 1 and None not in stated
    if is_by_lenders_choice or (ours and is_clearly_worse(ours.minus(theirs), row)):
        return "change"
    if ours is None or _share_a_file(source, other):  # on the same rows, no change is chance
        return "rule" if row.limit is None or is_past_limit(row, theirs.value) else "change"
    return "chance" if policies[0].limits == policies[1].limits else "rule"


def _is_ruled_out(row: Figure, other: Report) -> bool:
    """Whether the other run would have had a row on this column, were there anything to find."""
    if row.measure == "direct_use":
        return other.review is not None and other.review.gap_scale == "contributions"
    found = other.features_of().get(row.sensitive)
    # An audit's model reads only the columns that it lists. A reviewed score may read one that was not supplied.
    if row.column is None or other.review or not (found and found.columns):
        return False
    return row.measure != "proxy_auc" or row.column not in found.columns


def _feature_trends(name: str, reports: Sequence[Report], labels: Sequence[str]) -> Iterator[Series]:
    """The latest result that has the feature chooses the figures and the limits. The commonest reference is used."""
    if not (having := [report for report in reports if report.features_of().get(name)]):
        return
    ((reference, _),) = Counter(reference_of(report.features_of().get(name)) for report in having).most_common(1)
    latest = having[-1]
    measures = {row.measure for row in followed([latest], name, reference).values()}
    measures -= {"smd"} if "air" in measures else set()  # a second view of the same gap
    for (group, title), row in followed(having, name, reference).items():
        figures = [
            estimate_in(report, row)
            if method_of(report, row) == method_of(latest, row)
            and group in judged_groups(report.features_of().get(name))
            else None
            for report in reports
        ]
        if row.measure in measures and any(figures):
            yield Series(
                title=f"{name} “{group}” against “{reference}”: {title}",
                points=[Point(label=label, figure=figure) for label, figure in zip(labels, figures, strict=True)],
                limit=signed_limit(row),
                adverse=row.adverse,
                parity=1 if row.measure in RATIOS else 0,
                is_ratio_of_counts=row.measure in RATIOS and title != BY_REGRESSION,
            )


def _trend(reports: Sequence[Report], paths: Sequence[Path], labels: Sequence[str]) -> Trend:
    cautions = [
        f"From {before} to {after}: {caution}"
        for (before, old), (after, new) in pairwise(zip(labels, reports, strict=True))
        for caution in _cautions(old, new)
    ]
    results = dict(zip(labels, map(_run_summary, reports, paths), strict=True))
    features = dict.fromkeys(name for report in reports for name in report.features_of())
    series = [
        each.model_copy(update={"title": f"{each.title}, for avoiding “{event}”" if event else each.title})
        for event, parts in _by_event(reports).items()
        for name in features
        for each in _feature_trends(name, parts, labels)
    ]
    return Trend(results=results, cautions=cautions, series=with_flags(series))


def _labels(reports: Sequence[Report], paths: Sequence[Path]) -> list[str]:
    """The results' periods, if those tell them apart, or else their folders' names, or else their places."""
    periods = [report.scenario.report.period or "" for report in reports]
    folders = [(path if path.is_dir() else path.parent).resolve().name for path in paths]
    for labels in (periods, folders):
        if all(labels) and len(set(labels)) == len(labels):
            return labels
    return [str(place) for place in range(1, len(paths) + 1)]


def _run_summary(report: Report, path: Path) -> RunSummary:
    scenario = report.scenario
    kind = f"A review of “{scenario.review.score}”" if scenario.review else f"A {scenario.model.kind} audit"
    return RunSummary(
        path=str(path),
        created=report.created,
        subject=scenario.report.model
        or (f"A redlining screen of “{report.redlining.lender}”" if report.redlining else kind),
        verdict=report.verdict,
        headline=summary.headline(report),
        rows=report.rows.used,
    )


def _cautions(old: Report, new: Report) -> Iterator[str]:
    if found := differences(old.scenario, new.scenario):
        yield f"These are different reviews, so they make no trend. {' '.join(found.values())}"
    for name, report in (("old", old), ("new", new)):
        if report.final is None and not report.redlining:
            yield f"The {name} run ended with no model, so it has no figures to compare."
        elif report.verdict is None:
            yield f"The {name} run has no verdict. {report.verdict_reason}"
    if not (old.final or old.redlining) or not (new.final or new.redlining):
        return
    if old.scenario.policy.limits != new.scenario.policy.limits:
        yield "The policies or their defaults differ, so a finding can come or go with no change in the model."
    if not (old.final and new.final):
        return
    for name in (name for name in old.final.sensitive if name in new.final.sensitive):
        was, now = (reference_of(final.sensitive[name]) for final in (old.final, new.final))
        if was != now:
            common = _common_reference(old, new, name)
            is_in_both = all(common in judged_groups(final.sensitive[name]) for final in (old.final, new.final))
            outcome = f"Both runs are shown against “{common}”." if is_in_both else "The ratios cannot be compared."
            yield f"The reference for {name} was “{was}”, and is “{now}”. {outcome}"
    if old.final.given != new.final.given:
        yield "The controls differ, so an adjusted gap can come or go with no change in the model."
    elif old.final.given and (forms := [each.scenario.parity.form for each in (old, new)])[0] != forms[1]:
        yield f"The form of the controls was {forms[0]}, and is {forms[1]}, so the adjusted figures cannot be compared."
    if old.final.favourable != new.final.favourable:
        yield "The runs disagree on whether a high score is favourable."
    rates = _approval_rate(old), _approval_rate(new)
    if rates[0] is not None and rates[1] is not None and abs(rates[0] - rates[1]) > 0.02:
        yield f"The approval rate went from {rates[0]:.0%} to {rates[1]:.0%}, which moves the ratios by itself."
    if old.final.on != new.final.on:
        yield f"The old figures are of {old.final.on} rows, and the new ones of {new.final.on} rows."
    if _share_a_file(old, new):
        yield "The runs share a file. The intervals take their rows to be different people, so they are too wide."


def _approval_rate(report: Report) -> float | None:
    whole = (found.groups for found in report.features_of().values() if all(group.rows for group in found.groups))
    groups = next(whole, [])
    rated = [(group.size, group.approval_rate.value) for group in groups if group.approval_rate]
    return sum(rows * rate for rows, rate in rated) / sum(rows for rows, _ in rated) if rated else None


def _common_reference(old: Report, new: Report, name: str) -> str | None:
    """The old reference or, if the new run cannot judge that group, the new one."""
    was, now = (reference_of(each.features_of().get(name)) for each in (old, new))
    return was if now is None or was in judged_groups(new.features_of().get(name)) else now


def _areas(old: Report, new: Report) -> Iterator[GroupPair]:
    """Each ratio that either of one lender's redlining screens judged."""
    areas = [*area_standings(old), *area_standings(new)] if not _are_apart(old, new) else []
    for (name, kind), row in {(each.name, each.kind): each.figure for each in areas if each.figure}.items():
        first, second = (estimate_in(each, row) for each in (old, new))
        was, now = (each.value if each else None for each in (first, second))
        pair = GroupPair(sensitive="area", name=name, measure=f"ratio to peers, in {kind}", old=was, new=now)
        yield _with_interval(pair, second.minus(first), row) if first and second else pair


def _groups(old: Report, new: Report) -> Iterator[GroupPair]:
    yield from _areas(old, new)
    for name in {**old.features_of(), **new.features_of()}:
        for (label, title), row in followed([old, new], name, _common_reference(old, new, name)).items():
            first, second = (estimate_in(each, row) for each in (old, new))
            if first is None and second is None:
                continue
            was, now = (each.value if each else None for each in (first, second))
            pair = GroupPair(sensitive=name, name=label, measure=title, old=was, new=now)
            if _are_apart(old, new):
                pair = pair.model_copy(update={"remark": "another review"})
            elif first and second and method_of(old, row) == method_of(new, row):
                pair = _with_interval(pair, second.minus(first), row)
            elif first and second:
                pair = pair.model_copy(update={"remark": "measured differently"})
            elif any(_is_withheld(each, name, label) for each in (old, new)):
                pair = pair.model_copy(update={"remark": "withheld in one run"})
            yield pair


def _is_withheld(report: Report, name: str, label: str) -> bool:
    group = found.group_in(label) if (found := report.features_of().get(name)) else None
    return group is not None and (group.is_withheld or "comparison" in group.withheld)


def _with_interval(pair: GroupPair, change: Interval, row: Figure) -> GroupPair:
    low, high = change.low, change.high
    remark = "rose" if low > 0 else "fell" if high < 0 else "may be chance" if change.value else "unchanged"
    bounds = {"low": round(low, 4), "high": round(high, 4)}
    return pair.model_copy(update=bounds | {"remark": remark, "worsened": is_clearly_worse(change, row)})


def _drivers(old: Report, new: Report) -> Iterator[DriverChanges]:
    """The columns whose part of a gap changed most, where both runs divide the same gap on one scale."""
    if not (old.final and new.final) or old.final.gap_scale != new.final.gap_scale:
        return
    for name, after in new.final.sensitive.items():
        before = old.final.sensitive.get(name)
        if before is None or reference_of(before) != reference_of(after):
            continue
        for group in (group for group in after.gap if group in before.gap):
            parts = (
                {column: each.gap[group] for column, each in side.columns.items() if group in each.gap}
                for side in (before, after)
            )
            moved = sorted(_pairs(*parts), key=lambda pair: -abs((pair.new or 0) - (pair.old or 0)))
            whole = FigurePair(name="the whole gap", old=before.gap[group], new=after.gap[group])
            yield DriverChanges(sensitive=name, group=group, columns=[whole, *moved[:_MOST_DRIVERS]])


def _coefficients(report: Report) -> Mapping[str, float]:
    return report.rounds[-1].model.coef if report.accepted else {}


def _quality(report: Report) -> dict[str, float]:
    figures = {label: getattr(report.final, key, None) for key, label in _QUALITY.items()}
    return {label: value for label, value in figures.items() if value is not None}


def _pairs(old: Mapping[str, float], new: Mapping[str, float]) -> list[FigurePair]:
    return [FigurePair(name=name, old=old.get(name), new=new.get(name)) for name in {**old, **new}]
