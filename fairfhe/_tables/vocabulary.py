"""What the words in a column's name or labels say about it."""

import re
from collections.abc import Sequence

from .._stats.labels import is_non_answer
from .._types import Favourable

RACE = "race or colour"
YES = ("yes", "y", "true", "t", "1")
NO = ("no", "n", "false", "f", "0")

# The prohibited bases of the Equal Credit Opportunity Act and the Fair Housing Act.
_PROTECTED = {
    "age": "age|aged|agegroup|ageband|agegrp|agep|dob|yob|birth|birthdate|birthday|birthyear|born|elderly|senior"
    "|birthdt|bdate|dateofbirth",
    RACE: "race|racial|ethnicity|ethnic|afam|african|black|white|caucasian|asian|api|aian|hispanic|hisp"
    "|latino|islander|indian|multiracial|nonwhite|minority|colou?r|eth|ethn|ethnic(grp|group)|raceeth|racecd|hispan",
    "sex": "sex|gender|gndr|gend|sexcd|female|male|woman|women|pregnant",
    "marital status": "marital|maritalstatus|marriage|married|unmarried|single|divorced|widowed|spouse|relationship"
    "|(family|personal|civil) status|(m|mar|marr|marital|civil) ?(status|stat|sts)|marst|maritl",
    "national origin": "nationality|national origin|native|foreign|citizen|citizenship|immigrant|country of origin"
    "|natl? ?origin",
    "religion": "religion|religious",
    "familial status": "children|kids|dependants?|dependents?|familial|fam members|family size"
    "|(home|num|n)(kids|child|children|deps?)|kidsdriv",
    "disability": "disability|disabled|handicap",
    "public assistance": "public assistance|welfare",
}
# With one of these in the name, the word above describes a thing and not the applicant.
_THINGS = {
    "age": "housing|house|home|building|property|dwelling|units?|accounts?|acct|loans?|credit|lines?|trades?"
    "|tradelines?|file|car|vehicle|auto|business|company|firm|oldest|newest|debt|lien|phone|email|domain|policy|cl",
    RACE: "collar|list|listed|car|vehicle|card|goods|label|calls?|key",
    "marital status": "family (home|dwelling|house)|single (family|unit|payment|premium)|length|months|years|manager"
    "|bank|banking|tenure",
    "national origin": "currency|transactions?|exchange|app|request",
}
# What else the name of a person's age may say. Things are too many to list, so any other word raises a doubt.
_OF_A_PERSON = re.compile(
    r"aged?|(co ?)?(applicant|borrower)|customer|client|driver|insured|(policy ?)?holder|person|owner|primary"
    r"|group|grp|band|bin|bucket|range|class|cat(egory)?|code|cd|flag|years?|yrs?|application"
    r"|of|in|at|or|and|over|above|under|older"
)
_PROTECTED_LABELS = {
    "sex": [{"male", "female"}, {"m", "f"}, {"man", "woman"}],
    RACE: [{"white", "black"}, {"white", "asian"}, {"white", "black or african american"}],
    "marital status": [{"married", "single"}, {"married", "divorced"}],
}
CODED_BASES = (RACE, "sex", "marital status", "national origin", "religion", "disability")

DENIAL = "deny|denied|denial|declined?|reject|rejected|refused"
_BAD = (
    f"{DENIAL}|default|defaults|defaulted|defaulter|bad|delinquent|delinquency"
    "|dlq|dlqin|charged? ?off|written off|foreclosed|bankrupt|fraud|unpaid"
)
_GOOD = "approve|approved|approval|accept|accepted|granted|originated|good|ok|repaid|paid|creditworthy|creditability"
# These settle the direction of a column that is known to be the target. They are too common to find one by.
_GOOD_EVENT = "promoted|hired|admitted|funded|booked|eligible|qualified"
_BAD_EVENT = "claims?|late|arrears|overdue|past due|repossessed"
PRICE = "prem(iums?)?|apr|(interest|int|note) rate|rate spread|mark ?up|fees?"
RATE = "apr|(interest|int|note|contract|customer|loan) rate|^interestrate$|^(rate|interest)( pct| percent| bps?)?$"
SPREAD = "spread|mark ?up|overage|dealer (reserve|participation)"
ANY_PRICE = f"{PRICE}|{RATE}|{SPREAD}|(buy|par) rate|^price$|(loan|closing) costs?|(origination|finance) charges?"
DERIVED = "difference|diff|residual|excess|margin"
_REVERSING = "discount|waived|waiver|refund|rebate|reduction|since|until|free"
_DECISION = f"{DENIAL}|approve|approved|approval|accept|accepted|granted|originated|decision|action taken"
REPAID = "paid|repaid"
# Labels of an application that the lender never decided, or of a loan that is still being repaid on time.
_NO_OUTCOME = re.compile(
    r"((application|file|loan) )?(withdrawn|cancell?ed)( by (the )?(applicant|borrower|customer))?"
    r"|((application|file) )?(incomplete|closed for incompleteness)|(loan )?purchased( loan| by .*)?"
    r"|pending|in (review|progress)|under review|current|issued"
)
_NEUTRAL = "target|label|outcome|decision|risk performance|loan status|credit risk|risk flag"
_WHOLE_NAME = "y|target|label|outcome|class"
_WEAK_NAME = "status|result|response|risk|credit|action"
_EARLIER = "previous|prev|prior|past|history|hist|ever|on file|pre"
_NEGATION = "not|no|non|never"

