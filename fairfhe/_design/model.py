"""model.json: an accepted model in the table's units, with the encoding of its columns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from scipy.special import expit

from .._errors import InputError
from .._notes import Code, Note
from .._scenario.settings import Scenario
from .._tables.columns import Column
from .._tables.names import match_key, setting_for
from .._types import Floats, Kind
from ..wald import Fit
from .design import Design
from .encoding import Encoding
from .matrix import DesignMatrix
from .terms import Term, values_of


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
    chosen, target = scenario.parity.cut_off, design.sample.target
    if chosen is None:
        return
    if design.binary and _lies_between_labels(chosen, scenario.model.target_coding):
        return
    if not design.binary and target.min() <= chosen <= target.max():
        return
    if not (scenario.split and scenario.split.scores):
        scale = (
            f"between its labels, coded {scenario.model.target_coding}" if design.binary else "in the target's range"
        )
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
    format: Literal[1, 2] = 1  # 2 has settings that a reader of format 1 would ignore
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
    def load(cls, path: Path) -> "SavedModel":
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        except (UnicodeError, ValidationError) as error:
            raise InputError(f"{path} is not a model.json of format 1 or 2.") from error

    @classmethod
    def of(cls, design: Design, columns: Sequence[int], fit: Fit, scenario: Scenario) -> "SavedModel":
        data, terms = scenario.data, {}
        for j in columns:
            term, mean = design.terms[j], float(f"{design.means[j]:.8g}")
            terms[term.name] = ModelTerm(column=term.column, levels=term.levels, mean=mean, fill=term.fill)
        used = {term.column: design.levels[term.column] for term in terms.values() if term.column is not None}
        cut_off = model_cut_off(scenario, design)
        usual = not design.binary or cut_off == _midpoint(scenario.model.target_coding)
        model = cls(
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
            dates=[name for name in used if match_key(name) in map(match_key, data.dates)],
            date_formats={name: form for name, form in design.date_formats.items() if name in used},
            seen_codes={name: design.codes[name] for name in used if design.codes.get(name)},
            rare={name: stand_in for name, stand_in in design.rare.items() if name in used},
            columns=used,
            terms=terms,
            coef=dict(zip(fit.terms, fit.coef.tolist(), strict=True)),
        )
        has_new_settings = model.on_missing == "level" or model.codes or model.bins or model.dates
        fits_format_1 = usual and not has_new_settings and not isinstance(data.positive, list)
        return model if fits_format_1 else model.model_copy(update={"format": 2})

    def with_cut_off(self, cut_off: float | None) -> "SavedModel":
        """This model with the cut-off for an approval rate, which is known only once the rows are scored."""
        if self.target_coding is None or cut_off == self.divides_at:
            return self
        return self.model_copy(update={"cut_off": cut_off, "format": 2})

    @property
    def encoding(self) -> Encoding:
        return Encoding(
            self.missing,
            self.on_missing == "level",
            self.codes,
            self.bins,
            self.dates,
            self.merge,
            date_formats=self.date_formats,
        )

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
