"""The commands that take a table and no scenario: `fairfhe parity`, `repair` and `score`."""

import json
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from fairfhe import InputError, parity
from fairfhe._errors import harmless
from fairfhe._evidence.parity_test import UNWEIGHTED, no_test
from fairfhe._files import as_csv, write_files
from fairfhe._holder import ScoreRows
from fairfhe._jobs.comp import prepared
from fairfhe._jobs.job import Task
from fairfhe._jobs.review import ScoreTestJob
from fairfhe._pooled import PlainSums
from fairfhe._progress import Progress
from fairfhe._records.base import Json
from fairfhe._records.evidence import Disparity, ParityResult
from fairfhe._report.disclosure import screened_disparity
from fairfhe._rows.encoding import Encoding
from fairfhe._rows.models import Correction, SavedModel, score_table
from fairfhe._rows.selection import RowSelection, pick
from fairfhe._scenario.loading import validate
from fairfhe._stats.arrays import testable
from fairfhe._stats.figures import as_records
from fairfhe._stats.labels import CROSSING
from fairfhe._stats.parity_result import InsufficientEvidence, group_cautions, size_cautions
from fairfhe._tables.columns import as_series, match_key
from fairfhe._tables.files import read_table
from fairfhe._tables.table import Table
from fairfhe.parity._repairs import AnyRepair, load_repair

from ._console import describe_parity, describe_rows, say
from ._launcher import local_ml, on_demand

_LEAST_HELD_OUT = 10

KciNull = Literal["gamma", "simulated"]


def once_each(names: list[str]) -> list[str]:
    return list({match_key(name): name for name in names}.values())


def parity_test(settings: Json, ml_data: Path | None, kci: KciNull | None, sweep: list[float], as_json: bool) -> None:
    """Runs a scenario's score test, in plain arithmetic on one table or encrypted between two, and prints the result.

    With `kci`, which says how the p-value is found, the kernel test takes the place of rcot.
    """
    scenario = validate(settings, "parity")
    data, seed = scenario.data, scenario.parity.seed
    with on_demand(partial(local_ml, data=ml_data and ml_data.absolute())) as connect:
        if ml_data:
            connect()  # so that ML reads its file while Comp reads its own
        task = Task("score test", scenario, read_table(Path(data.path), data.sheet, data.header_row))
        with prepared(task, connect, Progress()) as job:
            assert isinstance(job, ScoreTestJob)
            job.run(None)
    ((score, by_feature),) = job.results.scores.items()
    (whole,) = by_feature.values()
    found, counts, notes = screened_disparity(whole, job.rows.floor), job.rows.counts, job.results.notes
    result: Json = {"test": "rcot", "null": None, "seed": seed} | found.parity_test.as_dict() | {"rows": counts.used}
    result |= {"dropped": counts.dropped} | ({"notes": notes} if notes else {})
    if scenario.parity.cuts:
        result["cut"] = sides = Counter[str]()
        for name, size in zip(job.groups.names, job.groups.sizes, strict=True):
            sides[name.partition(CROSSING)[0]] += round(size)
    order = {name: place for place, name in enumerate(data.share_columns)}
    groups = sorted(found.groups, key=lambda group: order.get(group.group, len(order))) if job.compares_groups else []
    if job.compares_groups:
        result["groups"] = [group.as_dict() for group in groups]
    if isinstance(job.source, PlainSums) and isinstance(rows := job.source.holder.rows, ScoreRows):
        result |= _tests_on_rows(job, rows, kci, sweep)
    else:
        result |= counts.as_dict() | {"notes": notes, "backend": job.session.job.backend}
    if as_json:
        print(json.dumps(result))
        return
    test = ParityResult.model_validate({key: result[key] for key in result.keys() & ParityResult.model_fields.keys()})
    sensitive = data.share_columns or data.sensitive
    describe_rows(counts, notes)
    for name, size in result.get("cut", {}).items():
        say(f"{sensitive[0]} {name}: {size:,} rows")
    say(
        *describe_parity(score, ", ".join(sensitive), Disparity(groups=groups, parity_test=test), scenario.parity.given)
    )
    if test.statistic is not None:
        say(f"Test: {test.test}, statistic {test.statistic:.6g}, seed {seed}.")
    if ml_data:
        say(f"Encrypted with CKKS on {result['backend']}.")
        say("Comp checked the sums, but cannot know that ML used its true file.")
    for row in result.get("sweep", []):
        say(f"At or above {row['threshold']}: {row['at_or_above']:,} rows, p = {row['p_value']}")


