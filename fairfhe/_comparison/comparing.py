"""Sets two reports side by side. What one run did not examine is never shown as a change for the better."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from .._report import summary
from .._report.base import Interval
from .._report.evidence_record import Disparity
from .._report.facts import fact_rows
from .._report.figure_record import Figure
from .._report.record import Report
from .figures import estimate_in, followed, is_clearly_worse, judged_groups, method_of, reference_of
from .findings import finding_changes
from .record import Comparison, DriverChanges, FigurePair, GroupPair, RunSummary, Trend, load_report
from .spelling import spelt_alike
from .trend import group_trends

_MOST_DRIVERS = 6  # for each group
_QUALITY = {"auc": "AUC", "gini": "Gini", "ks": "KS", "accuracy": "Accuracy", "rmse": "RMSE"}


def compare_reports(*paths: Path) -> Comparison:
    """Compares the last two of the results, and follows the trend over all of them if there are more."""
    reports = spelt_alike([load_report(path) for path in paths])
    (old, new), (old_path, new_path) = reports[-2:], paths[-2:]
    before, after = (dict(fact_rows(each.scenario.model_dump())) for each in (old, new))
    return Comparison(
        format=1,
        old=_run_summary(old, old_path),
        new=_run_summary(new, new_path),
        cautions=list(_cautions(old, new)),
        findings=finding_changes(old, new),
        groups=list(_groups(old, new)),
        drivers=list(_drivers(old, new)),
        coefficients=_pairs(_coefficients(old), _coefficients(new)),
        quality=_pairs(_quality(old), _quality(new)),
        settings={
            key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
        },
        trend=_trend(reports, paths) if len(paths) > 2 else None,
    )


def _trend(reports: Sequence[Report], paths: Sequence[Path]) -> Trend:
    labels = _labels(reports, paths)
    cautions = [
        f"From {before} to {after}: {caution}"
        for (before, old), (after, new) in pairwise(zip(labels, reports, strict=True))
        for caution in _cautions(old, new)
    ]
    results = dict(zip(labels, map(_run_summary, reports, paths), strict=True))
    return Trend(results=results, cautions=cautions, series=group_trends(reports, labels))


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
    subject = scenario.report.model or kind
    return RunSummary(
        path=str(path),
        created=report.created,
        subject=subject,
        verdict=report.verdict,
        headline=summary.headline(report),
        rows=report.rows.used,
    )


def _cautions(old: Report, new: Report) -> Iterator[str]:
    for name, report in (("old", old), ("new", new)):
        if report.final is None:
            yield f"The {name} run ended with no model, so it has no figures to compare."
        elif report.verdict is None:
            yield f"The {name} run has no verdict. {report.verdict_reason}"
    if not (old.final and new.final):
        return
    if old.scenario.policy.limits != new.scenario.policy.limits:
        yield "The policies or their defaults differ, so a finding can come or go with no change in the model."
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
    if set(old.data.values()) & set(new.data.values()):
        yield "The runs share a file. The intervals take their rows to be different people, so they are too wide."


def _approval_rate(report: Report) -> float | None:
    whole = (found.groups for found in _features(report).values() if all(group.rows for group in found.groups))
    groups = next(whole, [])
    rated = [(group.size, group.approval_rate.value) for group in groups if group.approval_rate]
    return sum(rows * rate for rows, rate in rated) / sum(rows for rows, _ in rated) if rated else None


def _features(report: Report) -> Mapping[str, Disparity]:
    return report.final.sensitive if report.final else {}


def _common_reference(old: Report, new: Report, name: str) -> str | None:
    """The old reference or, if the new run cannot judge that group, the new one."""
    was, now = (reference_of(_features(each).get(name)) for each in (old, new))
    return was if now is None or was in judged_groups(_features(new).get(name)) else now


def _groups(old: Report, new: Report) -> Iterator[GroupPair]:
    for name in {**_features(old), **_features(new)}:
        for (label, title), row in followed([old, new], name, _common_reference(old, new, name)).items():
            first, second = (estimate_in(each, row) for each in (old, new))
            if first is None and second is None:
                continue
            was, now = (each.value if each else None for each in (first, second))
            pair = GroupPair(sensitive=name, name=label, measure=title, old=was, new=now)
            if first and second and method_of(old, row) == method_of(new, row):
                pair = _with_interval(pair, second.minus(first), row)
            elif first and second:
                pair = pair.model_copy(update={"remark": "measured differently"})
            elif any(_is_withheld(each, name, label) for each in (old, new)):
                pair = pair.model_copy(update={"remark": "withheld in one run"})
            yield pair


def _is_withheld(report: Report, name: str, label: str) -> bool:
    groups = found.groups if (found := _features(report).get(name)) else []
    return any(each.group == label and (each.is_withheld or "comparison" in each.withheld) for each in groups)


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
