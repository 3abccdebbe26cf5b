"""What a report comes to, in words. The page and the terminal share them, so that they cannot disagree."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from .._errors import RunStatus
from .._limits import LEAST_JUDGED_SHARE
from .._records.evidence import Evaluation
from .._records.figures import Measure, worst_first
from .._records.report import Action, Report, RoundResult, about_event, noun
from .._scenario.settings import Parity
from .._stats.figures import GroupStatus
from .._stats.labels import is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._verdict.redlining import unjudged_areas
from .._wording import counted as counted
from .._wording import first_names as first_names
from .standings import FAMILY_LEVEL, GroupStanding, by_feature, reading, standings, unusual_periods, with_harm

DISCLAIMER = "The limits are the lender's own policy. Nothing here shows that a model is fair or lawful."
_ERRORS = {
    "classical": "classical, which takes every row to vary alike",
    "robust": "robust to unequal variances (HC1)",
}
_AUC = "An AUC is how well the data gives a group away: 0.5 is chance, and 1 is certainty."
_UNITS = {"percent": "percentage points", "bp": "basis points", "amount": "the price's own units"}


def failed(report: Report) -> bool:
    return report.status not in (RunStatus.ACCEPTED, RunStatus.REVIEWED)


def is_review(report: Report) -> bool:
    return report.status is RunStatus.REVIEWED or report.scenario.review is not None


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
    return report.verdict_reason or "There is no verdict."


def scope(report: Report) -> dict[str, str]:
    """Which rows the report covers and what it holds equal, each under its label. Nothing else names the controls."""
    only, parity = report.scenario.data.only, report.scenario.parity
    filters = [f"{column} is {' or '.join(values)}" for column, values in only.items()]
    filters += [f"{column} is {kept}" for column, kept in report.scenario.data.range.items()]
    said = {"Covers only": f"Rows where {'; '.join(filters)}."} if filters else {}
    if (review := report.scenario.review) and review.events:
        where = " or ".join(review.columns)
        events = (f"“{name}” is where {where} is {' or '.join(labels)}." for name, labels in review.events.items())
        said["Events" if len(review.events) > 1 else "Event"] = " ".join(events)
    if overrides := report.scenario.overrides:
        said["Overrides"] = f"An application passes if {overrides.score} is {next(iter(overrides.sides().values()))}."
    form = "in a flexible form that allows for steps and curves" if parity.form == "flexible" else "as straight lines"
    if parity.held_equal:
        said["Controls"] = f"{', '.join(parity.held_equal)}. They are held equal{f' {form}' if parity.given else ''}."
    if parity.explain:
        said["Not held equal"] = f"{', '.join(parity.explain)}, which the lender chooses."
    return said


def gap_unit(report: Report) -> str:
    pricing = report.scenario.pricing
    if report.scenario.events:
        return "the rate of those who did not have the event"
    return _UNITS[pricing.unit] if pricing else f"the {noun(report)}'s units"


def legend(report: Report, rows: Sequence[GroupStanding]) -> Iterator[str]:
    """A sentence on each kind of figure that these rows of the table of groups show."""
    figures, measures = shown_evaluation(report), {row.figure.measure for row in rows if row.figure}
    assert figures is not None
    yield "A group's status is that of its worst figure. The chart's shaded part is beyond the limit."
    if any(row.status == "open" for row in rows):
        yield "An open figure is neither shown to be beyond its limit nor cleared, and it stops a pass."
    uncertain = (row.reading for row in rows if row.figure and row.figure.reason == "uncertain")
    for name, bound in dict.fromkeys((each.name, each.to_rule_out) for each in uncertain if each and each.to_rule_out):
        yield f"To clear the {name}, the interval must rule out {bound}."
    event = report.scenario.event
    like = "the reference group" if event and not report.scenario.parity.held_equal else "like applicants"
    meanings: dict[Measure, str] = {
        "air": "The ratio of approvals holds nothing equal, and 1 is parity.",
        "adjusted_odds_ratio": f"The odds of {f'“{event}”' if event else 'denial'} are a multiple of those of {like}.",
        "proxy_auc": _AUC,
        "joint_proxy_auc": _AUC,
        "smd": "A negative mean difference is adverse."
        if noun(report) in ("decision", "event")
        else "The mean difference is in standard deviations, and negative is adverse.",
    }
    yield from dict.fromkeys(text for measure, text in meanings.items() if measure in measures)
    if report.scenario.pricing:
        yield f"Gaps are in {gap_unit(report)}, and positive if the group pays more."
    elif "adjusted_gap" in measures or figures.cut_off is None:
        yield f"Gaps are in {gap_unit(report)}."
    if any(row.group and row.group.harm and (row.sensitive, row.label) in with_harm(report.figures) for row in rows):
        yield "If the cost leaves out any loans, the notes on the run say how many."
    if figures.cut_off is not None and noun(report) not in ("decision", "event"):
        side = "at or above" if figures.favourable == "high" else "below"
        yield f"A {noun(report)} {side} {figures.cut_off:.4g} counts as approved."
    if figures.on != "all":
        yield f"Measured on {figures.rows:,} {figures.on} rows."
    if any(found.probabilistic for found in figures.sensitive.values()):
        yield "Where the groups are only probabilities, a figure fails only if both ways to estimate it agree."


def open_matters(report: Report) -> list[str]:
    """Sentences on the open figures. Of those that nobody named, the worst is given whole and the rest in a list."""
    unnamed = [each for each in report.figures if (each.status, each.reason) == ("open", "unnamed")]
    rest = [each for each in unnamed if each.text in report.doubts][1:]
    said = [doubt for doubt in report.doubts if doubt not in {each.text for each in rest}]
    by_group: dict[tuple[str, str | None, str | None, str], list[str]] = {}
    for each in rest:
        own = reading(each, each.against)
        key = each.sensitive, each.group, each.against, own.name
        by_group.setdefault(key, []).append(f"{own.value} {own.where}".strip() or "withheld")
    return said + [
        f"Also not named: the {name} of {feature} “{group}” against “{other}” is {'; '.join(values)}."
        for (feature, group, other, name), values in by_group.items()
    ]


def _gaps_within_limits(report: Report, rows: Sequence[GroupStanding]) -> Iterator[tuple[GroupStanding, str]]:
    """Each group that does not fail, and yet is behind by more than chance explains, with its widest such gap."""
    gaps = worst_first(
        each
        for each in report.figures
        if each.is_overall and each.status == "within" and each.p is not None and each.p < FAMILY_LEVEL
        if each.value is not None and each.shortfall(each.value) > 0
    )
    failing = {(each.sensitive, each.group) for each in report.figures if each.is_overall and each.status == "beyond"}
    last = None
    for row in (row for own in by_feature(rows).values() for row in own):
        own = [each for each in gaps if (each.sensitive, each.group) == (row.sensitive, row.label)]
        if own and (row.sensitive, row.label) not in failing:
            said = reading(own[0], row.reference)
            yield row, f" ({said.value})" if said.name == last else f" ({said.name} {said.value})"
            last = said.name


def _named(groups: Iterable[tuple[GroupStanding, str]]) -> str:
    """The groups by feature, each with a remark. No name is left out."""
    names: dict[str, list[str]] = {}
    for row, remark in groups:
        names.setdefault(row.sensitive, []).append(f"“{row.label}”{remark}")
    return "; ".join(f"{feature} {', '.join(labels)}" for feature, labels in names.items())


def _of_parts(report: Report, sentences: Callable[[Report], Iterable[str]]) -> Iterator[str]:
    """Each part's sentences. One that is true of them all is said once."""
    said = [list(sentences(part)) for part in report.parts]
    shared = [text for text in said[0] if all(text in own for own in said)]
    yield from shared
    for part, own in zip(report.parts, said, strict=True):
        yield from (about_event(part.scenario.event, text) for text in own if text not in shared)


