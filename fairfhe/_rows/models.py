"""The files of models and corrections, in the table's units, and their scores and adverse reasons for new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator
from scipy.special import expit, logit

from .._errors import InputError
from .._notes import Code, Note
from .._scenario.settings import Scenario
from .._tables.columns import Column, Levels, match_key, setting_for
from .._tables.table import Table
from .._types import Floats, Ints, Kind
from ..wald import Fit
from .encoding import Encoding
from .sample import DesignMatrix, require_known_levels, without_new_levels
from .terms import Design, Term, values_of, with_stand_in

_LEAST_CHANCE = 1e-12  # a probability of 0 or 1 has no log-odds


def _midpoint(target_coding: str) -> float:
    return 0.0 if target_coding == "-1/+1" else 0.5


def _lies_between_labels(cut_off: float, target_coding: str) -> bool:
    return (-1 if target_coding == "-1/+1" else 0) < cut_off < 1


def model_cut_off(scenario: Scenario, design: Design) -> float | None:
    """The score that divides a fitted model's approvals from its denials, in every figure and in model.json."""
    chosen, coding = scenario.parity.cut_off, scenario.model.target_coding
    if not design.binary:
        return chosen
    return chosen if chosen is not None and _lies_between_labels(chosen, coding) else _midpoint(coding)


def check_cut_off(scenario: Scenario, design: DesignMatrix) -> None:
    """A cut-off in other units than the score's would approve everyone, and so show no disparity."""
    chosen, coding, target = scenario.parity.cut_off, scenario.model.target_coding, design.sample.target
    if chosen is None:
        return
    if _lies_between_labels(chosen, coding) if design.binary else target.min() <= chosen <= target.max():
        return
    if not scenario.further_scores:
        scale = f"between its labels, coded {coding}" if design.binary else "in the target's range"
        raise InputError(f"parity.cut_off is {chosen:g}, and the model's scores lie {scale}.")
    design.notes.append(Note(code=Code.CUT_OFF_OF_SCORES))


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ModelTerm(_Record):
    column: str | None
    levels: tuple[str, ...] | None
    mean: float  # over the training rows
    fill: float | None = None  # a number's value in a row that has a code instead


class SavedModel(_Record):
    """model.json: an accepted model, with the encoding of its columns."""

    format: Literal[1, 2] = 2  # a file of format 1 lacks some settings, which then have their defaults
    kind: Kind
    encrypted: bool
    target: str
    positive: str | list[str] | None
    target_coding: Literal["0/1", "-1/+1"] | None  # None for a numeric target
    cut_off: float | None = None  # None for the midpoint of the coding
    missing: list[str]
    favourable: Literal["high", "low"] = "high"
    merge: dict[str, dict[str, list[str]]] = {}
    on_missing: Literal["drop", "level"] = "drop"
    codes: dict[str, list[str]] = {}
    bins: dict[str, list[float]] = {}
    dates: list[str] = []
    date_formats: dict[str, str] = {}
    seen_codes: dict[str, tuple[str, ...]] = {}  # of each number, in the training rows
    rare: dict[str, str | float] = {}  # what any other level or code counts as, in a column that had rare ones
    columns: dict[str, tuple[str, ...] | None]  # every level seen in training; None for numbers
    terms: dict[str, ModelTerm]
    coef: dict[str, float]

    @model_validator(mode="after")
    def _consistent(self) -> "SavedModel":
        read = {term.column for term in self.terms.values()} - {None}
        if self.coef.keys() != self.terms.keys() or read != self.columns.keys() or not read:
            raise ValueError("terms, coefficients and columns do not match")
        return self

    @classmethod
    def of(cls, design: Design, columns: Sequence[int], fit: Fit, scenario: Scenario) -> "SavedModel":
        data, encoding, terms = scenario.data, Encoding.of(scenario.data), {}
        for j in columns:
            term, mean = design.terms[j], float(f"{design.means[j]:.8g}")
            terms[term.name] = ModelTerm(column=term.column, levels=term.levels, mean=mean, fill=term.fill)
        used = {term.column: design.levels[term.column] for term in terms.values() if term.column is not None}
        cut_off = model_cut_off(scenario, design)
        usual = not design.binary or cut_off == _midpoint(scenario.model.target_coding)
        return cls(
            cut_off=None if usual else cut_off,
            kind=scenario.model.kind,
            encrypted=scenario.crypto.backend != "clear",
            target=data.target,
            positive=data.positive,
            target_coding=scenario.model.target_coding if design.binary else None,
            missing=data.missing,
            favourable=scenario.parity.favourable,
            merge={name: groups for name in used if (groups := setting_for(name, data.merge))},
            on_missing=data.on_missing,
            codes={name: codes for name in used if (codes := setting_for(name, data.codes))},
            bins={name: bounds for name in used if (bounds := setting_for(name, data.bins))},
            dates=[name for name in used if encoding.is_date(name)],
            date_formats={name: form for name, form in design.date_formats.items() if name in used},
            seen_codes={name: design.codes[name] for name in used if design.codes.get(name)},
            rare={name: stand_in for name, stand_in in design.rare.items() if name in used},
            columns=used,
            terms=terms,
            coef=dict(zip(fit.terms, fit.coef.tolist(), strict=True)),
        )

    def with_cut_off(self, cut_off: float | None) -> "SavedModel":
        """This model with the cut-off for an approval rate, which is known only once the rows are scored."""
        if self.target_coding is None or cut_off == self.divides_at:
            return self
        return self.model_copy(update={"cut_off": cut_off})

    @property
    def divides_at(self) -> float | None:
        """The score from which the positive label is predicted. A numeric target has none."""
        if self.target_coding is None:
            return None
        return _midpoint(self.target_coding) if self.cut_off is None else self.cut_off

    def values(self, name: str, columns: Mapping[str, Column], rows: int) -> Floats:
        term = self.terms[name]
        return values_of(Term(name, term.column, term.levels, term.fill), columns, rows)

    def score(self, columns: Mapping[str, Column], rows: int) -> Floats:
        """The prediction: for a logistic model, the probability of the positive label."""
        linear = sum((coef * self.values(name, columns, rows) for name, coef in self.coef.items()), np.zeros(rows))
        return expit(linear) if self.kind == "logistic" else linear


