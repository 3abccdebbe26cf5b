"""The settings that the pages offer, in the lender's words. Their types and defaults come from their models."""

import re
from typing import Literal, NamedTuple


class Words(NamedTuple):
    label: str
    help: str = ""
    takes: Literal["columns", "labels", ""] = ""  # what its choices are, where its type cannot say


_TWO = (
    "You may add a second limit after a space. A figure then fails by the first, and passes only if its whole "
    "margin of error is within the second."
)
_MAPPING = "Write one on each line, as: New name = first label | second label"

WORDS = {
    "review.score": Words("Column to review", "", "columns"),
    "review.approved": Words("Labels that mean approved", "", "labels"),
    "review.denied": Words("Labels that mean denied", "Any other label counts as undecided.", "labels"),
    "review.events": Words("Adverse events", f"They stand instead of approved and denied. {_MAPPING}"),
    "parity.favourable": Words("Which scores are good for the applicant"),
    "parity.cut_off": Words("Cut-off", "The score that divides approvals from denials."),
    "parity.approval_rate": Words("Share approved", "Instead of a cut-off. 0.6 approves the best 60 % of applicants."),
    "parity.given": Words("Held equal", "Only facts of the application that your policy uses.", "columns"),
    "parity.explain": Words("The lender's own choices", "Such as a tier or a broker. Not held equal.", "columns"),
    "parity.absorb": Words("Compare only within", "Fixed effects, such as the month or the product.", "columns"),
    "parity.cluster": Words("Rows that are not independent share", "Such as a branch.", "columns"),
    "parity.form": Words("How the controls enter", "Flexible allows for curves and steps."),
    "parity.age_at": Words("Date at which age is counted", "A date, or a column of dates, for birth dates."),
    "parity.reference": Words("Reference group", "Others are compared with it. By default, the largest.", "labels"),
    "parity.cuts": Words("Cut into two groups at", "One group is this value and over."),
    "policy.air": Words("Lowest ratio of approval rates", f"0.8 is the four-fifths rule. {_TWO}"),
    "policy.adjusted_odds_ratio": Words("Lowest odds ratio, with the controls held equal", _TWO),
    "policy.adjusted_gap": Words("Largest gap, with the controls held equal", "In the reviewed column's units."),
    "policy.smd": Words("Largest gap in mean scores", "In standard deviations."),
    "policy.proxy_auc": Words("How well other columns may predict a group", "As an AUC, between 0.5 and 1."),
    "policy.significance": Words("Chance of a false finding"),
    "policy.against_reference": Words("The reference group's being behind is a finding too"),
    "segments.by": Words("Also review each part of", "Such as each product or region.", "columns"),
    "segments.period": Words("Column of periods or dates", "", "columns"),
    "segments.cut_offs": Words("Other cut-offs to try", "Write one on each line."),
    "pricing.unit": Words("Unit of the price", "bp is basis points. Leave it empty unless a price is reviewed."),
    "pricing.fractions": Words("0.065 means 6.5 %"),
    "pricing.amount": Words("Loan amount", "With the term, it puts harm in money.", "columns"),
    "pricing.months": Words("Term in months", "", "columns"),
    "pricing.rate": Words("Interest rate", "Needed if the price is a mark-up or a spread.", "columns"),
    "overrides.score": Words("Score that decisions are meant to follow", "", "columns"),
    "overrides.cut_off": Words("That score's cut-off"),
    "overrides.favourable": Words("Which of those scores pass"),
    "files.pairs": Words("Pairs of files for each group", "Give a number to ask for matched files."),
    "files.id": Words("Column that names a file", "", "columns"),
    "files.exact": Words("Both files must have the same", "", "columns"),
    "files.show": Words("Further columns to show", "", "columns"),
    "report.model": Words("What is reviewed"),
    "report.owner": Words("Owner"),
    "report.period": Words("Period"),
    "report.caveats": Words("Caveats", "Write one sentence on each line."),
    "report.min_cell": Words("Fewest people that a figure may describe"),
    "data.id": Words("Column of application ids", "", "columns"),
    "data.weights": Words("Column of sample weights", "", "columns"),
    "data.missing": Words("Cells that mean missing", "Write one on each line."),
    "data.only": Words("Row filter", "Rows with a ticked label are kept. With none ticked, all are.", "labels"),
    "data.range.from": Words("Keep only the rows from", "A number, or a date such as 2025-01-31."),
    "data.range.to": Words("Keep only the rows up to"),
    "data.codes": Words("Codes", "Values that are no quantities, such as -9. Write one on each line."),
    "data.bins": Words("Cut into bands at", "Write one bound on each line, the lowest first."),
    "redlining.lender.column": Words("Column that names the lender", "In a public table of all lenders.", "columns"),
    "redlining.lender.is": Words("The examined lender", "As that column names it."),
    "redlining.minority_share": Words("Minority share of the tract's residents", "", "columns"),
    "redlining.unit": Words("That share is written as", "Needed only if its values leave a doubt."),
    "redlining.area": Words("Column of market areas", "", "columns"),
    "redlining.peers": Words("Peers", "Write one on each line. By default, the lenders of a like size in each area."),
    "data.merge": Words("Joined or renamed labels", _MAPPING),
    "data.groups": Words("Further labels that are groups of people", "Besides the usual races and sexes.", "labels"),
}

# The first sections are open, and the rest are folded.
SECTIONS = {
    "What is judged": "review.score review.approved review.denied parity.favourable parity.cut_off "
    "parity.approval_rate",
    "Limits": "policy.air policy.adjusted_odds_ratio policy.adjusted_gap policy.smd",
    "Controls": "parity.given parity.explain",
    "The report's cover": "report.model report.owner report.period report.caveats",
    "Segments": "segments.by segments.period segments.cut_offs",
    "Pricing": "pricing.unit pricing.fractions pricing.amount pricing.months pricing.rate",
    "Events": "review.events",
    "Overrides": "overrides.score overrides.cut_off overrides.favourable",
    "Redlining": "redlining.lender.column redlining.lender.is redlining.minority_share redlining.unit "
    "redlining.area redlining.peers",
    "File review": "files.pairs files.id files.exact files.show",
    "More on the data": "data.id data.weights data.missing parity.age_at report.min_cell",
    "More on the method": "parity.absorb parity.cluster parity.form policy.proxy_auc policy.significance "
    "policy.against_reference",
}

EACH = Words("Repeat this review for each", "Such as each product. Each gets a review of its own.")

_SETTINGS = {setting.partition(".")[2]: setting for setting in reversed(WORDS)} | {"cut_off": "parity.cut_off"}
_SETTINGS |= {"[pricing]": "pricing.unit"}
_NAMES = {setting: words.label for setting, words in WORDS.items()}
_NAMES |= {"data.features": "Columns", "data.sensitive": "Sensitive columns"}


def with_settings(text: str) -> list[tuple[str, str]]:
    """A draft's sentence in pieces. One that names a setting has the pages' name for it, and the setting."""
    pieces = []
    for position, piece in enumerate(re.split(r"`([^`]+)`", text)):
        setting = _SETTINGS.get(piece, piece) if position % 2 else ""
        pieces.append((f"“{_NAMES.get(setting, piece)}”" if setting else piece, setting if setting in _NAMES else ""))
    return pieces


def in_plain_words(text: str) -> str:
    return "".join(piece for piece, _ in with_settings(text))
