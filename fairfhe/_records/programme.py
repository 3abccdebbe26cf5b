"""summary.json, as types. It holds nothing that the reviews' own reports do not show."""

from typing import Literal

from .._scenario.programme import title_of
from .base import Record
from .figures import Figure, Status
from .report import Finding, Verdict

SUMMARY = "summary.json"


class OfReview(Record):
    """Something about one review of a programme."""

    name: str
    level: str | None  # of the column that `each` names

    @property
    def title(self) -> str:
        return title_of(self.name, self.level)


class Standing(Record):
    """One group's status in one review, which is that of its worst figure."""

    sensitive: str
    group: str
    reference: bool
    status: Status | None  # None if it was not judged
    figure: str  # in a few words


class ReviewLine(OfReview):
    verdict: Verdict | None  # None if the review did not finish
    folder: str | None  # None if it has no report
    reason: str
    rows: int | None = None
    significance: float | None = None
    unaccepted: int = 0  # the figures and checks that stop a pass, and are not in the register
    groups: list[Standing] = []


class Omission(OfReview):
    """A level that is too small to review or, with no level, the rows whose labels cannot be shown."""

    reason: str
    stops_a_pass: bool = False


class ProgrammeFinding(Finding, OfReview):
    folder: str
    brief: str  # the group and its figure, for the printed sheet


class OpenFigure(OfReview):
    """A group's strongest sign of a gap in one review, among the figures that neither fail nor are cleared."""

    folder: str
    brief: str
    figure: Figure


class Summary(Record):
    format: Literal[1]
    verdict: Verdict
    verdict_reason: str
    created: str
    subject: str | None
    owner: str | None
    period: str | None
    caveats: list[str]
    unencrypted: bool  # whether split data went to ML on the clear back end
    reviews: list[ReviewLine]
    not_reviewed: list[Omission]
    findings: list[ProgrammeFinding]  # the worst first, and the accepted ones last. Those with `check` are caveats
    open_figures: list[OpenFigure] = []  # the worst first

    @property
    def headline(self) -> str:
        return f"Verdict: {self.verdict}. {self.verdict_reason}"
