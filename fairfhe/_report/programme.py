"""A programme's summary, from its reviews' screened reports: the record, the board's page and the workbook."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

from .._files import as_json
from .._records.figures import OF_COLUMNS, Figure
from .._records.programme import SUMMARY, Omission, OpenFigure, ProgrammeFinding, ReviewLine, Standing, Summary
from .._records.report import Finding, Report, Verdict
from .._scenario.settings import Cover
from .._wording import counted, first_names
from . import summary as words
from .page import fill
from .spreadsheet import Headings, Row, as_xlsx, table
from .standings import reading, standings

_MOST_GROUPS = 10  # columns of the grid
# A printed Letter page has room for so many small lines, besides the headings and the legend.
_LINES = 49.0
_LINE_LENGTH, _TITLE_LENGTH, _ACCEPTED_LENGTH = 104, 40, 96
_FACT_LENGTH = 28  # of the subject or the owner, on one line
_ROW = 1.1  # of the grid
_LEAST_FINDINGS, _MOST_ACCEPTED_LINES = 2, 10
_MOST_OPEN, _LEAST_OPEN = 5, 2
_OF_OPEN = {"event", "sensitive", "group", "against", "segment", "measure", "value", "low", "high", "p", "text"}
_HEADING = 3.5  # with the line that says how many more there are


def line_of(name: str, level: str | None, folder: str, report: Report) -> ReviewLine:
    groups = [
        Standing(
            sensitive=row.sensitive,
            group=row.label,
            reference=row.is_reference,
            status=row.status,
            figure=str(row.reading or ""),
        )
        for row in standings(report.features_of(), report.figures)
    ]
    return ReviewLine(
        name=name,
        level=level,
        verdict=report.verdict,
        folder=folder,
        reason=report.reason or report.verdict_reason or "",
        rows=report.rows.used,
        significance=report.scenario.policy.significance,
        unaccepted=report.unaccepted,
        groups=groups,
    )


def summary_of(
    lines: Sequence[ReviewLine], omissions: Sequence[Omission], reports: Mapping[str, Report], cover: Cover
) -> Summary:
    """`reports` has each line's by its folder."""
    ranked = [
        _ranked(each, line, line.folder, reports[line.folder])
        for line in lines
        if line.folder
        for each in reports[line.folder].findings
    ]
    findings = [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])]
    doubts = [each for line in lines if line.folder for each in _open(line, line.folder, reports[line.folder])]
    verdicts = {line.verdict for line in lines}
    is_whole = verdicts == {"meets"} and not any(each.stops_a_pass for each in omissions)
    verdict: Verdict = "fails" if "fails" in verdicts else "meets" if is_whole else "inconclusive"
    return Summary(
        format=1,
        verdict=verdict,
        verdict_reason=" ".join(_reasons(lines, omissions, findings)),
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        subject=cover.model,
        owner=cover.owner,
        period=cover.period,
        caveats=list(dict.fromkeys(caveat for each in reports.values() for caveat in each.scenario.report.caveats)),
        unencrypted=any(each.scenario.split and not each.crypto.encrypted for each in reports.values()),
        reviews=list(lines),
        not_reviewed=list(omissions),
        findings=findings,
        open_figures=[each for _, each in sorted(doubts, key=lambda pair: pair[0])],
    )


def _ranked(
    finding: Finding, line: ReviewLine, folder: str, report: Report
) -> tuple[tuple[bool, bool, bool, float], ProgrammeFinding]:
    """Groups come before proxies and checks, and then the figure that lies furthest beyond its limit."""
    rows = (row for row in report.figures if row.status == "beyond" and finding.is_at(row))
    figure = next((row for row in rows if (row.measure, row.against) == (finding.measure, finding.against)), None)
    brief = f"{_brief(figure, report)}." if figure and figure.group and figure.value is not None else finding.text
    severity = figure.severity if figure else 0.0
    rank = finding.accepted is not None, finding.check is not None, finding.measure in OF_COLUMNS, -severity
    return rank, ProgrammeFinding(**dict(finding), name=line.name, level=line.level, folder=folder, brief=brief)


def _reference(figure: Figure, report: Report) -> str | None:
    found = (report.of_event(figure.event) or report).features_of(figure.score).get(figure.sensitive)
    return found.reference if found else None


def _brief(figure: Figure, report: Report) -> str:
    shown = reading(figure, _reference(figure, report))
    who = f"“{figure.group}” ({figure.sensitive})" if figure.group else figure.sensitive
    return f"{who}: {shown}{f', limit {shown.limit}' if shown.limit else ''}"