ID = "id|ids|rownames|index|uuid|guid|ssn|name|unnamed|key|uli|no|number|num|ref"
LABELLING = "id|type|code|purpose|zip|zipcode|postcode|fips|tract|county|state|region|branch|msa|category"
FEW_CODES = "status|education|occupation|channel|product|segment"
_WEIGHTS = re.compile(
    r"w|wt|wgt|weights?|fnlwgt|pwgtp|perwt|[pfs]weight|(sample|sampling|survey|case|row|final|obs) ?(weights?|wt|wgt)"
)
AFTERWARDS = (
    "recoveries|recovery|(total|last|next) pymnt|total rec|out prncp|last fico|settlement|hardship|pymnt plan"
    "|(denial|decline|rejection|reject|adverse action) (reasons?|codes?)"
)
_CATCH_ALL = re.compile(r"none|other|joint|-\d+|9{2,}|8{4}")  # perhaps a group, but no baseline


def words_of(name: str) -> str:
    """A name's words. `NumberOfDependents` and `number_of.dependents2` both give "number of dependents"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))


def mentions(name: str, words: str) -> bool:
    return re.search(rf"\b({words})\b", words_of(name)) is not None


def names_weights(name: str) -> bool:
    numbered = any(map(str.isdigit, name))  # such as w1 to w80
    return not numbered and _WEIGHTS.fullmatch(words_of(name)) is not None


def protected_basis(name: str, levels: Sequence[str] = ()) -> str | None:
    for basis, words in _PROTECTED.items():
        describes_a_thing = basis in _THINGS and mentions(name, _THINGS[basis])
        if mentions(name, words) and not describes_a_thing:
            return basis
    labels = {level.casefold() for level in levels}
    known = {label for label in labels if is_known_group(label)}
    for basis, distinctive in _PROTECTED_LABELS.items():
        if basis == "sex" and known in distinctive:  # M and F among other letters are grades
            return basis
        if basis != "sex" and any(pair <= labels for pair in distinctive) and not mentions(name, "colou?r"):
            return basis
    return None


def may_be_a_things_age(name: str) -> bool:
    """Whether a name says "age" beside a word that is not known to be about a person."""
    return mentions(name, "age") and not all(map(_OF_A_PERSON.fullmatch, words_of(name).split()))


def is_known_group(level: str) -> bool:
    """Whether a level names one definite group, and so is neither a non-answer nor a catch-all."""
    label = level.casefold()
    return not is_non_answer(label) and not _CATCH_ALL.fullmatch(label)


def favourability(text: str) -> Favourable | None:
    """Whether a name or label is good ("high") or bad ("low") for the applicant."""
    status = text.rpartition(":")[2]  # as in "Does not meet the credit policy. Status:Fully Paid"
    good, bad = mentions(status, _GOOD), mentions(status, _BAD)
    if good == bad:
        return None
    return "high" if good != mentions(status, _NEGATION) else "low"


def target_direction(name: str, *, numeric: bool) -> Favourable | None:
    """Whether a target's name says that a high value, or a yes, is good ("high") or bad ("low") for the applicant."""
    good = mentions(name, f"{_GOOD}|{_GOOD_EVENT}")
    bad = mentions(name, f"{_BAD}|{_BAD_EVENT}") or (numeric and mentions(name, PRICE))
    if good == bad or mentions(name, _REVERSING):
        return None
    return "high" if good != mentions(name, _NEGATION) else "low"


def names_price(name: str) -> bool:
    """Whether a name is that of something that the borrower pays."""
    return mentions(name, ANY_PRICE) and not mentions(name, _REVERSING)


def names_decision(name: str, labels: Sequence[str] = ()) -> bool:
    """Whether a column's name or labels are those of the lender's decision on this application."""
    return not mentions(name, _EARLIER) and any(mentions(text, _DECISION) for text in (name, *labels))


def is_no_outcome(label: str) -> bool:
    """Whether a target's label says that there is no decision, or no end to the loan, to examine."""
    return _NO_OUTCOME.fullmatch(words_of(label)) is not None


def is_purchase(label: str) -> bool:
    """Whether a decision's label is that of a loan which another lender made."""
    return mentions(label, "purchased")


def target_rank(name: str) -> int:
    """A rank from 3 for a name that means the target, to 0 for one that gives no sign of it."""
    if re.fullmatch(_WHOLE_NAME, words_of(name)):
        return 3
    if mentions(name, _EARLIER):
        return 0
    if mentions(name, f"{_GOOD}|{_BAD}|{_NEUTRAL}"):
        return 2
    if re.fullmatch(_WEAK_NAME, words_of(name)):
        return 1
    return 0
