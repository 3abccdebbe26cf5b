"""Labels that stand beside known races, ethnicities or sexes, and that nothing shows to be a group of people.

The ways to say that no answer was given have no end, and the names of these groups do. So the groups are listed.
"""

import re
from collections.abc import Collection

from .._evidence.comp.membership import Membership
from .._scenario.settings import Scenario
from .._stats.labels import CROSSING, is_non_answer
from .._tables.names import match_key, setting_for

# One of these shows that a column holds races, ethnicities or sexes.
_TELLING = re.compile(
    "(non|nh)?(whites?|blacks?|asians?|hispanics?)|caucasian|latin[oax]|(fe)?males?|(wo)?m[ae]n|africanamerican"
)
# The federal categories, with HMDA's subcategories.
_OTHER_GROUPS = re.compile(
    "african|amer(ican)?|indian|alaskan?|eskimo|native|indigenous|hawaiian|pac(ific)?|islander|a?api|aian|nho?pi"
    "|chinese|filipino|japanese|korean|vietnamese|guamanian|chamorro|samoan|mexican|puerto|rican|cuban|hisp"
    "|middle|eastern|mena|(non)?minority|others?|joint|both|more|multi(ple|racial)?|mixed|biracial|(non)?binary"
)
_JOINING = re.compile("or|and|of|not|non|nh|two|than|one|some|north|alone|only|races?|origin|ethnicity|selected")
_INITIALS = [({"m", "f"}, {"m", "f"}), ({"w", "b"}, {"w", "b", "h", "a"})]  # those that tell, and all that are known
_MOST_INITIALS = 8  # more letters than this are grades, or an alphabet


def unrecognised(membership: Membership, scenario: Scenario) -> frozenset[str]:
    """The feature's groups that are neither known, nor non-answers, nor named in the scenario."""
    feature, labels = membership.feature, membership.names
    parts = setting_for(feature, scenario.data.crossed)
    if not parts:
        return frozenset(() if membership.probabilistic else _among(labels, feature, scenario))
    named = _named(feature, scenario)
    pieces = {label: label.split(CROSSING) for label in labels if label.count(CROSSING) == len(parts) - 1}
    strange = [_among({each[n] for each in pieces.values()}, part, scenario) for n, part in enumerate(parts)]
    return frozenset(
        label
        for label, each in pieces.items()
        if match_key(label) not in named
        and not is_non_answer(label)
        and any(piece in others for piece, others in zip(each, strange, strict=True))
    )


def _among(labels: Collection[str], column: str, scenario: Scenario) -> set[str]:
    """A column with no known label, and no list in data.groups, may hold anything, so none of its labels stands out."""
    data = scenario.data
    if match_key(column) in map(match_key, [*data.bins, *data.shares, *data.bisg, *scenario.parity.cuts]):
        return set()
    initials = _known_initials(set(map(match_key, labels)))
    is_told = any(_is_known(label) and any(map(_TELLING.fullmatch, _words(label))) for label in labels)
    listed = setting_for(column, data.groups)
    if not (is_told or initials or listed):
        return set()
    known = initials | _named(column, scenario)
    return {label for label in labels if not (match_key(label) in known or _is_known(label) or is_non_answer(label))}


def _named(column: str, scenario: Scenario) -> set[str]:
    data, reference = scenario.data, setting_for(column, scenario.parity.reference)
    named = [*(setting_for(column, data.groups) or ()), *(setting_for(column, data.merge) or ())]
    return set(map(match_key, [*named, *([] if reference is None else [reference])]))


def _known_initials(keys: set[str]) -> set[str]:
    if len(keys) > _MOST_INITIALS:
        return set()
    return {initial for telling, known in _INITIALS if telling <= keys for initial in known}


def _is_known(label: str) -> bool:
    """Whether it names groups and nothing else. A code before the name, as in "5 - White", makes no difference."""
    words = [word for word in _words(label) if not _JOINING.fullmatch(word)]
    return bool(words) and all(_TELLING.fullmatch(word) or _OTHER_GROUPS.fullmatch(word) for word in words)


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold())
