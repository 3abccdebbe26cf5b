"""What a learner is written against. docs/learners.md has an example."""

from ._ml.learners import Learner, Result
from ._ml.matrix import Matrix
from ._ml.table import EncryptedTable

__all__ = ["EncryptedTable", "Learner", "Matrix", "Result"]
