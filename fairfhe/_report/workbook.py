"""report.xlsx: the report's figures as tables, with which a validator can redo each by hand.

`SHEETS` lists them. Each has a function that yields its rows, keyed by report.json's names where it has them.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from .._records.base import Interval, Json
from .._records.evidence import Disparity, Evaluation, Group
from .._records.report import Report
from .._scenario.policy import end_of, start_of
from .._stats.figures import Z_95
from .._wording import counted
from . import summary
from .page import idle_settings
from .redlining import area_rows, peer_rows
from .spreadsheet import Cell, Headings, Row, as_xlsx, table
from .standings import with_harm

_FIGURE_COLUMNS = (
    *("status", "reason", "event", "score", "sensitive", "group", "against", "segment", "column", "measure"),
    *("value", "low", "high", "p", "limit", "must_rule_out", "adverse", "named", "rounded"),
)

_OF_EVENTS = ("group", "rows", "reference", "event_", "excess_events", "parity_p", "withheld", "status")  # of a group
_EVENT_CODING = (
    "In the sheets Figures, Groups and Segments, an event's rate and odds are its own, and odds above 1 are adverse. "
    "In the others it is 0 where it happened and 1 where it did not, as a denial and an approval are."
)

_PLAIN_NAMES = {  # a name that is not here is its own heading
    "sensitive": "sensitive feature",
    "coef_with": "coefficient with the feature",
    "se_with": "standard error with the feature",
    "t": "coefficient / standard error",
    "p_value": "p-value",
    "p_adjusted": "corrected p-value",
    "on": "measured on",
}
_PLAIN_WORDS = {
    "air": "lowest ratio",
    "auc": "AUC",
    "coef": "coefficient",
    "df": "degrees of freedom",
    "ks": "KS",
    "p": "p-value",
    "r2": "R²",
    "rmse": "RMSE",
    "se": "standard error",
    "smd": "standardised mean difference",
    "wald": "Wald statistic",
}


def figures(report: Report) -> Iterator[Json]:
    for each in report.figures:
        row = each.model_dump()
        if each.limit is not None:
            row |= {"limit": start_of(each.limit), "must_rule_out": end_of(each.limit)}
        row = {name: row.get(name) for name in _FIGURE_COLUMNS}
        if each.is_of_event:  # a reader is given the event's own odds, as on the page
            turned = {"value": row["value"], "low": row["high"], "high": row["low"]}
            turned |= {name: row[name] for name in ("limit", "must_rule_out")}
            row |= {name: round(1 / value, 6) if value else None for name, value in turned.items()}
            row |= {"measure": each.name, "adverse": "high"}
        yield row | {"accepted_until": each.accepted and str(each.accepted.until)}


def row_counts(report: Report) -> Iterator[Json]:
    for rows, counts in (("main table", report.rows), ("test rows", report.test_rows)):
        for name, count in counts.as_dict().items() if counts else ():
            yield {"of": rows, "count": name.replace("_", " "), "value": count}
    reasons = report.redlining.left_out if report.redlining else report.left_out.reasons if report.left_out else {}
    for reason, count in reasons.items():
        yield {"of": "rows dropped", "count": f"because {reason}", "value": count}
    if left_out := report.left_out:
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
        for against, compared in islice(comparisons.items(), 1 if report.scenario.event else None):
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
        for group in [] if report.scenario.event else found.groups:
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
    fields = _single_values(group.model_dump()) | {"withheld": group.withheld}
    return {name: value for name, value in fields.items() if not group.event_rate or name.startswith(_OF_EVENTS)}


def _single_values(fields: Json) -> Json:
    """The fields that fit in one cell each."""
    return {name: value for name, value in fields.items() if not isinstance(value, dict | list)}


@dataclass(frozen=True)
class Sheet:
    """A table of the workbook. It is left out where a report gives it no row."""

    name: str
    rows: Callable[[Report], Iterable[Json]]
    holds: str
    by_hand: str = ""
    of_events: str = ""  # the same, where it differs for an event


SHEETS = (
    Sheet(
        "Figures",
        figures,
        "Every figure that was judged, the worst first. The verdict and the findings come from this table.",
        "A figure is beyond if its value is past the limit, on the adverse side, and its p-value is significant over "
        "its family of tests. It is within if its value is not past the limit, and its interval stops short of what "
        "it must rule out. Otherwise it is open, or only noted, for the reason given. An odds ratio is that of "
        "approval: the odds of denial are 1 / value. The measure air is the adverse impact ratio, and smd is the "
        "standardised mean difference.",
    ),
    Sheet(
        "Redlining",
        area_rows,
        "The lender's applications and loans in majority-minority tracts, and its peers', in each area.",
        "Ratio = the lender's share / the peers' share, with Koopman's interval and Fisher's two-sided p-value. "
        "Shortfall = the lender's total × the peers' share − its count in those tracts, or 0 if that is negative. Over "
        "all areas, the ratio and its test are Mantel and Haenszel's. The spread p-value is the chance that one more "
        "peer would lie as low as the lender, by DerSimonian and Laird's variance of the peers' log odds.",
    ),
    Sheet("Peers", peer_rows, "Each peer's applications and loans, and those in majority-minority tracts."),
    Sheet(
        "Counts",
        row_counts,
        "The rows that were read, used and dropped.",
        "Read = used + dropped + held out. Each dropped row has one reason, but may lack several columns.",
    ),
    Sheet(
        "Rows left out",
        rows_left_out,
        "What became of the rows of each group, outcome and decision.",
        "Lost share = lost / (rows − filtered). Filtered rows were left out on purpose.",
    ),
    Sheet(
        "Scores",
        scores,
        "Each score's cut-off, and how well it predicts the target.",
        "A row is approved at or above the cut-off if high scores are favourable, and else below it. "
        "Gini = 2 × AUC − 1.",
    ),
    Sheet(
        "Groups",
        groups,
        "Each group's counts and figures. Low and high are the bounds of a 95 % interval.",
        "Approval rate = approved / rows, with Wilson's interval. Adverse impact ratio = that rate / the "
        "reference's, with Koopman's interval. Raw gap = mean − the reference's mean. The standardised mean "
        "difference is that gap in pooled standard deviations, signed so that negative is adverse. With weights or "
        "shares of membership, rates and means are weighted by them, and the intervals differ. Harm is what a "
        "group's loans cost in level payments over their terms, less what they would at a rate lower by the adjusted "
        "gap, to first order. It is given only with a finding.",
        "Event rate = the rows that had the event / rows, with Wilson's interval. Event odds ratio = EXP(the group's "
        "coefficient) in a logistic regression of the event on the groups and any controls. Excess events = rows × "
        "that coefficient in a linear regression.",
    ),
    Sheet(
        "Calibration",
        calibration_curves,
        "Each group's calibration curve, lowest scores first. A point of under 30 rows is left out.",
        "Cut the rows whose outcome is known into up to ten bins, at quantiles of the score over all groups. In a "
        "group's rows of a bin, expected is the mean score, and observed the rate of the outcome that it rises with.",
    ),
    Sheet(
        "Segments",
        segments,
        "The same figures within each segment and period.",
        "The parity p-value is twice the smaller tail of Fisher's exact test against the reference or, with no "
        "cut-off, that of a t-test. The differs p-value tests the segment's figure against the other segments'.",
    ),
    Sheet(
        "Across segments",
        across_segments,
        "Each group's ratio among rows of the same segment, and the test that the segments differ.",
        "Ratio = Σ (the group's approved × the reference's rows / both rows) / Σ (the reference's approved × the "
        "group's rows / both rows), with Greenland and Robins's interval.",
    ),
    Sheet(
        "Cut-offs",
        cut_offs,
        "The groups' figures at other cut-offs.",
        "Shortfall = rows × the reference's approval rate − approved, or 0 if that is negative.",
    ),
    Sheet(
        "Adjusted",
        adjusted,
        "Each group's coefficient against the reference, with the controls held equal.",
        "Regress the score on the groups and the controls by least squares. A missing value is a level, or has an "
        'indicator. Unless parity.form is "linear", one more control is a cross-fitted prediction from the others. '
        "For odds, regress approval by logistic regression: the odds ratio is EXP(coefficient). A gap's p-value is "
        "two-sided, from Student's t on rows − terms degrees of freedom, or on the group's effective clusters − 2.",
    ),
    Sheet(
        "Regressions",
        regressions,
        "The same regressions with every term: a linear one of the score, and a logistic one of approval.",
        "A level is against its column's largest, and a group against the reference. A term is not shown if it has "
        "too few rows, has no finite estimate, marks the rows that have no group, or could give back a withheld "
        "segment. Beside the term (prediction), which is made from the other controls, theirs are only corrections "
        'to it. Set parity.form to "linear" to read them as effects.',
    ),
    Sheet(
        "Parity tests",
        parity_tests,
        "Whether the score depends on a sensitive feature, given the controls.",
        "The test needs the rows: run `fairfhe parity` on them. A large p-value is no evidence of parity.",
    ),
    Sheet(
        "Proxies",
        proxies,
        "How well each column alone tells a group from the rest.",
        "A column is a proxy if its AUC's low bound reaches policy.proxy_auc, or its power lost reaches "
        "policy.power_lost. Its bins are ranked on half the rows, and the AUC is measured on the other half.",
    ),
    Sheet(
        "Drivers",
        drivers,
        "Each column's part of a group's gap from the reference, on the gap scale of the sheet Scores.",
        "A group's parts and its unexplained gap add up to its whole gap. In a model, a term's part is its "
        "coefficient × (the group's mean of the term − the reference's).",
    ),
    Sheet(
        "Coefficients",
        coefficients,
        "Each round's model, which has no sensitive feature.",
        "Regress the target on these terms in the training rows, as model.kind and model.ridge say.",
    ),
    Sheet(
        "Coefficient tests",
        coefficient_tests,
        "How far each coefficient moves when a sensitive feature is added.",
        "Wald statistic = (the difference of the two coefficients)² / (the sum of their squared standard errors). "
        "P-value = CHISQ.DIST.RT(Wald statistic, 1). A term is flagged if its p-value, corrected over the round as "
        "audit.correction says, is under audit.alpha.",
    ),
    Sheet(
        "Joint tests",
        joint_tests,
        "Tests of several terms at once. They flag nothing.",
        "P-value = CHISQ.DIST.RT(Wald statistic, degrees of freedom).",
    ),
    Sheet("Actions", actions, "What each round did about its flagged terms. Round 0 is before training."),
    Sheet(
        "Search",
        candidates,
        "Each model that the search tried.",
        "The lowest ratio is the least adverse impact ratio over the groups. A saved model can score the rows "
        "again with `fairfhe score`.",
    ),
    Sheet(
        "Search confirmation",
        confirmation,
        "The chosen candidate against the current model, on the same rows.",
        "Before and after are adverse impact ratios. Change = after − before, with a paired interval.",
    ),
    Sheet(
        "Settings",
        settings,
        "The settings, with a row for each entry of a list, and the files' hashes, the seeds and the versions.",
    ),
)


def workbook(report: Report) -> bytes:
    tables = {sheet.name: list(table(map(_as_cells, _rows_of(sheet, report)))) for sheet in SHEETS}
    shown = [sheet for sheet in SHEETS if tables[sheet.name]]
    return as_xlsx({"Summary": _summary(report, shown)} | {sheet.name: tables[sheet.name] for sheet in shown})


def _rows_of(sheet: Sheet, report: Report) -> Iterator[Json]:
    """The evidence of each part in turn, under its event. The figures and the settings are the whole report's."""
    if sheet.rows in (figures, settings):
        yield from sheet.rows(report)
        return
    for part in report.parts or [report]:
        yield from ({"event": part.scenario.event} | row for row in sheet.rows(part))


