"""Comp's encrypted columns in ML's hands, and its check of the sums that come back.

The check is a secret mix of the columns, which every sum that ML returns must obey.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from .._errors import AuditError, InputError, PeerError, RunStatus
from .._limits import MAX_TERMS
from .._protocol import messages as m
from .._protocol.questions import Question, Values, VectorShape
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
        self.lengths, self.mix = _lengths(columns), secret_mix(len(self.numbers) - 1)

    def combinations(self) -> Floats:
        """The matrix that turns Comp's columns into the encrypted ones: each at length 1, and last their mix."""
        units = np.eye(len(self.mix), self.count) / np.where(self.lengths > 0, self.lengths, 1)
        return np.vstack([units, self.mix @ units])


def _lengths(columns: CompColumns) -> Floats:
    return np.asarray(np.sqrt((columns.matrix**2).sum(axis=0)))


class Exchange:
    """Puts questions to ML. It sends the keys before the first, and each set of columns when one first needs it.

    A later review uses a set again if the same settings made it. The contents never decide that, or ML could tell from
    what it is sent whether two sets are equal.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._uploaded: dict[CompColumns, _Uploaded] = {}  # of the review under way
        self._recipes: dict[CompColumns, Hashable] = {}  # likewise
        self._by_recipe: dict[Hashable, _Uploaded] = {}
        self._held = 0  # the columns that ML has, from all reviews
        self._has_sent_keys = False
        self.noise = 0.0  # the check's largest mismatch so far

    def begin_review(self) -> None:
        self._uploaded, self._recipes = {}, {}

    def identify(self, columns: CompColumns, recipe: Hashable) -> None:
        """Says what made a set of columns. Beside Comp's file, the recipe must have all that they depend on."""
        self._recipes[columns] = recipe
        if earlier := self._by_recipe.get(recipe):
            if not np.array_equal(earlier.lengths, _lengths(columns)):
                raise RuntimeError("Two different sets of Comp's columns have one recipe.")
            self._uploaded[columns] = earlier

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
        # All is received before any is checked, so that a mismatch leaves the link ready for another review.
        groups = [
            (met, shapes, [uploaded[name] for name in met]) for met, shapes in by_sets(answered.shapes, columns).items()
        ]
        received = [self._receive_totals(shapes, sets) for _, shapes, sets in groups]
        for (met, shapes, sets), totals in zip(groups, received, strict=True):
            for name, each in zip(met, self._checked(shapes, sets, *totals), strict=True):
                summed[name] += each
        return Reply(answered.facts, {name: Sums(each) for name, each in summed.items()})

    def _upload(self, sets: Sequence[CompColumns]) -> None:
        """Encrypts each column of the sets that ML lacks, at unit length, and leaves it with ML."""
        session, new = self._session, [columns for columns in dict.fromkeys(sets) if columns not in self._uploaded]
        self.require_room(new)
        with session.timing("upload"):
            self.send_keys()
            if self._held + encrypted_columns(new) > MAX_TERMS:
                session.link.send(m.ForgetColumns())
                self._uploaded, self._by_recipe, self._held, new = {}, {}, 0, list(dict.fromkeys(sets))
            if not self._held:
                session.progress.step("Encrypting the groups")
            session.progress.expect(encrypted_columns(new))
            for columns in new:
                uploaded = _Uploaded(self._held, columns)
                stacking, combinations = Stacking.of(session.parameters, uploaded.rows), uploaded.combinations()
                for some in row_blocks(len(combinations), stacking.height):
                    self._send_stack(uploaded.numbers[some], columns.matrix @ combinations[some].T, stacking)
                self._uploaded[columns], self._held = uploaded, self._held + len(uploaded.numbers)
                if columns in self._recipes:
                    self._by_recipe[self._recipes[columns]] = uploaded
            session.finish_upload()

    def send_keys(self) -> None:
        """Sends the keys, unless ML has them. It multiplies no two ciphertexts here, so none is for relinearisation."""
        if self._has_sent_keys:
            return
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

    def _receive_totals(self, shapes: Sequence[VectorShape], sets: Sequence[_Uploaded]) -> tuple[Values, Floats]:
        """The lengths of the vectors of these shapes, and their totals with all the columns, both at length 1."""
        session, count = self._session, sum(shape.count for shape in shapes)
        stacking, width = Stacking.of(session.parameters, sets[0].rows), sum(len(each.numbers) for each in sets)
        lengths = session.link.receive(m.Lengths).values
        if len(lengths) != count:
            raise PeerError("ML sent the wrong number of sums.")
        unit, passes = np.zeros((count, width)), stacking.passes(count, width)
        for some, part in zip(passes, session.link.receive_parts(m.Sums, len(passes)), strict=True):
            unit[some] = stacking.unpack(session.sum_keys.decrypt_complex(part), len(some), width)
            for _ in some:
                session.progress.advance()
        return lengths, unit

    def _checked(
        self, shapes: Sequence[VectorShape], sets: Sequence[_Uploaded], lengths: Values, unit: Floats
    ) -> Iterator[list[Summed]]:
        """WᵀC for each set of columns C, and the vectors W of these shapes."""
        ends = np.cumsum([len(each.numbers) for each in sets])
        starts = np.cumsum([shape.count for shape in shapes]).tolist()[:-1]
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
