"""`fairfhe repair`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from fairfhe import InputError, parity
from fairfhe._design.encoding import Encoding
from fairfhe._design.frames import pick
from fairfhe._design.selection import RowSelection
from fairfhe._files import as_csv, write_files
from fairfhe._report.base import Json
from fairfhe._stats.parity_result import group_cautions
from fairfhe._tables.table import Table
from fairfhe.parity._saved import AnyRepair

from .console import say
from .reading import Reading

_LEAST_HELD_OUT = 10


def fit_repair(
    *,
    data: Path,
    method: str,
    columns: Json,
    reading: Reading,
    out: Path,
    held_out: float,
    bins: int,
    epsilon: float,
    seed: int,
) -> None:
    columns = columns | {role: list(dict.fromkeys(columns[role])) for role in ("sensitive", "given")}
    score, sensitive, given = columns["score"], columns["sensitive"], columns["given"]
    if method != "markov" and not given:
        raise InputError(f"The {method} repair needs --given: the outcome, or for a cross-subsidy the risk.")
    groups = sensitive if method != "cross-subsidy" else []
    rows = _rows(reading.table(data), columns, groups, given, reading.filters)
    aside = np.random.default_rng(seed).permutation(len(rows)) < held_out * len(rows)
    if 0 < aside.sum() < _LEAST_HELD_OUT:
        raise InputError(_too_few(held_out, aside.sum()))
    training, test = (
        (part[score], part[sensitive], part[given] if given else None) for part in (rows[~aside], rows[aside])
    )
    test = test if aside.any() else training
    repair: AnyRepair
    if method == "cross-subsidy":
        repair = subsidy = parity.CrossSubsidy.fit(*training)
        figures = subsidy.evaluate(*test)
    else:
        markov = method == "markov"
        repair = (
            parity.MarkovRepair.fit(*training, bins=bins, epsilon=epsilon)
            if markov
            else parity.GaussianRepair.fit(*training)
        )
        figures = repair.evaluate(*test, seed=seed + 1)  # not the stream that chose the rows
    if pd.json_normalize(figures).isna().any(axis=None):
        raise InputError(_too_few(held_out, aside.sum()))
    repair.model_copy(update={"columns": columns}).save(out)
    summary = {"method": method, "seed": seed, "fitted_rows": len(training[0]), "held_out_rows": int(aside.sum())}
    print(json.dumps(summary | {"held_out" if aside.any() else "training": figures}, indent=1))
    for warning in group_cautions(training[1]):
        say(warning, error=True)
    say("This repair reads the sensitive feature. Lending law may forbid applying it; ask counsel.", error=True)


def _rows(table: Table, columns: Json, groups: list[str], given: list[str], only: dict[str, list[str]]) -> pd.DataFrame:
    """The rows and columns that a repair reads. Only a group can be a gap's level: a repair needs the numbers."""
    encoding = Encoding(columns["missing"], columns.get("on_missing") == "level", categorical=groups)
    names = [columns["score"], *columns["sensitive"], *given]
    strict = [name for name in names if name not in groups]
    selection = RowSelection(table)
    selection.keep_only(only)
    return pick(selection, encoding, strict=strict, others=groups).frame(names)


def _too_few(held_out: float, rows: int) -> str:
    return f"--held-out {held_out:g} leaves {rows} rows, too few to compare the groups on. Raise it, or set it to 0."


def apply_repair(path: Path, data: Path, out: Path, seed: int, reading: Reading) -> None:
    repair, table = parity.load_repair(path), reading.table(data)
    if not (columns := repair.columns):
        raise InputError(f"{path} names no columns. Apply it from Python, or fit it with `fairfhe repair fit`.")
    groups = [] if isinstance(repair, parity.CrossSubsidy) else columns["sensitive"]
    rows = _rows(table, columns, groups, [], {})
    repaired = repair.apply(rows[columns["score"]], rows[columns["sensitive"]], seed=seed)
    added = pd.DataFrame(repaired, rows.index).set_axis(["repaired"], axis=1).assign(repair_seed=str(seed))
    write_files(out.parent, {out.name: as_csv(table.cells().join(added, lsuffix="_original"))})
    say(f"Repaired {len(rows):,} of {table.rows:,} rows with seed {seed}. Written to {out}")
