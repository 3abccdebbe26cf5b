"""The part of report.json that a search for alternatives writes."""

from typing import Literal

from .base import Interval, Record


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


class Alternative(Record):
    name: str
    method: Literal["current", "drop", "reweight", "score"]
    dropped: list[str]
    on: Literal["test", "choosing"]  # the rows of the next four figures. Only the frontier goes to the test
    auc: float
    air: float | None  # the lowest ratio over the groups
    accuracy: float
    approval_rate: float
    choosing_auc: float
    choosing_air: float | None
    frontier: bool
    model: str | None  # its file, under the output folder


class Confirmation(Record):
    """The chosen candidate against the current model, on the test rows."""

    auc_change: Interval
    furthest: GroupChange | None  # the group whose ratio was the lowest
    groups: list[GroupChange]
    moved: dict[str, tuple[float, float]]  # the coefficients that changed most, before and after


class Search(Record):
    conclusion: str
    recommended: str | None
    chosen: str | None = None  # for the test, which it may have failed
    confirmation: Confirmation | None = None
    current: Alternative | None = None
    candidates: list[Alternative]
    choosing_rows: int = 0
    test_rows: int = 0
    own_test_rows: bool = False  # whether the search set those aside itself
    notes: list[str] = []
