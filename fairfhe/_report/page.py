"""report.html: one self-contained page, with what its first page has room for and the settings of its appendix.

The templates draw their own SVG, so every label is escaped text.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import CodeType

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from .._errors import harmless
from .._records.figures import Status
from .._records.report import Finding, Report, noun
from .._wording import beside, money
from . import charts, drivers, redlining, standings, summary
from .standings import GroupStanding

# A printed Letter page has room for so many lines of text, besides the headings and the lines on what follows.
_LINES = 40.5
_LINE_LENGTH = 90
_SMALL_LINE_LENGTH = 106  # of the small print
_SMALL_LINE, _ROW_MARGIN = 0.88, 0.27
_HEADLINE_LENGTH = 66
_TABLE_LINES = 10, 18  # at the least, and at the most while findings are left over
_LABEL_LENGTH, _FIGURE_LENGTH, _STATUS_LENGTH = 25, 36, 15  # on one line of the table


def render(report: Report) -> str:
    idle = idle_settings(report)
    names = {
        "cover": cover(report),
        "settings": {key: text for key, text in fact_rows(report.scenario.model_dump()) if not key.startswith(idle)},
        "part_pages": [fill("part.html", _names(part) | {"number": n}) for n, part in enumerate(report.parts, 1)],
    }
    if report.redlining:
        return fill("redlining.html", _names(report) | names | {"areas": redlining})
    return fill("report.html", _names(report) | names)


def sections_on(finding: Finding, report: Report) -> dict[str, str]:
    """The places in report.html that bear on a finding, by their ids. A page lacks one that it has nothing for."""
    if finding.check:
        return {"checks": "The check"} | ({"rows": "Rows left out"} if finding.kind == "rows" else {})
    if report.parts:  # whose sections have the same ids
        events = [part.scenario.event for part in report.parts]
        return {f"part-{events.index(finding.event) + 1}": "Its figure, segments and drivers"}
    if report.redlining:
        return {"areas": "Its figure", "peers": "The peers"}
    if finding.kind == "proxy":
        return {"columns": "Its figure", "every-column": "Every column"}
    figure = "adjusted" if finding.kind == "adjusted" and not finding.event else "groups"
    return {figure: "Its figure", "segments": "Segments", "columns": "What drives it"}


def _names(report: Report) -> dict[str, object]:
    """What the templates of a report, or of one of its parts, all see."""
    names = {
        "report": report,
        "figures": summary.shown_evaluation(report),
        "is_review": summary.is_review(report),
        "noun": noun(report),
        "event": report.scenario.event,
    }
    return dict(report) | names | {"drivers": drivers, "standings": standings, "summary": summary}


def fill(template: str, names: Mapping[str, object]) -> str:
    """A page whose templates and macros all see `names`, and the module `charts`."""
    own = environment().overlay()
    own.globals = {**own.globals, "charts": charts, **names}
    page = own.get_template(template).render()
    return harmless(page)  # the whole page, so that no place in a template can be missed


class _CompiledOnce(PackageLoader):
    """A loader that compiles a template once, and binds that code to each page's names."""

    def __init__(self, package: str) -> None:
        super().__init__(package)
        self._code: dict[str, CodeType] = {}

    def load(self, environment: Environment, name: str, globals: MutableMapping[str, object] | None = None) -> Template:
        if name not in self._code:
            source, filename, _ = self.get_source(environment, name)
            self._code[name] = environment.compile(source, name, filename)
        return Template.from_code(environment, self._code[name], globals or {})


