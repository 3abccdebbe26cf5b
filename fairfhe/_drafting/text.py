"""A plan as a commented scenario file."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._errors import CONTROLS, harmless, listing
from .._tables.columns import Levels, Numbers
from .plan import CandidateColumn, DraftPlan
from .reference import conventional_reference
from .shares import SHARES, racial_shares


def as_toml(plan: DraftPlan) -> str:
    outcome, shares = plan.outcome, racial_shares(plan)
    plan = replace(plan, sensitive=[candidate for candidate in plan.sensitive if candidate not in shares])
    used = [*plan.sensitive, *plan.features]
    lines = [
        f"# A draft for {plan.rows:,} rows. Every line is a guess: read it, then try `fairfhe run FILE --dry-run`.",
        *(_comment(f"Check: {caution}") for caution in plan.cautions),
        "",
        *_data(plan, used, has_shares=bool(shares)),
        *_table(
            "data.only", "the other labels have no outcome", {outcome.name: _list(outcome.only)} if outcome.only else {}
        ),
        *_table(
            "data.shares", "probabilities of membership", {SHARES: _list([c.name for c in shares])} if shares else {}
        ),
        *_table("data.codes", "not quantities", {c.name: _list(c.codes) for c in used if c.codes}),
        *_table("data.bins", "extreme values would sway the fit", {c.name: _bounds(c) for c in used if c.bins}),
        *_table("data.baseline", "the largest known level", _baselines(used)),
    ]
    for candidate in used:
        groups = {name: _list(levels) for name, levels in candidate.merge.items()}
        lines += _table(f"data.merge.{_quoted(candidate.name)}", "rare or related levels", groups)
    if plan.split:
        lines += ["", "[split]", f"key = {_quoted(plan.split.key)}", f"ml_path = {_quoted(plan.split.ml_path)}"]
    cuts = {c.name: _number(c.cut) for c in plan.sensitive if c.cut is not None}
    lines += [
        "",
        *_model(plan),
        "",
        "[audit]",
        'remove = "all"  # or "wald", for only what the paper\'s test flags',
        "alpha = 0.05",
        'correction = "none"  # or "bonferroni", "holm", "fdr"',
        "",
        "[parity]",
        f'favourable = "{outcome.favourable}"  # which scores are good for the applicant',
        *_approval_rate(plan),
        *_table("parity.reference", "the group that others are compared with", _references(plan.sensitive)),
        *_table("parity.cuts", "one group is this value and over", cuts),
    ]
    return "\n".join(lines) + "\n"


def _data(plan: DraftPlan, used: list[CandidateColumn], *, has_shares: bool) -> Iterator[str]:
    outcome, options = plan.outcome, plan.options
    yield "[data]"
    yield f"path = {_quoted(plan.path)}"
    if options.sheet is not None:
        yield f"sheet = {_quoted(options.sheet)}"
    if options.header_row is not None:
        yield f"header_row = {options.header_row}"
    yield "# holdout = 0.25  # measures quality on rows that the fit has not seen"
    yield f"target = {_quoted(outcome.name)}  {_comment(outcome.remark)}"
    if len(outcome.positive) == 1:
        yield f"positive = {_quoted(outcome.positive[0])}  # the label that counts as 1"
    elif outcome.positive:
        yield f"positive = {_list(outcome.positive)}  # the labels that count as 1"
    if outcome.negative:
        yield f"negative = {_list(outcome.negative)}  # rows with any other label are left out"
    yield "sensitive = ["
    if has_shares:
        yield f"  {_quoted(SHARES)},  # from data.shares"
    yield from map(_entry, plan.sensitive)
    yield "]"
    yield "features = ["
    yield from map(_entry, plan.features)
    yield from (_entry(candidate) for candidate in plan.others if candidate.left_out)
    yield "]"
    if categorical := [candidate.name for candidate in used if candidate.categorical]:
        yield f"categorical = {_list(categorical)}  # numbers that are labels"
    if dates := [candidate.name for candidate in used if candidate.is_date]:
        yield f"dates = {_list(dates)}  # read as days"
    if missing := [*outcome.missing, *plan.missing]:
        yield f"missing = {_list(missing)}  # in any column"
    if plan.weights:
        yield f"weights = {_quoted(plan.weights)}"
    yield 'on_missing = "level"  # a gap gets a term of its own, so no row is lost to it'


def _model(plan: DraftPlan) -> Iterator[str]:
    yield "[model]"
    if plan.logistic:
        yield 'kind = "logistic"'
    else:
        yield 'kind = "linear"'
    if plan.ridge:
        yield f"ridge = {plan.ridge}  # a mild penalty: some level has one outcome, or terms overlap"


def _approval_rate(plan: DraftPlan) -> Iterator[str]:
    if plan.approval_rate is not None:
        yield f"approval_rate = {plan.approval_rate}  # the share of applicants with the best scores who are approved"


def _entry(candidate: CandidateColumn) -> str:
    if candidate.left_out:
        return f"  # {_quoted(candidate.name)},  {_comment(f'left out: {candidate.left_out}')}"
    return f"  {_quoted(candidate.name)},  {_comment(_summary(candidate))}"


def _summary(candidate: CandidateColumn) -> str:
    column = candidate.column
    if column is None:
        return "dates"
    gaps = ~column.present
    if candidate.code_of_row is not None:
        gaps &= candidate.code_of_row < 0
    if isinstance(column, Levels):
        levels = candidate.level_counts()
        summary = f"{len(levels):,} levels: {listing(levels, 4)}"
    else:
        assert isinstance(column, Numbers)
        summary = f"numbers from {np.nanmin(column.values):,.7g} to {np.nanmax(column.values):,.7g}"
    return f"{summary}; {gaps.sum():,} empty" if gaps.any() else summary


def _baselines(candidates: Iterable[CandidateColumn]) -> dict[str, str]:
    return {c.name: _quoted(c.baseline) for c in candidates if c.baseline is not None}


def _references(sensitive: Iterable[CandidateColumn]) -> dict[str, str]:
    return {c.name: _quoted(group) for c in sensitive if (group := conventional_reference(c))}


def _table(name: str, remark: str, entries: dict[str, str]) -> list[str]:
    if not entries:
        return []
    return ["", f"[{name}]  # {remark}", *(f"{_quoted(key)} = {value}" for key, value in entries.items())]


def _comment(text: str) -> str:
    return f"# {harmless(' '.join(text.split()))}"


def _bounds(candidate: CandidateColumn) -> str:
    return f"[{', '.join(map(_number, candidate.bins))}]"


def _number(value: float) -> str:
    return f"{value:.15g}"


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_quoted, dict.fromkeys(texts)))}]"


def _quoted(text: str) -> str:
    return CONTROLS.sub(_toml_escape, json.dumps(text, ensure_ascii=False))


def _toml_escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
