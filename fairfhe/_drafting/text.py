"""A draft's plan as a commented scenario file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tomlkit
from tomlkit.items import Array, Item, Table

from .._errors import CONTROLS, harmless, listing
from .._limits import MIN_CELL
from .._tables.columns import Levels
from .plan import CandidateColumn, DraftPlan, DraftReview, labelled
from .reading import with_parts
from .sensitive import SHARES, conventional_reference, racial_shares

_GOOD_SIDE = "which scores are good for the applicant"
_APPROVED_SHARE = "the share of applicants with the best scores who are approved"


def as_toml(plan: DraftPlan, reviews: Sequence[Mapping[str, Any]] = ()) -> str:
    """The scenario of the plan's audit or review or, with `reviews`, a programme in which they share the rest."""
    shares = racial_shares(plan)
    sensitive = [candidate for candidate in plan.sensitive if candidate not in shares]
    draft = tomlkit.document()
    subject = "of a programme" if reviews else "for split data" if plan.split else f"for {plan.rows:,} rows"
    command = "comp" if plan.split and not plan.ml_path else "run"
    heading = f"A draft {subject}. Every line is a guess: read it, then try `fairfhe {command} FILE --dry-run`."
    for line in (heading, *confirm_lines(plan)):
        draft.add(tomlkit.comment(_one_line(line)))
    draft["data"] = data = _data(plan, sensitive, shares)
    if plan.split:
        draft["split"] = {"key": plan.key} | ({"ml_path": plan.ml_path} if plan.ml_path else {})
    parity = _add_review(draft, plan, plan.review) if plan.review else _add_audit(draft, plan)
    references = {c.name: group for c in sensitive if (group := conventional_reference(c))}
    _set(parity, "reference", references, "the group that others are compared with")
    cuts = {c.name: _number(c.cut) for c in sensitive if c.cut is not None}
    _set(parity, "cuts", cuts, "one group is this value and over")
    draft["parity"] = parity
    if plan.review:
        _add_review_options(draft, plan.review, offers_files=not (plan.split or reviews))
    if reviews:  # each has its own outcome and rows
        del draft["review"]
        data.pop("only", None)
    # TOML allows characters that reorder text or hide in it, so tomlkit leaves those as they are.
    return CONTROLS.sub(_toml_escape, tomlkit.dumps(draft) + "".join(map(_programme_entry, reviews)))


def confirm_lines(plan: DraftPlan) -> Iterator[str]:
    """The guesses to confirm, under headings that say what each could change."""
    for doubt, cautions in plan.doubts.items():
        if cautions:
            yield f"{doubt.value}:"
            yield from (f"Confirm: {caution}" for caution in cautions)


def _data(plan: DraftPlan, sensitive: Sequence[CandidateColumn], shares: Sequence[CandidateColumn]) -> Table:
    review, data = plan.review, tomlkit.table()
    target = review.target if review else plan.outcome
    used = [*with_parts(sensitive), *plan.features]
    _set(data, "path", plan.path)
    _set(data, "sheet", plan.options.sheet)
    _set(data, "header_row", plan.options.header_row)
    if not review:
        data.add(tomlkit.comment("holdout = 0.25  # measures quality on rows that the fit has not seen"))
    if target:
        _set(data, "target", target.name, target.remark)
        if len(target.positive) == 1:
            _set(data, "positive", target.positive[0], "the label that counts as 1")
        else:
            _set(data, "positive", target.positive, "the labels that count as 1")
        _set(data, "negative", target.negative, "rows with any other label are left out")
    data["sensitive"] = _described(sensitive, has_shares=bool(shares))
    if plan.features:
        data["features"] = _described([*plan.features, *(c for c in plan.others if c.left_out)])
    _set(data, "categorical", [c.name for c in used if c.categorical], "numbers that are labels")
    _set(data, "dates", [c.name for c in used if c.is_date], "read as days")
    _set(data, "missing", target and target.missing, "in any column")
    _set(data, "id", review and review.application_id, "an application on several rows stops a pass")
    _set(data, "weights", plan.weights)
    _set(data, "on_missing", "level", '"missing" counts as one more level, so no row is lost for an empty cell')

    only = {plan.outcome.name: plan.outcome.only} if plan.outcome.only else {}
    codes = {c.name: c.codes for c in used}
    merges = {c.name: c.merge for c in used}
    if review:
        only = {name: labelled(kept, review.labels.get(name, {})) for name, kept in review.only.items()}
        # The reviewed column is no feature, and those of `[pricing]` need not be.
        priced = (review.pricing.amount, review.pricing.months, review.pricing.rate) if review.pricing else ()
        codes |= {plan.outcome.name: plan.outcome.missing} | {c.name: c.codes for c in plan.others if c.name in priced}
        merges |= review.labels
    _set(data, "only", only, "rows with any other label are left out on purpose")
    _set(data, "shares", {SHARES: [c.name for c in shares]} if shares else None, "probabilities of membership")
    crossed = {c.name: [part.name for part in c.parts] for c in sensitive if c.parts}
    _set(data, "crossed", crossed, "so that no reference holds a minority")
    _set(data, "codes", {name: values for name, values in codes.items() if values}, "not quantities")
    _set(
        data, "bins", {c.name: list(map(_number, c.bins)) for c in used if c.bins}, "extreme values would sway the fit"
    )
    baselines = {c.name: c.baseline for c in used if c.baseline is not None}
    _set(data, "baseline", baselines, "the usual reference, or else the largest level")
    remark = "labels for codes, or for rare or related levels"
    _set(data, "merge", {name: tomlkit.item(groups).comment(remark) for name, groups in merges.items() if groups})
    return data


