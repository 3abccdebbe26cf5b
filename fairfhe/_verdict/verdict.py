"""The verdict, by the rules of docs/reference/verdict.md, with the register of accepted findings applied.

It is reached on the whole figures. Its findings are put in words afterwards, from the report as it may be shown.
docs/monitoring.md has the rules of the register, [[policy.accepted]].
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from .._errors import InputError
from .._records.evidence import Disparity, Evaluation
from .._records.figures import MEASURES, OF_COLUMNS, RATIOS, Acceptance, Figure, FindingKind, Reason
from .._records.report import Check, Finding, LeftOut, Report, RoundResult, Verdict, about_event
from .._scenario.policy import PolicySettings, RegisterEntry, is_groups_gap
from .._scenario.settings import Scenario
from .._wording import beside, counted, first_names
from .checks import checked
from .events import with_event_figures
from .figures import FurtherScores, table_of_figures
from .rule import verdict_of
from .sentences import Sentence

Scores = Mapping[str | None, Mapping[str, Disparity]]  # by feature, under None for the main score

# The measures that an entry need not name.
_USUAL_MEASURES = (
    "air",
    "adjusted_odds_ratio",
    "smd",
    "adjusted_gap",
    "proxy_auc",
    "false_denials",
    "calibration",
    "redlining_applications",
    "redlining_loans",
)
_NAMING = ("kind", "event", "sensitive", "group", "column", "segment", "score", "check")

# For each kind of finding: its name, alone and in numbers, and what to do about it.
_ANSWERS: dict[FindingKind, tuple[str, str, str]] = {
    "adjusted": (
        "adjusted gap",
        "adjusted gaps",
        "The controls do not explain the gap, so review the group's files beside like ones.",
    ),
    "disparity": (
        "disparity",
        "disparities",
        "Show that the columns behind each disparity are needed, or look for a less discriminatory alternative.",
    ),
    "false_denials": ("gap in false denials", "gaps in false denials", "Find why the score errs more for that group."),
    "calibration": ("gap in calibration", "gaps in calibration", "Find why the score errs more for that group."),
    "redlining": (
        "sign of redlining",
        "signs of redlining",
        "Check that the peers are like the lender, and then look at its branches, loan officers and marketing there.",
    ),
    "proxy": ("proxy", "proxies", "Stop using each proxy, or show that it is needed."),
}
_DISTORTIONS: dict[Reason, str] = {
    "repeated rows": "Repeated rows could explain a gap.",
    "mixed units": "Codes or mixed units in the score could explain a gap.",
}
_ON_EVENTS = "Read the files of each group that had the event more often, and find who or what decided it."
_ON_CHECKS = "Follow the advice that ends each finding on a check, and run again."
_ON_OPEN = "Look into each open figure. One that is only uncertain needs more rows, such as those of a longer period."

Matter = tuple[str | None, ...]


@dataclass(frozen=True)
class Judgement:
    """The fields of a report that say what its figures come to. A job that ended with no score has no verdict."""

    verdict: Verdict | None
    figures: list[Figure]
    checks: list[Check]
    findings: list[Finding]  # on the checks alone, until `in_words` adds those on the figures


def judge(
    final: Evaluation | None, last: RoundResult | None, further: FurtherScores, left_out: LeftOut, scenario: Scenario
) -> Judgement:
    """Judges the reviewed score or the model that `last` accepted, and any `further` scores."""
    figures = table_of_figures(final, last, further, left_out.repeats, scenario) if final else []
    outcomes = list(checked(final, left_out, figures, scenario, uncovered_rows(left_out, scenario)))
    checks, findings = [check for check, _ in outcomes], [each for _, own in outcomes for each in own]
    if event := scenario.event:
        findings = [
            each.model_copy(update={"event": event, "text": about_event(event, each.text)}) for each in findings
        ]
    return Judgement(verdict_of(figures, checks) if final else None, figures, checks, findings)


def uncovered_rows(left_out: LeftOut, scenario: Scenario) -> str:
    """A sentence on the rows that the filters leave out, if there are any."""
    if not scenario.data.filtered_columns or not (rows := left_out.filtered):
        return ""
    return f" The verdict does not cover what was left out on purpose: {counted(rows, 'row')}."


def in_words(report: Report, today: date, uncovered: str) -> Report:
    """The report with a finding for each figure that is beyond its limit, the register applied, and its conclusion."""
    if report.verdict is None:
        return report
    if report.scenario.event and (final := report.final):
        report = report.model_copy(update={"review": with_event_figures(final, report.scenario)})
    figures = [
        each.model_copy(update={"text": str(Sentence(each, report))}) if each.stops_a_pass else each
        for each in report.figures
    ]
    # One matter stands for a group's figures of one kind and status, which are two views of one gap. They are
    # taken in a fixed order of measures, so that a register's entry means the same in every run.
    by_measure = sorted(figures, key=lambda each: list(MEASURES).index(each.measure))
    leading = {_matter_of(each): each for each in reversed(by_measure) if each.stops_a_pass}
    keys = list(dict.fromkeys(_matter_of(each) for each in figures if each.stops_a_pass))
    scores = {None: report.features_of()} | report.scores
    on_checks = [each for each in report.findings if each.check]
    matters = [(_as_finding(leading[key]), leading[key].size_of(leading[key].exact)) for key in keys]
    matters += [(each, None) for each in on_checks]
    registered, notes = apply_register(matters, scores, report.scenario.policy, today)
    by_matter = dict(zip(keys, registered, strict=False))
    figures = [
        each.model_copy(update={"accepted": accepted})
        if each.stops_a_pass and (accepted := by_matter[_matter_of(each)].accepted)
        else each
        for each in figures
    ]
    findings = [*(by_matter[key] for key in keys if key[0] == "beyond"), *registered[len(keys) :]]
    findings.sort(key=lambda finding: finding.accepted is not None)
    said = {"figures": figures, "findings": findings, "notes": [*report.notes, *notes]}
    report = report.model_copy(update=said | {"doubts": _doubts(figures, by_matter)})
    return concluded(report, uncovered)


def concluded(report: Report, uncovered: str) -> Report:
    reason, next_step = _conclusion(report, uncovered)
    return report.model_copy(update={"verdict_reason": reason, "next_step": next_step})


def _matter_of(figure: Figure) -> Matter:
    own_kind = figure.measure if figure.measure in ("air_of_applications", "parity_test", "direct_use") else None
    group = None if figure.measure in OF_COLUMNS else figure.group
    place = figure.sensitive, group, figure.against, figure.segment, figure.column, figure.score
    return figure.status, MEASURES[figure.measure].kind, own_kind, *place


def _as_finding(figure: Figure) -> Finding:
    is_of_column = figure.measure in OF_COLUMNS
    return Finding(
        kind=MEASURES[figure.measure].kind,
        sensitive=figure.sensitive,
        column=figure.column,
        group=None if is_of_column else figure.group,
        text=figure.text,
        check=None,
        segment=figure.segment,
        value=figure.size_of(figure.value),
        measure=None if figure.measure in ("direct_use", "kept_term") else figure.measure,
        against=figure.against,
        score=figure.score,
        event=figure.event,
    )


def _doubts(figures: Sequence[Figure], matters: Mapping[Matter, Finding]) -> list[str]:
    """Sentences on the open figures. Those that only lack rows, or lack the same thing, share one."""
    own, shared = list[str](), dict[tuple[str, str], list[str]]()
    for figure in (each for each in figures if each.status == "open"):
        matter, noun = matters[_matter_of(figure)], figure.noun
        who = figure.column or (f"{figure.sensitive} “{figure.group}”" if figure.against else figure.sensitive)
        noun += f" for “{figure.event}”" if figure.event and not figure.is_of_event else ""
        who += f" under {figure.score}" if figure.score else ""
        is_shared = matter.kind != "redlining" and figure.reason in ("uncertain", "not computed")
        if matter.text != figure.text or matter.accepted or not is_shared:
            own.append(matter.statement)
        elif figure.reason == "uncertain":
            shared.setdefault((f"Too uncertain to rule out that {noun} is beyond its limit, for", ""), []).append(who)
        else:
            shared.setdefault((f"{noun[0].upper()}{noun[1:]} could not be computed for", figure.detail), []).append(who)
    lists = [f"{start} {first_names(list(dict.fromkeys(who)))}. {end}".strip() for (start, end), who in shared.items()]
    return list(dict.fromkeys([*own, *lists]))


def _conclusion(report: Report, uncovered: str) -> tuple[str, str]:
    """The verdict's reason, and what to do next."""
    findings, scenario = report.findings, report.scenario
    if report.verdict == "meets":
        reason = "Every check held, and every judged figure is within its limit." + uncovered
        next_step = "File the report."
        if scenario.segment_columns and not (scenario.events and scenario.parity.held_equal):
            reason += " No segment is shown to fall short, though a small one could."
        if report.rounds:
            target = scenario.data.target
            reason += f" That is true of the model that this audit trained, and says nothing of {target} itself."
            next_step += f" If {target} is the lender's own decision or price, review it too, with review.score."
        return reason, next_step
    of_events = [each for each in findings if each.event and each.measure == "adjusted_odds_ratio"]
    breaches = [finding.kind for finding in findings if finding.check is None and finding not in of_events]
    unheld = list(dict.fromkeys(check.name for check in report.checks if not check.held))
    besides = [f"{counted(len(unheld), 'check')} did not hold ({', '.join(unheld)})"] if unheld else []
    steps = [step for kind, (*_, step) in _ANSWERS.items() if kind in breaches]
    steps += [_ON_EVENTS] if of_events else []
    if breaches or of_events:
        kinds = dict.fromkeys(each.kind for each in MEASURES.values() if each.kind in breaches)
        found = [counted(breaches.count(kind), *_ANSWERS[kind][:2]) for kind in kinds]
        by_event = Counter(each.event for each in of_events)
        found += [f"{counted(count, 'gap')} in “{event}”" for event, count in by_event.items()]
        reason = f"Found: {', '.join(found)}." + "".join(f" Also, {each}." for each in besides)
    else:
        if count := sum(each.status == "open" for each in report.figures):
            besides.insert(0, f"{counted(count, 'figure')} could not be cleared")
            steps.append(_ON_OPEN)
        reason = f"No figure is shown to be beyond a limit, but {' and '.join(besides)}."
    reasons = {each.reason for each in report.figures}
    reason += "".join(f" {text}" for cause, text in _DISTORTIONS.items() if cause in reasons)
    next_step = " ".join(dict.fromkeys([*steps, *([_ON_CHECKS] if unheld else [])]))
    if accepted := sum(finding.accepted is not None for finding in findings):
        reason += f" Accepted: {accepted} of {counted(len(findings), 'finding')}."
    if not report.unaccepted:
        entries = [each.accepted for each in findings] + [each.accepted for each in report.figures]
        first = min(entry.until for entry in entries if entry)
        next_step = f"Review what the register accepts by {first}."
    return reason, next_step


