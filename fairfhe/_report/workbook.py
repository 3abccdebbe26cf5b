"""report.xlsx: the report's figures as tables, with which a validator can redo each by hand."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import sheets, summary
from .base import Json
from .record import Report
from .spreadsheet import Cell, Headings, Row, as_xlsx, table


@dataclass(frozen=True)
class Sheet:
    """A table of the workbook. It is left out where a report gives it no row."""

    name: str
    rows: Callable[[Report], Iterable[Json]]
    holds: str
    by_hand: str = ""


SHEETS = (
    Sheet(
        "Figures",
        sheets.figures,
        "Every figure that was judged, the worst first. The verdict and the findings come from this table.",
        "A figure is beyond if its value is past the limit, on the adverse side, and its p-value is significant over "
        "its family of tests. It is within if its value is not past the limit, and its interval stops short of what "
        "it must rule out. Otherwise it is open, or only noted, for the reason given. An odds ratio is that of "
        "approval: the odds of denial are 1 / value. The measure air is the adverse impact ratio, and smd is the "
        "standardised mean difference.",
    ),
    Sheet(
        "Counts",
        sheets.row_counts,
        "The rows that were read, used and dropped.",
        "Read = used + dropped + held out. Each dropped row has one reason, but may lack several columns.",
    ),
    Sheet(
        "Rows left out",
        sheets.rows_left_out,
        "What became of the rows of each group, outcome and decision.",
        "Lost share = lost / (rows − filtered). Filtered rows were left out on purpose.",
    ),
    Sheet(
        "Scores",
        sheets.scores,
        "Each score's cut-off, and how well it predicts the target.",
        "A row is approved at or above the cut-off if high scores are favourable, and else below it. "
        "Gini = 2 × AUC − 1.",
    ),
    Sheet(
        "Groups",
        sheets.groups,
        "Each group's counts and figures. Low and high are the bounds of a 95 % interval.",
        "Approval rate = approved / rows, with Wilson's interval. Adverse impact ratio = that rate / the "
        "reference's, with Koopman's interval. Raw gap = mean − the reference's mean. The standardised mean "
        "difference is that gap in pooled standard deviations, signed so that negative is adverse. With weights or "
        "shares of membership, rates and means are weighted by them, and the intervals differ. Harm is what a "
        "group's loans cost in level payments over their terms, less what they would at a rate lower by the adjusted "
        "gap, to first order. It is given only with a finding.",
    ),
    Sheet(
        "Calibration",
        sheets.calibration_curves,
        "Each group's calibration curve, lowest scores first. A point of under 30 rows is left out.",
        "Cut the rows whose outcome is known into up to ten bins, at quantiles of the score over all groups. In a "
        "group's rows of a bin, expected is the mean score, and observed the rate of the outcome that it rises with.",
    ),
    Sheet(
        "Segments",
        sheets.segments,
        "The same figures within each segment and period.",
        "The parity p-value is twice the smaller tail of Fisher's exact test against the reference or, with no "
        "cut-off, that of a t-test. The differs p-value tests the segment's figure against the other segments'.",
    ),
    Sheet(
        "Across segments",
        sheets.across_segments,
        "Each group's ratio among rows of the same segment, and the test that the segments differ.",
        "Ratio = Σ (the group's approved × the reference's rows / both rows) / Σ (the reference's approved × the "
        "group's rows / both rows), with Greenland and Robins's interval.",
    ),
    Sheet(
        "Cut-offs",
        sheets.cut_offs,
        "The groups' figures at other cut-offs.",
        "Shortfall = rows × the reference's approval rate − approved, or 0 if that is negative.",
    ),
    Sheet(
        "Adjusted",
        sheets.adjusted,
        "Each group's coefficient against the reference, with the controls held equal.",
        "Regress the score on the groups and the controls by least squares. A missing value is a level, or has an "
        'indicator. Unless parity.form is "linear", one more control is a cross-fitted prediction from the others. '
        "For odds, regress approval by logistic regression: the odds ratio is EXP(coefficient). A gap's p-value is "
        "two-sided, from Student's t on rows − terms degrees of freedom, or on the group's effective clusters − 2.",
    ),
    Sheet(
        "Regressions",
        sheets.regressions,
        "The same regressions with every term: a linear one of the score, and a logistic one of approval.",
        "A level is against its column's largest, and a group against the reference. A term is not shown if it has "
        "too few rows, has no finite estimate, marks the rows that have no group, or could give back a withheld "
        "segment. Beside the term (prediction), which is made from the other controls, theirs are only corrections "
        'to it. Set parity.form to "linear" to read them as effects.',
    ),
    Sheet(
        "Parity tests",
        sheets.parity_tests,
        "Whether the score depends on a sensitive feature, given the controls.",
        "The test needs the rows: run `fairfhe parity` on them. A large p-value is no evidence of parity.",
    ),
    Sheet(
        "Proxies",
        sheets.proxies,
        "How well each column alone tells a group from the rest.",
        "A column is a proxy if its AUC's low bound reaches policy.proxy_auc, or its power lost reaches "
        "policy.power_lost. Its bins are ranked on half the rows, and the AUC is measured on the other half.",
    ),
    Sheet(
        "Drivers",
        sheets.drivers,
        "Each column's part of a group's gap from the reference, on the gap scale of the sheet Scores.",
        "A group's parts and its unexplained gap add up to its whole gap. In a model, a term's part is its "
        "coefficient × (the group's mean of the term − the reference's).",
    ),
    Sheet(
        "Coefficients",
        sheets.coefficients,
        "Each round's model, which has no sensitive feature.",
        "Regress the target on these terms in the training rows, as model.kind and model.ridge say.",
    ),
    Sheet(
        "Coefficient tests",
        sheets.coefficient_tests,
        "How far each coefficient moves when a sensitive feature is added.",
        "Wald statistic = (the difference of the two coefficients)² / (the sum of their squared standard errors). "
        "P-value = CHISQ.DIST.RT(Wald statistic, 1). A term is flagged if its p-value, corrected over the round as "
        "audit.correction says, is under audit.alpha.",
    ),
    Sheet(
        "Joint tests",
        sheets.joint_tests,
        "Tests of several terms at once. They flag nothing.",
        "P-value = CHISQ.DIST.RT(Wald statistic, degrees of freedom).",
    ),
    Sheet("Actions", sheets.actions, "What each round did about its flagged terms. Round 0 is before training."),
    Sheet(
        "Search",
        sheets.candidates,
        "Each model that the search tried.",
        "The lowest ratio is the least adverse impact ratio over the groups. A saved model can score the rows "
        "again with `fairfhe score`.",
    ),
    Sheet(
        "Search confirmation",
        sheets.confirmation,
        "The chosen candidate against the current model, on the same rows.",
        "Before and after are adverse impact ratios. Change = after − before, with a paired interval.",
    ),
    Sheet(
        "Settings",
        sheets.settings,
        "The settings, with a row for each entry of a list, and the files' hashes, the seeds and the versions.",
    ),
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


def workbook(report: Report) -> bytes:
    tables = {sheet.name: list(table(map(_as_cells, sheet.rows(report)))) for sheet in SHEETS}
    shown = [sheet for sheet in SHEETS if tables[sheet.name]]
    return as_xlsx({"Summary": _summary(report, shown)} | {sheet.name: tables[sheet.name] for sheet in shown})


def heading(name: str) -> str:
    """The heading of the column that holds a field."""
    words = _PLAIN_NAMES.get(name) or " ".join(_PLAIN_WORDS.get(word, word) for word in name.split("_"))
    return words[0].upper() + words[1:]


def _as_cells(record: Json) -> dict[str, Cell]:
    return {heading(name): _as_cell(value) for name, value in record.items()}


def _as_cell(value: Any) -> Cell:
    cell: Cell = ("\n".join(value) or None) if isinstance(value, list) else value
    return cell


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
        "Note": [*report.notes, summary.DISCLAIMER],
        "Created": [report.created],
    }
    for label, texts in sentences.items():
        yield from ([label, text] for text in texts if text)
    yield []
    yield Headings(("Sheet", "What it holds", "How to redo its figures by hand"))
    for sheet in shown:
        yield [sheet.name, sheet.holds, sheet.by_hand]
