"""A correction's file: points for the bins of some features, which are added to the production score."""

from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from scipy.special import expit, logit

from .._errors import InputError
from .._tables.columns import Column, Levels, Numbers
from .._tables.names import match_key
from .._tables.table import Table
from .._types import Floats, Ints
from .encoding import Encoding
from .model import SavedModel

_LEAST_CHANCE = 1e-12  # a probability of 0 or 1 has no log-odds


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class Bins(_Record):
    """The bins of one feature: its levels, or else the ranges between bounds. A bound belongs to the bin above it."""

    levels: tuple[str, ...] = ()
    bounds: tuple[float, ...] = ()

    @property
    def names(self) -> list[str]:
        if self.levels:
            return list(self.levels)
        return [f"{low:g} to under {high:g}" for low, high in pairwise([-np.inf, *self.bounds, np.inf])]

    def of(self, column: Column) -> Ints:
        """Each row's bin, or −1 if it has none."""
        if isinstance(column, Levels):
            place = {match_key(level): number for number, level in enumerate(self.levels)}
            return np.array([*(place.get(match_key(level), -1) for level in column.levels), -1])[column.codes]
        return np.where(np.isnan(column.values), -1, np.searchsorted(self.bounds, column.values, side="right"))


class Points(Bins):
    """The bins of one feature, and the points of each."""

    points: tuple[float, ...]

    @model_validator(mode="after")
    def _consistent(self) -> "Points":
        if len(self.points) != len(self.names) or list(self.bounds) != sorted(self.bounds):
            raise ValueError("the points do not match the bins")
        return self


class Correction(_Record):
    """The production score's column, the points that are added to it, and how the features are read."""

    format: Literal["correction 1"]
    score: str
    log_odds: bool  # whether the score is a probability, whose log-odds take the points
    favourable: Literal["high", "low"]
    cut_off: float  # of the corrected score, which keeps the review's approval rate
    missing: list[str]
    codes: dict[str, list[str]]
    bins: dict[str, list[float]]
    dates: list[str]
    date_formats: dict[str, str]
    merge: dict[str, dict[str, list[str]]]
    columns: dict[str, Points]

    def apply(self, table: Table) -> pd.DataFrame:
        """Each row's corrected score, its decision, its points, and the columns in which it is in no bin."""
        encoding = Encoding(
            self.missing, False, self.codes, self.bins, self.dates, self.merge, date_formats=self.date_formats
        )
        production = encoding.read_strictly(table, self.score, categorical=False)
        assert isinstance(production, Numbers)
        if self.log_odds and not is_probability(production.quantities):
            raise InputError(
                f"{table.origin}: the correction is for a probability, and column {self.score!r} is not within 0 to 1."
            )
        points, outside = np.zeros(table.rows), pd.Series("", range(table.rows))
        for name, feature in self.columns.items():
            bins = feature.of(encoding.read(table, name, categorical=bool(feature.levels)))
            points += np.array([*feature.points, 0.0])[bins]
            outside[bins < 0] += f"{name}; "
        score = corrected(production.values, points, self.log_odds)
        approved = np.where(np.isnan(score), np.nan, (score >= self.cut_off) == (self.favourable == "high"))
        no_points = outside.str.removesuffix("; ")
        return pd.DataFrame({"score": score, "approved": approved, "points": points, "no_points": no_points})


def is_probability(score: Floats) -> bool:
    return bool(np.all((score >= 0) & (score <= 1)))


def additive(score: Floats, log_odds: bool) -> Floats:
    """The score on the scale of the points."""
    return np.asarray(logit(score.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))) if log_odds else score


def corrected(score: Floats, points: Floats, log_odds: bool) -> Floats:
    total = additive(score, log_odds) + points
    return np.asarray(expit(total)) if log_odds else total


def load_saved(path: Path) -> SavedModel | Correction:
    """The model or the correction in a file."""
    try:
        return SavedModel.load(path)
    except InputError as error:
        if not isinstance(error.__cause__, ValidationError):
            raise
    try:
        return Correction.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise InputError(f"{path} is not a model.json of format 1 or 2, nor a correction.") from error
