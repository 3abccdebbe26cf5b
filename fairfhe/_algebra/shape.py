"""All that decides where a pooled table's numbers sit in ciphertexts. Both parties derive the layout from it."""

from dataclasses import dataclass
from functools import cached_property

from .._ckks.parameters import Parameters
from . import layout


@dataclass(frozen=True)
class TableShape:
    parameters: Parameters
    rows: int
    sources: tuple[int, ...]  # for each column; equal for levels of one feature
    reweighted: bool  # whether the rows are kept and summed again with new weights, as a logistic fit needs
    inverted: bool  # whether ML inverts the matrix of sums itself

    @cached_property
    def layout(self) -> layout.Layout:
        return layout.cheapest(self.rows, len(self.sources), self.parameters.slots, self.reweighted, self.inverted)
