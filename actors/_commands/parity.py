"""`fairfhe parity`: in plain arithmetic on one table, or encrypted between two."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from fairfhe import InputError, parity
from fairfhe._design.frames import Picked, pick
from fairfhe._design.shares import as_shares
from fairfhe._errors import listing
from fairfhe._evidence.comp.evaluation import UNWEIGHTED, no_test, plain_figures
from fairfhe._evidence.comp.grouping import PROTECTED_AGE, Groups, is_age, own_groups
from fairfhe._evidence.comp.membership import membership_of
from fairfhe._evidence.holder.score import plain_subject
from fairfhe._evidence.holder.vectors import portray
from fairfhe._jobs.comp import conduct
from fairfhe._report.record import Disparity, Group, Number, ParityResult, Record, RowCounts
from fairfhe._rows.study import Task
from fairfhe._scenario.settings import Parity, validate
from fairfhe._session.progress import Progress
from fairfhe._stats.arrays import is_discrete, numbers, vector
from fairfhe._stats.figures import as_records
from fairfhe._stats.parity_result import InsufficientEvidence
from fairfhe._tables.columns import Column, Levels, Numbers, as_series
from fairfhe._tables.names import match_key, tidy
from fairfhe._types import Bools

from .._processes.launcher import local_ml
from .._processes.workers import all_cores
from .console import describe_parity, describe_rows, say
from .reading import Reading

_ALL = "--sensitive"  # what the sensitive columns are called together


@dataclass(frozen=True, kw_only=True)
class Question(Reading):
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


class Answer(ParityResult):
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


def answer(asked: Question) -> None:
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
    result = _encrypted(asked) if asked.ml_data or asked.key else _plain(asked)
    if asked.as_json:
        print(json.dumps(result.as_dict()))
    else:
        _describe(asked, result)


def _describe(asked: Question, result: Answer) -> None:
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


def _chosen_test(asked: Question) -> Callable[..., parity.ParityTest]:
    kernel = asked.test == "kci" or asked.null == "simulated"
    return partial(parity.kci, null=asked.null) if kernel else parity.rcot


def _as_groups(values: "pd.Series[Any]", reference: str | None) -> "pd.Series[Any]":
    """Each value is a group, but an age is cut at 62 unless the reference is itself an age."""
    by_year = reference is not None and reference.isdigit()
    if by_year or is_discrete(values) or not is_age(str(values.name), values.to_numpy(float)):
        return values
    return parity.cut(values, PROTECTED_AGE)


def _has_codes(column: Column) -> bool:
    return isinstance(column, Numbers) and column.states is not None


def _plain(asked: Question) -> Answer:
    table = asked.table(asked.data)
    given = asked.given or []
    outcome, _, good = (asked.outcome or "").partition("=")
    encoding = asked.encoding(asked.categorical or [])
    strict = [asked.score, outcome] if outcome else [asked.score]
    others = [*asked.sensitive, *given]
    picked = pick(table, encoding, strict=strict, others=others, only=asked.filters, weights=asked.weights)
    rows = picked.frame(strict)
    x, z = rows[asked.score], picked.frame(given) if given else None
    a = picked.frame(asked.sensitive)[asked.sensitive]
    result: dict[str, object] = {"dropped": table.rows - len(rows)}
    if table.notes:
        result["notes"] = table.notes
    first = asked.sensitive[0]
    for name in asked.sensitive:
        cuts = {name: asked.at} if name == first and asked.at is not None else {}
        if cuts or _has_codes(picked.columns[name]):
            a[name] = own_groups(picked.columns[name], Parity(cuts=cuts)).array
    if asked.at is not None:
        result["cut"] = a[first].value_counts(sort=False).to_dict()
    test = _chosen_test(asked)
    try:
        result |= asdict(test(x, a, z, seed=asked.seed))
    except InsufficientEvidence as error:
        result |= no_test(str(error)).as_dict() | {"test": "rcot", "rows": len(rows), "null": None, "seed": asked.seed}
    if asked.weights:
        result["warnings"] = [*cast(Sequence[str], result["warnings"]), UNWEIGHTED]
    if asked.favourable:
        deserving = _is(rows[outcome], good).to_numpy() if outcome else None
        result["groups"] = _group_figures(asked, picked, a, deserving)
    if asked.sweep:
        values = pd.DataFrame({name: as_series(picked.columns[name]) for name in asked.sensitive}).set_axis(x.index)
        known = values.notna().all(axis=1)  # a code or a gap is on neither side of a threshold
        z = None if z is None else z[known]
        swept = parity.threshold_sweep(x[known], values[known], z, thresholds=asked.sweep, seed=asked.seed, test=test)
        result["sweep"] = as_records(swept)
    return Answer.model_validate(result)


def _group_figures(asked: Question, picked: Picked, sensitive: pd.DataFrame, deserving: Bools | None) -> list[Group]:
    assert asked.favourable is not None
    reference = {} if asked.reference is None else {_ALL: asked.reference}
    settings = Parity(favourable=asked.favourable, cut_off=asked.cut_off, reference=reference)
    column: Column
    if asked.shares:
        column = as_shares(_ALL, numbers(sensitive, "The shares"), asked.sensitive)
        column = column.with_gaps_as_level()
    else:
        groups = parity.intersection(*(_as_groups(sensitive[name], asked.reference) for name in sensitive))
        column = Levels(_ALL, np.asarray(groups.cat.codes, np.int64), tuple(groups.cat.categories))
    score = vector(picked.frame([asked.score]), "The score")
    subject = plain_subject(score, picked.frame(asked.given or []), picked.weights, settings)
    subject = replace(subject, deserving=deserving)
    membership = membership_of(column, column, settings)
    _, figures = plain_figures(subject, portray(subject, asked.favourable), membership, asked.favourable)
    if asked.shares:  # in the order in which they were named
        figures = figures.loc[
            list(dict.fromkeys([*filter(figures.index.__contains__, asked.sensitive), *figures.index]))
        ]
    return [Group.model_validate(row) for row in as_records(figures.reset_index())]


def _is(column: "pd.Series[Any]", label: str) -> "pd.Series[bool]":
    distinct = list(column.unique())
    if not (matches := [value for value in distinct if match_key(value) == match_key(label)]):
        raise InputError(f"Column {column.name!r} has no {label!r}; it holds {listing(map(tidy, distinct))}.")
    return column.isin(matches)


def _encrypted(asked: Question) -> Answer:
    several = len(asked.sensitive) > 1 and not asked.shares
    if not (asked.ml_data and asked.key) or several or asked.test == "kci" or asked.outcome or asked.sweep:
        raise InputError(
            "The encrypted test needs --ml-data, --key, and one --sensitive or --shares. "
            "It has no kci, --outcome or --sweep."
        )
    name = _ALL if asked.shares else asked.sensitive[0]
    cuts, reference = ({} if value is None else {name: value} for value in (asked.at, asked.reference))
    settings = {
        "data": {"path": asked.data, "target": asked.score, "sensitive": name}
        | {"missing": asked.missing or [], "categorical": asked.categorical or [], "weights": asked.weights}
        | {"on_missing": asked.on_missing, "codes": asked.codes, "only": asked.filters}
        | {"shares": {name: asked.sensitive} if asked.shares else {}},
        "split": {"key": asked.key, "scores": asked.score},
        "parity": {"given": asked.given or [], "favourable": asked.favourable or "high", "cut_off": asked.cut_off}
        | {"seed": asked.seed, "cuts": cuts, "reference": reference},
    }

    def grouping(column: Column, settings: Parity) -> Groups:
        """As in the plain command."""
        if asked.at is not None or _has_codes(column):
            return own_groups(column, settings)
        values = as_series(column).rename(name)
        if asked.favourable or is_discrete(values):
            return _as_groups(values, asked.reference)
        return values * 0  # a number's test needs no groups

    scenario = validate(settings, "parity")
    with local_ml(all_cores(), data=asked.ml_data.absolute()) as wire:
        task = Task(scenario, asked.table(asked.data), scores_only=True, grouping=None if asked.shares else grouping)
        outcome = conduct(task, lambda: wire, Progress())
    if outcome.failure:
        raise outcome.failure
    report = outcome.report
    found = report.scores[asked.score][name]
    result = found.parity_test.as_dict() | report.rows.as_dict()
    result |= {"rows": report.rows.used, "notes": report.notes, "backend": report.crypto.backend}
    if asked.at is not None:
        result["cut"] = {group.group: group.rows for group in found.groups}
    if asked.favourable:
        result["groups"] = found.groups
    return Answer.model_validate(result)
