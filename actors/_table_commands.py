"""The commands that take a table and no scenario: `fairfhe parity`, `repair` and `score`."""

import json
import math
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, cast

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
from fairfhe._protocol.link import Wire
from fairfhe._records.base import Json, Number, Record
from fairfhe._records.evidence import Disparity, Group, ParityResult
from fairfhe._records.report import RowCounts
from fairfhe._report.disclosure import screened_disparity
from fairfhe._rows.encoding import Encoding
from fairfhe._rows.models import Correction, load_saved, score_table
from fairfhe._rows.selection import RowSelection, pick
from fairfhe._scenario.loading import validate
from fairfhe._scenario.settings import Scenario
from fairfhe._stats.arrays import testable
from fairfhe._stats.figures import as_records
from fairfhe._stats.labels import CROSSING
from fairfhe._stats.parity_result import InsufficientEvidence, group_cautions, size_cautions
from fairfhe._tables.columns import as_series, match_key
from fairfhe._tables.files import read_table
from fairfhe._tables.table import Table
from fairfhe._threads import all_cores
from fairfhe.parity._repairs import AnyRepair

from ._console import describe_parity, describe_rows, say
from ._launcher import local_ml

# How the commands that take no scenario read their table.


@dataclass(frozen=True)
class Reading:
    """The options that stand for settings of [data]."""

    sheet: str | None = None
    header_row: int | None = None
    missing: list[str] | None = None
    on_missing: Literal["drop", "level"] = "drop"
    code: list[str] | None = None
    only: list[str] | None = None

    def table(self, path: Path) -> Table:
        return read_table(path, self.sheet, self.header_row)

    @property
    def codes(self) -> dict[str, list[str]]:
        return _by_column(self.code, "--code")

    @property
    def filters(self) -> dict[str, list[str]]:
        return _by_column(self.only, "--only")

    def encoding(self, categorical: list[str]) -> Encoding:
        return Encoding(self.missing or [], self.on_missing == "level", self.codes, categorical=categorical)