def apply_register(
    matters: Sequence[tuple[Finding, float | None]], scores: Scores, policy: PolicySettings, today: date
) -> tuple[list[Finding], list[str]]:
    """The findings and the open figures as the register leaves them, and a note on each entry that matches none.

    Each comes with its exact value, if the report withholds that.
    """
    registered, used = [], list[RegisterEntry]()
    for matter, exact in matters:
        entries = [entry for entry in policy.accepted if _names(entry, matter, scores)]
        used += entries
        registered.append(_under(entries, matter, exact, today))
    return registered, unmatched_notes(policy, used)


def name_in_register(finding: Finding) -> dict[str, str]:
    """The keys by which an entry names this finding."""
    return {key: value for key in (*_NAMING, "against", "measure") if (value := getattr(finding, key))}


def terms_of_acceptance(finding: Finding) -> dict[str, str]:
    """What an entry needs besides, to hold the finding as it now is: a bound, words, or both."""
    value, terms = finding.value, dict[str, str]()
    if not finding.check and (value is not None or is_groups_gap(finding.kind, finding.group)):
        key, outwards = ("down_to", ROUND_FLOOR) if finding.measure in RATIOS else ("up_to", ROUND_CEILING)
        terms[key] = "" if value is None else f"{Context(3, outwards).create_decimal(repr(value)):f}"
    if finding.check or value is None:
        terms["words"] = finding.text.partition(". ")[0]
    return terms


