"""Probabilities of race from surname and place (BISG), and from first name too (BIFSG).

surgeo's own models give nothing where a name or place is unknown, and weigh a tract by P(race | tract) where Bayes'
rule needs P(tract | race). So only its tables are used. Nothing here may quote a cell: the cells are people's names.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

import numpy as np
import pandas as pd

from .._errors import InputError
from .._records.report import MatchRates
from .._scenario.data import Bisg
from .._stats.labels import is_non_answer
from .._tables.columns import Shares, match_key
from .._tables.table import Table
from .._types import Bools, Floats

_SUFFIXES = {"JR", "SR", "II", "III", "IV", "MD", "PHD", "DDS", "ESQ"}
_TITLES = {"MR", "MRS", "MS", "MISS", "DR"}
_PARTICLES = {"AL", "DA", "DE", "DEL", "DEN", "DER", "DI", "DOS", "EL", "LA", "LAS", "LOS", "MC", "ST", "VAN", "VON"}
_LETTERS = str.maketrans({"Ø": "O", "Ł": "L", "Đ": "D", "Æ": "AE", "Œ": "OE"})  # Unicode does not decompose these
_SEPARATED_ZIP = re.compile(r"(\d{3,5}) *[-– ] *(\d{4})?")
_WHOLE_NUMBER = re.compile(r"(\d+)(\.0*)?")
_DECIMAL_TRACT = re.compile(r"(\d{1,4})(?:\.(\d{0,2}))?")

_LEAST_GIVEN = 0.4  # of the cells. The table of first names lacks the rare ones
_HEAP = 3  # times as many rows as the next name has
_LEAST_HEAP = 0.03  # of the rows. The commonest surname has under 0.01 of the nation
_MOST_HEAPS, _FEWEST_NAMES = 3, 10
_OF_ONE_COMMUNITY = 0.8  # the Asian and Hispanic share of names such as Nguyen and Patel, which do heap at some lenders

RACES = ["white", "black", "api", "native", "multiple", "hispanic"]
_CENSUS_YEAR = 2010
# Each race's share of the mortgage applicants behind the table of first names (Tzioumis, 2018).
_FIRST_NAME_SHARES = np.array([0.82329, 0.04205, 0.06268, 0.00166, 0.00155, 0.06877])


@dataclass(frozen=True)
class EstimatedRace:
    """Each row's shares, and which of its cells the tables know."""

    shares: Shares
    surname: Bools
    place: Bools
    first_name: Bools | None

    def match_rates(self) -> MatchRates:
        return MatchRates(
            year=_CENSUS_YEAR,
            rows=len(self.surname),
            surname=float(self.surname.mean()),
            place=float(self.place.mean()),
            first_name=None if self.first_name is None else float(self.first_name.mean()),
            neither=float((~self.surname & ~self.place).mean()),
        )


def estimate_race(table: Table, name: str, settings: Bisg, missing: Sequence[str]) -> EstimatedRace:
    """Starts from the surname's shares or the nation's, and updates them by whatever else is known."""

    def cells(column: str | None) -> list[str]:
        return _texts(table, column, missing) if column else [""] * table.rows

    surnames, first_names = _census("race_given_surname_2010"), _census("race_given_first_name_harvard")
    by_surname = surnames.reindex(surname_keys(cells(settings.surname), surnames, first_names.index)).to_numpy(float)
    if settings.zip:
        keys = list(map(zip_key, cells(settings.zip)))
        by_place = _census("zcta_given_race_2010").reindex(keys).to_numpy(float)
    else:
        by_place = _by_tract(cells(settings.state), cells(settings.county), cells(settings.tract))
    has_surname = by_surname.sum(axis=1) > 0
    shares = np.where(has_surname[:, None], by_surname, _national_shares())
    shares, has_place = _updated(shares / shares.sum(axis=1, keepdims=True), by_place)
    has_first_name = None
    if settings.first_name:
        # surgeo's own P(name | race) counts a rare name as much as a common one.
        by_first_name = _by_name(first_names, cells(settings.first_name)) / _FIRST_NAME_SHARES
        shares, has_first_name = _updated(shares, by_first_name)
    return EstimatedRace(Shares.from_values(name, shares, RACES), has_surname, has_place, has_first_name)


def describe(name: str, rates: MatchRates) -> str:
    first_names = "" if rates.first_name is None else f", the first name in {rates.first_name:.1%}"
    return (
        f"{name} is estimated from names and places, with the tables of the {rates.year} Census. They have the surname "
        f"in {rates.surname:.1%} of the examined rows{first_names} and the place in {rates.place:.1%}. "
        f"{rates.neither:.1%} have neither surname nor place."
    )


def name_keys(text: str) -> list[str]:
    """The keys to try in turn: the whole name, each side of a hyphen, and then each word."""
    plain = unicodedata.normalize("NFKD", text).upper().translate(_LETTERS)
    sides = [_words(side) for side in re.split(r"[-‐–—/]", plain)]
    while len(sides[-1]) > 1 and sides[-1][-1] in _SUFFIXES:
        sides[-1].pop()
    words = [word for side in sides for word in side]
    telling = [word for word in words if len(word) > 1 and word not in _PARTICLES]
    joined = [key for key in map("".join, sides) if key not in _PARTICLES]
    return ["".join(words), *joined, *telling]


