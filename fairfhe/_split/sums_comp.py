"""Comp's encrypted columns in ML's hands, and its check of the sums that come back.

The check is a secret mix of the columns, which every sum that ML returns must obey.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from .._errors import AuditError, InputError, PeerError, RunStatus
from .._limits import MAX_TERMS
from .._protocol import messages as m
from .._protocol.questions import Question, VectorShape
from .._protocol.session import Session
from .._protocol.source import CompColumns, Reply, Summed, Sums
from .._protocol.vectors import ColumnSet
from .._stats.blocks import row_blocks
from .._types import Floats
from .packing import Stacking, bucket, by_sets, rotation_steps

_MOST_MISMATCH = 1e-9  # of a total, which is at most 1
_MOST_NOISE = 1.5e-10  # in such a total: over ten standard deviations
_BLOCKS_IN_FRAME = 16  # so that ML's workers take some in while Comp encrypts the next


class Mismatch(AuditError):
    """Sums that do not obey the mix."""


def secret_mix(count: int) -> Floats:
    """Never seeded: an ML that knew it could alter two sums to match. Its sizes add up to 1."""
    rng = np.random.default_rng()
    mix = rng.uniform(0.5, 1.5, count) * rng.choice([-1, 1], count)
    return np.asarray(mix / np.abs(mix).sum())


def mismatch(expected: Floats, found: Floats, most: float) -> float:
    """The largest difference, which measures the noise of a sum. Raises Mismatch beyond `most`."""
    largest = float(np.abs(expected - found).max(initial=0))
    if not largest <= most:
        raise Mismatch(
            "ML's result failed Comp's check: its sums do not agree with each other. Either ML left the protocol, "
            "or a value passed a ciphertext's range.",
            RunStatus.CHECK_FAILED,
        )
    return largest


class _Uploaded:
    """One set of Comp's columns, as ML holds them.

    Zeros fill them up to their bucket. The last is a secret mix of the others, which checks every sum.
    """

    def __init__(self, first: int, columns: CompColumns) -> None:
        self.rows, self.count = columns.matrix.shape
        self.numbers = tuple(range(first, first + encrypted_columns([columns])))
        self.lengths, self.mix = np.sqrt((columns.matrix**2).sum(axis=0)), secret_mix(len(self.numbers) - 1)

    def combinations(self) -> Floats:
        """For each column that is encrypted, the multiple of each of Comp's in it. Those come to length 1."""
        units = np.eye(len(self.mix), self.count) / np.where(self.lengths > 0, self.lengths, 1)
        return np.vstack([units, self.mix @ units])


class Exchange:
    """Puts questions to ML. It sends the keys before the first, and each set of columns when one first needs it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._uploaded: dict[CompColumns, _Uploaded] = {}
        self._has_sent_keys = False
        self.noise = 0.0  # the check's largest mismatch so far

    def require_room(self, sets: Iterable[CompColumns]) -> None:
        if (needed := encrypted_columns([*self._uploaded, *sets])) > MAX_TERMS:
            raise InputError(
                f"The sensitive levels need {needed} encrypted columns, and the limit is {MAX_TERMS}. "
                "Join levels with data.merge."
            )

    def ask(self, question: Question, columns: Mapping[ColumnSet, CompColumns]) -> Reply:
        session = self._session
        self._upload(list(columns.values()))
        uploaded = {name: self._uploaded[each] for name, each in columns.items()}
        session.link.send(m.Ask(question=question, columns={name: each.numbers for name, each in uploaded.items()}))
        answered = session.link.receive(m.Answered)
        session.progress.expect(sum(shape.count for shape in answered.shapes))
        summed: dict[ColumnSet, list[Summed]] = {name: [] for name in columns}
        for met, shapes in by_sets(answered.shapes, columns).items():
            for name, each in zip(met, self._receive_sums(shapes, [uploaded[name] for name in met]), strict=True):
                summed[name] += each
        return Reply(answered.facts, {name: Sums(each) for name, each in summed.items()})

    def _upload(self, sets: Sequence[CompColumns]) -> None:
        """Encrypts each column of the sets that ML lacks, at unit length, and leaves it with ML."""
        session, new = self._session, [columns for columns in dict.fromkeys(sets) if columns not in self._uploaded]
        self.require_room(new)
        with session.timing("upload"):
            if not self._has_sent_keys:
                self._send_keys()
                session.progress.step("Encrypting the groups")
            session.progress.expect(encrypted_columns(new))
            for columns in new:
                uploaded = _Uploaded(encrypted_columns(self._uploaded), columns)
                stacking, combinations = Stacking.of(session.parameters, uploaded.rows), uploaded.combinations()
                for some in row_blocks(len(combinations), stacking.height):
                    self._send_stack(uploaded.numbers[some], columns.matrix @ combinations[some].T, stacking)
                self._uploaded[columns] = uploaded
            session.finish_upload()

    def _send_keys(self) -> None:
        """ML multiplies no two ciphertexts here, so it needs no relinearisation key."""
        session = self._session
        session.progress.step("Making and sending keys")
        session.send_key(
            "rotation", dict(session.sum_keys.evaluation_keys(rotation_steps(session.parameters)))["rotation"]
        )
        session.send_key("public", session.sum_keys.public_key())
        self._has_sent_keys = True

    def _send_stack(self, numbers: Sequence[int], stack: Floats, stacking: Stacking) -> None:
        session = self._session
        blocks = map(session.sum_keys.encrypt_seeded, stacking.plaintexts(stack))
        while parts := tuple(islice(blocks, _BLOCKS_IN_FRAME)):
            session.link.send(m.SensitiveColumn(column=numbers[0], rows=len(stack), parts=parts))
            session.await_room()
        for _ in numbers:
            session.progress.advance()

    def _receive_sums(self, shapes: Sequence[VectorShape], sets: Sequence[_Uploaded]) -> Iterator[list[Summed]]:
        """WᵀC for each set of columns C, and the vectors W of these shapes."""
        session, ends = self._session, np.cumsum([len(each.numbers) for each in sets])
        *starts, count = np.cumsum([shape.count for shape in shapes]).tolist()
        stacking, width = Stacking.of(session.parameters, sets[0].rows), int(ends[-1])
        lengths = session.link.receive(m.Lengths).values
        if len(lengths) != count:
            raise PeerError("ML sent the wrong number of sums.")
        unit, passes = np.zeros((count, width)), stacking.passes(count, width)
        for some, part in zip(passes, session.link.receive_parts(m.Sums, len(passes)), strict=True):
            unit[some] = stacking.unpack(session.sum_keys.decrypt_complex(part), len(some), width)
            for _ in some:
                session.progress.advance()
        for columns, own in zip(sets, np.split(unit, ends[:-1], axis=1), strict=True):
            self.noise = max(self.noise, mismatch(own[:, :-1] @ columns.mix, own[:, -1], _MOST_MISMATCH))
            units = np.outer(lengths, columns.lengths)
            sums, noise = _in_own_units(own[:, : columns.count], units), _MOST_NOISE * units
            yield list(map(Summed, shapes, np.split(sums, starts), np.split(noise, starts)))


def _in_own_units(totals: Floats, units: Floats) -> Floats:
    """A sum that is within its noise of a whole number is that number, so that counts stay exact in any table."""
    sums = totals * units
    whole = np.rint(sums)
    return np.asarray(np.where(np.abs(sums - whole) <= _MOST_NOISE * units, whole + 0.0, sums))


def encrypted_columns(sets: Iterable[CompColumns]) -> int:
    """The columns of the distinct sets, each with its check and filled up to its bucket."""
    return sum(bucket(columns.width + 1) for columns in set(sets))