def _open(line: ReviewLine, folder: str, report: Report) -> Iterator[tuple[tuple[bool, bool, float], OpenFigure]]:
    """Each group's worst open figure: one on the adverse side, with the least p. Reference groups come last."""

    def rank(row: Figure) -> tuple[bool, bool, float]:
        is_adverse = row.value is not None and row.shortfall(row.value) > 0
        return row.group == _reference(row, report), not is_adverse, 1.0 if row.p is None else row.p

    worst: dict[tuple[str, str | None, str | None], Figure] = {}
    for row in sorted((row for row in report.figures if row.status == "open" and not row.accepted), key=rank):
        worst.setdefault((row.sensitive, row.group, row.event), row)
    for row in worst.values():
        chance = "" if row.p is None else ", p < 0.001" if row.p < 0.001 else f", p {row.p:.3f}"
        brief = f"{_brief(row, report)}{chance}."
        yield rank(row), OpenFigure(name=line.name, level=line.level, folder=folder, brief=brief, figure=row)


def _reasons(
    lines: Sequence[ReviewLine], omissions: Sequence[Omission], findings: Sequence[ProgrammeFinding]
) -> Iterator[str]:
    counts = Counter(line.verdict for line in lines)
    verbs: dict[Verdict | None, tuple[str, str]] = {
        "fails": ("fails", "fail"),
        "inconclusive": ("is inconclusive", "are inconclusive"),
        None: ("did not finish", "did not finish"),
        "meets": ("meets the policy", "meet the policy"),
    }
    *others, last = (counted(counts[verdict], *verb) for verdict, verb in verbs.items() if counts[verdict])
    yield f"Of {counted(len(lines), 'review')}, {', '.join(others)}{' and ' if others else ''}{last}."
    findings = [each for each in findings if each.check is None]
    if accepted := sum(each.accepted is not None for each in findings):
        yield f"Of {counted(len(findings), 'finding')}, {counted(accepted, 'is', 'are')} accepted."
    if any(each.stops_a_pass for each in omissions):
        yield "Too many rows were not reviewed for a pass."


def omitted(summary: Summary) -> list[str]:
    """A sentence for each reason why rows were not reviewed."""
    titles: dict[str, list[str]] = {}
    for each in summary.not_reviewed:
        titles.setdefault(each.reason, []).append(each.title)
    return [f"Not reviewed: {first_names(names)}. {reason}" for reason, names in titles.items()]


def unfinished(summary: Summary) -> list[str]:
    """A sentence for each reason why reviews did not finish."""
    titles: dict[str, list[str]] = {}
    for line in (line for line in summary.reviews if line.verdict is None):
        titles.setdefault(line.reason, []).append(line.title)
    return [f"Did not finish: {first_names(names)}. {reason}" for reason, names in titles.items()]


def summary_files(summary: Summary) -> dict[str, str | bytes]:
    """The files by name, with summary.json last."""
    page = fill("summary.html", dict(summary) | {"sheet": _sheet(summary), "words": words})
    return {"summary.html": page, "summary.xlsx": _workbook(summary), SUMMARY: as_json(summary.model_dump(mode="json"))}


@dataclass(frozen=True)
class _Sheet:
    """The page's parts. A screen shows every finding, and paper the first that fit on one sheet."""

    headline: str
    columns: dict[str, list[str]]  # the grid's groups, by feature
    more_groups: int
    remarks: list[str]
    findings: list[ProgrammeFinding]
    accepted: list[ProgrammeFinding]
    doubts: list[OpenFigure]
    checks: list[str]  # that did not hold, each with the reviews that it limits
    printed_findings: int
    printed_accepted: int
    printed_doubts: int
    printed_checks: int