def _add_audit(draft: tomlkit.TOMLDocument, plan: DraftPlan) -> Table:
    """Adds `[model]` and `[audit]`, and returns the audit's part of `[parity]`."""
    model, audit, parity = tomlkit.table(), tomlkit.table(), tomlkit.table()
    why = "a group may have one outcome" if plan.split else "some level has one outcome, or terms overlap"
    _set(model, "kind", "logistic" if plan.logistic else "linear")
    _set(model, "ridge", plan.ridge or None, f"a mild penalty: {why}")
    _set(audit, "remove", "all", 'or "wald", for only what the paper\'s test flags')
    _set(audit, "alpha", 0.05)
    _set(audit, "correction", "none", 'or "bonferroni", "holm", "fdr"')
    draft.update(model=model, audit=audit)
    _set(parity, "favourable", plan.outcome.favourable, _GOOD_SIDE)
    _set(parity, "approval_rate", plan.approval_rate, _APPROVED_SHARE)
    return parity


def _add_review(draft: tomlkit.TOMLDocument, plan: DraftPlan, review: DraftReview) -> Table:
    """Adds `[review]`, and returns the review's part of `[parity]`."""
    score, reviewed, parity = plan.outcome, tomlkit.table(), tomlkit.table()
    _set(reviewed, "score", score.name)
    _set(reviewed, "contributions", review.contributions, "the prefix of their columns")
    if review.kind == "decision":
        labels = review.labels.get(score.name, {})
        _set(reviewed, "approved", labelled(score.positive, labels))
        _set(reviewed, "denied", labelled(score.negative, labels), "any other label is undecided")
    else:
        _set(parity, "favourable", score.favourable, _GOOD_SIDE)
    draft["review"] = reviewed.comment("examines this column as it stands, and trains nothing")
    if review.kind == "score":
        if plan.split:
            parity.add(tomlkit.comment("cut_off =  # the lender's own"))
        else:
            median = np.median(score.values)
            parity.add(tomlkit.comment(f"cut_off = {median:.4g}  # the lender's own; this is only the median"))
        parity.add(tomlkit.comment(f"approval_rate = 0.5  # or, instead, {_APPROVED_SHARE}"))
    given = tomlkit.item([column.name for column in review.given])
    parity["given"] = given.comment("the controls, which the adjusted figures hold equal")
    _set(parity, "explain", review.explain, "the lender's own choices, which are not held equal")
    _set(parity, "cluster", review.cluster, "rows that share it are not independent")
    return parity


def _add_review_options(draft: tomlkit.TOMLDocument, review: DraftReview, *, offers_files: bool) -> None:
    """Adds `[pricing]`, `[report]` and `[files]`. What only the lender can decide is a comment."""
    if review.pricing:
        pricing = tomlkit.table()
        for key in ("unit", "amount", "months", "rate"):
            _set(pricing, key, getattr(review.pricing, key))
        _set(pricing, "fractions", review.pricing.fractions, "whether 0.065 means 6.5 %")
        draft["pricing"] = pricing.comment("the reviewed column is a price")
    report = tomlkit.table()
    report.update(review.cover)
    _set(report, "caveats", review.caveats, "for the cover")
    if report:
        draft["report"] = report
    if offers_files and review.given and review.kind != "score":
        files = tomlkit.table()
        _set(files, "id", review.application_id)
        _set(files, "pairs", 50, "for each group")
        files.comment("matched pairs for a comparative file review, in files.xlsx")
        draft.add(tomlkit.nl()).add(tomlkit.comment(tomlkit.dumps({"files": files}).strip()))


def _programme_entry(review: Mapping[str, Any]) -> str:
    return "\n[[reviews]]\n" + "".join(_dotted_lines([], review))


def _dotted_lines(path: list[str], value: Any) -> Iterator[str]:
    """A line for each setting, under a dotted key, which keeps a review in one block."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _dotted_lines([*path, key], inner)
    else:
        yield f"{tomlkit.key(path).as_string()} = {tomlkit.item(value).as_string()}\n"


def _set(table: Table, key: str, value: Any, remark: str = "") -> None:
    """Adds a setting with its comment, unless it has no value."""
    if value not in (None, [], {}):
        setting = tomlkit.item(value)
        table[key] = setting.comment(_one_line(remark)) if remark else setting


def _described(candidates: Sequence[CandidateColumn], *, has_shares: bool = False) -> Array:
    """A list of columns, each on a line that says what it holds. One that is left out is a comment."""
    names = tomlkit.array().multiline(True)
    if has_shares:
        names.add_line(SHARES, comment="from data.shares")
    for candidate in candidates:
        if candidate.left_out:
            quoted = tomlkit.string(candidate.name).as_string()
            names.add_line(comment=f"{quoted},  # left out: {_one_line(candidate.left_out)}")
        else:
            names.add_line(candidate.name, comment=_one_line(_summary(candidate)))
    return names


def _summary(candidate: CandidateColumn) -> str:
    column = candidate.column
    if column is None:
        return candidate.summary or "dates"
    absent = ~column.present
    if candidate.code_of_row is not None:
        absent &= candidate.code_of_row < 0
    if isinstance(column, Levels):
        levels = candidate.level_counts()
        summary = f"{len(levels):,} levels: {listing(levels, 4)}"
    else:
        summary = f"numbers from {np.nanmin(column.values):,.7g} to {np.nanmax(column.values):,.7g}"
    if not absent.any():
        return summary
    # Those who gave no answer are a group too, and so are the others, whose number the total would give.
    is_small = min(absent.sum(), (~absent).sum()) < MIN_CELL
    return f"{summary}; {'some' if is_small else f'{absent.sum():,}'} empty"


def _one_line(text: str) -> str:
    return harmless(" ".join(text.split()))


def _number(value: float) -> Item:
    return tomlkit.value(f"{value:.15g}")


def _toml_escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
