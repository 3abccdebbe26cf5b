"""`fairfhe parity` and `fairfhe repair`: plain arithmetic on a table of scores."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairfhe import InputError, parity
from fairfhe._data.files import read_table
from fairfhe._data.sample import complete_rows
from fairfhe._data.table import Table, as_series, match_key, tidy
from fairfhe._errors import listing
from fairfhe._report.folder import as_csv, write_files
from fairfhe.parity._groups import as_records
from fairfhe.parity._repairs import AnyRepair

from ._console import describe_groups, p_text, say

_KCI_BY_DEFAULT = 3000  # rows


def _complete(table: Table, names: Sequence[str], missing: Sequence[str], categorical: Sequence[str]) -> pd.DataFrame:
    """The rows that have all these columns, under their row numbers."""
    declared = set(map(match_key, categorical))
    columns = [table.column(name, missing, categorical=match_key(name) in declared or None) for name in names]
    rows = complete_rows(columns, table.origin)
    return pd.DataFrame({column.name: as_series(column) for column in columns})[rows]


def _is(column: "pd.Series[Any]", label: str) -> "pd.Series[bool]":
    distinct = list(column.unique())
    if not (matches := [value for value in distinct if match_key(value) == match_key(label)]):
        raise InputError(f"Column {column.name!r} has no {label!r}; it holds {listing(map(tidy, distinct))}.")
    return column.isin(matches)


def test_parity(
    *,
    data: Path,
    score: str,
    sensitive: list[str],
    given: list[str],
    test: Literal["kci", "rcot"] | None,
    null: Literal["gamma", "simulated"],
    favourable: Literal["high", "low"] | None,
    cut_off: float | None,
    outcome: str | None,
    reference: str | None,
    at: float | None,
    shares: bool,
    sweep: list[float],
    missing: list[str],
    categorical: list[str],
    seed: int,
    as_json: bool,
) -> None:
    outcome_column, _, good = (outcome or "").partition("=")
    if (cut_off is not None and favourable is None) or (outcome and not (good and cut_off is not None)):
        raise InputError("--cut-off needs --favourable, and --outcome COLUMN=FAVOURABLE_LABEL needs --cut-off.")
    table = read_table(data)
    rows = _complete(table, [score, *sensitive, *given, *filter(None, [outcome_column])], missing, categorical)
    a, z = rows[sensitive].reset_index(drop=True), rows[given] if given else None
    if at is not None:
        a[sensitive[0]] = parity.cut(a[sensitive[0]], at)
    if (test or ("kci" if len(rows) <= _KCI_BY_DEFAULT else "rcot")) == "kci":
        found = parity.kci(rows[score], a, z, null=null, seed=seed)
    else:
        found = parity.rcot(rows[score], a, z, seed=seed)
    result: dict[str, Any] = asdict(found) | {"dropped": table.rows - len(rows)}
    if favourable:
        if shares and (rest := 1 - a.select_dtypes("number").sum(axis=1)).max() > 0.01:
            a["everyone else"] = rest.clip(lower=0)
        figures = parity.group_figures(
            rows[score],
            a if shares else parity.intersection(*(a[name] for name in a)),
            favourable=favourable,
            cut_off=cut_off,
            deserving=_is(rows[outcome_column], good) if outcome else None,
            reference=reference,
        )
        result["groups"] = as_records(figures.reset_index())
    if sweep:
        result["sweep"] = as_records(
            parity.threshold_sweep(rows[score], rows[sensitive], z, thresholds=sweep, seed=seed)
        )
    if as_json:
        print(json.dumps(result))
        return
    say(f"{found.test}: {score} against {', '.join(sensitive)}, given {', '.join(given) or 'nothing'}")
    say(f"{found.rows:,} rows, {result['dropped']:,} dropped; seed {seed}")
    if at is not None:
        say(
            f"{sensitive[0]} is cut: "
            + ", ".join(f"{k} ({n:,} rows)" for k, n in a[sensitive[0]].value_counts().items())
        )
    say(f"statistic = {found.statistic:.6g}, {p_text(found.p_value)}")
    for line in (*(f"Warning: {text}" for text in found.warnings), *describe_groups(result.get("groups", []))):
        say(line)
    for row in result.get("sweep", []):
        say(f"at or above {row['threshold']}: {row['at_or_above']:,} rows, p = {row['p_value']}")


def fit_repair(
    *,
    data: Path,
    method: str,
    columns: dict[str, Any],
    out: Path,
    held_out: float,
    bins: int,
    epsilon: float,
    seed: int,
) -> None:
    score, sensitive, given = columns["score"], columns["sensitive"], columns["given"]
    if method != "markov" and not given:
        raise InputError(f"The {method} repair needs --given: the outcome, or for a cross-subsidy the risk.")
    groups = sensitive if method != "cross-subsidy" else []
    rows = _complete(read_table(data), [score, *sensitive, *given], columns["missing"], groups)
    aside = np.random.default_rng(seed).permutation(len(rows)) < held_out * len(rows)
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
    repair.model_copy(update={"columns": columns}).save(out)
    summary = {"method": method, "seed": seed, "fitted_rows": len(training[0]), "held_out_rows": int(aside.sum())}
    print(json.dumps(summary | {"held_out" if aside.any() else "training": figures}, indent=1))
    say("This repair reads the sensitive feature. Lending law may forbid applying it; ask counsel.", error=True)


def apply_repair(path: Path, data: Path, out: Path, seed: int) -> None:
    repair, table = parity.load_repair(path), read_table(data)
    if not (columns := repair.columns):
        raise InputError(f"{path} names no columns. Apply it from Python, or fit it with `fairfhe repair fit`.")
    groups = [] if isinstance(repair, parity.CrossSubsidy) else columns["sensitive"]
    rows = _complete(table, [columns["score"], *columns["sensitive"]], columns["missing"], groups)
    repaired = repair.apply(rows[columns["score"]], rows[columns["sensitive"]], seed=seed)
    added = pd.DataFrame(repaired, rows.index).set_axis(["repaired"], axis=1).assign(repair_seed=str(seed))
    write_files(out.parent, {out.name: as_csv(table.cells().join(added, lsuffix="_original"))})
    say(f"Repaired {len(rows):,} of {table.rows:,} rows with seed {seed}. Written to {out}")
