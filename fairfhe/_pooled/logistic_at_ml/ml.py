"""ML's learner takes Newton's steps under encryption."""

from ..._learning.interface import EncryptedTable
from ..._protocol import messages as m
from ..ml import SolvingMl


class LogisticSolvingMl(SolvingMl):
    def receive_table(self) -> EncryptedTable:
        table = super().receive_table()
        parts = self.link.receive_parts(m.Penalty, self.table.shape.layout.matrix_parts)
        self.table.penalty = self.table.engine.load(list(parts))
        return table
