"""The matrix that an audit trains on.

It holds every column that any round can need, recoded ones too. So it is sent once, and a model is
just a list of its column numbers. For a linear model the target is its last column. For a logistic one each
row is multiplied by its label, −1 or +1, so that the likelihood needs no target column.

Weights enter a linear model as their roots, in every row. A logistic one needs them apart, and they are divided by
the largest, so that they stay within a ciphertext's range and their scale stays with Comp.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .._errors import InputError
from .._limits import MAX_ROWS, MAX_TERMS
from .._notes import Code, Note
from .._scenario.settings import Scenario
from .._stats.blocks import row_blocks
from .._tables.columns import Levels
from .._tables.names import setting_for
from .._types import Floats
from .design import REST, Design
from .sample import Sample, is_constant, levels_of
from .terms import INTERCEPT, Term, check_merge, sources_of, sparse_matrix, terms_of, values_of

_ROWS_AT_ONCE = 20_000


class DesignMatrix(Design):
    """A design with its rows."""

    def __init__(self, sample: Sample, scenario: Scenario) -> None:
        self.sample, self.rows, self._settings = sample, sample.rows, scenario.model
        self.notes: list[Note | str] = []
        self.terms = []
        self.levels = {name: c.levels if isinstance(c, Levels) else None for name, c in sample.features.items()}
        self.codes = {name: levels_of(c) for name, c in sample.features.items() if self.levels[name] is None}
        self.date_formats, self.rare = sample.date_formats, sample.rare
        self.binary = sample.is_binary
        self.sources = []
        self.features = self._append([INTERCEPT] if scenario.model.intercept else [])
        self._refuse_huge()
        baselines = scenario.data.baseline
        for column in sample.features.values():
            if is_constant(column):
                self.notes.append(Note(code=Code.CONSTANT, column=column.name))
            else:
                self.features += self._append(terms_of(column, setting_for(column.name, baselines)))
        self.sensitive = {
            name: self._append(terms_of(column, setting_for(column.name, baselines)))
            for name, column in sample.sensitive.items()
        }
        self.rest = self.sensitive.pop(REST, [])
        self.recoded = dict(self._recodes(scenario))
        self._refuse_unfit()
        linear = scenario.model.kind == "linear"
        self.target = self._append([Term(scenario.data.target, scenario.data.target)])[0] if linear else None
        self.centre, self.scale, self.means, self.penalty, self.largest, self.typical = np.zeros((6, len(self.terms)))
        weights = np.ones(self.rows) if sample.weights is None else sample.weights
        self.weight_scale = 1.0 if linear else float(weights.max())  # the likelihood is held at 1 / this of its size
        self.weights = weights / self.weight_scale
        self._row_factors = np.sqrt(weights) if linear else 2 * sample.target - 1
        self.matrix = sparse_matrix(map(self._unit_column, range(len(self.terms))), self.rows)
        self._measure_overlap(np.ones(self.rows) if linear else self.weights)

    def _measure_overlap(self, weights: Floats) -> None:
        """Measures plain cosines, which find collinear columns before encryption. No encrypted fit uses them."""
        products = np.zeros((len(self.terms),) * 2)
        for rows in row_blocks(self.rows, _ROWS_AT_ONCE):
            block = self.matrix[rows].toarray() * np.sqrt(weights[rows, None])
            products += block.T @ block
        lengths = np.sqrt(np.diag(products))
        self.overlap = products / np.outer(lengths, lengths)
        constant = weights * self._row_factors
        self.overlap_with_constant = self.matrix.T @ constant / (np.sqrt(self.weights.sum()) * lengths)

    def _append(self, terms: Sequence[Term]) -> list[int]:
        first = len(self.terms)
        self.terms += terms
        self.sources += sources_of(terms, first)
        return list(range(first, len(self.terms)))

    def _recodes(self, scenario: Scenario) -> Iterator[tuple[str, list[int]]]:
        for name, merged in scenario.audit.recode.items():
            if (column := setting_for(name, self.sample.features)) is None:
                self.notes.append(f"audit.recode.{name} is unused: the column is not a feature.")
            else:
                if column.name not in self.rare:  # or a level that was joined would look misspelt
                    self.notes += check_merge(column, merged, f"audit.recode.{name}")
                yield column.name, self._append(terms_of(column, setting_for(name, scenario.data.baseline), merged))

    def _refuse_huge(self) -> None:
        columns = [*self.sample.features.values(), *self.sample.sensitive.values()]
        widths = {column.name: len(levels_of(column)) + (-1 if isinstance(column, Levels) else 1) for column in columns}
        if (total := sum(widths.values()) + len(self.features)) > min(MAX_TERMS, self.rows):
            widest = max(widths, key=widths.__getitem__)
            limit = f"the limit is {MAX_TERMS}" if total > MAX_TERMS else f"there are {self.rows} complete rows"
            raise InputError(
                f"The table gives {total:,} terms, and {limit}. Column {widest!r} gives {widths[widest]:,}; "
                "if it is an id or a name, leave it out of `features`."
            )
        if self.rows > MAX_ROWS:
            raise InputError(f"The table has {self.rows:,} complete rows, and the limit is {MAX_ROWS:,}.")

    def _refuse_unfit(self) -> None:
        if len(self.terms) > MAX_TERMS:
            raise InputError(f"With its recodes the table gives {len(self.terms)} terms; the limit is {MAX_TERMS}.")
        widest = len(self.features) + max(map(len, self.added.values()), default=0)
        if self.rows <= widest:
            raise InputError(f"There are {self.rows} complete rows for {widest} terms. A fit needs more rows.")
        self.refuse_ambiguous_terms()

    def _unit_column(self, j: int) -> Floats:
        """A column, centred and of length 1.

        That length evens out CKKS's absolute noise. Centring keeps a year from mimicking the intercept.
        """
        term, sample = self.terms[j], self.sample
        columns = {**sample.features, **sample.sensitive}
        values = sample.target if j == self.target else values_of(term, columns, self.rows)
        total = self.weights.sum()
        self.means[j] = self.weights @ values / total
        is_number = term.column is not None and term.levels is None
        if self._settings.intercept and is_number:
            self.centre[j] = self.means[j]
            values = values - self.centre[j]
        largest = np.abs(values).max()
        shrunk = values / largest  # whose squares cannot overflow
        length = largest * np.sqrt(self.weights @ shrunk**2)
        spread = 1.0
        if is_number:
            spread = largest * np.sqrt(self.weights @ (shrunk - self.weights @ shrunk / total) ** 2 / total)
        ridge = 0.0 if term.column is None else self._settings.ridge / self.weight_scale
        # The Hessian is at most XᵀWX / 4 plus the penalty, so this keeps its diagonal at or below 1 / 4.
        self.scale[j] = np.hypot(length, 2 * np.sqrt(ridge) * spread)
        self.largest[j] = largest / self.scale[j]
        self.typical[j] = spread / self.scale[j]
        self.penalty[j] = ridge * self.typical[j] ** 2
        return np.asarray(shrunk * self.largest[j] * self._row_factors)

    def reach(self, coef: Floats) -> float:
        """A bound on the linear predictor, from the columns' extremes alone. `coef` covers all columns."""
        by_source = np.zeros(len(self.terms))
        np.maximum.at(by_source, self.sources, np.abs(coef) * self.largest)
        return float(by_source.sum())