def require_acceptance(entry: RegisterEntry, finding: Finding, today: date) -> None:
    """Refuses a new entry that would not accept its finding."""
    if entry.words and entry.words not in finding.text:
        raise InputError("The words must be a part of the finding's text.")
    if objections := _objections(entry, finding, None, today):
        raise InputError(f"This would not accept the finding, since {' and '.join(objections)}.")


def unmatched_notes(policy: PolicySettings, used: Sequence[RegisterEntry] = ()) -> list[str]:
    """A note on each entry of the register but those that were used."""
    notes = []
    for number, entry in enumerate(policy.accepted, 1):
        if entry not in used:
            named = ", ".join(f"{key} “{getattr(entry, key)}”" for key in _NAMING if getattr(entry, key))
            notes.append(
                f"Entry {number} of policy.accepted ({named}) matches no finding. "
                "The finding may be gone, or the entry may be misspelt or incomplete."
            )
    return notes


def _names(entry: RegisterEntry, finding: Finding, scores: Scores) -> bool:
    """Whether the entry is about this finding. One that names no other group is about the reference."""
    if any(getattr(entry, key) != getattr(finding, key) for key in _NAMING):
        return False
    if entry.measure != finding.measure and (entry.measure or finding.measure not in _USUAL_MEASURES):
        return False
    if finding.check and (entry.down_to, entry.up_to) != (None, None):
        return False
    if entry.words and entry.words not in finding.text:
        return False
    if entry.against or finding.against is None:
        return entry.against == finding.against
    found = scores.get(finding.score, {}).get(finding.sensitive or "")
    return found is not None and found.reference == finding.against


