"""`fairfhe init`: a commented scenario, guessed from a table."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .._errors import CONTROLS, InputError, listing
from . import numerals
from .columns import Levels
from .names import match_key
from .table import NOT_A_NUMBER, Table

# The prohibited bases of the Equal Credit Opportunity Act and the Fair Housing Act, by the words in a name.
_PROTECTED = {
    "age": "age|dob|birth|birthdate|born",
    "race or colour": "race|ethnicity|ethnic|afam|black|hispanic|minority|colou?r",
    "sex": "sex|gender|female|male",
    "marital status": "marital|married|single|spouse|relationship",
    "national origin": "nationality|national|native|foreign|citizenship",
    "religion": "religion",
    "familial status": "children|dependants|dependents|familial",
    "disability": "disability|disabled|handicap",
    "public assistance": "assistance|welfare",
}
_TARGET = "y|target|label|outcome|approved?|approval|deny|denied|default(ed)?|class|credit"
_ADVERSE = "deny|denied|default|defaulted|bad"
_POSITIVE = ("yes", "true", "1", "approved", "good", "y")
_ID = "id|rownames|index|uuid|ssn|name|unnamed"
_CODE = "type|code|purpose|status|zip|zipcode|postcode|race|sex|gender|ethnicity"
_MISSING_WORDS = {"?", "-", ".", "exempt", "unknown", "none", "missing", "not available"}
_SENTINEL = re.compile(r"-?(9{3,}|8{4,}|7{4,}|1111)")
_MOST_LEVELS = 100


@dataclass
class _Guess:
    name: str
    summary: str
    levels: Sequence[str]
    basis: str | None
    unusable: str | None = None
    categorical: bool = False
    missing: list[str] = field(default_factory=list)


def _mentions(name: str, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return any(re.fullmatch(words, word) for word in re.findall(r"[a-z]+", spaced))


def _guess(table: Table, name: str) -> _Guess:
    if table.is_nested(name):
        return _Guess(name, "", levels=[], basis=None, unusable="it holds lists or records")
    column = table.column(name, categorical=True)
    assert isinstance(column, Levels)
    levels, counts = list(column.levels), np.bincount(column.codes[column.present], minlength=len(column.levels))
    numeric = ~(np.isnan(numerals.styled(levels, ".")) & np.isnan(numerals.styled(levels, ",")))
    words = [level for level, number in zip(levels, numeric, strict=True) if not number]
    gaps = [word for word in words if word.casefold() not in NOT_A_NUMBER]
    sentinels = [level for level in levels if _SENTINEL.fullmatch(level)]
    whole = all(level.isdigit() for level in levels)
    guess = _Guess(name, "", levels, next((b for b, hints in _PROTECTED.items() if _mentions(name, hints)), None))
    if len(gaps) <= 3 and numeric.sum() > len(gaps) and counts[numeric].sum() > counts.sum() / 10:
        guess.missing, guess.summary = gaps, f"numbers, {numeric.sum():,} distinct"
        padded = any(re.fullmatch(r"0\d+", level) for level in levels)
        guess.categorical = whole and (padded or (_mentions(name, _CODE) and len(levels) <= _MOST_LEVELS))
        if suspects := [level for level in sentinels if counts[levels.index(level)] > max(2, 3 * np.median(counts))]:
            guess.summary += f"; {listing(suspects)} may be a code for missing"
    else:
        guess.categorical = bool(numeric.any())
        guess.missing = [word for word in words if word == "?"] + sentinels
    if guess.categorical or not guess.summary:
        guess.summary = f"{len(levels):,} levels: {listing(levels, 4)}"
        if maybe := [word for word in words if word.casefold() in _MISSING_WORDS and word not in guess.missing]:
            guess.summary += f"; {listing(maybe)} may mean missing"
        if len(levels) > _MOST_LEVELS:
            guess.unusable = "it has too many levels"
    if absent := int((~column.present).sum()):
        guess.summary += f"; {absent:,} empty"
    counter = whole and len(levels) == table.rows and np.ptp(numerals.plain(levels)) < table.rows
    if counter or (_mentions(name, _ID) and len(levels) > table.rows / 2):
        guess.unusable = "it looks like an id"
    if len(levels) < 2:
        guess.unusable = "it is constant"
    return guess


def _quoted(text: str) -> str:
    return CONTROLS.sub(_toml_escape, json.dumps(text, ensure_ascii=False))


def _toml_escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_quoted, dict.fromkeys(texts)))}]"


def draft(table: Table, path: str, target: str | None, sensitive: Sequence[str]) -> str:
    for name in (*sensitive, *filter(None, [target])):
        table.raw(name)  # refuses a column that is absent, or that holds lists
    guesses = [_guess(table, name) for name in table.names]
    usable = [guess for guess in guesses if not guess.unusable]
    if len(usable) < 3:
        raise InputError(
            f"{table.origin} needs a target, a sensitive column and a feature; it has {listing(table.names)}. "
            "If the modelling team holds the rest, write a scenario with [split]."
        )
    if target:
        outcome = next(guess for guess in guesses if match_key(guess.name) == match_key(target))
    else:
        outcome = max(reversed(usable), key=lambda g: (len(g.levels) == 2, _mentions(g.name, _TARGET), not g.basis))
    wanted = set(map(match_key, sensitive))
    others = [guess for guess in guesses if guess is not outcome]
    protected = [g for g in others if (match_key(g.name) in wanted if wanted else g.basis and not g.unusable)]
    protected_names = {guess.name for guess in protected}
    used = [g for g in others if g.name in protected_names or not (g.unusable or g.basis)]
    used_names = {guess.name for guess in used}
    binary = len(outcome.levels) == 2
    positive = next((level for level in outcome.levels if level.casefold() in _POSITIVE), outcome.levels[-1])

    def entry(guess: _Guess) -> str:
        reason = guess.unusable or (guess.basis and f"{guess.basis} is protected under US lending law")
        left_out = guess.name not in used_names
        remark = "; ".join(filter(None, [reason and ("left out: " * left_out + reason), guess.summary]))
        return f"  {'# ' * left_out}{_quoted(guess.name)},  # {remark}"

    lines = [
        f"# A draft for {table.rows:,} rows. Every line is a guess: read it, then try `fairfhe run FILE --dry-run`.",
        "",
        "[data]",
        f"path = {_quoted(path)}",
        '# test_path = "holdout.csv"',
        f"target = {_quoted(outcome.name)}  # {outcome.summary}",
        *[f"positive = {_quoted(positive)}  # the label that counts as 1"] * binary,
        "sensitive = [" + "  # no name suggests one: list yours here" * (not protected),
        *map(entry, protected),
        "]",
        "features = [",
        *(entry(guess) for guess in others if guess.name not in protected_names),
        "]",
        f"categorical = {_list([g.name for g in used if g.categorical])}  # numbers that are codes",
        f"missing = {_list([m for g in (outcome, *used) for m in g.missing])}  # in any column; such rows are dropped",
        "",
        "[model]",
        'kind = "linear"' + '  # or "logistic"' * binary,
        *["# ridge = 1.0  # logistic: needed when a rare level has only one outcome"] * binary,
        "",
        "[audit]",
        "alpha = 0.05",
        'correction = "none"  # or "bonferroni", "holm", "fdr"',
        "",
        "[parity]",
        f'favourable = "{"low" if _mentions(outcome.name, _ADVERSE) else "high"}"  # what is good for the applicant',
    ]
    return "\n".join(lines) + "\n"
