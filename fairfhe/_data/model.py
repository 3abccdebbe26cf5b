"""model.json: an accepted model in the table's units, with the encoding of its columns."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator
from scipy.special import expit

from .._types import Floats, Kind
from ..wald import Fit
from .names import setting_for
from .scenario import Scenario
from .schema import Schema
from .table import Column
from .terms import Term, values_of


def midpoint(target_coding: str) -> float:
    """The score from which the positive label is predicted."""
    return 0.0 if target_coding == "-1/+1" else 0.5


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ModelTerm(_Record):
    column: str | None
    levels: tuple[str, ...] | None
    mean: float  # over the training rows


class Model(_Record):
    format: Literal[1] = 1
    kind: Kind
    encrypted: bool
    target: str
    positive: str | None
    target_coding: Literal["0/1", "-1/+1"] | None  # None for a numeric target
    missing: list[str]
    favourable: Literal["high", "low"] = "high"
    merge: dict[str, dict[str, list[str]]] = {}
    columns: dict[str, tuple[str, ...] | None]  # every level seen in training; None for numbers
    terms: dict[str, ModelTerm]
    coef: dict[str, float]

    @model_validator(mode="after")
    def _consistent(self) -> "Model":
        read = {term.column for term in self.terms.values()} - {None}
        if self.coef.keys() != self.terms.keys() or read != self.columns.keys() or not read:
            raise ValueError("terms, coefficients and columns do not match")
        return self

    @classmethod
    def of(cls, schema: Schema, columns: Sequence[int], fit: Fit, scenario: Scenario) -> "Model":
        terms = {
            term.name: ModelTerm(column=term.column, levels=term.levels, mean=float(f"{schema.means[j]:.8g}"))
            for j, term in ((j, schema.terms[j]) for j in columns)
        }
        used = {term.column: schema.levels[term.column] for term in terms.values() if term.column is not None}
        return cls(
            kind=scenario.model.kind,
            encrypted=scenario.crypto.backend != "clear",
            target=scenario.data.target,
            positive=scenario.data.positive,
            target_coding=scenario.model.target_coding if schema.binary else None,
            missing=scenario.data.missing,
            favourable=scenario.parity.favourable,
            merge={name: groups for name in used if (groups := setting_for(name, scenario.data.merge))},
            columns=used,
            terms=terms,
            coef=dict(zip(fit.terms, fit.coef.tolist(), strict=True)),
        )

    @property
    def cut_off(self) -> float | None:
        return None if self.target_coding is None else midpoint(self.target_coding)

    def values(self, name: str, columns: Mapping[str, Column], rows: int) -> Floats:
        term = self.terms[name]
        return values_of(Term(name, term.column, term.levels), columns, rows)

    def score(self, columns: Mapping[str, Column], rows: int) -> Floats:
        """The prediction: for a logistic model, the probability of the positive label."""
        linear = sum((coef * self.values(name, columns, rows) for name, coef in self.coef.items()), np.zeros(rows))
        return expit(linear) if self.kind == "logistic" else linear