def heading(name: str) -> str:
    """The heading of the column that holds a field."""
    words = _PLAIN_NAMES.get(name) or " ".join(_PLAIN_WORDS.get(word, word) for word in name.split("_"))
    return words[0].upper() + words[1:]


def _as_cells(record: Json) -> dict[str, Cell]:
    return {heading(key): ("\n".join(each) or None) if isinstance(each, list) else each for key, each in record.items()}


def _summary(report: Report, shown: Iterable[Sheet]) -> Iterator[Row]:
    yield Headings(("Result", summary.headline(report)))
    sentences: dict[str, Sequence[str | None]] = {
        "Reason": [report.reason],
        "Finding": [finding.statement for finding in report.findings],
        "Open": report.doubts,
        "Caveat": [*report.scenario.report.caveats, *summary.evidence_caveats(report)],
        **{label: [text] for label, text in summary.scope(report).items()},
        "Next step": [report.next_step],
        "Check that held": [check.text for check in report.checks if check.held],
        "Search": [report.search.conclusion, *report.search.stops, *report.search.notes] if report.search else [],
        "Warning": report.left_out.warnings if report.left_out else [],
        "Events": [_EVENT_CODING] if report.scenario.events or report.parts else [],
        "Note": [*report.notes, summary.DISCLAIMER],
        "Created": [report.created],
    }
    for label, texts in sentences.items():
        yield from ([label, text] for text in texts if text)
    yield []
    yield Headings(("Sheet", "What it holds", "How to redo its figures by hand"))
    for sheet in shown:
        by_hand = [sheet.by_hand] if not (report.scenario.events and sheet.of_events) else []
        by_hand += [sheet.of_events] if report.scenario.events or report.parts else []
        yield [sheet.name, sheet.holds, " ".join(filter(None, by_hand))]
