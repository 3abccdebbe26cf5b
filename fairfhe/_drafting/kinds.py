"""Whether a column, by its name, is a fact of the application or something that the lender chose.

Only a fact is a control. A lender can treat a group worse through any choice, so to hold one equal would hide that.
"""

import re

from .vocabulary import mentions, words_of

LABEL = "( ?(id|name|code|number|no|num|nbr|key|nmls))*"
SELLER = re.compile(
    r"(?!(has|is|num|own|same) )(\w+ )?"
    r"(dealer(ship)?|officer|broker(age)?|branch|lender|company|companies|insurer|carrier|originator"
    r"|underwriter|agent|agency|bank|banker|lei|m?lo|nmlsr?|seller|merchant|retailer|store|office|partner|vendor"
    rf"|correspondent|tpo|salesperson|rep|advis[eo]r|manager|analyst|processor|reviewer|approver|team){LABEL}"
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


def is_credit_score(name: str) -> bool:
    """Whether a name is that of a bureau's score."""
    return mentions(name, _BUREAU_SCORE) and not mentions(name, f"{_OWN}|type|version|date")


def is_lenders_choice(name: str) -> bool:
    """Whether a name is that of the lender's own view of a file, its use of discretion, or who handled the file."""
    if is_credit_score(name):
        return False
    if SELLER.fullmatch(words_of(name)) or mentions(name, f"{_OWN}|{_DISCRETION}|{_ASSESSMENT}"):
        return not mentions(name, "own (home|house|car|realty)|model year|(car|vehicle) model")
    return mentions(name, _CLASS) and not mentions(name, _MEASURED)  # a tier of LTV is only LTV in steps


def is_fact(name: str) -> bool:
    return mentions(name, _FACT) and not is_lenders_choice(name)
