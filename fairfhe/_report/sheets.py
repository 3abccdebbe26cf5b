"""The tables of report.xlsx. Each function yields one sheet's rows, keyed by report.json's names where it has them."""

import math
from collections.abc import Iterator
from typing import Any

from .._scenario.policy import end_of, start_of
from .._stats.intervals import Z_95
from .base import Interval, Json
from .evidence_record import Disparity, Evaluation, Group
from .facts import idle_settings
from .policy_table import with_harm
from .record import Report
from .wording import counted

_FIGURE_COLUMNS = (
    *("status", "reason", "score", "sensitive", "group", "against", "segment", "column", "measure"),
    *("value", "low", "high", "p", "limit", "must_rule_out", "adverse", "named", "rounded"),
)


def figures(report: Report) -> Iterator[Json]:
    for each in report.figures:
        row = each.model_dump()
        if each.limit is not None:
            row |= {"limit": start_of(each.limit), "must_rule_out": end_of(each.limit)}
        row = {name: row.get(name) for name in _FIGURE_COLUMNS}
        yield row | {"accepted_until": each.accepted and str(each.accepted.until)}


def row_counts(report: Report) -> Iterator[Json]:
    for rows, counts in (("main table", report.rows), ("test rows", report.test_rows)):
        for name, count in counts.as_dict().items() if counts else ():
            yield {"of": rows, "count": name.replace("_", " "), "value": count}
    if left_out := report.left_out:
        for reason, count in left_out.reasons.items():
            yield {"of": "rows dropped", "count": f"because {reason}", "value": count}
        for column, count in left_out.missing.items():
            yield {"of": "eligible rows", "count": f"with no {column}", "value": count}
        if report.scenario.split:
            yield {"of": "ML's rows", "count": "only at ML", "value": left_out.only_at_ml}


def rows_left_out(report: Report) -> Iterator[Json]:
    if left_out := report.left_out:
        divisions = [*left_out.by_group.items(), ("outcome", left_out.by_outcome), ("decision", left_out.by_decision)]
        for name, losses in divisions:
            for loss in losses:
                share = {"status": "withheld"} if loss.rows is None else {"lost_share": loss.lost_share}
                yield {"by": name, **loss.model_dump(), **share}


def scores(report: Report) -> Iterator[Json]:
    for score, evaluation in _evaluations(report):
        yield {"score": score, **_single_values(evaluation.model_dump())}
        if evaluation.training:
            yield {"score": score, "on": "training", **evaluation.training.model_dump()}


def groups(report: Report) -> Iterator[Json]:
    harmed = with_harm(report.figures)
    for place, found in _disparities(report):
        comparisons = {
            "the reference": found.groups,
            "the best-treated group": found.against_best,
            "all other rows": [found.unjudged] if found.unjudged else [],
        }
        for against, compared in comparisons.items():
            for group in compared:
                shown = (
                    group if (place["sensitive"], group.group) in harmed else group.model_copy(update={"harm": None})
                )
                yield place | {"compared_with": against} | _group(shown)


