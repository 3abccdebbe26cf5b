"""What an audit needs to know about a table's columns, short of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import InputError
from .._types import Floats
from ..wald import Fit
from .terms import Term

REST = "(the rest)"  # the name under which a design is given the indicator of the rows that have no group


@dataclass
class Design:
    """The numbered columns of a regression. Each is a term, less its `centre`, over its `scale`."""

    rows: int
    terms: list[Term]
    sources: list[int]  # equal for levels of one feature
    features: list[int]
    sensitive: dict[str, list[int]]
    rest: list[int]  # the indicator of the rows that have no group, if it has a column
    recoded: dict[str, list[int]]
    target: int | None  # the last column of a linear model
    centre: Floats
    scale: Floats
    means: Floats  # of the terms themselves
    levels: dict[str, tuple[str, ...] | None]  # of each feature; None for numbers
    codes: dict[str, tuple[str, ...]]  # that each number has in the training rows
    rare: dict[str, str | float]  # as in a Sample
    date_formats: dict[str, str]
    binary: bool  # whether the target has two labels
    overlap: Floats  # cosines between columns
    overlap_with_constant: Floats

    @property
    def covariance(self) -> Floats:
        return self.overlap - np.outer(self.overlap_with_constant, self.overlap_with_constant)

    @property
    def sensitive_columns(self) -> list[int]:
        return [j for columns in (*self.sensitive.values(), self.rest) for j in columns]

    @property
    def added(self) -> dict[str, list[int]]:
        """The columns that each sensitive feature adds to a model."""
        return {name: [*columns, *self.rest] for name, columns in self.sensitive.items()}

    def names(self, columns: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.terms[j].name for j in columns)

    def refuse_ambiguous_terms(self) -> None:
        """Refuses two terms of one name. Results are filed under the terms' names, so one of them would be lost."""
        meanings: dict[str, str | None] = {"intercept": None}
        for group in (self.features, *self.sensitive.values(), *self.recoded.values()):
            for term in (self.terms[j] for j in group):
                if meanings.setdefault(term.name, term.column) != term.column:
                    raise InputError(f"The term name {term.name!r} would have two meanings. Rename that column.")

    def in_table_units(self, columns: Sequence[int], coef: Floats, covariance: Floats) -> Fit:
        chosen = list(columns)
        unit, origin = (1.0, 0.0) if self.target is None else (self.scale[self.target], self.centre[self.target])
        change = np.diag(unit / self.scale[chosen])
        shift = np.zeros(len(chosen))
        if self.terms[0].column is None:  # the intercept is always first
            change[0] -= self.centre[chosen] * np.diag(change)
            shift[0] = origin
        return Fit(self.names(chosen), change @ coef + shift, change @ covariance @ change.T)
