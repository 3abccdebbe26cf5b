"""Everything that Comp settles before it encrypts: bad input is refused here."""

from dataclasses import dataclass
from pathlib import Path

from .._ckks.backend import library_version
from .._data.design import Design
from .._data.files import read_table
from .._data.sample import Sample, held_out_sample, training_sample
from .._data.scenario import Scenario
from .._data.schema import Schema
from .._data.table import Table
from .._errors import InputError
from .._protocol.messages import Job, unsupported
from .features import FeatureSet


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    design: Schema
    features: FeatureSet
    held_out: Sample | None
    job: Job
    digests: dict[str, str]
    reading_notes: list[str]

    @property
    def notes(self) -> list[str]:
        return [*self.reading_notes, *self.design.notes, *self.features.notes]


@dataclass(frozen=True)
class Study(Plan):
    """A plan for which Comp has all the rows."""

    design: Design

    @property
    def can_separate(self) -> bool:
        return self.job.kind == "logistic" and not self.scenario.model.ridge


def read_study(scenario: Scenario, folder: Path) -> Study:
    table = read_table(folder / Path(scenario.data.path).expanduser())
    test_path = scenario.data.test_path
    return prepare(scenario, table, read_table(folder / Path(test_path).expanduser()) if test_path else None)


def prepare(scenario: Scenario, table: Table, test_table: Table | None = None) -> Study:
    if scenario.split:
        raise InputError("A scenario with [split] needs ML's file, so only `fairfhe run` and `fairfhe comp` take it.")
    sample = training_sample(table, scenario)
    design = Design(sample, scenario)
    crypto = scenario.crypto
    if reason := unsupported(crypto.backend, scenario.model.kind, crypto.refresh, crypto.solve, len(design.terms) - 1):
        raise InputError(reason)
    features = FeatureSet(design, scenario)
    job = Job(
        backend=crypto.backend,
        library=library_version(crypto.backend),
        kind=scenario.model.kind,
        refresh=crypto.refresh,
        solve=crypto.solve,
        rows=design.rows,
        names=tuple(term.name[:2000] for term in design.terms),
        sources=tuple(design.sources),
    )
    if job.solve == "ml":
        features.require_invertible(job.parameters.pivot_floor)
    held_out = held_out_sample(test_table, scenario, sample) if test_table else None
    digests = {"sha256": table.digest} | ({"test_sha256": test_table.digest} if test_table else {})
    return Study(scenario, design, features, held_out, job, digests, table.notes)
