"""Comp's link to an ML that keeps its own columns: matching rows, and sums over both sides' columns."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from .._ckks.backend import library_version
from .._data.sample import check_merges, complete_rows, is_constant, merged
from .._data.scenario import Scenario
from .._data.table import Table
from .._errors import InputError, PeerError
from .._limits import MAX_ROWS
from .._protocol import messages as m
from .._protocol import split
from .._protocol.link import Link, pieces
from .._types import Floats
from ..parity._result import SMALL_GROUP
from .progress import Progress
from .session import Session


class Exchange:
    def __init__(self, scenario: Scenario, table: Table, link: Link, progress: Progress, *, audit: bool) -> None:
        assert scenario.split is not None
        self.scenario, self.link, self._progress, self._sent = scenario, link, progress, 0
        data, self.digest = scenario.data, table.digest
        left_to_ml = data.without(data.sensitive).merge
        check_merges(table, {name: new for name, new in data.merge.items() if name not in left_to_ml}, data.missing)
        columns = merged(table.columns(data.sensitive, data.missing, data.declared_categorical), data.merge)
        # Sorted by key, since the order of Comp's file could follow a sensitive value.
        positions = table.positions_by_key(scenario.split.key, data.missing).sort_index()
        positions = positions[complete_rows(columns, table.origin)[positions.to_numpy()]]
        if not 0 < len(positions) <= MAX_ROWS:
            raise InputError(f"{table.origin} has {len(positions):,} complete rows; the limit is {MAX_ROWS:,}.")
        backend, ids = scenario.crypto.backend, list(positions.index)
        progress.step("Matching rows")
        settings = scenario.for_ml().model_dump_json().encode()
        link.send(
            m.SplitJob(backend=backend, library=library_version(backend), rows=len(ids), audit=audit, settings=settings)
        )
        link.receive(m.Ready)
        step = split.IDS_PER_PART
        link.send_parts(m.Ids, ("\n".join(ids[i : i + step]).encode() for i in range(0, len(ids), step)))
        self.holdings = split.receive_record(link, split.Holdings)
        used = np.unpackbits(np.frombuffer(link.receive(m.Facts).parts[0], np.uint8), count=len(ids)).astype(bool)
        self.rows = int(used.sum())
        if not self.rows or (self.holdings.columns is None) == audit:
            raise PeerError("ML's description of its rows does not fit the job.")
        if self.rows < SMALL_GROUP:
            raise InputError(f"Only {self.rows} rows match. Sums over fewer than {SMALL_GROUP} would give them away.")
        self.sensitive = {column.name: column.take(positions.to_numpy()[used]) for column in columns}
        for column in filter(is_constant, self.sensitive.values()):
            raise InputError(f"Column {column.name!r} has one value in all {self.rows:,} matched rows.")
        self.notes = [*table.notes, *self.holdings.notes]
        if unsent := table.rows - len(ids):
            self.notes.append(
                f"{unsent:,} of Comp's rows lack a key or a sensitive value. ML's rows for them count as unmatched."
            )
        self.counts = {
            "read": table.rows,
            "used": self.rows,
            "dropped": table.rows - self.rows,
            "read_by_ml": self.holdings.rows,
            "unmatched_at_comp": len(ids) - self.holdings.matched,
            "unmatched_at_ml": self.holdings.rows - self.holdings.matched,
        }

    def open(self, names: Sequence[str]) -> Session:
        """Makes the keys and sends the public ones. One level is enough, so nothing is ever refreshed."""
        backend = self.scenario.crypto.backend
        job = m.Job(
            backend=backend,
            library=library_version(backend),
            kind="linear",
            refresh="none",
            solve="comp",
            rows=self.rows,
            names=tuple(name[:2000] for name in names),
            sources=tuple(range(len(names))),
        )
        self.session = Session(self.link, job, self._progress)
        with self.session.timing("upload"):
            self.session.send_keys(split.slot_steps(job.parameters.slots))
        return self.session

    def send(self, matrix: Floats) -> "Encrypted":
        """Encrypts each column, at unit length, and leaves it with ML."""
        session, lengths = self.session, np.linalg.norm(matrix, axis=0)
        slots, first = session.job.parameters.slots, self._sent
        with session.timing("upload"):
            for column in (matrix / np.where(lengths > 0, lengths, 1)).T:
                for piece in pieces(
                    map(session.keys.encrypt, np.pad(column, (0, -self.rows % slots)).reshape(-1, slots))
                ):
                    self.link.send(m.SensitiveColumn(column=self._sent, parts=piece))
                    session.await_room()
                self._sent += 1
            session.await_room(0)
        return Encrypted(self, tuple(range(first, self._sent)), lengths)


class Encrypted:
    """Some of Comp's columns, as ML holds them."""

    def __init__(self, exchange: Exchange, columns: tuple[int, ...], lengths: Floats) -> None:
        self._exchange, self.columns, self._lengths = exchange, columns, lengths

    def subset(self, chosen: Sequence[int]) -> "Encrypted":
        return Encrypted(self._exchange, tuple(self.columns[i] for i in chosen), self._lengths[list(chosen)])

    def totals(self, count: int) -> Floats:
        """WᵀC, for the next `count` columns W that ML multiplies them by."""
        session = self._exchange.session
        lengths = split.receive_numbers(session.link, count)
        unit, bundles = np.zeros((count, len(self.columns))), list(split.bundles(count))
        places = list(product(bundles, range(len(self.columns))))
        for (bundle, column), slots in zip(places, session.decrypted(m.Sums, len(places)), strict=True):
            unit[bundle, column] = slots.reshape(-1, bundle.stop - bundle.start).mean(axis=0)
        return np.asarray(unit * np.outer(lengths, self._lengths))
