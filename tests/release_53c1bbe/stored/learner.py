from fairfhe.learn import EncryptedTable, Learner, Matrix, Result


class WithoutJobs(Learner):
    def __init__(self, table):
        super().__init__(table)
        assert isinstance(self.table, EncryptedTable) and self.table.rows == 400

    def select(self, permitted):
        return [j for j in super().select(permitted) if not self.table.names[j].startswith("job=")]

    def fit(self, columns):
        matrix = self.table.cross_products().sweep(columns[0]).regress_on(columns)
        assert isinstance(matrix, Matrix) and matrix.swept == set(columns)
        assert Result(matrix).matrix is matrix
        yield Result(matrix)


class Delegating(Learner):
    def fit(self, columns):
        yield from super().fit(columns)
