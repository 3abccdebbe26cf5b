"""The part of report.json that a search for alternatives writes."""

from typing import Literal

from .base import Interval, Record

SearchVerdict = Literal["found", "none", "inconclusive"]


class GroupChange(Record):
    """A group's adverse impact ratio under the current model and under a candidate, with a paired interval."""

    sensitive: str
    group: str
    reference: bool
    rows: int
    before: float
    after: float
    change: Interval
    more_approved: int


class Alternative(Record, extra="allow"):  # a stored search keeps the fields that its release wrote
    name: str
    method: Literal["current", "drop", "reweight", "retrain", "correct", "score"]
    dropped: list[str]
    auc: float
    air: float | None  # the lowest ratio over the groups
    accuracy: float
    approval_rate: float
    auc_loss: float | None = None
    gain: Interval | None = None  # in the ratio of the group that is furthest behind, with a simultaneous interval
    frontier: bool
    model: str | None  # its file, under the output folder


class Confirmation(Record):
    """The chosen candidate against the current model, on the same rows."""

    auc_change: Interval
    furthest: GroupChange | None  # the group whose ratio was the lowest
    groups: list[GroupChange]
    moved: dict[str, tuple[float, float]]  # the coefficients that changed most, before and after


class Search(Record, extra="allow"):
    verdict: SearchVerdict | None = None  # None if the search gave none
    conclusion: str
    recommended: str | None
    chosen: str | None = None  # the recommended candidate, or else the most promising
    confirmation: Confirmation | None = None
    current: Alternative | None = None
    candidates: list[Alternative]
    detectable_gain: float | None = None  # that these rows could have shown, if the verdict is inconclusive
    stops: list[str] = []  # a sentence for each method, on why it stopped
    test_rows: int = 0
    own_test_rows: bool = False  # whether they are the training rows, each scored by a fit without it
    notes: list[str] = []

    @property
    def has_given_scores(self) -> bool:
        """Whether a candidate came as scores, whose model may have been trained on the measured rows."""
        return any(each.method == "score" for each in self.candidates)