def calibration_curves(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        for group in found.groups:
            for point in group.calibration_curve:
                yield place | {"group": group.group} | point.model_dump()


def segments(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        for column, levels in found.segments.items():
            for level, segment in levels.items():
                for group in segment.groups:
                    yield place | {"column": column, "segment": level} | _group(group)


def across_segments(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        for group in found.groups:
            for column, within in group.within.items():
                yield place | {"column": column, "group": group.group} | within.model_dump()


def cut_offs(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        for each in found.cut_offs:
            for group in each.groups:
                yield place | {"cut_off": each.cut_off} | _group(group)


def adjusted(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        fit = {"errors": found.errors, "clusters": found.clusters, "held_equal": report.scenario.parity.held_equal}
        for group in found.groups:
            start = place | {"group": group.group}
            if gap := group.adjusted_gap:
                figures = _coefficient(gap, group.adjusted_gap_se, group.adjusted_gap_p)
                yield start | {"figure": "adjusted gap"} | figures | fit
            if (odds := group.adjusted_odds_ratio) and odds.low > 0:
                log = Interval(math.log(odds.value), math.log(odds.low), math.log(odds.high))
                # Clustered intervals are on Student's t, so the normal quantile would not give their error back.
                se = None if found.clusters else (log.high - log.low) / (2 * Z_95)
                figures = _coefficient(log, se, group.adjusted_odds_ratio_p)
                yield start | {"figure": "log of the adjusted odds ratio"} | figures | fit


def regressions(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        for fit in found.regressions:
            start = place | {"regression": fit.kind}
            yield from (start | term.model_dump() for term in fit.terms)
            if fit.left_out:
                yield start | {"term": f"({counted(fit.left_out, 'more term')}, not shown)"}


def parity_tests(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        yield place | found.parity_test.model_dump() | {"score_correlation": found.score_correlation}


def proxies(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        for column, evidence in found.columns.items():
            yield place | {"column": column} | _single_values(evidence.model_dump())


def drivers(report: Report) -> Iterator[Json]:
    for place, found in _disparities(report):
        for group, whole in found.gap.items():
            start = place | {"group": group, "whole_gap": whole, "unexplained_gap": found.unexplained_gap.get(group)}
            for column, evidence in found.columns.items():
                if group in evidence.gap:
                    yield start | {"column": column, "part": evidence.gap[group]}


def coefficients(report: Report) -> Iterator[Json]:
    for number, record in enumerate(report.rounds, 1):
        for term, coef in record.model.coef.items():
            se = record.model.se[term]
            yield {"round": number, "term": term, "coef": coef, "se": se, "flagged": term in record.flagged}


def coefficient_tests(report: Report) -> Iterator[Json]:
    for number, record in enumerate(report.rounds, 1):
        for name, test in record.tests.items():
            for term in test.coef:
                yield {
                    "round": number,
                    "sensitive": name,
                    "term": term,
                    "coef": record.model.coef.get(term),
                    "se": record.model.se.get(term),
                    "coef_with": test.coef[term],
                    "se_with": test.se[term],
                    "wald": test.wald.get(term),
                    "p": test.p.get(term),
                    "p_adjusted": test.p_adjusted.get(term),
                    "flagged": term in test.flagged,
                }


def joint_tests(report: Report) -> Iterator[Json]:
    for number, record in enumerate(report.rounds, 1):
        for name, test in record.tests.items():
            start = {"round": number, "sensitive": name}
            yield start | {"hypothesis": f"{name} adds nothing"} | test.gamma.model_dump()
            for column, joint in test.joint.items():
                yield start | {"hypothesis": f"no term of {column} moves"} | joint.model_dump()


def actions(report: Report) -> Iterator[Json]:
    for name, terms in report.perfect_proxies.items():
        yield {"round": 0, "column": None, "action": f"remove a perfect proxy for {name}", "removed": terms}
    for number, record in enumerate(report.rounds, 1):
        for action in record.actions:
            yield {"round": number, **action.model_dump()}


def candidates(report: Report) -> Iterator[Json]:
    if search := report.search:
        for each in search.candidates:
            yield each.model_dump() | {"recommended": each.name == search.recommended}


def confirmation(report: Report) -> Iterator[Json]:
    if report.search and (confirmed := report.search.confirmation):
        start = {"candidate": report.search.chosen}
        for group in confirmed.groups:
            yield start | group.model_dump() | _single_values(confirmed.model_dump(exclude={"furthest"}))


def settings(report: Report) -> Iterator[Json]:
    parts = {"sha256": report.data, "seeds": report.seeds, "versions": report.versions}
    idle = idle_settings(report)
    for name, content in (report.scenario.model_dump() | parts).items():
        yield from (row for row in _settings_under(name, content) if not row["setting"].startswith(idle))


def _settings_under(name: str, content: Any) -> Iterator[Json]:
    if isinstance(content, dict):
        for key, value in content.items():
            yield from _settings_under(f"{name}.{key}", value)
    elif isinstance(content, list):
        for value in content:
            yield from _settings_under(name, value)
    elif content not in (None, ""):
        yield {"setting": name, "value": content}


def _evaluations(report: Report) -> Iterator[tuple[str, Evaluation]]:
    if report.review:
        yield report.scenario.review.score if report.scenario.review else "reviewed score", report.review
    for number, record in enumerate(report.rounds, 1):
        is_accepted = report.accepted and number == len(report.rounds)
        yield f"round {number} (accepted)" if is_accepted else f"round {number}", record.evaluation


def _disparities(report: Report) -> Iterator[tuple[Json, Disparity]]:
    """Each score against each sensitive feature, with the cells that say which they are."""
    examined = [(score, evaluation.sensitive) for score, evaluation in _evaluations(report)]
    for score, by_feature in (*examined, *report.scores.items()):
        for name, found in by_feature.items():
            yield {"score": score, "sensitive": name}, found


def _coefficient(estimate: Interval, se: float | None, p: float | None) -> Json:
    ratio = estimate.value / se if se else None
    return {"coef": estimate.value, "se": se, "t": ratio, "p": p, "coef_low": estimate.low, "coef_high": estimate.high}


def _group(group: Group) -> Json:
    return _single_values(group.model_dump()) | {"withheld": group.withheld}


def _single_values(fields: Json) -> Json:
    """The fields that fit in one cell each."""
    return {name: value for name, value in fields.items() if not isinstance(value, dict | list)}
