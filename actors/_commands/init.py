"""`fairfhe init`."""

import os
import sys
from pathlib import Path

from fairfhe._drafting.draft import plan_pooled, plan_split
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.text import as_toml
from fairfhe._errors import InputError
from fairfhe._files import write_files
from fairfhe._tables.readers.files import read_table

from .console import say


def init(data: Path, out: Path | None, options: DraftOptions, ml_data: Path | None, key: str | None) -> None:
    if key and not ml_data:
        raise InputError("--key needs --ml-data.")
    table = read_table(data, options.sheet, options.header_row)
    notes = list(table.notes)
    if ml_data:
        plan = plan_split(
            table, _as_seen_from(out, data), read_table(ml_data), _as_seen_from(out, ml_data), key, options
        )
    else:
        plan = plan_pooled(table, _as_seen_from(out, data), options)
    if out is None:
        sys.stdout.write(as_toml(plan))
    else:
        write_files(out.parent, {out.name: as_toml(plan)})
        say(f"Written to {out}", error=True)
    for note in notes:
        say(note, error=True)
    for caution in plan.cautions:
        say(f"Check: {caution}", error=True)


def _as_seen_from(scenario: Path | None, table: Path) -> str:
    if scenario is None:
        return str(table.absolute())
    return os.path.relpath(table.resolve(), scenario.resolve().parent)
