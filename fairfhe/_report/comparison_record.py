"""What changed between two results. compare.html shows it."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from .._errors import InputError
from .._records.base import Record
from .._records.figures import Measure
from .._records.report import Finding, Report, Verdict
from .._wording import counted
from .charts import Series

# The names under which compare.json stores a group's figures.
TITLES: dict[Measure, str] = {
    "air": "ratio",
    "smd": "mean difference",
    "adjusted_odds_ratio": "adjusted odds ratio",
    "adjusted_gap": "adjusted gap",
}
BY_REGRESSION = "ratio by regression"


class FigurePair(Record):
    """One figure in the old run and in the new, with None where a run lacks it."""

    name: str
    old: float | None
    new: float | None

    @property
    def change(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old


class GroupPair(FigurePair):
    sensitive: str
    event: str | None = None  # whose absence counts as approval
    measure: str  # one of TITLES, or BY_REGRESSION
    low: float | None = None  # of the change
    high: float | None = None
    remark: str = ""
    worsened: bool = False  # for the group, and by more than chance


class DriverChanges(Record):
    sensitive: str
    group: str
    columns: list[FigurePair]


class RunSummary(Record):
    path: str
    created: str
    subject: str
    verdict: Verdict | None = None
    headline: str
    rows: int


class FindingChanges(Record):
    new: list[Finding]
    gone: list[Finding]
    remaining: list[Finding]
    unexamined: list[Finding]  # old ones that the new run could not have raised
    unknown_before: list[Finding]  # new ones that the old run could not have raised
    came_within_chance: list[Finding] = []  # raised only now, though their figure moved no more than chance allows
    went_within_chance: list[Finding] = []  # raised only before, and likewise
    came_by_rule: list[Finding] = []  # raised only now, under another limit, rule or method
    went_by_rule: list[Finding] = []  # raised only before, and likewise

    @property
    def by_heading(self) -> dict[str, list[Finding]]:
        headings = {
            "New": self.new,
            "Raised now, and not looked for before": self.unknown_before,
            "Raised now, but the figure moved within chance": self.came_within_chance,
            "Raised now, but the runs judge it differently": self.came_by_rule,
            "Still there": self.remaining,
            "Raised before, and not looked for now": self.unexamined,
            "No longer raised, but the figure moved within chance": self.went_within_chance,
            "No longer raised, but the runs judge it differently": self.went_by_rule,
            "Gone": self.gone,
        }
        return {heading: findings for heading, findings in headings.items() if findings}

    @property
    def headline(self) -> str:
        counts = [f"{len(self.new)} new", f"{len(self.gone)} gone", f"{len(self.remaining)} still there"]
        if uncertain := len(self.came_within_chance) + len(self.went_within_chance):
            counts.append(f"{uncertain} that came or went within chance")
        if rejudged := len(self.came_by_rule) + len(self.went_by_rule):
            counts.append(f"{rejudged} that the runs judge differently")
        if unpaired := len(self.unexamined) + len(self.unknown_before):
            counts.append(f"{unpaired} that only one run looked for")
        return f"Findings: {', '.join(counts)}."


class Trend(Record):
    """Each group's figure over three or more results."""

    results: dict[str, RunSummary]  # by the label of their points, in order
    cautions: list[str]
    series: list[Series]

    @property
    def headline(self) -> str:
        start = f"Trend over {len(self.results)} results"
        if not any(sum(point.figure is not None for point in each.points) > 1 for each in self.series):
            return f"{start}: no figure was measured twice, so nothing could be tested."
        flags = sum(point.flagged for each in self.series for point in each.points)
        return f"{start}: {counted(flags, 'figure') if flags else 'no figure'} outside what chance allows."


class Comparison(Record):
    """Two results side by side. Of three or more, they are the last two."""

    format: Literal[1]
    old: RunSummary
    new: RunSummary
    cautions: list[str]
    findings: FindingChanges
    groups: list[GroupPair]
    drivers: list[DriverChanges]
    coefficients: list[FigurePair]
    quality: list[FigurePair]
    settings: dict[str, tuple[str | None, str | None]]
    trend: Trend | None = None


def load_report(path: Path) -> Report:
    file = path / "report.json" if path.is_dir() else path
    try:
        return Report.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"{file} cannot be read: {error.strerror}. Name the output folder of a finished run."
        ) from error
    except (UnicodeError, ValidationError) as error:
        raise InputError(f"{file} is not a report.json of format 1.") from error