def _sheet(summary: Summary) -> _Sheet:
    cells = [each for line in summary.reviews for each in line.groups if each.status]
    weights = Counter[tuple[str, str]]()
    for each in cells:
        by_status = {"beyond": 10**6, "open": 1 if each.reference else 10**3}
        weights[each.sensitive, each.group] += by_status.get(str(each.status), 1)
    columns: dict[str, list[str]] = {each.sensitive: [] for each in cells}
    for (feature, group), _ in weights.most_common(_MOST_GROUPS):
        columns[feature].append(group)
    columns = {feature: sorted(groups) for feature, groups in columns.items() if groups}
    remarks = [*unfinished(summary), *omitted(summary), *(f"Caveat: {each}" for each in summary.caveats)]
    findings = [each for each in summary.findings if not each.accepted and not each.check]
    checks, doubts = _failed_checks(summary), summary.open_figures[:_MOST_OPEN]
    accepted = [each for each in summary.findings if each.accepted]
    room = _LINES - 2.5 * summary.unencrypted - sum(_lines(text, _LINE_LENGTH) for text in remarks)
    room -= sum(_ROW * math.ceil(len(line.title) / _TITLE_LENGTH) for line in summary.reviews)
    room -= 1.2 * (max(len(summary.subject or ""), len(summary.owner or "")) // _FACT_LENGTH)
    room -= max((len(group) // 10 for groups in columns.values() for group in groups), default=0)
    of_findings = [_lines(f"{each.title}. {each.brief}", _LINE_LENGTH) for each in findings]
    of_accepted = [
        _lines(f"{each.title}. {each.brief} {each.accepted.owner}: {each.accepted.reason}", _ACCEPTED_LENGTH)
        for each in accepted
        if each.accepted
    ]
    of_doubts = [_lines(f"{each.title}. {each.brief}", _LINE_LENGTH) for each in doubts]
    of_checks = [_lines(text, _LINE_LENGTH) for text in checks]
    room -= 3.5 * bool(accepted) + _HEADING * (bool(doubts) + bool(checks))
    # Findings have the first claim on the room, once the other lists have a little.
    kept = min(sum(of_doubts[:_LEAST_OPEN]) + sum(of_checks[:1]), max(0, room / 3))
    room -= kept
    printed_accepted = _fitting(of_accepted, max(min(_MOST_ACCEPTED_LINES, room / 2), room - sum(of_findings)), 1)
    printed_findings = _fitting(of_findings, room - sum(of_accepted[:printed_accepted]), _LEAST_FINDINGS)
    room += kept - sum(of_accepted[:printed_accepted]) - sum(of_findings[:printed_findings])
    printed_doubts = _fitting(of_doubts, max(room / 2, room - sum(of_checks[:1])), 0)
    printed_checks = _fitting(of_checks, room - sum(of_doubts[:printed_doubts]), 0)
    printed = printed_findings, printed_accepted, printed_doubts, printed_checks
    more_groups = max(0, len(weights) - _MOST_GROUPS)
    return _Sheet(summary.headline, columns, more_groups, remarks, findings, accepted, doubts, checks, *printed)


def _failed_checks(summary: Summary) -> list[str]:
    titles: dict[str, list[str]] = {}
    for each in (each for each in summary.findings if each.check and not each.accepted):
        titles.setdefault(each.text, []).append(each.title)
    return [f"{first_names(names)}. {text}" for text, names in titles.items()]


def _lines(text: str, length: int) -> float:
    return math.ceil(len(text) / length) + 0.2


def _fitting(heights: Sequence[float], room: float, least: int) -> int:
    count = sum(sum(heights[: place + 1]) <= room for place in range(len(heights)))
    return min(len(heights), max(least, count))


def _workbook(summary: Summary) -> bytes:
    facts = summary.model_dump(include={"verdict", "verdict_reason", "created", "subject", "owner", "period"})
    about: list[Row] = [Headings(("Fact", "Value")), *facts.items(), *(("caveat", each) for each in summary.caveats)]
    groups = (
        {"name": line.name, "level": line.level} | each.model_dump() for line in summary.reviews for each in line.groups
    )
    findings = [
        {"name": each.name, "level": each.level}
        | each.model_dump(exclude={"accepted"})
        | (each.accepted.model_dump(mode="json") if each.accepted else {})
        for each in summary.findings
    ]
    doubts = (
        {"name": each.name, "level": each.level} | each.figure.model_dump(include=_OF_OPEN)
        for each in summary.open_figures
    )
    sheets = {
        "Summary": about,
        "Reviews": list(table(line.model_dump(exclude={"groups"}) for line in summary.reviews)),
        "Groups": list(table(groups)),
        "Findings": list(table(row for row in findings if not row["check"])),
        "Open figures": list(table(doubts)),
        "Caveats on reviews": list(table(row for row in findings if row["check"])),
        "Not reviewed": list(table(each.model_dump() for each in summary.not_reviewed)),
    }
    return as_xlsx({name: rows for name, rows in sheets.items() if rows})
