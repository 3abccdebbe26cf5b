"""What a report comes to, in words. The page and the terminal share them, so that they cannot disagree."""

from collections import Counter
from collections.abc import Iterator

from .record import Evaluation, Report

NO_VERDICT = "This is evidence against the lender's own policy. It does not show that a model is fair or lawful."
_KINDS = {
    "proxy": ("proxy", "proxies"),
    "disparity": ("disparity", "disparities"),
    "rows": ("on rows left out", "on rows left out"),
}


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def failed(report: Report) -> bool:
    return report.status not in ("accepted", "reviewed")


def is_review(report: Report) -> bool:
    return report.status == "reviewed" or report.scenario.review is not None


def without_ml(report: Report) -> bool:
    """A pooled review encrypts nothing, and rightly: Comp holds every column."""
    return is_review(report) and report.scenario.split is None


def shown_evaluation(report: Report) -> Evaluation | None:
    """Where no model came out, the last one that was tried."""
    return report.final or (report.rounds[-1].evaluation if report.rounds else None)


def headline(report: Report) -> str:
    if failed(report):
        return "The review did not finish." if is_review(report) else "No model was accepted."
    if report.findings is None:
        return "Findings were not assessed: this report was stored before they were part of an audit."
    if report.findings:
        kinds: Counter[str] = Counter(finding.kind for finding in report.findings)
        parts = [counted(kinds[kind], *words) for kind, words in _KINDS.items() if kinds[kind]]
        return f"{counted(len(report.findings), 'finding')} against the policy: {', '.join(parts)}."
    if any(unjudged(report)):
        return "No finding against the policy, but the evidence is incomplete."
    return "No finding against the policy."


def unjudged(report: Report) -> Iterator[str]:
    """What could have raised no finding, whatever the truth."""
    figures = shown_evaluation(report)
    if figures is None:
        yield "No group and no column was measured against the policy."
        return
    for name, found in figures.sensitive.items():
        if small := [group.group for group in found.groups if group.status.startswith("insufficient")]:
            yield f"Insufficient evidence by {name}: {_some(small)}."
        if report.findings is not None and all(column.auc is None for column in found.columns.values()):
            yield f"No column's strength as a proxy for {name} could be measured."


def proxy_test_outcome(report: Report) -> str:
    """Of an audit that ended with a model."""
    kept = report.rounds[-1].flagged
    rounds = counted(len(report.rounds), "round")
    if kept:
        return f"After {rounds}, the model keeps flagged terms, with a justification: {', '.join(kept)}."
    return f"After {rounds}, the coefficient test flags none of the model's terms."


def _some(names: list[str], most: int = 6) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
