"""Which of a review's columns are held equal, explain a gap or are clustered by.

Only a fact of the application is a control. A lender can treat a group worse through any choice of its own, so to hold
one equal would hide that. On split data no group is at hand here, since ML is sent these settings.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._errors import listing
from .._tables.columns import Levels, Numbers
from .._tables.table import Table
from .._tables.vocabulary import is_known_group, mentions, words_of
from .._types import Floats, Ints
from .outcome import strength
from .plan import CandidateColumn, Doubt, DraftPlan, DraftReview, DraftTarget

_LABEL = "( ?(id|name|code|number|no|num|nbr|key|nmls))*"
_SELLER = re.compile(
    r"(?!(has|is|num|own|same) )(\w+ )?"
    r"(dealer(ship)?|officer|broker(age)?|branch|lender|company|companies|insurer|carrier|originator"
    r"|underwriter|agent|agency|bank|banker|lei|m?lo|nmlsr?|seller|merchant|retailer|store|office|partner|vendor"
    rf"|correspondent|tpo|salesperson|rep|advis[eo]r|manager|analyst|processor|reviewer|approver|team){_LABEL}"
)
_BUREAU_SCORE = (
    "fico|ficoscore|vantage|vantagescore|beacon|creditscore|(credit|bureau|cb) score|cibil"
    "|(equifax|experian|trans ?union)( risk)? score"
)
_MEASURED = "c?ltv|loan to value|lvrat|dti|pti|(debt|payment) to income|debtinc|pirat|hirat|income|amount|term"
_FACT = (
    f"{_BUREAU_SCORE}|{_MEASURED}|amnt|amt|principal|duration|tenor|^(loan )?months$|loan size|product|program|purpose"
    "|loan type|lien|occupancy|collateral|down ?payment|(property|home|vehicle|car|appraised) (type|value)"
    "|construction method|total units|open end|reverse mortgage|credit history|[cmp]hist|delinq|delinquenc(y|ies)"
    "|derog|derogator(y|ies)|bankruptc(y|ies)|foreclosures?|late payments|inquiries|utili[sz]ation|revol util"
    "|trade ?lines|selfemp|self employed|employment|employed|emp length|salary|assets|reserves|savings|debts?"
    "|(vehicle|car) age|mileage|new (or )?used|lock (days|period)|coverage|deductible"
)
_OWN = "internal|custom|proprietary|in house|own|model|assigned|judge?ment(al)?|subjective|manual"
_DISCRETION = "overrides?|exceptions?|discretion(ary)?|concessions?|waivers?|waived|discounts?|channel|referral"
_ASSESSMENT = "score(card)?|rating|assessment|recommendation|aus|pd|probability of default"
_CLASS = "tier|(sub ?)?grade|risk|(credit|price|pricing|rate) (class|band|level|category|bucket|group|sheet|plan)"

_AREA = "zip|zipcode|tract|census|county|msa|area|neighbou?rhood"
_REPEATED_UNIT = re.compile(
    r"(\w+ )?(zip|zcta|post(al)?|tract|block( group)?|county|fips|msa|neighbou?rhood|city|territory"
    rf"|borrower|customer|applicant|household){_LABEL}"
)
_NO_CREDIT_SCORE = "No control is a credit score, so a gap may be due in part to differences in credit history."
_FEWEST_CLUSTERS = 50  # with fewer, clustered errors are too small (Cameron and Miller, 2015)
_NEAR_COPY = 0.64  # of a group's variance, which is a correlation of 0.8
_FEWEST_ROWS = 30  # of a group


def _is_credit_score(name: str) -> bool:
    """Whether a name is that of a bureau's score."""
    return mentions(name, _BUREAU_SCORE) and not mentions(name, f"{_OWN}|type|version|date")


def is_lenders_choice(name: str) -> bool:
    """Whether a name is that of the lender's own view of a file, its use of discretion, or who handled the file."""
    if _is_credit_score(name):
        return False
    if _SELLER.fullmatch(words_of(name)) or mentions(name, f"{_OWN}|{_DISCRETION}|{_ASSESSMENT}"):
        return not mentions(name, "own (home|house|car|realty)|model year|(car|vehicle) model")
    return mentions(name, _CLASS) and not mentions(name, _MEASURED)  # a tier of LTV is only LTV in steps


def is_fact(name: str) -> bool:
    return mentions(name, _FACT) and not is_lenders_choice(name)


