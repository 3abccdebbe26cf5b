"""The holder's rows for a score test: those that have the score and every control."""

from dataclasses import replace

import numpy as np

from .._design.encoding import Encoding
from .._design.frames import pick
from .._design.selection import check_labels
from .._evidence.holder.score import ExaminedScore, bare_score
from .._protocol.questions import ScoreQuestion
from .._stats.arrays import vector
from .rows import HeldRows


class ScoreRows(HeldRows):
    def _read(self) -> None:
        data, given = self.scenario.data, self.scenario.parity.given
        assert self.scenario.review is not None
        name, (file,) = self.scenario.review.score, self.files
        strict = [name, data.target] if data.target else [name]
        picked = pick(file, Encoding.of(data), strict=strict, others=given, weights=data.weights)
        self.features, self.given = {}, picked.frame(given).reset_index(drop=True)
        self.values = vector(picked.frame([name]), "The score")
        self._score = bare_score(self.values, self.given, picked.weights, self.scenario.parity)
        self.training = self.examined = file.used
        if data.target:
            table = file.source.take(file.positions)
            check_labels(table, data.target, data.positives, "--outcome")
            deserving = (table.which(data.target, data.positives) >= 0).astype(np.float64)
            self._score = replace(self._score, deserving=deserving)

    def score(self, question: ScoreQuestion) -> ExaminedScore:
        return self._score
