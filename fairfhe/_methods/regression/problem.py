"""ML's side of a regression, as it goes to the workers."""

from dataclasses import dataclass

from ..._types import Floats, Ints
from .layout import Layout


@dataclass(frozen=True)
class Plan:
    layout: Layout
    own_pairs: Ints  # of ML's columns that meet in some row
    encrypted_pairs: tuple[tuple[int, int], ...]  # of Comp's, whose last is the check


@dataclass(frozen=True)
class RowsAtMl:
    """One block."""

    x: Floats
    predictor: Floats  # of the fit without Comp's columns
    target: Floats
    weights: Floats
