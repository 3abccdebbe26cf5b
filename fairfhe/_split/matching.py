"""Matching the rows of the two files. ML names its rows, and learns nothing of Comp's."""

import hashlib
import math
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._errors import PeerError
from .._notes import Code, Refusal
from .._protocol import messages as m
from .._protocol.link import PIECE_BYTES, Link
from .._scenario.settings import Scenario
from .._tables.ids import long_ids_of, respellings, roundings_of
from .._tables.table import Table
from .._tables.texts import Texts
from .._types import Ints

# Ids as they travel in plain matching: hashed under a salt that is new for each job.

Hashes = NDArray[np.uint64]

_IDS_AT_ONCE = 1 << 18  # as Python's strings


def hashed(ids: Texts, salt: str) -> Hashes:
    """SipHash, keyed with the salt."""
    pieces = (ids.slice(start, _IDS_AT_ONCE) for start in range(0, len(ids), _IDS_AT_ONCE))
    hashes = [
        pd.util.hash_array(each.to_numpy(zero_copy_only=False), hash_key=salt, categorize=False) for each in pieces
    ]
    return np.concatenate([np.zeros(0, np.uint64), *hashes])


# Private set intersection, by the library openmined-psi: elliptic-curve Diffie-Hellman on each id.
#
# Each side blinds its own ids under a key of its own, and then the other's. Only Comp sees both lists blinded
# twice, and
# both keep their order, so it learns which of ML's rows it has. ML learns nothing.

_PIECE = 5000  # ids
_ROOM = 1.25  # times ML's rows. Comp's ids are filled up to a multiple of that


def library() -> Any:
    try:
        import private_set_intersection.python as psi
    except ImportError as error:
        raise Refusal(Code.NO_PSI) from error
    return psi


@contextmanager
def _parsing() -> Iterator[None]:
    from google.protobuf.message import DecodeError

    try:
        yield
    except (DecodeError, RuntimeError) as error:
        raise PeerError("The other party sent malformed blinded ids.") from error


class _Blinder:
    """One party's key."""

    def __init__(self) -> None:
        self._psi = psi = library()
        self._client = psi.client.CreateWithNewKey(True)
        self._server = psi.server.CreateFromKey(self._client.GetPrivateKeyBytes(), True)

    def once(self, ids: Sequence[str]) -> bytes:
        return bytes(self._client.CreateRequest(list(ids)).SerializeToString())

    def again(self, blinded: bytes) -> bytes:
        with _parsing():
            return bytes(self._server.ProcessRequest(self._psi.Request.FromString(blinded)).SerializeToString())

    def elements(self, blinded_twice: bytes) -> list[bytes]:
        with _parsing():
            return list(self._psi.Response.FromString(blinded_twice).encrypted_elements)


def blind_as_ml(link: Link, ids: Texts) -> None:
    blinder, theirs = _Blinder(), list[m.BlindedByComp]()
    for start in range(0, len(ids), _PIECE):
        link.send(m.BlindedByMl(data=blinder.once(ids[start : start + _PIECE].to_pylist())))
    while not (theirs and theirs[-1].last):
        theirs.append(link.receive(m.BlindedByComp))
    for piece in theirs:
        link.send(m.BlindedTwice(data=blinder.again(piece.data)))


def blind_as_comp(
    link: Link, ids: Texts, named: int, step: Callable[[str, int], None], advance: Callable[[], None]
) -> tuple[list[bytes], list[bytes]]:
    """Comp's ids and the `named` ones of ML's, each blinded twice."""
    blinder, room = _Blinder(), math.ceil(_ROOM * named)
    padded = [*ids.to_pylist(), *(secrets.token_hex() for _ in range(-len(ids) % room))]
    starts, their_starts = range(0, len(padded), _PIECE), range(0, named, _PIECE)
    step("Matching ids privately", len(starts) + len(their_starts))
    for start in starts:
        link.send(m.BlindedByComp(data=blinder.once(padded[start : start + _PIECE]), last=start == starts[-1]))
        advance()
    theirs = []
    for _ in their_starts:
        theirs += blinder.elements(blinder.again(link.receive(m.BlindedByMl).data))
        advance()
    own = [each for _ in starts for each in blinder.elements(link.receive(m.BlindedTwice).data)]
    if (len(own), len(theirs)) != (len(padded), named):
        raise PeerError("ML blinded the wrong number of ids.")
    return own[: len(ids)], theirs


# ML's side of matching rows. It names its own, and learns nothing of Comp's.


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
