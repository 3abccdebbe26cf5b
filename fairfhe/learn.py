"""What a learner is written against. docs/reference/learners.md has an example."""

from ._learning.interface import EncryptedTable, Matrix, Predictions, Result, Vector
from ._learning.learner import Learner

__all__ = ["EncryptedTable", "Learner", "Matrix", "Predictions", "Result", "Vector"]
