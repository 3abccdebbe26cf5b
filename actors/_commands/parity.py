"""`fairfhe parity`: in plain arithmetic on one table, or encrypted between two."""

import json
import math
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
from fairfhe._evidence.comp.parity_test import UNWEIGHTED, no_test
from fairfhe._holder.score_rows import ScoreRows
from fairfhe._jobs.comp import prepared
from fairfhe._jobs.score_test import ScoreTestJob
from fairfhe._jobs.task import Task
from fairfhe._pooled.sums import PlainSums
from fairfhe._protocol.link import Wire
from fairfhe._report.base import Json, Number, Record
from fairfhe._report.disclosure import screened_disparity
from fairfhe._report.evidence_record import Disparity, Group, ParityResult
from fairfhe._report.record import RowCounts
from fairfhe._scenario.loading import validate
from fairfhe._scenario.settings import Scenario
from fairfhe._session.progress import Progress
from fairfhe._stats.arrays import testable
from fairfhe._stats.figures import as_records
from fairfhe._stats.labels import CROSSING
from fairfhe._stats.parity_result import InsufficientEvidence, group_cautions, size_cautions
from fairfhe._tables.columns import as_series
from fairfhe._tables.names import match_key
from fairfhe._threads import all_cores

from .._processes.launcher import local_ml
from .console import describe_parity, describe_rows, say
from .reading import Reading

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