@cache
def environment() -> Environment:
    """What all pages share. Each page lays its own names over it, so that none sees another's."""
    shared = Environment(
        loader=_CompiledOnce("fairfhe._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared.filters |= {"num": _number, "pct": _percent, "p": _p_value, "beside": _beside, "fact_rows": fact_rows}
    shared.filters["money"] = lambda amount: money(amount).replace("-", "−")
    return shared


def idle_settings(report: Report) -> tuple[str, ...]:
    """How the names of the settings that played no part begin."""
    scenario, figures = report.scenario, summary.shown_evaluation(report)
    idle = []
    if scenario.redlining:
        used = ("air", "significance", "enforce", "accepted")
        idle += [
            "audit.",
            "parity.",
            "data.on_missing",
            *(f"policy.{key}" for key, _ in scenario.policy if key not in used),
        ]
    if summary.is_review(report):
        idle += ["model.", "audit.correction", "audit.remove", "audit.on_flag", "audit.recode", "audit.keep"]
        idle += ["data.holdout", "policy.power_lost", "crypto.refresh", "crypto.solve"]
    if summary.without_ml(report):
        idle.append("crypto.")
    if figures and figures.cut_off is None:
        idle += ["policy.air", "policy.adjusted_odds_ratio"]
    if scenario.events:
        idle += ["policy.air", "parity.favourable"]
    if not (scenario.adjusts or scenario.overrides):
        idle += ["parity.errors", "policy.adjusted_"]
    if scenario.parity.cluster or scenario.data.weights:  # these choose the errors
        idle.append("parity.errors")
    return tuple(idle)


def fact_rows(facts: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each value that is not empty, as text, with its key dotted as `--set` takes it."""
    for key, value in facts.items():
        if isinstance(value, Mapping):
            yield from fact_rows(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield from fact_rows({str(number): each for number, each in enumerate(value, 1)}, f"{prefix}{key}.")
        elif text := _text(value):
            yield prefix + key, text


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return str(value)


@dataclass(frozen=True)
class Cover:
    """The sentences and the rows of the first page, which cover.html draws. The report's lists go on after it."""

    scope: dict[str, str]
    tabled: Report  # whose groups the table has: the report itself, or the part with its worst figure
    findings: list[str]
    doubts: list[str]
    shown_findings: int
    shown_doubts: int
    remarks: list[str]
    rows: list[GroupStanding]
    shown_rows: list[GroupStanding]

    def left_off(self, status: Status) -> list[GroupStanding]:
        """The groups of this status for which the table has no room."""
        return [row for row in self.rows if row.status == status and row not in self.shown_rows]


def cover(report: Report) -> Cover:
    tabled = (report.of_event(report.figures[0].event) if report.figures else None) or (report.parts or [report])[0]
    evaluation = summary.shown_evaluation(tabled)
    rows = standings.standings(evaluation.sensitive, tabled.figures) if evaluation else []
    scope, remarks = summary.scope(report), [*summary.evidence_caveats(report), *summary.period_changes(report)]
    findings = [finding.statement for finding in report.findings]
    doubts = summary.open_matters(report)
    room = _LINES - _lines([report.next_step or "", report.reason or "", *report.scenario.report.caveats])
    room -= 1.15 * math.ceil(len(summary.headline(report)) / _HEADLINE_LENGTH)
    room -= _small_lines([*scope.values(), " ".join([*remarks, *summary.circumstances(report), summary.DISCLAIMER])])
    room -= 2.5 * (not summary.without_ml(report))  # for an alarm
    # The failing groups come first, then the sentences, and then the other groups.
    failing = [row for row in rows if row.status == "beyond"]
    needed = _table_lines(_with_references(failing, rows))
    needed = max(
        _TABLE_LINES[0], min(needed, _TABLE_LINES[1], room - _lines(findings[:1]) - _legend_lines(tabled, rows))
    )
    shown = _fitting(rows, max(needed, room - _lines([*findings, *doubts]) - _legend_lines(tabled, rows)))
    room -= _table_lines(shown) + _legend_lines(tabled, shown)
    room -= _lines([", ".join(f"“{row.label}”" for row in failing if row not in shown)])
    shown_findings = _how_many(findings, room - (0 if failing else _lines(doubts[:1])), least=1)
    shown_doubts = _how_many(doubts, room - _lines(findings[:shown_findings]), least=0 if failing else 1)
    if failing and shown_findings < len(findings):
        shown_doubts = 0
    return Cover(scope, tabled, findings, doubts, shown_findings, shown_doubts, remarks, rows, shown)


def _fitting(rows: Sequence[GroupStanding], room: float) -> list[GroupStanding]:
    """The first rows that fit, and one in any case."""
    count = 1
    while count < len(rows) and _table_lines(_with_references(rows[: count + 1], rows)) <= room:
        count += 1
    return _with_references(rows[:count], rows)


def _with_references(chosen: Sequence[GroupStanding], rows: Sequence[GroupStanding]) -> list[GroupStanding]:
    """A group brings its feature's reference with it, since its figure means nothing alone."""
    places = {(row.sensitive, label) for row in chosen for label in (row.label, row.reference)}
    return [row for row in rows if (row.sensitive, row.label) in places]


def _table_lines(rows: Sequence[GroupStanding]) -> float:
    def lines(row: GroupStanding) -> int:
        figure = len(str(row.reading or "")) / _FIGURE_LENGTH
        return math.ceil(max(len(row.label) / _LABEL_LENGTH, figure, len(row.words) / _STATUS_LENGTH))

    headings = [1] * len({row.sensitive for row in rows})
    return sum(_ROW_MARGIN + _SMALL_LINE * count for count in (*headings, *map(lines, rows)))


def _legend_lines(report: Report, rows: Sequence[GroupStanding]) -> float:
    return _small_lines([" ".join(summary.legend(report, rows))] if rows else [])


def _lines(paragraphs: Iterable[str]) -> float:
    return sum(math.ceil(len(text) / _LINE_LENGTH) + 0.2 for text in paragraphs if text)


def _small_lines(paragraphs: Iterable[str]) -> float:
    return _SMALL_LINE * sum(math.ceil(len(text) / _SMALL_LINE_LENGTH) for text in paragraphs)


def _how_many(sentences: Sequence[str], room: float, least: int) -> int:
    count = min(least, len(sentences))
    while count < len(sentences) and _lines(sentences[: count + 1]) <= room:
        count += 1
    return count


def _number(value: float | None, form: str = ".4g") -> str:
    if value is None:
        return "–"
    text = format(value, form)
    if not text.strip("+-0.%"):  # what rounds to zero has no sign
        return text.lstrip("+-")
    return text.replace("-", "−")


def _percent(value: float | None) -> str:
    return _number(value, ".1%")


def _p_value(value: float | None) -> str:
    if value is None:
        return "–"
    return "< 0.0001" if value < 1e-4 else f"{value:.2g}"


def _beside(value: float, limit: float) -> str:
    return beside(value, limit).replace("-", "−")
