"""What Comp is asked to do, and what it settles about that before it encrypts."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .._design.design import Design
from .._evidence.comp.grouping import Groups
from .._report.record import LeftOut, Protections, RowCounts
from .._scenario.settings import Parity, Scenario
from .._tables.columns import Column
from .._tables.readers.files import read_table
from .._tables.table import Table


@dataclass(frozen=True)
class Task:
    scenario: Scenario
    table: Table
    test_table: Table | None = None
    scores_only: bool = False  # whether only ML's own scores are tested
    grouping: Callable[[Column, Parity], Groups] | None = None  # for those, in place of the scenario's

    @property
    def trains(self) -> bool:
        return not (self.scores_only or self.scenario.review)


def read_task(scenario: Scenario, folder: Path) -> Task:
    """The scenario's paths start at `folder`."""
    data = scenario.data

    def read(path: str) -> Table:
        return read_table(folder / Path(path).expanduser(), data.sheet, data.header_row)

    return Task(scenario, read(data.path), read(data.test_path) if data.test_path else None)


@dataclass(frozen=True)
class Study:
    rows: RowCounts
    account: LeftOut
    digests: dict[str, str]
    notes: list[str]
    design: Design | None  # None when nothing is trained
    test_rows: RowCounts | None = None
    protections: Protections | None = None
