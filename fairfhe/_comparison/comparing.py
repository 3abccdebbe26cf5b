"""Sets two reports side by side. What one run did not examine is never shown as a change for the better."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import Literal

from .._report import summary
from .._report.base import Interval
from .._report.evidence_record import Disparity, Group
from .._report.facts import fact_rows
from .._report.record import Report
from .findings import finding_changes
from .record import Comparison, DriverChanges, FigurePair, GroupPair, RunSummary, Trend, load_report
from .references import reference_of, restated
from .trend import group_trends

_MOST_DRIVERS = 6  # for each group
_QUALITY = {"auc": "AUC", "gini": "Gini", "ks": "KS", "accuracy": "Accuracy", "rmse": "RMSE"}
_MEASURES: dict[Literal["ratio", "ratio by regression", "mean difference"], str] = {
    "ratio": "adverse_impact_ratio",
    "ratio by regression": "adverse_impact_ratio_linear",
    "mean difference": "smd",
}


def compare_reports(*paths: Path) -> Comparison:
    """Compares the last two of the results, and follows the trend over all of them if there are more."""
    reports = [load_report(path) for path in paths]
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
        elif report.findings is None:
            yield f"The {name} run looked for no findings. Its disparities are read off its figures."
    if not (old.final and new.final):
        return
    if old.scenario.policy.limits != new.scenario.policy.limits:
        yield "The policies differ, so a finding can come or go with no change in the model."
    for name in (name for name in old.final.sensitive if name in new.final.sensitive):
        was, now = (reference_of(final.sensitive[name]) for final in (old.final, new.final))
        first, second = map(reference_of, _on_one_reference(old, new, name))
        if was != now:
            outcome = f"Both runs are shown against “{first}”." if first == second else "The ratios cannot be compared."
            yield f"The reference for {name} was “{was}”, and is “{now}”. {outcome}"
    if old.final.given != new.final.given:
        yield "The controls differ, so an adjusted gap can come or go with no change in the model."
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


def _by_label(found: Disparity | None) -> dict[str, Group]:
    return {group.group: group for group in found.groups} if found else {}


def _on_one_reference(old: Report, new: Report, name: str) -> tuple[Disparity | None, Disparity | None]:
    """Both runs' figures against the old reference or, if the new run cannot judge that group, against the new one."""
    before, after = _features(old).get(name), _features(new).get(name)
    if before is None or after is None:
        return before, after
    if on_old := restated(after, reference_of(before)):
        return before, on_old
    return restated(before, reference_of(after)) or before, after


def _groups(old: Report, new: Report) -> Iterator[GroupPair]:
    for name in {**_features(old), **_features(new)}:
        sides = _on_one_reference(old, new, name)
        before, after = map(_by_label, sides)
        old_base, new_base = map(reference_of, sides)
        for label, (measure, field) in product(before | after, _MEASURES.items()):
            first, second = (getattr(side.get(label), field, None) for side in (before, after))
            if first is None and second is None:
                continue
            pair = GroupPair(
                sensitive=name, name=label, measure=measure, old=first and first.value, new=second and second.value
            )
            if not (first and second) and any(_is_withheld(side.get(label)) for side in (before, after)):
                pair = pair.model_copy(update={"remark": "withheld in one run"})
            elif first and second and old_base != new_base:
                pair = pair.model_copy(update={"remark": f"the reference was {old_base}, and is {new_base}"})
            elif first and second:
                pair = _with_interval(pair, first, second)
            yield pair


def _is_withheld(group: Group | None) -> bool:
    return group is not None and (group.is_withheld or "comparison" in group.withheld)


def _with_interval(pair: GroupPair, old: Interval, new: Interval) -> GroupPair:
    """The pair with an interval for its change."""
    change = new.minus(old)
    low, high = change.low, change.high
    remark = "rose" if low > 0 else "fell" if high < 0 else "may be chance" if change.value else "unchanged"
    return pair.model_copy(update={"low": round(low, 4), "high": round(high, 4), "remark": remark})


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