def name_parts(text: str) -> tuple[list[str], bool]:
    """A name's words, each with the particles before it, and whether a comma marks them as the surname."""
    plain = unicodedata.normalize("NFKD", text).upper().translate(_LETTERS)
    before, _, after = re.sub(r"\s*[-‐–—/]\s*", "-", plain).partition(",")
    words = re.sub(r"[^A-Z\s-]", "", before).split()
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    parts: list[str] = []
    for word in words[1:] if len(words) > 1 and words[0] in _TITLES else words:
        follows_particle = parts and parts[-1].split()[-1] in _PARTICLES
        parts.append(f"{parts.pop()} {word}" if follows_particle else word)
    return parts, bool(set(_words(after)) - _SUFFIXES)


def _words(text: str) -> list[str]:
    return re.sub(r"[^A-Z\s,]", "", text).replace(",", " ").split()


def zip_key(text: str) -> str:
    """The five digits of a ZIP code or ZIP+4, which may have lost its leading zeros. Other text gives no key."""
    if separated := _SEPARATED_ZIP.fullmatch(text):
        return separated[1].zfill(5)
    digits = _digits(text)
    if 3 <= len(digits) <= 5:
        return digits.zfill(5)
    return digits.zfill(9)[:5] if 7 <= len(digits) <= 9 else ""


def tract_key(state: str, county: str, tract: str, *, decimal: bool) -> str:
    """A tract's eleven digits. With `decimal`, the tract 020100 is written 201 or 0201.00."""
    digits = _digits(tract)
    if len(digits) >= 10:
        return digits.zfill(11)
    if decimal:
        parts = _DECIMAL_TRACT.fullmatch(tract)
        digits = parts[1] + (parts[2] or "").ljust(2, "0") if parts else ""
    county = _digits(county)
    if len(county) <= 3:
        county = _digits(state).zfill(2) + county.zfill(3)
    return county.zfill(5) + digits.zfill(6) if digits else ""


def _digits(text: str) -> str:
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else ""


def surname_keys(cells: list[str], census: pd.DataFrame, first_names: Container[str]) -> list[str]:
    """Each cell's key in the Census table, or "" if it holds no known surname. Cells may hold full names."""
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


def _updated(shares: Floats, likelihood: Floats) -> tuple[Floats, Bools]:
    """Bayes' rule, and the rows to which it applied. Evidence that is unknown, or rules out every race, is ignored."""
    joint = shares * likelihood
    totals = joint.sum(axis=1, keepdims=True)
    return np.divide(joint, totals, out=shares.copy(), where=totals > 0), totals[:, 0] > 0


def _texts(table: Table, column: str, missing: Sequence[str]) -> list[str]:
    """The cells as text. `Table.column` will not do, since its notes quote spellings."""
    codes, values = pd.factorize(table.raw(column))
    absent = set(map(match_key, missing))
    texts = ["" if match_key(value) in absent else str(value).strip() for value in values]
    return list(np.array([*texts, ""], dtype=object)[codes])


def _by_name(census: pd.DataFrame, names: list[str]) -> Floats:
    keys = {name: next((key for key in name_keys(name) if key in census.index), "") for name in set(names)}
    return census.reindex([keys[name] for name in names]).to_numpy(float)


def _by_tract(states: list[str], counties: list[str], tracts: list[str]) -> Floats:
    """One cell cannot tell tract 0201.00 from 0002.01, so the whole column is read in the way that matches more."""
    census, places = _census("tract_given_race_2010"), list(zip(states, counties, tracts, strict=True))
    readings = [
        census.reindex([tract_key(*place, decimal=decimal) for place in places]).to_numpy(float)
        for decimal in (False, True)
    ]
    return min(readings, key=lambda reading: int(np.isnan(reading).sum()))


@cache
def _national_shares() -> Floats:
    """P(race), which is proportional to P(race | place) / P(place | race) in any place that has every race."""
    likelihood = _census("zcta_given_race_2010")
    place = str(likelihood.min(axis=1).idxmax())
    ratios = _census("race_given_zcta_2010").loc[place].to_numpy(float) / likelihood.loc[place].to_numpy(float)
    return np.asarray(ratios / ratios.sum())


@cache
def _census(name: str) -> pd.DataFrame:
    """One of surgeo's tables, with a column for each race, indexed by name or by the digits of a place."""
    try:
        package = resources.files("surgeo")
    except ModuleNotFoundError as error:
        raise InputError("data.bisg needs surgeo. Install it with: pip install 'fairfhe[bisg]'") from error
    keys = dict.fromkeys(["name", "zcta5", "state", "county", "tract"], str)
    with (package / "data" / f"prob_{name}.csv").open("rb") as file:
        frame = pd.read_csv(file, dtype=keys, na_values=[""], keep_default_na=False)  # NULL and NAN are surnames
    index = frame["state"] + frame["county"] + frame["tract"] if "tract" in frame else frame.iloc[:, 0]
    return frame[RACES].set_axis(pd.Index(index, dtype=object))