def _by_column(assignments: list[str] | None, option: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for assignment in assignments or []:
        name, equals, label = assignment.partition("=")
        if not equals:
            raise InputError(f"{option} takes COLUMN=VALUE, not {assignment!r}.")
        found.setdefault(name, []).append(label)
    return found


# `fairfhe parity`: in plain arithmetic on one table, or encrypted between two.

_ALL = "--sensitive"  # what the sensitive columns are called together


@dataclass(frozen=True, kw_only=True)
class ParityOptions(Reading):
    """The command's options."""

    data: Path
    score: str
    sensitive: list[str]
    given: list[str] | None
    test: Literal["kci", "rcot"] | None
    null: Literal["gamma", "simulated"]
    favourable: Literal["high", "low"] | None
    cut_off: float | None
    outcome: str | None
    reference: str | None
    at: float | None
    shares: bool
    sweep: list[float] | None
    weights: str | None
    categorical: list[str] | None
    seed: int
    ml_data: Path | None
    key: str | None
    as_json: bool


class Threshold(Record):
    threshold: Number
    at_or_above: int
    statistic: Number | None
    p_value: Number | None
    warnings: str


class ParityOutput(ParityResult):
    """What --json prints. The fields from `read` on are for the encrypted test."""

    dropped: int
    cut: dict[str, int] = {}
    groups: list[Group] = []
    sweep: list[Threshold] = []
    read: int | None = None
    used: int | None = None
    read_by_ml: int | None = None
    unmatched_at_comp: int | None = None
    unmatched_at_ml: int | None = None
    notes: list[str] = []
    backend: str | None = None


def answer(asked: ParityOptions) -> None:
    if asked.favourable is None and (asked.cut_off is not None or asked.reference or asked.shares):
        raise InputError("Group figures need --favourable, to say which scores are good for the applicant.")
    if asked.outcome and (asked.cut_off is None or "=" not in asked.outcome):
        raise InputError("--outcome takes COLUMN=FAVOURABLE_LABEL, and needs --cut-off.")
    if asked.null == "simulated" and (asked.test == "rcot" or asked.ml_data):
        raise InputError("--null is for kci alone.")
    if asked.at is not None and not math.isfinite(asked.at):
        raise InputError(f"--at must be a number, not {asked.at}.")
    if asked.cut_off is not None and not math.isfinite(asked.cut_off):
        raise InputError(f"--cut-off must be a number, not {asked.cut_off}.")
    asked = replace(asked, sensitive=_once_each(asked.sensitive), given=_once_each(asked.given or []))
    if asked.ml_data or asked.key:
        several = len(asked.sensitive) > 1 and not asked.shares
        if not (asked.ml_data and asked.key) or several or asked.test == "kci" or asked.sweep:
            raise InputError(
                "The encrypted test needs --ml-data, --key, and one --sensitive or --shares. It has no kci or --sweep."
            )
    result = _run(asked)
    if asked.as_json:
        print(json.dumps(result.as_dict()))
    else:
        _describe(asked, result)


def _describe(asked: ParityOptions, result: ParityOutput) -> None:
    counts = result.model_dump(include=set(RowCounts.model_fields), exclude_none=True)
    used = result.rows or 0
    describe_rows(RowCounts.model_validate(counts | {"read": used + result.dropped, "used": used}), result.notes)
    for name, size in result.cut.items():
        say(f"{asked.sensitive[0]} {name}: {size:,} rows")
    found = Disparity(groups=result.groups, parity_test=result)
    for line in describe_parity(asked.score, ", ".join(asked.sensitive), found, asked.given or []):
        say(line)
    if result.statistic is not None:
        say(f"Test: {result.test}, statistic {result.statistic:.6g}, seed {asked.seed}.")
    if result.backend:
        say(f"Encrypted with CKKS on {result.backend}.")
        say("Comp checked the sums, but cannot know that ML used its true file.")
    for row in result.sweep:
        say(f"At or above {row.threshold}: {row.at_or_above:,} rows, p = {row.p_value}")


def _once_each(names: list[str]) -> list[str]:
    return list({match_key(name): name for name in names}.values())


def _scenario(asked: ParityOptions) -> Scenario:
    """The options as settings. Shares are one feature, and a cut or a reference goes by the first feature's name."""
    sensitive = [_ALL] if asked.shares else asked.sensitive
    outcome, _, good = (asked.outcome or "").partition("=")
    data = {
        "path": asked.data,
        "target": outcome or None,
        "positive": good if outcome else None,
        "sensitive": sensitive,
        "shares": {_ALL: asked.sensitive} if asked.shares else None,
        "missing": asked.missing,
        "on_missing": asked.on_missing,
        "categorical": asked.categorical,
        "codes": asked.codes,
        "only": asked.filters,
        "weights": asked.weights,
    }
    settings = {
        "given": asked.given,
        "form": "linear",
        "errors": "classical",
        "favourable": asked.favourable,
        "cut_off": asked.cut_off,
        "seed": asked.seed,
        "cuts": None if asked.at is None else {sensitive[0]: asked.at},
        "reference": None if asked.reference is None else {sensitive[0]: asked.reference},
    }
    split = {"key": asked.key} if asked.key else None
    return validate({"data": data, "parity": settings, "review": {"score": asked.score}, "split": split}, "parity")


def _run(asked: ParityOptions) -> ParityOutput:
    with ExitStack() as stack:
        wire = stack.enter_context(local_ml(all_cores(), data=asked.ml_data.absolute())) if asked.ml_data else None
        task = Task("score test", _scenario(asked), asked.table(asked.data))
        job = stack.enter_context(prepared(task, lambda: cast(Wire, wire), Progress()))
        assert isinstance(job, ScoreTestJob)
        job.run(None)
    (whole,) = job.results.scores[asked.score].values()
    found = screened_disparity(whole, job.rows.floor)
    counts = job.rows.counts
    result = {"test": "rcot", "null": None, "seed": asked.seed} | found.parity_test.as_dict()
    result |= {"rows": counts.used, "dropped": counts.dropped}
    if job.results.notes or wire:
        result["notes"] = job.results.notes
    if asked.at is not None:
        sides = Counter[str]()
        for name, size in zip(job.groups.names, job.groups.sizes, strict=True):
            sides[name.partition(CROSSING)[0]] += round(size)
        result["cut"] = dict(sides)
    if asked.favourable:
        order = {name: place for place, name in enumerate(asked.sensitive if asked.shares else ())}
        result["groups"] = sorted(found.groups, key=lambda group: order.get(group.group, len(order)))
    if isinstance(job.source, PlainSums) and isinstance(rows := job.source.holder.rows, ScoreRows):
        return ParityOutput.model_validate(result | _tests_on_rows(asked, job, rows))
    return ParityOutput.model_validate(result | counts.as_dict() | {"backend": job.session.job.backend})


def _tests_on_rows(asked: ParityOptions, job: ScoreTestJob, rows: ScoreRows) -> Json:
    """The kernel test and the sweep, which need the rows themselves and so only a pooled table has."""
    membership, layout = job.groups.membership, job.groups.layout
    grouped, positions = layout.grouped[rows.examined], np.flatnonzero(layout.grouped & rows.examined)
    score = pd.Series(rows.values[grouped])
    given = rows.given[grouped].reset_index(drop=True) if asked.given else None
    tested = membership.tested.iloc[np.searchsorted(membership.positions, positions)].reset_index(drop=True)
    testable(score, tested, given)
    test: Callable[..., parity.ParityTest] = parity.rcot
    result: Json = {}
    if asked.test == "kci" or asked.null == "simulated":
        test = partial(parity.kci, null=asked.null)
        try:
            result = asdict(test(score, tested, given, seed=asked.seed))
        except InsufficientEvidence as error:
            result = no_test(str(error)).as_dict() | {"null": None}
        of_labels, groups = group_cautions(tested), job.groups  # a label may be one that few people have
        warnings = [each for each in result["warnings"] if each not in of_labels]
        warnings += size_cautions(groups.names, groups.sizes) if of_labels else []
        result["warnings"] = [*warnings, *([UNWEIGHTED] if asked.weights else [])]
    if asked.sweep:
        values = pd.DataFrame({name: as_series(column.take(positions)) for name, column in job.rows.sensitive.items()})
        known = values.notna().all(axis=1)  # a code or a missing value is on neither side of a threshold
        given = None if given is None else given[known]
        swept = parity.threshold_sweep(
            score[known], values[known], given, thresholds=asked.sweep, seed=asked.seed, test=test
        )
        fewer = np.minimum(swept["at_or_above"], known.sum() - swept["at_or_above"])
        result["sweep"] = as_records(swept[(fewer == 0) | (fewer >= job.rows.floor)])
    return result


# `fairfhe repair`.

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


# `fairfhe score`, which applies a saved model or correction to new rows.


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
