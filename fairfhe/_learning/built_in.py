"""The built-in learners. They use only what `fairfhe.learn` offers everyone."""

from collections.abc import Iterator, Sequence

from .interface import EncryptedTable, Matrix, Result, Vector


class LeastSquares:
    def __init__(self, table: EncryptedTable) -> None:
        self._table = table
        self._finished: list[Matrix] = []

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        starts = [self._table.cross_products(), *self._finished]
        nearest = min(starts, key=lambda matrix: len(matrix.swept ^ set(columns)))
        self._finished.append(nearest.regress_on(columns))
        yield Result(self._finished[-1])


class Logistic:
    """Newton's method. A Hessian costs far more than a gradient, so each one serves several steps."""

    STEPS_PER_HESSIAN = 7

    def __init__(self, table: EncryptedTable) -> None:
        self._table = table
        self._steepest: Matrix | None = None
        self._finished: dict[frozenset[int], tuple[Vector, Matrix]] = {}

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        table = self._table
        coef, hessian = self._start(columns)
        while True:
            coef = self._descend(coef, hessian, self.STEPS_PER_HESSIAN)
            predictions = table.predict(coef)
            hessian = table.hessian(predictions).regress_on(columns)
            step = hessian.solve(table.gradient(predictions, columns))
            self._finished[frozenset(columns)] = coef, hessian
            yield Result(hessian, coef, step)
            coef = coef + step

    def _start(self, columns: Sequence[int]) -> tuple[Vector, Matrix]:
        """From the nearest finished model, if there is one."""
        # No Hessian exceeds the one at zero, so steps on that one are safe from any start.
        self._steepest = (self._steepest or self._table.hessian()).regress_on(columns)
        if not self._finished:
            return self._table.zeros(), self._steepest
        wanted = frozenset(columns)
        nearest = min(self._finished, key=lambda done: len(done ^ wanted))
        coef, hessian = self._finished[nearest]
        coef = coef.only(columns)
        if nearest < wanted:
            return self._descend(coef, self._steepest, 2), hessian.regress_on(columns)
        return coef, self._steepest

    def _descend(self, coef: Vector, hessian: Matrix, steps: int) -> Vector:
        for _ in range(steps):
            gradient = self._table.gradient(self._table.predict(coef), list(hessian.swept))
            coef = coef + hessian.solve(gradient)
        return coef
