"""ML's side of matching rows. It names its own, and learns nothing of Comp's."""

import hashlib
import secrets
from dataclasses import dataclass

import numpy as np

from ..._notes import Code, Refusal
from ..._protocol import messages as m
from ..._protocol.link import PIECE_BYTES, Link
from ..._scenario.settings import Scenario
from ..._tables.cells.ids import long_ids_of, respellings, roundings_of
from ..._tables.cells.texts import Texts
from ..._tables.table import Table
from ..._types import Ints
from .hashes import hashed
from .intersection import blind_as_ml


@dataclass(frozen=True)
class NamedFile:
    """The rows of one of ML's files that have an id, in the order in which it names them."""

    table: Table
    ids: Texts
    ranks: Ints  # of those ids
    read: int  # the file's rows, with those that have no id


def named_file(table: Table, scenario: Scenario) -> NamedFile:
    """The rows are shuffled, since a file's own order can follow any column, and sorted ids would give their ranks.

    The shuffle follows from all the ids together. So a job can be repeated, and only one who has them all can undo it.
    """
    assert scenario.split is not None
    ids, positions = table.ids(scenario.split.key, scenario.data.missing)
    if not len(ids):
        raise Refusal(Code.NO_KEYS)
    ascending = ids.order()
    seed = hashlib.sha256(ids.texts.take(ascending).buffers()[-1]).digest()
    ranks = np.random.default_rng(list(seed)).permutation(len(ids))
    shuffled = table.take(positions[ascending[ranks]])
    shuffled.notes += table.notes
    return NamedFile(shuffled, ids.texts.take(ascending[ranks]), ranks, table.rows)


def name_rows(link: Link, ids: Texts, *, private: bool) -> None:
    salt = secrets.token_hex(8)
    if private:
        link.send(m.Roster(rows=len(ids), salt=salt))
        blind_as_ml(link, ids)
        return
    (respelt, others), (rounded, roundings) = respellings(ids), roundings_of(ids)
    link.send(m.Roster(rows=len(ids), salt=salt, respelt=len(respelt), rounded=len(rounded), long_ids=long_ids_of(ids)))
    words = [hashed(ids, salt), respelt, hashed(others, salt), rounded, hashed(roundings, salt)]
    data = b"".join(each.astype("<u8").tobytes() for each in words)
    for start in range(0, len(data), PIECE_BYTES):
        link.send(m.HashedIds(data=data[start : start + PIECE_BYTES]))
