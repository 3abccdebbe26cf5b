"""A sum over a regression's rows as a polynomial in its coefficients, whose own coefficients are sums by group.

The holder fits a target y on its controls x alone, which gives each row its predictor η. With the groups added that is
t = η + c + x·δ, where c is the same throughout a group. The sum of a function F(t) is a Taylor series in x·δ, whose
terms are interpolated in c. docs/method/split.md has more.

| Summand | F | Its sum gives |
|---|---|---|
| likelihood | A(t) = log(1 + eᵗ) | the logistic fit, with its Hessian |
| squared residuals | has the second derivative (y − t)² | the same for a linear fit |
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from numpy.polynomial import Polynomial, chebyshev

from .._types import Floats, Ints, Summand
from .blocks import LazyMatrix, polynomial_at, summed

_SURELY_SATURATED = 200.0  # in log-odds; its exponential is still a number


@dataclass(frozen=True)
class Expansion:
    controls: int  # beside the constant
    reach: float  # the largest c
    nodes: tuple[int, ...]  # for each order of the Taylor series, from 0: at how many values of c it is summed
    summand: Summand = "likelihood"

    @property
    def is_likelihood(self) -> bool:
        return self.summand == "likelihood"

    @property
    def lowest_derivative(self) -> int:
        """The lowest derivative of F that is of any use."""
        return 0 if self.is_likelihood else 2

    @property
    def order(self) -> int:
        """The last order of the series. A likelihood's is odd, so that the next one's moments bound the error."""
        return len(self.nodes) - 1

    @property
    def count(self) -> int:
        """The number of vectors."""
        by_order = [comb(order + self.controls - 1, order) * each for order, each in enumerate((*self.nodes, 1))]
        return 1 + self.controls + sum(by_order) if self.is_likelihood else sum(by_order[:-1])

    def powers(self, order: int) -> Ints:
        """The exponents of the controls in each monomial of that order, in rows."""
        factors = combinations_with_replacement(range(self.controls), order)
        return np.array([np.bincount(np.array(each, int), minlength=self.controls) for each in factors])

    def shifts(self, order: int) -> Floats:
        """The values of c at which an order is summed."""
        return np.asarray(self.reach * chebyshev.chebpts1(self.nodes[order]))

    def parted(self, sums: Floats) -> tuple[Floats, list[Floats], Floats]:
        """The vectors' sums in their three parts, each with a last axis for the groups.

        First come the approvals times 1 and each control. Each order then has its monomials by its nodes.
        Last come the bare monomials of the next order. Only a likelihood has the first part and the last.
        """
        sizes = [len(self.powers(order)) * each for order, each in enumerate(self.nodes)]
        approvals, *orders, last = np.split(sums, np.cumsum([1 + self.controls if self.is_likelihood else 0, *sizes]))
        shaped = [each.reshape(-1, nodes, sums.shape[1]) for each, nodes in zip(orders, self.nodes, strict=True)]
        return approvals, shaped, last

    def at_nodes(self, order: int, predictor: Floats, target: Floats) -> Floats:
        """What multiplies the monomials of an order, with a row for each node."""
        return self.derivative(max(order, self.lowest_derivative), predictor, target, self.shifts(order))

    def derivative(self, order: int, predictor: Floats, target: Floats, shifts: Floats) -> Floats:
        """That derivative of F, with a row for each shift and a column for each row of the table.

        A itself is given less what no shift changes, which keeps it small.
        """
        if self.summand == "squared residuals":
            return np.asarray(Polynomial([0, 0, 1]).deriv(order - 2)(predictor + shifts[:, None] - target))
        if order == 0:
            return np.asarray(np.logaddexp(-predictor.clip(min=0), predictor.clip(max=0) + shifts[:, None]))
        against = np.exp(-predictor.clip(-_SURELY_SATURATED, _SURELY_SATURATED))
        chance = 1 / (1 + np.outer(np.exp(-shifts), against))
        return _of_likelihood(order, chance)


def _of_likelihood(order: int, chance: Floats) -> Floats:
    """That derivative of A, where the first is `chance`."""
    return polynomial_at(_in_chances(order), chance)


@cache
def _in_chances(order: int) -> Polynomial:
    """A derivative of A as a polynomial in the first, which is the chance of approval. It has no constant."""
    return Polynomial([0, 1]) if order == 1 else _in_chances(order - 1).deriv() * Polynomial([0, 1, -1])


@dataclass(frozen=True)
class ExpansionVectors(LazyMatrix):
    """The vectors of an expansion, in the order of `Expansion.parted`. Each is a monomial times a function."""

    expansion: Expansion
    controls: Floats  # with mean 0 and variance 1
    predictor: Floats
    target: Floats
    chosen: range  # of the expansion's vectors

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.predictor), len(self.chosen)

    def piece(self, rows: slice, columns: slice) -> "ExpansionVectors":
        own = {name: getattr(self, name)[rows] for name in ("controls", "predictor", "target")}
        return replace(self, chosen=self.chosen[columns], **own)

    def lengths(self) -> Floats:
        """Standardised controls keep every square finite."""

        def squares(rows: slice) -> Floats:
            block = self[rows, :]
            return np.asarray(np.einsum("ij,ij->j", block, block))

        return np.sqrt(summed(len(self.predictor), squares))

    @cached_property
    def _runs(self) -> list[tuple[Ints, int | str]]:
        """Each monomial, with the function that it multiplies: that of an order, "target" or "one"."""
        expansion = self.expansion
        series = [(powers, order) for order in range(len(expansion.nodes)) for powers in expansion.powers(order)]
        if not expansion.is_likelihood:
            return [*series]
        first = [(powers, "target") for order in (0, 1) for powers in expansion.powers(order)]
        last = [(powers, "one") for powers in expansion.powers(expansion.order + 1)]
        return [*first, *series, *last]

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        rows, wanted = part[0], self.chosen[part[1]]
        predictor, target, expansion = self.predictor[rows], self.target[rows], self.expansion
        raised = [np.ones((expansion.controls, len(target)))]
        for _ in range(expansion.order + 1):
            raised.append(raised[-1] * self.controls[rows].T)
        functions: dict[int | str, Floats] = {"target": target[None], "one": raised[0][:1]}
        block, start = np.empty((len(wanted), len(target))), 0
        for powers, function in self._runs:
            end = start + (expansion.nodes[function] if isinstance(function, int) else 1)
            first, last = max(start, wanted.start), min(end, wanted.stop)
            if first < last:
                if isinstance(function, int) and function not in functions:
                    functions[function] = expansion.at_nodes(function, predictor, target)
                monomial = np.prod([raised[power][control] for control, power in enumerate(powers)], axis=0)
                place = block[first - wanted.start : last - wanted.start]
                np.multiply(functions[function][first - start : last - start], monomial, out=place)
            start = end
        return block.T
