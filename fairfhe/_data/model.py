"""model.json: an accepted model in the table's units, with the encoding of its columns."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator
from scipy.special import expit

from .._types import Floats, Kind
from ..wald import Fit
from .sample import Sample
from .scenario import Scenario
from .table import Column, Levels, setting_for
from .terms import Term, values_of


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
    def of(cls, terms: Sequence[Term], fit: Fit, sample: Sample, scenario: Scenario) -> "Model":
        used = [sample.features[term.column] for term in terms if term.column is not None]
        binary = isinstance(sample.outcome, Levels) or np.isin(sample.outcome.values, (0, 1)).all()
        means = {term: float(f"{values_of(term, sample.features, sample.rows).mean():.8g}") for term in terms}
        return cls(
            kind=scenario.model.kind,
            encrypted=scenario.crypto.backend != "clear",
            target=scenario.data.target,
            positive=scenario.data.positive,
            target_coding=scenario.model.target_coding if binary else None,
            missing=scenario.data.missing,
            favourable=scenario.parity.favourable,
            merge={c.name: groups for c in used if (groups := setting_for(c.name, scenario.data.merge))},
            columns={column.name: column.levels if isinstance(column, Levels) else None for column in used},
            terms={term.name: ModelTerm(column=term.column, levels=term.levels, mean=means[term]) for term in terms},
            coef=dict(zip(fit.terms, fit.coef.tolist(), strict=True)),
        )

    @property
    def cut_off(self) -> float:
        """The score from which the positive label is predicted."""
        return 0.0 if self.target_coding == "-1/+1" else 0.5

    def values(self, name: str, columns: Mapping[str, Column], rows: int) -> Floats:
        term = self.terms[name]
        return values_of(Term(name, term.column, term.levels), columns, rows)

    def score(self, columns: Mapping[str, Column], rows: int) -> Floats:
        """The prediction: for a logistic model, the probability of the positive label."""
        linear = sum((coef * self.values(name, columns, rows) for name, coef in self.coef.items()), np.zeros(rows))
        return expit(linear) if self.kind == "logistic" else linear
