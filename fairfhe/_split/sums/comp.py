"""Comp's encrypted columns in ML's hands, and the sums that come back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._errors import InputError, PeerError
from ..._limits import MAX_TERMS
from ..._protocol import messages as m
from ..._protocol.link import pieces
from ..._protocol.questions import Question, VectorShape
from ..._session.session import Session
from ..._sums.comp import CompColumns, Reply
from ..._sums.vectors import Matrix
from ..._types import Floats
from .mix import mismatch, secret_mix
from .packing import by_columns, for_sums, in_blocks

_MOST_MISMATCH = 1e-9  # of a total, which is at most 1
_MOST_NOISE = 1.5e-10  # in such a total: about ten standard deviations


class _Totals(NamedTuple):
    """Sums of vectors with columns, both at unit length, and the products of their real lengths."""

    values: Floats
    units: Floats

    def of(self, vectors: slice) -> "_Totals":
        return _Totals(self.values[vectors], self.units[vectors])


class _Uploaded:
    """One set of Comp's columns, as ML holds them. The last is a secret mix of the others, which checks every sum."""

    def __init__(self, first: int, matrix: Matrix) -> None:
        self.rows, count = matrix.shape
        self.lengths, self.mix = np.sqrt((matrix**2).sum(axis=0)), secret_mix(count)
        self.numbers = tuple(range(first, first + count + 1))

    def combinations(self) -> Floats:
        """For each column that is encrypted, the multiple of each of Comp's in it. Those come to length 1."""
        units = np.diag(1 / np.where(self.lengths > 0, self.lengths, 1))
        return np.vstack([units, units @ self.mix])


class Exchange:
    """Puts questions to ML, and encrypts each set of columns when a question first needs it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._uploaded: dict[CompColumns, _Uploaded] = {}
        self.noise = 0.0  # the check's largest mismatch so far

    @staticmethod
    def require_room(sets: Iterable[CompColumns]) -> None:
        if (needed := encrypted_columns(sets)) > MAX_TERMS:
            raise InputError(
                f"The sensitive levels need {needed} encrypted columns, and the limit is {MAX_TERMS}. "
                "Join levels with data.merge."
            )

    def has_room(self, sets: Iterable[CompColumns]) -> bool:
        return encrypted_columns([*self._uploaded, *sets]) <= MAX_TERMS

    def ask(self, question: Question, columns: Mapping[str, CompColumns]) -> Reply:
        return self.ask_each(question, [columns])[0]

    def ask_each(self, question: Question, features: Sequence[Mapping[str, CompColumns]]) -> list[Reply]:
        link = self._session.link
        self._upload([each for columns in features for each in columns.values()])
        numbers = tuple({name: self._uploaded[each].numbers for name, each in columns.items()} for columns in features)
        link.send(m.Ask(question=question, columns=numbers))
        answered = link.receive(m.Answered)
        if not all(any(shape.against in columns for columns in features) for shape in answered.shapes):
            raise PeerError("ML answered with columns that it was not given.")
        totals = self._receive_sums(answered.shapes, numbers)
        replies = []
        for columns in numbers:
            own = {each: totals[each, columns[each.against]] for each in answered.shapes if each.against in columns}
            reply = Reply.of(answered.facts, [(shape, _in_own_units(*each)) for shape, each in own.items()])
            replies.append(replace(reply, noise={shape.name: _MOST_NOISE * each.units for shape, each in own.items()}))
        return replies

    def _upload(self, sets: Sequence[CompColumns]) -> None:
        """Encrypts each column of the sets that ML lacks, at unit length, and leaves it with ML."""
        new = [columns for columns in dict.fromkeys(sets) if columns not in self._uploaded]
        if not new:
            return
        self.require_room([*self._uploaded, *new])
        session = self._session
        session.progress.expect(encrypted_columns(new))
        with session.timing("upload"):
            for columns in new:
                uploaded = _Uploaded(sum(len(each.numbers) for each in self._uploaded.values()), columns.matrix)
                for number, combination in zip(uploaded.numbers, uploaded.combinations(), strict=True):
                    self._send_column(number, columns.matrix @ combination)
                    session.progress.advance()
                self._uploaded[columns] = uploaded
            session.finish_upload()

    def _send_column(self, number: int, column: Floats) -> None:
        session, slots = self._session, self._session.parameters.slots
        for piece in pieces(map(session.keys.encrypt, in_blocks(column, slots, slots))):
            session.link.send(m.SensitiveColumn(column=number, rows=len(column), parts=piece))
            session.await_room()

    def _receive_sums(
        self, shapes: Sequence[VectorShape], features: Sequence[Mapping[str, tuple[int, ...]]]
    ) -> dict[tuple[VectorShape, tuple[int, ...]], _Totals]:
        """The sums of each set of vectors with each set of columns that it meets."""
        by_numbers = {each.numbers: each for each in self._uploaded.values()}
        self._session.progress.expect(sum(shape.count for shape in shapes))
        sums = {}
        for met, together in by_columns(shapes, features).items():
            ends = np.cumsum([shape.count for shape in together])
            totals = self._receive_totals([by_numbers[numbers] for numbers in met], int(ends[-1]))
            for numbers, of_set in zip(met, totals, strict=True):
                for shape, end in zip(together, ends, strict=True):
                    sums[shape, numbers] = of_set.of(slice(end - shape.count, end))
        return sums

    def _receive_totals(self, sets: Sequence[_Uploaded], count: int) -> list[_Totals]:
        """WᵀC for each set of columns C, and the next `count` vectors W that ML multiplies them by."""
        session, ends = self._session, np.cumsum([len(each.numbers) for each in sets])
        packing = for_sums(session.parameters, sets[0].rows, count)
        lengths = session.link.receive(m.Lengths).values
        if len(lengths) != count:
            raise PeerError("ML sent the wrong number of sums.")
        unit = np.zeros((count, ends[-1]))
        for bundle in packing.bundles(count):
            for column, part in enumerate(session.link.receive_parts(m.Sums, int(ends[-1]))):
                unit[bundle, column] = packing.unpack(session.keys.decrypt_complex(part), len(bundle))
            for _ in bundle:
                session.progress.advance()
        totals = []
        for columns, own in zip(sets, np.split(unit, ends[:-1], axis=1), strict=True):
            self.noise = max(self.noise, mismatch(own[:, :-1] @ columns.mix, own[:, -1], _MOST_MISMATCH))
            totals.append(_Totals(own[:, :-1], np.outer(lengths, columns.lengths)))
        return totals


def _in_own_units(totals: Floats, units: Floats) -> Floats:
    """A sum that is within its noise of a whole number is that number, so that counts stay exact in any table."""
    sums = totals * units
    whole = np.rint(sums)
    return np.asarray(np.where(np.abs(sums - whole) <= _MOST_NOISE * units, whole + 0.0, sums))


def encrypted_columns(sets: Iterable[CompColumns]) -> int:
    """The columns of the distinct sets, with a check for each."""
    return sum(columns.count + 1 for columns in set(sets))