class _CorrectionRecord(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class Bins(_CorrectionRecord):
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


class Correction(_CorrectionRecord):
    """A correction's file: points for the bins of some features, which are added to the production score."""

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
        encoding = _encoding(self, missing_as_level=False)
        production = encoding.read_numbers(table, self.score)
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


def _encoding(saved: SavedModel | Correction, *, missing_as_level: bool) -> Encoding:
    encoding = Encoding(saved.missing, missing_as_level, saved.codes, saved.bins, saved.dates, saved.merge)
    return replace(encoding, date_formats=saved.date_formats)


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
        return TypeAdapter(SavedModel | Correction).validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not a model.json of format 1 or 2.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a model.json of format 1 or 2, nor a correction.") from error


def score_table(model: SavedModel, table: Table, reasons: int, *, skip_unknown: bool = False) -> pd.DataFrame:
    """Each row's score and adverse reasons.

    With `skip_unknown`, a level that training never saw counts as a missing value. Else it is refused.
    """
    columns = _columns(model, table, skip_unknown)
    names = np.array(list(columns), dtype=object)
    present = np.column_stack([column.present for column in columns.values()])
    complete = present.all(axis=1)
    score = np.where(complete, model.score(columns, table.rows), np.nan)
    prediction = score if model.divides_at is None else np.where(complete, score >= model.divides_at, np.nan)
    result = pd.DataFrame({"score": score, "prediction": prediction})
    harm = np.zeros(present.shape)
    for name, term in model.terms.items():
        if term.column is not None:
            effect = model.coef[name] * (model.values(name, columns, table.rows) - term.mean)
            harm[:, list(columns).index(term.column)] += -effect if model.favourable == "high" else effect
    for rank, worst in enumerate(np.argsort(-harm, axis=1, kind="stable").T[:reasons], 1):
        result[f"reason_{rank}"] = np.where(complete & (harm[np.arange(table.rows), worst] > 0), names[worst], "")
    result["missing"] = np.where(complete, "", names[present.argmin(axis=1)])
    return result


def _columns(model: SavedModel, table: Table, skip_unknown: bool) -> dict[str, Column]:
    columns, encoding = {}, _encoding(model, missing_as_level=model.on_missing == "level")
    for name, known in model.columns.items():
        column = encoding.read(table, name, categorical=known is not None)
        seen = known or model.seen_codes.get(name, ())
        if name in model.rare:
            column = with_stand_in(column, seen, model.rare[name])
        column = without_new_levels(column, seen)
        if isinstance(column, Levels):
            if skip_unknown:
                column = Levels.of(name, np.where(column.among(known or ()), column.codes, -1), column.levels)
            require_known_levels(column, known or (), table.origin)
        columns[name] = column
    return columns
