"""`fairfhe init`, and `fairfhe describe`, which is its first step on split data."""

import os
import sys
from functools import partial
from pathlib import Path

import tomli

from fairfhe._drafting import describing
from fairfhe._drafting.catalogue import Request, load_catalogue
from fairfhe._drafting.draft import plan_draft
from fairfhe._drafting.joining import MlFile, plan_split, request_of
from fairfhe._drafting.plan import DraftOptions, DraftPlan
from fairfhe._drafting.programme import plan_programme
from fairfhe._drafting.text import as_toml, confirm_lines
from fairfhe._errors import InputError, listing
from fairfhe._files import write_files
from fairfhe._jobs.comp import prepared
from fairfhe._jobs.job import Task, job_of
from fairfhe._limits import MIN_CELL
from fairfhe._progress import Progress
from fairfhe._protocol.ml_policy import MlPolicy
from fairfhe._scenario.loading import Settings, validate
from fairfhe._scenario.programme import is_programme, validate_programme
from fairfhe._scenario.settings import Scenario
from fairfhe._split.wanted import wanted_by
from fairfhe._tables.files import read_table
from fairfhe._tables.table import Table

from ._console import say
from ._launcher import local_ml, on_demand


def describe(
    data: Path,
    out: Path | None,
    options: DraftOptions,
    min_cell: int | None,
    policy: MlPolicy | None,
    *,
    programme: bool,
) -> None:
    table, request = read_table(data), request_of(options, programme=programme)
    floor = min_cell or MIN_CELL
    if policy:
        if policy.randomise:
            raise InputError("A catalogue describes the true file, which a policy with [randomise] keeps from Comp.")
        table, floor = table.keeping(policy.columns or table.names), max(floor, policy.min_cell)
    catalogue = describing.describe(table, None if request == Request() else request, floor)
    _write(out, catalogue.as_text())
    reviewed = dict.fromkeys(part.outcome.name for part in catalogue.drafts if part.review)
    lines = [
        f"It describes {len(catalogue.columns):,} columns, and has no id and no value that under "
        f"{catalogue.min_cell} rows have. Read it, and give it to Comp.",
        f"Comp can draft a review of {listing(reviewed)}. For another column, give --score."
        if reviewed
        else "For Comp to draft a review, name the column with --score.",
    ]
    for line in (*map(str, table.notes), *lines):
        say(line, error=True)


def init(
    data: Path,
    out: Path | None,
    options: DraftOptions,
    ml_data: Path | None,
    key: str | None,
    programme: bool = False,
    ml_catalogue: Path | None = None,
) -> None:
    if ml_data and ml_catalogue:
        raise InputError("Give --ml-catalogue or --ml-data, not both.")
    if key and not (ml_data or ml_catalogue):
        raise InputError("--key needs --ml-data or --ml-catalogue.")
    table = read_table(data, options.sheet, options.header_row)
    notes = list(map(str, table.notes))
    path = _as_seen_from(out, data)
    ml = MlFile(load_catalogue(ml_catalogue), key=key) if ml_catalogue else None
    if ml_data:
        catalogue = describing.describe(read_table(ml_data), request_of(options, programme=programme))
        ml = MlFile(catalogue, _as_seen_from(out, ml_data), key)
    plan, text = drafted(table, path, options, ml, programme=programme)
    if ml_catalogue:
        _write_with_ml_part(out, text)
    else:
        require_runnable(text, table, ml_data)
        _write(out, text)
    for line in (*notes, *confirm_lines(plan)):
        say(line, error=True)


def drafted(
    table: Table, path: str, options: DraftOptions, ml: MlFile | None, *, programme: bool
) -> tuple[DraftPlan, str]:
    """The guesses for a table, and the scenario that states them."""
    if ml:
        plan, reviews = plan_split(table, path, options, ml, programme=programme)
    else:
        plan, reviews = plan_programme(table, path, options) if programme else (plan_draft(table, path, options), [])
    return plan, as_toml(plan, reviews)


def ml_part_path(scenario: Path) -> Path:
    return scenario.with_name(f"{scenario.stem}.for-ml.toml")


def _write(out: Path | None, text: str, beside: dict[str, str] | None = None) -> None:
    if out is None:
        sys.stdout.write(text)
    else:
        write_files(out.parent, {out.name: text} | (beside or {}))
        say(f"Written to {out}", error=True)


def _write_with_ml_part(out: Path | None, draft: str) -> None:
    """A draft names Comp's groups, so ML is handed a second file, which names only its own columns."""
    wanted = wanted_by(tomli.loads(draft), "the draft")
    if out is None:
        _write(out, draft)
        say("This draft describes your file. With --out, `init` also writes the part to give to ML.", error=True)
        return
    for_ml = ml_part_path(out)
    _write(out, draft, {for_ml.name: wanted.as_toml()})
    say(f"Give {for_ml} to ML, for `fairfhe ml --for`. Keep {out}, which describes your file.", error=True)


def require_runnable(draft: str, table: Table, ml_data: Path | None) -> None:
    """Takes a draft through the steps of `fairfhe run --dry-run`, so that none is written that a run would refuse."""
    try:
        for scenario in _scenarios(tomli.loads(draft)):
            with (
                on_demand(partial(local_ml, 1, data=ml_data.absolute() if ml_data else None)) as connect,
                prepared(Task(job_of(scenario), scenario, table), connect, Progress()) as job,
            ):
                job.preview()
    except InputError as error:
        raise InputError(
            f"No draft is written, since a run would refuse it: {error} "
            "Correct the table, or choose other columns with --target, --score and --sensitive."
        ) from error


def _scenarios(settings: Settings) -> list[Scenario]:
    """The jobs to set up. A redlining screen has no such stage, so only its settings are checked."""
    if not is_programme(settings):
        return [validate(settings, "the draft")]
    return [scenario for scenario in validate_programme(settings, "the draft").scenarios if not scenario.redlining]


def _as_seen_from(scenario: Path | None, table: Path) -> str:
    if scenario is None:
        return str(table.absolute())
    return Path(os.path.relpath(table.resolve(), scenario.resolve().parent)).as_posix()  # which every system reads
