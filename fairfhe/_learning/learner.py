"""The class that the ML team overrides."""

from collections.abc import Iterator, Sequence

from .built_in import LeastSquares, Logistic
from .interface import EncryptedTable, Result


class Learner:
    """ML's choice of `Learn`. Subclasses override either method."""

    def __init__(self, table: EncryptedTable) -> None:
        self.table = table
        self._built_in = Logistic(table) if table.kind == "logistic" else LeastSquares(table)

    def select(self, permitted: Sequence[int]) -> Sequence[int]:
        """The columns to train on in this round. The intercept always stays."""
        return permitted

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        """Yields ever better results for solve = "ml", of which Comp takes the first that has converged."""
        return self._built_in.fit(columns)