def _tests_on_rows(job: ScoreTestJob, rows: ScoreRows, kci: KciNull | None, sweep: list[float]) -> Json:
    """The kernel test and the sweep, which need the rows themselves and so only a pooled table has."""
    seed = job.scenario.parity.seed
    membership, layout = job.groups.membership, job.groups.layout
    grouped, positions = layout.grouped[rows.examined], np.flatnonzero(layout.grouped & rows.examined)
    score = pd.Series(rows.values[grouped])
    given = rows.given[grouped].reset_index(drop=True) if job.scenario.parity.given else None
    tested = membership.tested.iloc[np.searchsorted(membership.positions, positions)].reset_index(drop=True)
    testable(score, tested, given)
    test: Callable[..., parity.ParityTest] = parity.rcot
    result: Json = {}
    if kci:
        test = partial(parity.kci, null=kci)
        try:
            result = asdict(test(score, tested, given, seed=seed))
        except InsufficientEvidence as error:
            result = no_test(str(error)).as_dict() | {"null": None}
        of_labels, groups = group_cautions(tested), job.groups  # a label may be one that few people have
        warnings = [each for each in result["warnings"] if each not in of_labels]
        warnings += size_cautions(groups.names, groups.sizes) if of_labels else []
        result["warnings"] = [*warnings, *([UNWEIGHTED] if job.scenario.data.weights else [])]
    if sweep:
        values = pd.DataFrame({name: as_series(column.take(positions)) for name, column in job.rows.sensitive.items()})
        known = values.notna().all(axis=1)  # a code or a missing value is on neither side of a threshold
        given = None if given is None else given[known]
        swept = parity.threshold_sweep(score[known], values[known], given, thresholds=sweep, seed=seed, test=test)
        fewer = np.minimum(swept["at_or_above"], known.sum() - swept["at_or_above"])
        result["sweep"] = as_records(swept[(fewer == 0) | (fewer >= job.rows.floor)])
    return result


def fit_repair(
    table: Table,
    only: dict[str, list[str]],
    method: str,
    columns: Json,
    out: Path,
    held_out: float,
    bins: int,
    epsilon: float,
    seed: int,
) -> None:
    """Fits a repair and saves it with `columns`, which tell `apply_repair` where its inputs are."""
    columns = columns | {role: list(dict.fromkeys(columns[role])) for role in ("sensitive", "given")}
    score, sensitive, given = columns["score"], columns["sensitive"], columns["given"]
    groups = sensitive if method != "cross-subsidy" else []
    rows = _rows(table, columns, groups, given, only)
    aside = np.random.default_rng(seed).permutation(len(rows)) < held_out * len(rows)
    too_few = InputError(
        f"--held-out {held_out:g} leaves {aside.sum()} rows, too few to compare the groups on. "
        "Raise it, or set it to 0."
    )
    if 0 < aside.sum() < _LEAST_HELD_OUT:
        raise too_few
    training, test = (
        (part[score], part[sensitive], part[given] if given else None) for part in (rows[~aside], rows[aside])
    )
    test = test if aside.any() else training
    repair: AnyRepair
    if method == "cross-subsidy":
        repair = subsidy = parity.CrossSubsidy.fit(*training)
        figures = subsidy.evaluate(*test)
    else:
        markov = partial(parity.MarkovRepair.fit, bins=bins, epsilon=epsilon)
        repair = markov(*training) if method == "markov" else parity.GaussianRepair.fit(*training)
        figures = repair.evaluate(*test, seed=seed + 1)  # not the stream that chose the rows
    if pd.json_normalize(figures).isna().any(axis=None):
        raise too_few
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


def apply_repair(path: Path, table: Table, out: Path, seed: int) -> None:
    repair = load_repair(path)
    if not (columns := repair.columns):
        raise InputError(f"{path} names no columns. Apply it from Python, or fit it with `fairfhe repair fit`.")
    groups = [] if isinstance(repair, parity.CrossSubsidy) else columns["sensitive"]
    rows = _rows(table, columns, groups, [], {})
    repaired = repair.apply(rows[columns["score"]], rows[columns["sensitive"]], seed=seed)
    added = pd.DataFrame(repaired, rows.index).set_axis(["repaired"], axis=1).assign(repair_seed=str(seed))
    _write_csv(table.cells().join(added, lsuffix="_original"), out)
    say(f"Repaired {len(rows):,} of {table.rows:,} rows with seed {seed}. Written to {out}")


def score_rows(
    model: SavedModel | Correction, table: Table, out: Path | None, key: str | None, reasons: int, skip_unknown: bool
) -> None:
    """Applies a saved model or correction to new rows."""
    rows = pd.DataFrame({"row": range(1, table.rows + 1)})
    if key:
        rows["id"] = table.raw(key).to_numpy()
    if isinstance(model, Correction):
        scores, lacking = model.apply(table), repr(model.score)
    else:
        scores, lacking = score_table(model, table, reasons, skip_unknown=skip_unknown), "a value that the model knows"
    _write_csv(rows.join(scores), out)
    if out:
        say(f"Written to {out}", error=True)
    of_all = f"of {table.rows:,} rows"
    if isinstance(model, Correction) and (outside := (scores["no_points"] != "").sum()):
        say(f"{outside:,} {of_all} have a missing, rare or unknown value, which gets no points.", error=True)
    if unscored := scores["score"].isna().sum():
        say(f"{unscored:,} {of_all} lack {lacking}, and have no score.", error=True)


def _write_csv(table: pd.DataFrame, out: Path | None) -> None:
    text = harmless(as_csv(table))  # a file or a pipe may end on a terminal too
    if out is None:
        sys.stdout.write(text)
    else:
        write_files(out.parent, {out.name: text})
