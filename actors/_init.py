"""`fairfhe init`."""

import os
import sys
from functools import partial
from pathlib import Path

import tomli

from fairfhe._drafting.draft import MlFile, plan_draft
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.programme import plan_programme
from fairfhe._drafting.text import as_toml, confirm_lines
from fairfhe._errors import InputError
from fairfhe._files import write_files
from fairfhe._jobs.comp import prepared
from fairfhe._jobs.job import Task, job_of
from fairfhe._progress import Progress
from fairfhe._scenario.loading import Settings, validate
from fairfhe._scenario.programme import is_programme, validate_programme
from fairfhe._scenario.settings import Scenario
from fairfhe._tables.files import read_table
from fairfhe._tables.table import Table

from ._console import say
from ._launcher import local_ml, on_demand


def init(
    data: Path, out: Path | None, options: DraftOptions, ml_data: Path | None, key: str | None, programme: bool = False
) -> None:
    if key and not ml_data:
        raise InputError("--key needs --ml-data.")
    table = read_table(data, options.sheet, options.header_row)
    notes = list(map(str, table.notes))
    ml = MlFile(read_table(ml_data), _as_seen_from(out, ml_data), key) if ml_data else None
    path = _as_seen_from(out, data)
    plan, reviews = (
        plan_programme(table, path, options, ml) if programme else (plan_draft(table, path, options, ml), [])
    )
    text = as_toml(plan, reviews)
    _require_runnable(text, table, ml_data)
    if out is None:
        sys.stdout.write(text)
    else:
        write_files(out.parent, {out.name: text})
        say(f"Written to {out}", error=True)
    for line in (*notes, *confirm_lines(plan)):
        say(line, error=True)


def _require_runnable(draft: str, table: Table, ml_data: Path | None) -> None:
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
    return os.path.relpath(table.resolve(), scenario.resolve().parent)
