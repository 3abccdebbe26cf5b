"""Comp's encrypted columns in ML's hands, and the sums that come back."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..._errors import InputError, PeerError
from ..._limits import MAX_TERMS
from ..._protocol import messages as m
from ..._protocol.link import pieces
from ..._protocol.questions import Question, VectorShape
from ..._session.session import Session
from ..._sums.comp import CompColumns, Reply
from ..._sums.vectors import dense
from ..._types import Floats
from .mix import mismatch, secret_mix
from .packing import by_columns, for_sums, in_blocks

_MOST_MISMATCH = 1e-9  # of a total, which is at most 1


class _Uploaded:
    """One set of Comp's columns, as ML holds them. The last is a secret mix of the others, which checks every sum."""

    def __init__(self, first: int, matrix: Floats) -> None:
        self.lengths, self.mix = np.linalg.norm(matrix, axis=0), secret_mix(matrix.shape[1])
        self.numbers = tuple(range(first, first + len(self.mix) + 1))


class Exchange:
    """Puts questions to ML, and encrypts each set of columns when a question first needs it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._uploaded: dict[CompColumns, _Uploaded] = {}
        self.noise = 0.0  # the check's largest mismatch so far

    @staticmethod
    def require_room(sets: Iterable[CompColumns]) -> None:
        if (needed := sum(columns.count + 1 for columns in set(sets))) > MAX_TERMS:
            raise InputError(
                f"The sensitive levels need {needed} encrypted columns, and the limit is {MAX_TERMS}. "
                "Join levels with data.merge."
            )

    def ask(self, question: Question, columns: Mapping[str, CompColumns]) -> Reply:
        link = self._session.link
        uploaded = {name: self._upload(each) for name, each in columns.items()}
        numbers = {name: each.numbers for name, each in uploaded.items()}
        link.send(m.Ask(question=question, columns=numbers))
        answered = link.receive(m.Answered)
        if any(shape.against not in columns for shape in answered.shapes):
            raise PeerError("ML answered with columns that it was not given.")
        sums: dict[VectorShape, Floats] = {}
        for shapes in by_columns(answered.shapes, numbers):
            counts = [shape.count for shape in shapes]
            totals = self._receive_totals(uploaded[shapes[0].against], sum(counts))
            sums |= dict(zip(shapes, np.split(totals, np.cumsum(counts)[:-1]), strict=True))
        return Reply.of(answered.facts, [(shape, sums[shape]) for shape in answered.shapes])

    def _upload(self, columns: CompColumns) -> _Uploaded:
        """Encrypts each column, at unit length, and leaves it with ML."""
        if columns in self._uploaded:
            return self._uploaded[columns]
        self.require_room([*self._uploaded, columns])
        session, matrix, slots = self._session, dense(columns.matrix), self._session.parameters.slots
        uploaded = _Uploaded(sum(len(each.numbers) for each in self._uploaded.values()), matrix)
        unit = matrix / np.where(uploaded.lengths > 0, uploaded.lengths, 1)
        with session.timing("upload"):
            for number, column in zip(uploaded.numbers, (*unit.T, unit @ uploaded.mix), strict=True):
                for piece in pieces(map(session.keys.encrypt, in_blocks(column, slots, slots))):
                    session.link.send(m.SensitiveColumn(column=number, rows=len(column), parts=piece))
                    session.await_room()
            session.finish_upload()
        self._uploaded[columns] = uploaded
        return uploaded

    def _receive_totals(self, columns: _Uploaded, count: int) -> Floats:
        """WᵀC, for the next `count` vectors W that ML multiplies these columns C by."""
        session, packing, width = self._session, for_sums(self._session.parameters), len(columns.numbers)
        lengths = session.link.receive(m.Lengths).values
        if len(lengths) != count:
            raise PeerError("ML sent the wrong number of sums.")
        unit = np.zeros((count, width))
        for bundle in packing.bundles(count):
            for column, part in enumerate(session.link.receive_parts(m.Sums, width)):
                unit[bundle, column] = packing.unpack(session.keys.decrypt_complex(part), len(bundle))
        self.noise = max(self.noise, mismatch(unit[:, :-1] @ columns.mix, unit[:, -1], _MOST_MISMATCH))
        return np.asarray(unit[:, :-1] * np.outer(lengths, columns.lengths))