def _under(entries: list[RegisterEntry], finding: Finding, exact: float | None, today: date) -> Finding:
    """The finding as the entry that runs longest leaves it, of those that hold if any does."""
    if not entries:
        return finding
    entry = max(entries, key=lambda each: (not _objections(each, finding, exact, today), each.until))
    if objections := _objections(entry, finding, exact, today):
        text = f"{finding.text} It is in the register, but {' and '.join(objections)}."
        return finding.model_copy(update={"text": text})
    accepted = Acceptance(owner=entry.owner, reason=entry.reason, until=entry.until, bound=_bound(entry, finding))
    return finding.model_copy(update={"accepted": accepted})


def _bound(entry: RegisterEntry, finding: Finding) -> float | None:
    return entry.down_to if finding.measure in RATIOS else entry.up_to


def _objections(entry: RegisterEntry, finding: Finding, exact: float | None, today: date) -> list[str]:
    """Why an entry no longer accepts its finding."""
    objections = [f"its acceptance expired on {entry.until}"] if today > entry.until else []
    if (value := finding.value if exact is None else exact) is None:
        # A bound that cannot be checked accepts nothing, unless the entry quotes what is said instead.
        is_blind = (entry.down_to, entry.up_to) != (None, None) and not entry.words
        return (
            [*objections, "it has no value to hold to the bound, so its entry needs words"] if is_blind else objections
        )
    bound, is_ratio = _bound(entry, finding), finding.measure in RATIOS
    if bound is None:
        shown = "its value" if finding.value is None else f"{finding.value:.3g}"
        objections.append(f"its entry needs {'down_to' if is_ratio else 'up_to'}, to bound {shown}")
    elif value < bound if is_ratio else value > bound:
        to = f" to {beside(value, bound)}," if exact is None else ""
        objections.append(f"it has worsened{to} beyond the accepted {bound:g}")
    return objections
