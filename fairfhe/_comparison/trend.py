"""Each group's figures over three or more results."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .._report.figure_record import RATIOS, Figure
from .._report.record import Report
from .._report.trend import Point, Series, with_flags
from .._scenario.policy import start_of
from .figures import disparity_in, estimate_in, followed, judged_groups, method_of, reference_of


def group_trends(reports: Sequence[Report], labels: Sequence[str]) -> list[Series]:
    features = dict.fromkeys(name for report in reports if report.final for name in report.final.sensitive)
    return with_flags([series for name in features for series in _feature_trends(name, reports, labels)])


def _feature_trends(name: str, reports: Sequence[Report], labels: Sequence[str]) -> Iterator[Series]:
    """The latest result that has the feature chooses the figures and the limits. The commonest reference is used."""
    having = [report for report in reports if disparity_in(report, name)]
    ((reference, _),) = Counter(reference_of(disparity_in(report, name)) for report in having).most_common(1)
    latest = having[-1]
    measures = {row.measure for row in followed([latest], name, reference).values()}
    measures -= {"smd"} if "air" in measures else set()  # a second view of the same gap
    for (group, title), row in followed(having, name, reference).items():
        figures = [
            estimate_in(report, row)
            if method_of(report, row) == method_of(latest, row) and group in judged_groups(disparity_in(report, name))
            else None
            for report in reports
        ]
        if row.measure in measures and any(figures):
            yield Series(
                title=f"{name} “{group}” against “{reference}”: {title}",
                points=[Point(label=label, figure=figure) for label, figure in zip(labels, figures, strict=True)],
                limit=_line(row),
                adverse=row.adverse,
                parity=1 if row.measure in RATIOS else 0,
                is_ratio_of_counts=row.measure in RATIOS and title != "ratio by regression",
            )


def _line(row: Figure) -> float | None:
    """The value at which a finding starts."""
    if row.limit is None:
        return None
    return start_of(row.limit) * (-1 if row.adverse == "low" and row.measure not in RATIOS else 1)
