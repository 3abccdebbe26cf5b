"""What Comp is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from .._ml.trainer import Trainer
from .._scenario.settings import Scenario
from .._tables.readers.files import read_table
from .._tables.table import Table
from .._types import JobKind


@dataclass(frozen=True)
class Task:
    kind: JobKind
    scenario: Scenario
    table: Table
    test_table: Table | None = None
    trainer: Trainer | None = None  # of a pooled table


def job_of(scenario: Scenario) -> JobKind:
    """The job that a scenario file asks for. Only `fairfhe parity` asks for a score test."""
    return "review" if scenario.review else "audit"


def read_task(scenario: Scenario, folder: Path, trainer: Trainer | None = None) -> Task:
    """Reads Comp's tables. The scenario's paths start at `folder`."""
    data = scenario.data

    def read(path: str) -> Table:
        return read_table(folder / Path(path).expanduser(), data.sheet, data.header_row)

    return Task(job_of(scenario), scenario, read(data.path), read(data.test_path) if data.test_path else None, trainer)
