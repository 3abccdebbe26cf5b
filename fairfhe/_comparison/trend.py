"""Each group's figure over three or more results."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .._report.base import Interval
from .._report.evidence_record import Disparity
from .._report.record import Report
from .._report.trend import Point, Series, with_flags
from .._scenario.policy import start_of
from .references import reference_of, restated

_TITLES = {
    "adverse_impact_ratio": "ratio",
    "adverse_impact_ratio_linear": "ratio by regression",
    "smd": "mean difference",
    "smd_linear": "mean difference by regression",
    "adjusted_gap": "adjusted gap",
}


def group_trends(reports: Sequence[Report], labels: Sequence[str]) -> list[Series]:
    features = dict.fromkeys(name for report in reports if report.final for name in report.final.sensitive)
    return with_flags([series for name in features for series in _feature_trends(name, reports, labels)])


def _feature_trends(name: str, reports: Sequence[Report], labels: Sequence[str]) -> Iterator[Series]:
    """The latest result that has the feature chooses the figure and the limit. The commonest reference is used."""
    by_result = [report.final.sensitive.get(name) if report.final else None for report in reports]
    latest, last = [(report, found) for report, found in zip(reports, by_result, strict=True) if found][-1]
    ((reference, _),) = Counter(reference_of(found) for found in by_result if found).most_common(1)
    comparable = [
        restated(found, reference) if found and _unit(report) == _unit(latest) else None
        for report, found in zip(reports, by_result, strict=True)
    ]
    field, policy = _field(latest, last), latest.scenario.policy
    is_ratio, is_price = field.startswith("adverse_impact_ratio"), field == "adjusted_gap"
    for group in dict.fromkeys(group.group for found in comparable if found for group in found.groups):
        figures = [_figure(found, group, field) for found in comparable]
        if any(figures):
            yield Series(
                title=f"{name} “{group}” against “{reference}”: {_TITLES[field]}",
                points=[Point(label=label, figure=figure) for label, figure in zip(labels, figures, strict=True)],
                limit=start_of(policy.air)
                if is_ratio
                else policy.adjusted_gap
                if is_price
                else -start_of(policy.smd or 0.3),
                adverse="high" if is_price else "low",
                parity=1 if is_ratio else 0,
                is_ratio_of_counts=field == "adverse_impact_ratio",
            )


def _unit(report: Report) -> str | None:
    return report.scenario.pricing.unit if report.scenario.pricing else None


def _field(report: Report, found: Disparity) -> str:
    """The figure to follow. For shares it is the one by regression, since only its interval holds."""
    if report.scenario.pricing:
        return "adjusted_gap"
    plain = "adverse_impact_ratio" if any(group.approval_rate for group in found.groups) else "smd"
    return f"{plain}_linear" if any(getattr(group, f"{plain}_linear") for group in found.groups) else plain


def _figure(found: Disparity | None, label: str, field: str) -> Interval | None:
    judged = [group for group in found.groups if group.is_judged and not group.reference] if found else []
    return next((getattr(group, field) for group in judged if group.group == label), None)
