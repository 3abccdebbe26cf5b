"""What a report comes to, in words. The page and the terminal share them, so that they cannot disagree."""

from collections import Counter
from collections.abc import Iterator

from .._errors import RunStatus
from .._scenario.settings import Parity
from .._stats.figures import GroupStatus
from .._stats.parity_result import SMALL_GROUP
from .evidence_record import Evaluation
from .record import Action, Report, RoundResult
from .segments import unusual_periods
from .wording import counted as counted
from .wording import first_names

DISCLAIMER = "The limits are the lender's own policy. Nothing here shows that a model is fair or lawful."
_ERRORS = {
    "classical": "classical, which takes every row to vary alike",
    "robust": "robust to unequal variances (HC1)",
}
_KINDS = {
    "proxy": ("proxy", "proxies"),
    "disparity": ("disparity", "disparities"),
    "rows": ("on rows left out", "on rows left out"),
}


def failed(report: Report) -> bool:
    return report.status not in (RunStatus.ACCEPTED, RunStatus.REVIEWED)


def is_review(report: Report) -> bool:
    return report.status is RunStatus.REVIEWED or report.scenario.review is not None


def noun(report: Report) -> str:
    """The word for what was examined."""
    return "price" if report.scenario.pricing else "score"


def without_ml(report: Report) -> bool:
    """Whether the run was a pooled review, which needs no encryption because Comp holds every column."""
    return is_review(report) and report.scenario.split is None


def shown_evaluation(report: Report) -> Evaluation | None:
    """The final evaluation or, where no model was accepted, that of the last one tried."""
    return report.final or (report.rounds[-1].evaluation if report.rounds else None)


def headline(report: Report) -> str:
    if failed(report):
        return "The review did not finish." if is_review(report) else "No model was accepted."
    if report.verdict:
        return f"Verdict: {report.verdict}. {report.verdict_reason}"
    if report.findings is None:
        return "Findings were not assessed: this report was stored before they were part of an audit."
    if report.findings:  # of a report that is older than verdicts
        kinds: Counter[str] = Counter(finding.kind for finding in report.findings)
        parts = [counted(kinds[kind], *words) for kind, words in _KINDS.items() if kinds[kind]]
        return f"{counted(len(report.findings), 'finding')} against the policy: {', '.join(parts)}."
    return "No finding against the policy. This report is older than verdicts, so it had none of their checks."


def evidence_caveats(report: Report) -> Iterator[str]:
    """A sentence for each place where the lack of a finding means little."""
    figures = shown_evaluation(report)
    if figures is None:
        yield "No group and no column was measured against the policy."
        return
    yield from report.doubts
    yield from (note for note in report.notes if note.startswith("The harm leaves out"))
    for name, found in figures.sensitive.items():
        if small := [group.group for group in found.groups if group.status is GroupStatus.TOO_FEW_ROWS]:
            yield f"Insufficient evidence by {name}: {first_names(small)}. A group needs {SMALL_GROUP} rows."
        if withheld := [group.group for group in found.groups if group.is_withheld]:
            yield f"Withheld by {name}, to protect a small group: {first_names(withheld)}."
        if report.findings is None:
            continue
        if all(column.auc is None for column in found.columns.values()):
            yield f"No column's strength as a proxy for {name} could be measured."
        elif found.probabilistic:
            yield f"With only probabilities of {name}, a column's strength as a proxy is likely to be understated."


def period_changes(report: Report) -> Iterator[str]:
    """A sentence on which periods stand out, if the run has periods."""
    figures, period = shown_evaluation(report), report.scenario.segments and report.scenario.segments.period
    if figures is None or not isinstance(period, str):
        return
    if cells := [f"{c.level} for {c.sensitive} “{c.group.group}”" for c in unusual_periods(figures, period)]:
        yield f"By {period}, these differ from the rest by more than chance allows: {first_names(cells)}."
    else:
        yield f"No {period} differs from the rest by more than chance allows."


def errors_in_words(figures: Evaluation, settings: Parity) -> str:
    """A sentence on the standard errors of the adjusted figures."""
    features: dict[str, list[str]] = {}
    for name, found in figures.sensitive.items():
        if found.errors == "clustered":
            features.setdefault(f"clustered by {settings.cluster}, in {found.clusters:,} clusters", []).append(name)
        elif found.errors:
            features.setdefault(_ERRORS[found.errors], []).append(name)
    if len(features) == 1:
        return f"The standard errors are {next(iter(features))}."
    return " ".join(f"For {', '.join(names)}, the standard errors are {kind}." for kind, names in features.items())


def removed(report: Report) -> str:
    """A short list of the terms and columns that an audit removed."""
    gone = [term for terms in report.perfect_proxies.values() for term in terms]
    for record in report.rounds:
        gone += [what_was_removed(record, action) for action in record.actions if action.action != "keep"]
    return first_names(list(dict.fromkeys(gone)))


def what_was_removed(record: RoundResult, action: Action) -> str:
    """The terms that an action removed, in words. A whole column goes by its name, as it can have hundreds."""
    own = {term for term in record.model.coef if term.startswith(f"{action.column}=")}
    if action.action == "recode":
        return f"some levels of {action.column}"
    if len(own) > 1 and own <= set(action.removed):
        return f"the column {action.column}"
    return ", ".join(action.removed)


def depends_on(report: Report) -> list[str]:
    """The sensitive features in which the final score fails the parity test."""
    sensitive = report.final.sensitive if report.final else {}
    p_values = {name: found.parity_test.p_value for name, found in sensitive.items()}
    return [name for name, p in p_values.items() if p is not None and p < report.scenario.audit.alpha]


def proxy_test_outcome(report: Report) -> str:
    """A sentence on what the coefficient test says of an accepted model."""
    kept = report.rounds[-1].flagged
    rounds = counted(len(report.rounds), "round")
    if kept:
        return f"After {rounds}, the model keeps flagged terms, with a justification: {', '.join(kept)}."
    return f"After {rounds}, the coefficient test flags none of the model's terms."


def why_removed(record: RoundResult, action: Action) -> str:
    tested = [name for name, test in record.tests.items() if set(test.flagged) & set(action.flagged)]
    evidence = {name: found.columns.get(action.column) for name, found in record.evaluation.sensitive.items()}
    strong = [name for name, column in evidence.items() if column and column.proxy]
    sentences = [f"The coefficient test flagged it for {', '.join(tested)}."] if tested else []
    if strong:
        sentences.append(f"By its strength, {action.column} was then a proxy for {', '.join(strong)}.")
    return " ".join(sentences)


def spot_check(report: Report) -> str:
    """What the spot check showed of ML's file, and what it could not."""
    check = report.spot_check
    assert check is not None
    said = f"The reviewed column {'matched' if check.passed else 'did not match'} {check.rows:,} known results"
    said += ", within the noise of a randomised copy." if check.within_noise else "."
    if check.dropped:
        said += f" The modelling team lacks or left out {check.dropped:,} more, which could hide altered rows."
    if not check.passed:
        return said
    if check.caught_share is None:
        return f"{said} They are too few to catch a false file reliably."
    change = "reversed" if check.smallest_change is None else f"changed by {check.smallest_change:.3g} or more"
    if check.within_noise and check.smallest_change is not None:
        change += " in one direction"
    return (
        f"{said} A file with {check.caught_share:.1%} of its results {change} would be caught 95% of the time, if the "
        "modelling team cannot guess which rows are known. No other column was checked."
    )