def choose_units(plan: DraftPlan, review: DraftReview, table: Table, rows: Ints) -> None:
    """Lets whoever made the loan explain a gap, and clusters by the unit whose rows are not independent."""
    sellers = _units(plan, _SELLER, table, rows)
    finest: list[Levels] = []
    for seller in sellers:
        if not any(_is_constant_within(finer, seller.codes) for finer in finest):
            finest.append(seller)
    review.explain = [seller.name for seller in finest]
    # The coarsest that has levels enough, since officers of one branch are not independent either.
    enough = [seller.name for seller in sellers if len(seller.levels) >= _FEWEST_CLUSTERS]
    review.cluster = enough[-1] if enough else None
    for unit in [*_units(plan, _REPEATED_UNIT, table, rows), *sellers]:
        if shared := [c.name for c in plan.sensitive if c.column and _is_constant_within(unit, _values(c))]:
            found = f"Rows with the same {unit.name!r} have the same {listing(shared)}"
            review.cluster = unit.name
            few = " So few clusters make intervals too narrow." if len(unit.levels) < _FEWEST_CLUSTERS else ""
            plan.caution(Doubt.SIZES, f"{found}, so errors are clustered by its {len(unit.levels):,} levels.{few}")
            break
    for column in plan.others:
        if column.name in (*(seller.name for seller in sellers), review.cluster):
            is_unit = column.name == review.cluster
            column.left_out = "errors are clustered by it" if is_unit else "it says who handled the file"
            column.cautioned = True


def _units(plan: DraftPlan, names: re.Pattern[str], table: Table, rows: Ints) -> list[Levels]:
    """The columns with such a name whose levels repeat over the rows. The one with most levels comes first."""
    units = []
    for column in plan.others:
        if names.fullmatch(words_of(column.name)) and not table.is_nested(column.name):
            unit = table.levels(column.name).take(rows)
            if _repeats(unit):
                units.append(unit)
    return sorted(units, key=lambda unit: -len(unit.levels))


def _repeats(unit: Levels) -> bool:
    return bool(2 <= len(unit.levels) <= 0.75 * unit.present.sum())


def _values(column: CandidateColumn) -> Floats | Ints:
    assert column.column is not None
    return column.column.values if isinstance(column.column, Numbers) else column.column.codes


def _is_constant_within(unit: Levels, values: Floats | Ints) -> bool:
    return bool(pd.Series(values[unit.present]).groupby(unit.codes[unit.present]).nunique().max() <= 1)


def _copied_feature(column: CandidateColumn, plan: DraftPlan) -> str | None:
    """The sensitive feature that the column all but gives. Holding it equal would hide that feature's gap."""
    for sensitive in plan.sensitive:
        for values in _memberships(sensitive):
            if np.ptp(values) > 0 and strength(column, DraftTarget(sensitive.name, values)) >= _NEAR_COPY:
                return sensitive.name
    return None


def _memberships(sensitive: CandidateColumn) -> Iterator[Floats]:
    column = sensitive.column
    if isinstance(column, Numbers) and column.present.any():
        yield np.where(column.present, column.values, column.quantities.mean())
    elif isinstance(column, Levels):
        for group, rows in sensitive.level_counts().items():
            if rows >= _FEWEST_ROWS and is_known_group(group):
                yield column.merged(sensitive.merge).indicator([group])


def choose_controls(plan: DraftPlan, review: DraftReview) -> None:
    """Holds equal the facts of the application. The lender's own choices only explain a gap."""
    for column in plan.features:
        if column.basis:
            continue
        if is_lenders_choice(column.name):
            review.explain.append(column.name)
        elif is_fact(column.name):
            _hold_equal(column, plan, review)
    names = [column.name for column in review.given]
    if names:
        plan.caution(
            Doubt.CONTROLS,
            f"The draft holds {listing(names, 20)} equal. Keep in `parity.given` only facts of the application that "
            "the lender's policy uses: any other control can hide a gap.",
        )
    else:
        plan.caution(
            Doubt.CONTROLS, "No column is named like a credit factor. List any in `parity.given`, to hold it equal."
        )
    placed = {*names, *review.explain}
    if rest := [column.name for column in plan.features if column.name not in placed and not column.basis]:
        plan.caution(
            Doubt.CONTROLS,
            f"The draft does not hold {listing(rest, len(rest))} equal. Add to `parity.given` any that is a credit "
            "factor: without it, a gap can show where there is none.",
        )
    if review.explain:
        plan.caution(
            Doubt.CONTROLS,
            f"The draft takes {listing(review.explain, 20)} for the lender's own choice, which is not held equal. "
            "The report shows how much of a gap goes with `parity.explain`.",
        )
    if not any(map(_is_credit_score, names)):
        review.caveats.append(_NO_CREDIT_SCORE)
        plan.caution(Doubt.CONTROLS, f"{_NO_CREDIT_SCORE} `report.caveats` puts that on the cover.")
    if merged := [c.name for c in review.given if any(len(levels) > 1 for levels in c.merge.values())]:
        plan.caution(
            Doubt.CONTROLS,
            f"The draft joins some levels of the controls {listing(merged)}. Under `data.merge`, part any that "
            "differ in risk.",
        )


def _hold_equal(column: CandidateColumn, plan: DraftPlan, review: DraftReview) -> None:
    """Makes a fact a control, unless that would hide a gap."""
    if mentions(column.name, _AREA):
        plan.caution(Doubt.CONTROLS, f"{column.name!r} is no control, since it describes the area, not the applicant.")
    elif copied := _copied_feature(column, plan):
        plan.caution(Doubt.CONTROLS, f"{column.name!r} is no control, since it all but gives {copied!r}.")
    else:
        review.given.append(column)
