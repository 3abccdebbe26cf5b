"""ML's learner sweeps the encrypted cross-products."""

from ..ml import SolvingMl


class Half(SolvingMl):
    """It needs nothing beyond the rows."""
