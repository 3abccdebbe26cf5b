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
    """A logistic fit by Newton's method.

    A Hessian costs as much as a dozen gradients, so each one serves several steps.
    """

    STEPS_PER_HESSIAN = 7
    STEPS_AFTER_RESULT = 4  # its Hessian is new, so each gains about a digit
    STEPS_FROM_AFAR = 12

    def __init__(self, table: EncryptedTable) -> None:
        self._table = table
        self._steepest: Matrix | None = None
        self._finished: dict[frozenset[int], tuple[Vector, Matrix]] = {}

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        table = self._table
        coef = self._approach(columns)
        while True:
            predictions = table.predict(coef)
            hessian = table.hessian(predictions).regress_on(columns)
            step = hessian.solve(table.gradient(predictions, columns))
            self._finished[frozenset(columns)] = coef, hessian
            yield Result(hessian, coef, step)
            coef = self._descend(coef + step, hessian, self.STEPS_AFTER_RESULT)

    def _approach(self, columns: Sequence[int]) -> Vector:
        """Steps towards the optimum with no new Hessian, from the nearest finished model if there is one."""
        # No Hessian exceeds the one at zero, so steps on that one are safe from any start.
        steepest = self._steepest = (self._steepest or self._table.hessian()).regress_on(columns)
        if not self._finished:
            return self._accelerate(self._table.zeros(), steepest)
        wanted = frozenset(columns)
        # Of two equally near, one that only lacks columns is the better start: its Hessian serves again.
        nearest = min(self._finished, key=lambda done: (len(done ^ wanted), len(done - wanted)))
        coef, hessian = self._finished[nearest]
        coef = coef.only(columns)
        if nearest < wanted:
            return self._descend(self._descend(coef, steepest, 2), hessian.regress_on(columns), self.STEPS_PER_HESSIAN)
        # A model that lost a strong term has a larger Hessian, so steps on its old one could diverge.
        return self._accelerate(coef, steepest)

    def _step(self, coef: Vector, hessian: Matrix) -> Vector:
        return coef + hessian.solve(self._table.gradient(self._table.predict(coef), list(hessian.swept)))

    def _descend(self, coef: Vector, hessian: Matrix, steps: int) -> Vector:
        for _ in range(steps):
            coef = self._step(coef, hessian)
        return coef

    def _accelerate(self, coef: Vector, steepest: Matrix) -> Vector:
        """Steps with Nesterov's momentum."""
        coef = ahead = self._step(coef, steepest)
        for taken in range(1, self.STEPS_FROM_AFAR):
            previous, coef = coef, self._step(ahead, steepest)
            ahead = coef + (coef - previous) * (taken / (taken + 3))
        return coef
