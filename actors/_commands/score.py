"""`fairfhe score`, which applies a saved model or correction to new rows."""

import sys
from pathlib import Path

import pandas as pd

from fairfhe._design.correction import Correction, load_saved
from fairfhe._design.scoring import score_table
from fairfhe._errors import harmless
from fairfhe._files import as_csv, write_files

from .console import say
from .reading import Reading


def _deliver(text: str, out: Path | None) -> None:
    text = harmless(text)  # a file or a pipe may end on a terminal too
    if out is None:
        sys.stdout.write(text)
    else:
        write_files(out.parent, {out.name: text})
        say(f"Written to {out}", error=True)


def _count_unscored(scores: pd.DataFrame, correction: Correction) -> None:
    rows = len(scores)
    if outside := (scores["no_points"] != "").sum():
        say(f"{outside:,} of {rows:,} rows have a missing, rare or unknown value, which gets no points.", error=True)
    if unscored := scores["score"].isna().sum():
        say(f"{unscored:,} of {rows:,} rows lack {correction.score!r}, and have no score.", error=True)


def score(
    model: Path, data: Path, out: Path | None, key: str | None, reasons: int, skip_unknown: bool, reading: Reading
) -> None:
    loaded, table = load_saved(model), reading.table(data)
    rows = pd.DataFrame({"row": range(1, table.rows + 1)})
    if key:
        rows["id"] = table.raw(key).to_numpy()
    if isinstance(loaded, Correction):
        scores = loaded.apply(table)
        _deliver(as_csv(rows.join(scores)), out)
        _count_unscored(scores, loaded)
        return
    scores = score_table(loaded, table, reasons, skip_unknown=skip_unknown)
    _deliver(as_csv(rows.join(scores)), out)
    if unscored := scores["score"].isna().sum():
        say(f"{unscored:,} of {table.rows:,} rows lack a value that the model knows, and have no score.", error=True)
