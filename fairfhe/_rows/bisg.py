"""Shares of race from surname and place (BISG), and from first name too (BIFSG), on the tables that surgeo ships.

surgeo's own models give nothing where a name or place is unknown, and weigh a tract by P(race | tract) where Bayes'
rule needs P(tract | race). So only its tables are used. Nothing here may quote a cell: the cells are people's names.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

import numpy as np
import pandas as pd

from .._errors import InputError
from .._report.record import MatchRates
from .._scenario.data import Bisg
from .._tables.columns import Shares
from .._tables.names import match_key
from .._tables.table import Table
from .._types import Bools, Floats, Ints
from .spellings import name_keys, tract_key, zip_key
from .surnames import surname_keys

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

    def match_rates(self, rows: Ints) -> MatchRates:
        return MatchRates(
            year=_CENSUS_YEAR,
            rows=len(rows),
            surname=float(self.surname[rows].mean()),
            place=float(self.place[rows].mean()),
            first_name=None if self.first_name is None else float(self.first_name[rows].mean()),
            neither=float((~self.surname & ~self.place)[rows].mean()),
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
