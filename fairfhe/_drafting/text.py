"""A plan as a commented scenario file."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._errors import CONTROLS, harmless, listing
from .._limits import MIN_CELL
from .._tables.columns import Levels, Numbers
from .candidates import with_parts
from .plan import CandidateColumn, DraftPlan, DraftReview, DraftTarget, labelled
from .sensitive import SHARES, conventional_reference, racial_shares


def as_toml(plan: DraftPlan, review: DraftReview | None = None) -> str:
    """The scenario of an audit or, with `review`, of that review."""
    outcome, shares = plan.outcome, racial_shares(plan)
    plan = replace(plan, sensitive=[candidate for candidate in plan.sensitive if candidate not in shares])
    used = [*with_parts(plan.sensitive), *plan.features]
    only = {outcome.name: outcome.only} if outcome.only else {}
    codes = {c.name: c.codes for c in used if c.codes}
    if review:
        only = {name: labelled(kept, review.labels.get(name, {})) for name, kept in review.only.items()}
        codes |= _reviewed_codes(plan, review)
    rows = len(plan.rows_with_groups)
    lines = [
        f"# A draft for {rows:,} rows. Every line is a guess: read it, then try `fairfhe run FILE --dry-run`.",
        *map(_comment, confirm_lines(plan)),
        "",
        *_data(plan, review, used, has_shares=bool(shares)),
        *_table(
            "data.only",
            "rows with any other label are left out on purpose",
            {name: _list(kept) for name, kept in only.items()},
        ),
        *_table(
            "data.shares", "probabilities of membership", {SHARES: _list([c.name for c in shares])} if shares else {}
        ),
        *_table("data.crossed", "so that no reference holds a minority", _crossed(plan.sensitive)),
        *_table("data.codes", "not quantities", {name: _list(values) for name, values in codes.items()}),
        *_table("data.bins", "extreme values would sway the fit", {c.name: _bounds(c) for c in used if c.bins}),
        *_table("data.baseline", "the usual reference, or else the largest level", _baselines(used)),
    ]
    for column, merge in ({c.name: c.merge for c in used} | (review.labels if review else {})).items():
        groups = {name: _list(levels) for name, levels in merge.items()}
        lines += _table(f"data.merge.{_quoted(column)}", "labels for codes, or for rare or related levels", groups)
    if plan.split:
        lines += ["", "[split]", f"key = {_quoted(plan.split.key)}", f"ml_path = {_quoted(plan.split.ml_path)}"]
    cuts = {c.name: _number(c.cut) for c in plan.sensitive if c.cut is not None}
    lines += [
        "",
        *(_review(plan, review) if review else _audit(plan)),
        *_table("parity.reference", "the group that others are compared with", _references(plan.sensitive)),
        *_table("parity.cuts", "one group is this value and over", cuts),
        *(_review_options(review, is_split=bool(plan.split)) if review else []),
    ]
    return "\n".join(lines) + "\n"


def confirm_lines(plan: DraftPlan) -> Iterator[str]:
    """The guesses to confirm, under headings that say what each could change."""
    for doubt, cautions in plan.doubts.items():
        if cautions:
            yield f"{doubt.value}:"
            yield from (f"Confirm: {caution}" for caution in cautions)


def _audit(plan: DraftPlan) -> list[str]:
    return [
        *_model(plan),
        "",
        "[audit]",
        'remove = "all"  # or "wald", for only what the paper\'s test flags',
        "alpha = 0.05",
        'correction = "none"  # or "bonferroni", "holm", "fdr"',
        "",
        "[parity]",
        _favourable(plan),
        *_approval_rate(plan),
    ]


def _favourable(plan: DraftPlan) -> str:
    return f'favourable = "{plan.outcome.favourable}"  # which scores are good for the applicant'


def _reviewed_codes(plan: DraftPlan, review: DraftReview) -> dict[str, list[str]]:
    """The codes of the reviewed column, and of the columns of `[pricing]`, which need not be features."""
    priced = (review.pricing.amount, review.pricing.months, review.pricing.rate) if review.pricing else ()
    codes = {plan.outcome.name: plan.outcome.missing} | {c.name: c.codes for c in plan.others if c.name in priced}
    return {name: values for name, values in codes.items() if values}


def _review(plan: DraftPlan, review: DraftReview) -> Iterator[str]:
    yield "[review]  # examines this column as it stands, and trains nothing"
    yield f"score = {_quoted(plan.outcome.name)}"
    if review.contributions:
        yield f"contributions = {_quoted(review.contributions)}  # the prefix of their columns"
    if review.kind == "decision":
        labels = review.labels.get(plan.outcome.name, {})
        yield f"approved = {_list(labelled(plan.outcome.positive, labels))}"
        yield f"denied = {_list(labelled(plan.outcome.negative, labels))}  # any other label is undecided"
    yield from ("", "[parity]")
    if review.kind != "decision":
        yield _favourable(plan)
    if review.kind == "score":
        yield f"# cut_off = {np.median(plan.outcome.values):.4g}  # the lender's own; this is only the median"
        yield "# approval_rate = 0.5  # or, instead, the share of applicants with the best scores who are approved"
    yield f"given = {_list(c.name for c in review.given)}  # the controls, which the adjusted figures hold equal"
    if review.explain:
        yield f"explain = {_list(review.explain)}  # the lender's own choices, which are not held equal"
    if review.cluster:
        yield f"cluster = {_quoted(review.cluster)}  # rows that share it are not independent"


def _review_options(review: DraftReview, *, is_split: bool) -> Iterator[str]:
    """The tables `[pricing]`, `[policy]`, `[report]` and `[files]`. What only the lender can decide is a comment."""
    if pricing := review.pricing:
        yield from ("", "[pricing]  # the reviewed column is a price", f'unit = "{pricing.unit}"')
        columns = {"amount": pricing.amount, "months": pricing.months, "rate": pricing.rate}
        yield from (f"{key} = {_quoted(name)}" for key, name in columns.items() if name)
        if pricing.fractions is not None:
            yield f"fractions = {str(pricing.fractions).lower()}  # whether 0.065 means 6.5 %"
    if review.caveats:
        yield from ("", "[report]", f"caveats = {_list(review.caveats)}  # for the cover")
    if not is_split and review.given and review.kind != "score":
        yield from ("", "# [files]  # matched pairs for a comparative file review, in files.xlsx")
        if review.application_id:
            yield f"# id = {_quoted(review.application_id)}"
        yield "# pairs = 50  # for each group"


def _data(
    plan: DraftPlan, review: DraftReview | None, used: list[CandidateColumn], *, has_shares: bool
) -> Iterator[str]:
    options = plan.options
    target = review.target if review else plan.outcome
    yield "[data]"
    yield f"path = {_quoted(plan.path)}"
    if options.sheet is not None:
        yield f"sheet = {_quoted(options.sheet)}"
    if options.header_row is not None:
        yield f"header_row = {options.header_row}"
    if not review:
        yield "# holdout = 0.25  # measures quality on rows that the fit has not seen"
    if target:
        yield from _target(target)
    yield "sensitive = ["
    if has_shares:
        yield f"  {_quoted(SHARES)},  # from data.shares"
    yield from map(_entry, plan.sensitive)
    yield "]"
    if plan.features:
        yield "features = ["
        yield from map(_entry, plan.features)
        yield from (_entry(candidate) for candidate in plan.others if candidate.left_out)
        yield "]"
    if categorical := [candidate.name for candidate in used if candidate.categorical]:
        yield f"categorical = {_list(categorical)}  # numbers that are labels"
    if dates := [candidate.name for candidate in used if candidate.is_date]:
        yield f"dates = {_list(dates)}  # read as days"
    if target and target.missing:
        yield f"missing = {_list(target.missing)}  # in any column"
    if review and review.application_id:
        yield f"id = {_quoted(review.application_id)}  # an application on several rows stops a pass"
    if plan.weights:
        yield f"weights = {_quoted(plan.weights)}"
    yield 'on_missing = "level"  # "missing" counts as one more level, so no row is lost for an empty cell'


def _target(outcome: DraftTarget) -> Iterator[str]:
    yield f"target = {_quoted(outcome.name)}  {_comment(outcome.remark)}"
    if len(outcome.positive) == 1:
        yield f"positive = {_quoted(outcome.positive[0])}  # the label that counts as 1"
    elif outcome.positive:
        yield f"positive = {_list(outcome.positive)}  # the labels that count as 1"
    if outcome.negative:
        yield f"negative = {_list(outcome.negative)}  # rows with any other label are left out"


def _model(plan: DraftPlan) -> Iterator[str]:
    yield "[model]"
    if plan.logistic:
        yield 'kind = "logistic"'
    else:
        yield 'kind = "linear"'
    if plan.ridge:
        why = "a group may have one outcome" if plan.split else "some level has one outcome, or terms overlap"
        yield f"ridge = {plan.ridge}  # a mild penalty: {why}"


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
    absent = ~column.present
    if candidate.code_of_row is not None:
        absent &= candidate.code_of_row < 0
    if isinstance(column, Levels):
        levels = candidate.level_counts()
        summary = f"{len(levels):,} levels: {listing(levels, 4)}"
    else:
        assert isinstance(column, Numbers)
        summary = f"numbers from {np.nanmin(column.values):,.7g} to {np.nanmax(column.values):,.7g}"
    if not absent.any():
        return summary
    # Those who gave no answer are a group too, and so are the others, whose number the total would give.
    is_small = min(absent.sum(), (~absent).sum()) < MIN_CELL
    return f"{summary}; {'some' if is_small else f'{absent.sum():,}'} empty"


def _baselines(candidates: Iterable[CandidateColumn]) -> dict[str, str]:
    return {c.name: _quoted(c.baseline) for c in candidates if c.baseline is not None}


def _crossed(sensitive: Iterable[CandidateColumn]) -> dict[str, str]:
    return {c.name: _list(part.name for part in c.parts) for c in sensitive if c.parts}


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
