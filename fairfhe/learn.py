"""What a learner is written against. docs/learners.md has an example."""

from ._algebra.matrix import Matrix
from ._algebra.table import EncryptedTable
from ._ml.learners import Learner, Result

__all__ = ["EncryptedTable", "Learner", "Matrix", "Result"]
