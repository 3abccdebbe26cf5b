"""ML fits a split audit's models without the sensitive features itself, and so is never sent their coefficients."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._protocol import messages as m
from .._protocol.questions import Answer, Vectors
from .._protocol.vectors import VectorName
from .._rows.models import check_cut_off
from .._rows.sample import DesignMatrix, Sample
from .._rows.terms import Design
from .._scenario.settings import Scenario
from .._stats.logistic import Likelihood, PlainFit, fit_logistic
from .._types import Floats


def typical_changes(design: Design) -> Floats:
    """A usual change in each column: a number's standard deviation, or the step of an indicator."""
    is_number = [term.column is not None and term.levels is None for term in design.terms]
    return np.where(is_number, np.sqrt(np.abs(np.diag(design.covariance)) / design.rows), 1 / design.scale)


def penalties(design: Design, ridge: float) -> Floats:
    """The ridge in the design's units, which each party derives for itself."""
    return np.where([term.column is None for term in design.terms], 0.0, ridge * typical_changes(design) ** 2)


class PlainModels:
    def __init__(self, training: Sample, scenario: Scenario) -> None:
        self._settings = scenario.model
        # A linear model's columns serve either kind of fit, through their cosines.
        linear = scenario.model.model_copy(update={"kind": "linear", "ridge": 0.0})
        self.design = DesignMatrix(training, scenario.model_copy(update={"model": linear}))
        if scenario.model.kind == "logistic":
            self.design.target = None  # the coefficients are in log-odds, not in the target's unit
        check_cut_off(scenario, self.design)
        self._fits: dict[tuple[int, ...], PlainFit] = {}

    def coefficients(self, columns: Sequence[int]) -> Sequence[float]:
        chosen, overlap = list(columns), self.design.overlap
        if self._settings.kind == "logistic":
            coef = self.logistic_fit(columns).coef
        else:
            coef = np.linalg.solve(overlap[np.ix_(chosen, chosen)], overlap[chosen, -1])
        return list(self.design.in_table_units(chosen, coef, np.eye(len(chosen))).coef.tolist())

    def likelihood(self, columns: Sequence[int]) -> Likelihood:
        design, chosen = self.design, list(columns)

        def x(rows: slice) -> Floats:
            return np.asarray(design.matrix[rows].toarray().take(chosen, axis=1) / np.sqrt(design.weights[rows, None]))

        penalty = penalties(design, self._settings.ridge)[chosen]
        return Likelihood(x, design.sample.target, design.weights, penalty, typical_changes(design)[chosen])

    def logistic_fit(self, columns: Sequence[int]) -> PlainFit:
        if tuple(columns) not in self._fits:
            self._fits[tuple(columns)] = fit_logistic(self.likelihood(columns))
        return self._fits[tuple(columns)]

    def term_vectors(self) -> Answer:
        """The design's columns. Their rows hold one root of their weights, and Comp's hold none."""
        design = self.design
        weighted = sparse.csr_array(sparse.diags_array(np.sqrt(design.weights)) @ design.matrix)
        return Answer(None, [Vectors(VectorName.TERMS, weighted), Vectors(VectorName.WEIGHTS, design.weights[:, None])])

    def described(self) -> m.OwnTerms:
        design = self.design
        return m.OwnTerms(
            rows=design.rows,
            terms=tuple((term.name, term.column, term.levels, term.fill) for term in design.terms),
            sources=tuple(design.sources),
            features=tuple(design.features),
            recoded={name: tuple(columns) for name, columns in design.recoded.items()},
            levels=design.levels,
            codes=design.codes,
            rare=design.rare,
            date_formats=design.date_formats,
            binary=design.binary,
            centre=m.as_values(design.centre),
            scale=m.as_values(design.scale),
            means=m.as_values(design.means),
            overlap_with_constant=m.as_values(design.overlap_with_constant),
            overlap=tuple(map(m.as_values, design.overlap)),
        )
