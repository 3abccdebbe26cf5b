"""The surname in each cell of a column, which may hold full names, and text in the place of a name."""

from collections import Counter
from collections.abc import Container, Mapping

import pandas as pd

from .._stats.labels import is_non_answer
from .spellings import name_keys, name_parts

_LEAST_GIVEN = 0.4  # of the cells. The table of first names lacks the rare ones
_HEAP = 3  # times as many rows as the next name has
_LEAST_HEAP = 0.03  # of the rows. The commonest surname has under 0.01 of the nation
_MOST_HEAPS, _FEWEST_NAMES = 3, 10
_OF_ONE_COMMUNITY = 0.8  # the Asian and Hispanic share of names such as Nguyen and Patel, which do heap at some lenders


def surname_keys(cells: list[str], census: pd.DataFrame, first_names: Container[str]) -> list[str]:
    """Each cell's key in the Census table, or "" if it holds no surname that is known."""
    rows = Counter(cells)
    parts = {cell: name_parts(cell) for cell in rows if not _is_placeholder(cell)}
    place = _place_of_surname(
        {cell: each for cell, (each, is_marked) in parts.items() if not is_marked}, rows, first_names
    )
    keys = {}
    for cell, (each, is_marked) in parts.items():
        tried = name_keys(" ".join(each) if is_marked or place is None or not each else each[place])
        if place is None and len(each) > 1 and not all(_is_name(part, census, first_names) for part in each):
            tried = tried[:1]  # one word of "No Name" or "Acme Holdings" is no evidence
        keys[cell] = next((key for key in tried if key in census.index), "")
    found = [keys.get(cell, "") for cell in cells]
    heaps = {key for key in _heaps(found) if census[["api", "hispanic"]].loc[key].sum() < _OF_ONE_COMMUNITY}
    return ["" if key in heaps else key for key in found]


def _is_placeholder(cell: str) -> bool:
    """Null and Nan are surnames, but no program writes an empty value so."""
    return cell not in ("Null", "Nan") and is_non_answer(cell)


def _is_name(part: str, census: pd.DataFrame, first_names: Container[str]) -> bool:
    return any(len(key) == 1 or key in census.index or key in first_names for key in name_keys(part))


def _place_of_surname(parts: Mapping[str, list[str]], rows: Counter[str], first_names: Container[str]) -> int | None:
    """−1 if the cells of several words tend to start with a first name, 0 if they end with one, and else None.

    Many first names are surnames too, so one cell cannot tell "David Garcia" from a double surname.
    """
    several = {cell: each for cell, each in parts.items() if len(each) > 1}
    starts, ends = (
        sum(rows[cell] for cell, each in several.items() if len(each[side]) == 1 or each[side] in first_names)
        for side in (0, -1)
    )
    if max(starts, ends) <= _LEAST_GIVEN * sum(rows[cell] for cell in several):
        return None
    return 0 if ends > starts else -1


def _heaps(keys: list[str]) -> list[str]:
    """The few names that far more rows have than any other. They stand in for names, as "Blank" and "Test" do."""
    common = Counter(filter(None, keys)).most_common(_FEWEST_NAMES)
    if len(common) < _FEWEST_NAMES:
        return []
    for count in range(_MOST_HEAPS, 0, -1):
        if common[count - 1][1] > max(_HEAP * common[count][1], _LEAST_HEAP * len(keys)):
            return [key for key, _ in common[:count]]
    return []