def evidence_caveats(report: Report) -> Iterator[str]:
    """A sentence for each place where the lack of a finding means little."""
    if report.redlining:
        yield from unjudged_areas(report.redlining, report.figures)
        return
    if report.parts:
        yield from _of_parts(report, evidence_caveats)
        return
    figures = shown_evaluation(report)
    if figures is None:
        yield "No group and no column was measured against the policy."
        return
    rows = standings(figures.sensitive, report.figures)
    if names := _named(_gaps_within_limits(report, rows)):
        yield f"Statistically significant, but within the limit: {names}."
    noted = {(each.sensitive, each.group) for each in report.figures if each.is_overall and each.reason == "small"}
    if names := _named((row, "") for row in rows if row.status != "beyond" and (row.sensitive, row.label) in noted):
        yield f"Not cleared, and only noted, with under {LEAST_JUDGED_SHARE:.0%} of the rows: {names}."
    for name, found in figures.sensitive.items():
        few = (group.group for group in found.groups if group.status is GroupStatus.TOO_FEW_ROWS)
        if small := [label for label in few if (name, label) not in noted and not is_non_answer(label)]:
            yield f"Insufficient evidence by {name}: {first_names(small)}. A group needs {SMALL_GROUP} rows."
        if withheld := [group.group for group in found.groups if group.is_withheld]:
            yield f"Withheld by {name}, to protect a small group: {first_names(withheld)}."
        if all(column.auc is None for column in found.columns.values()):
            yield f"No column's strength as a proxy for {name} could be measured."
        elif found.probabilistic:
            yield f"With only probabilities of {name}, a column's strength as a proxy is likely to be understated."


def circumstances(report: Report) -> Iterator[str]:
    """Sentences for the first page on how the result came about."""
    if not report.findings and noun(report) == "score" and (features := depends_on(report)):
        yield f"A direct test finds that the score depends on {', '.join(features)}."
    if report.accepted and report.rounds[-1].flagged:
        yield proxy_test_outcome(report)
    if report.accepted and (gone := removed(report)):
        yield f"This is the model after the audit removed {gone}."
    if any(record.worse_off for record in report.rounds):
        yield "A removal left a group worse off: see “What the audit removed”."
    if report.search:
        yield report.search.conclusion
    if report.parts:
        events = (f"“{part.scenario.event}”" for part in report.parts if part.scenario.event)
        if named := ", ".join(events):
            yield f"Each event has its own sections: {named}."
    if report.scores:
        yield f"Further scores have their own sections: {', '.join(report.scores)}."
    if report.spot_check:
        yield f"The data was split. {spot_check(report)}"
    elif report.scenario.split:
        done = "checked the arithmetic, but not the modelling team's file"
        done = done if report.checked else "could not check these results"
        yield f"The data was split, so the compliance side {done}."


def period_changes(report: Report) -> Iterator[str]:
    """A sentence on which periods stand out, if the run has periods."""
    if report.parts:
        yield from _of_parts(report, period_changes)
        return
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
    p_values = {name: found.parity_test.p_value for name, found in report.features_of().items()}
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
