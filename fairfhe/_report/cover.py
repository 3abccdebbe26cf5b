"""What the first page holds, and what follows it. cover.html draws both."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from . import summary
from .policy_table import PolicyRow, standings
from .record import Report

# A printed Letter page has room for so many lines of text, besides the headings and the table's legend.
_LINES = 37
_LINE_LENGTH = 92
_SMALL_LINE_LENGTH = 112  # of the small print
_SMALL_LINE = 0.87
_TABLE_LINES = 15  # at most, so that some findings stand above it
_LEAST_TABLE_LINES = 6
_LABEL_LENGTH, _FIGURE_LENGTH = 20, 20  # on one line of the table


@dataclass(frozen=True)
class Cover:
    """The sentences and the rows of the first page. The lists of the report go on after it."""

    scope: dict[str, str]
    findings: list[str]
    doubts: list[str]
    shown_findings: int
    shown_doubts: int
    remarks: list[str]
    rows: list[PolicyRow]
    shown_rows: list[PolicyRow]

    @property
    def also_failing(self) -> list[PolicyRow]:
        """The failing groups for which the table has no room. The page names them."""
        return [row for row in self.rows if row.status == "beyond" and row not in self.shown_rows]


def cover(report: Report) -> Cover:
    evaluation = summary.shown_evaluation(report)
    rows = standings(evaluation.sensitive, report.figures) if evaluation else []
    scope, remarks = summary.scope(report), [*summary.evidence_caveats(report), *summary.period_changes(report)]
    findings = [finding.statement for finding in report.findings or []]
    doubts = summary.open_matters(report)
    room = _LINES - _lines([summary.headline(report), report.next_step or "", *report.scenario.report.caveats])
    room -= _small_lines([*scope.values(), " ".join([*remarks, *summary.circumstances(report)])])
    room -= 2 * (not summary.without_ml(report))  # for an alarm
    first = _lines([*findings[:1], *doubts[:1]])
    wanted = _lines([*findings, *doubts])
    shown = _fitting(rows, max(_LEAST_TABLE_LINES, min(room - first, max(_TABLE_LINES, room - wanted))))
    room -= sum(map(_row_lines, shown))
    room -= _lines([", ".join(f"“{row.label}”" for row in rows if row.status == "beyond" and row not in shown)])
    shown_findings = _how_many(findings, room - _lines(doubts[:1]))
    shown_doubts = _how_many(doubts, room - _lines(findings[:shown_findings]))
    return Cover(scope, findings, doubts, shown_findings, shown_doubts, remarks, rows, shown)


def _fitting(rows: Sequence[PolicyRow], room: float) -> list[PolicyRow]:
    """The first rows that fit. A group brings its feature's reference with it, since its figure means nothing alone."""
    shown: list[PolicyRow] = []
    for row in rows:
        pair = [row, *(each for each in rows if each.is_reference and each.sensitive == row.sensitive)]
        larger = [each for each in rows if any(each is other for other in (*shown, *pair))]
        if shown and sum(map(_row_lines, larger)) > room:
            break
        shown = larger
    return shown


def _row_lines(row: PolicyRow) -> float:
    figure = f"{row.reading.name} {row.reading.where}".strip() if row.reading else ""
    lengths = len(row.label) / _LABEL_LENGTH, len(row.words) / _LABEL_LENGTH, len(figure) / _FIGURE_LENGTH
    return 0.27 + _SMALL_LINE * math.ceil(max(lengths))


def _lines(paragraphs: Iterable[str]) -> float:
    return sum(math.ceil(len(text) / _LINE_LENGTH) + 0.2 for text in paragraphs if text)


def _small_lines(paragraphs: Iterable[str]) -> float:
    return _SMALL_LINE * sum(math.ceil(len(text) / _SMALL_LINE_LENGTH) for text in paragraphs)


def _how_many(sentences: Sequence[str], room: float) -> int:
    """How many of the sentences fit. The first is shown in any case."""
    count = min(1, len(sentences))
    while count < len(sentences) and _lines(sentences[: count + 1]) <= room:
        count += 1
    return count
