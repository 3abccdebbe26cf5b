"""Matching the rows of the two files. ML names its rows, and Comp finds them in its own file and says nothing.

In plain matching, ML's ids travel hashed under a salt that is new for each job. Private matching is a private set
intersection by the library openmined-psi, which is elliptic-curve Diffie-Hellman on each id. Each side blinds its own
ids under a key of its own, and then the other's. Only Comp sees both lists blinded twice, and both keep their order,
so it learns which of ML's rows it has. ML learns nothing.
"""

import hashlib
import math
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._errors import InputError, PeerError
from .._notes import Code, Refusal
from .._progress import Progress
from .._protocol import messages as m
from .._protocol.link import PIECE_BYTES, Link
from .._scenario.settings import Scenario
from .._tables.ids import is_long, long_ids_of, refuse_respelt, refuse_rounded, respellings, roundings_of
from .._tables.table import Table
from .._tables.texts import Texts
from .._types import Bools, Ints

Hashes = NDArray[np.uint64]

_IDS_AT_ONCE = 1 << 18  # as Python's strings
_PIECE = 5000  # ids
_ROOM = 1.25  # times ML's rows. Comp's ids are filled up to a multiple of that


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
        _send_blinded(link, ids)
        return
    (respelt, others), (rounded, roundings) = respellings(ids), roundings_of(ids)
    link.send(m.Roster(rows=len(ids), salt=salt, respelt=len(respelt), rounded=len(rounded), long_ids=long_ids_of(ids)))
    words = [_hashed(ids, salt), respelt, _hashed(others, salt), rounded, _hashed(roundings, salt)]
    data = b"".join(each.astype("<u8").tobytes() for each in words)
    for start in range(0, len(data), PIECE_BYTES):
        link.send(m.HashedIds(data=data[start : start + PIECE_BYTES]))


def _send_blinded(link: Link, ids: Texts) -> None:
    blinder, theirs = _Blinder(), list[m.BlindedByComp]()
    for start in range(0, len(ids), _PIECE):
        link.send(m.BlindedByMl(data=blinder.once(ids[start : start + _PIECE].to_pylist())))
    while not (theirs and theirs[-1].last):
        theirs.append(link.receive(m.BlindedByComp))
    for piece in theirs:
        link.send(m.BlindedTwice(data=blinder.again(piece.data)))


def find_blinded(link: Link, ids: Texts, named: int, progress: Progress) -> Ints:
    """The place among Comp's ids of each of the `named` rows, or −1, by private matching."""
    blinder, room = _Blinder(), math.ceil(_ROOM * named)
    padded = [*ids.to_pylist(), *(secrets.token_hex() for _ in range(-len(ids) % room))]
    starts, their_starts = range(0, len(padded), _PIECE), range(0, named, _PIECE)
    progress.step("Matching ids privately", len(starts) + len(their_starts))
    for start in starts:
        link.send(m.BlindedByComp(data=blinder.once(padded[start : start + _PIECE]), last=start == starts[-1]))
        progress.advance()
    theirs = []
    for _ in their_starts:
        theirs += blinder.elements(blinder.again(link.receive(m.BlindedByMl).data))
        progress.advance()
    own = [each for _ in starts for each in blinder.elements(link.receive(m.BlindedTwice).data)]
    if (len(own), len(theirs)) != (len(padded), named):
        raise PeerError("ML blinded the wrong number of ids.")
    return _places(own[: len(ids)], theirs)


@dataclass(frozen=True)
class _Spellings:
    """One file's hashed ids, and the other ways in which some of them could be written."""

    hashes: Hashes
    respelt: Ints  # the places of the ids behind the next hashes
    respellings: Hashes
    rounded: Ints
    roundings: Hashes


def find_hashed(link: Link, ids: Texts, roster: m.Roster) -> Ints:
    """The place among Comp's ids of each row of the roster, or −1, by plain matching."""
    theirs, own_hashes = _receive_hashes(link, roster), _hashed(ids, roster.salt)
    places = _places(own_hashes, theirs.hashes)
    is_found = np.isin(np.arange(len(ids)), places, kind="table")
    if not is_found.all() or len(theirs.roundings):  # ids that were rounded may all match other people's
        _refuse_rewritten(ids, own_hashes, is_found, theirs, places >= 0, roster)
    return places


def _places(own: Hashes | list[bytes], named: Hashes | list[bytes]) -> Ints:
    index = pd.Index(own)
    if not index.is_unique:
        raise InputError("Two ids have the same hash, which happens only by a rare chance. Run this again.")
    places = np.asarray(index.get_indexer(pd.Index(named)), np.int64)
    if np.bincount(places + 1)[1:].max(initial=0) > 1:
        raise PeerError("ML named a row twice.")
    return places


def _receive_hashes(link: Link, roster: m.Roster) -> _Spellings:
    ends = np.cumsum([roster.rows, roster.respelt, roster.respelt, roster.rounded, roster.rounded])
    data = bytearray()
    while len(data) < 8 * ends[-1]:
        data += link.receive(m.HashedIds).data
    if len(data) != 8 * ends[-1]:
        raise PeerError("ML sent more ids than it had announced.")
    hashes, respelt, others, rounded, roundings = np.split(np.frombuffer(data, "<u8"), ends[:-1])
    if max(respelt.max(initial=0), rounded.max(initial=0)) >= roster.rows:
        raise PeerError("ML named a row that it does not have.")
    return _Spellings(hashes, respelt.astype(np.int64), others, rounded.astype(np.int64), roundings)


def _refuse_rewritten(
    ids: Texts, hashes: Hashes, is_found: Bools, theirs: _Spellings, is_matched: Bools, roster: m.Roster
) -> None:
    """Refuses ids that the two files write differently. The rows that still match would be no fair sample."""
    unfound, unmatched = ids.filter(~is_found), theirs.hashes[~is_matched]
    # A rounded id can be another person's in the other file. Only where all are round does that outweigh a match.
    if roster.long_ids != "consecutive":
        places, roundings = roundings_of(unfound)
        suspects = theirs.hashes if roster.long_ids == "round" else unmatched
        for place in places[np.isin(_hashed(roundings, roster.salt), suspects)]:
            refuse_rounded(unfound[place].as_py(), "ML's file")
    if (own_long_ids := long_ids_of(ids)) != "consecutive":
        is_suspect = is_long(ids) & (~is_found | (own_long_ids == "round"))
        for place in np.flatnonzero(is_suspect & np.isin(hashes, theirs.roundings[~is_matched[theirs.rounded]])):
            refuse_rounded(ids[place].as_py(), "Comp's file")
    places, others = respellings(unfound)
    bare = hashes[~is_found]
    bare[places] = _hashed(others, roster.salt)
    their_bare = np.append(unmatched, theirs.respellings[~is_matched[theirs.respelt]])
    for place in np.flatnonzero(np.isin(bare, their_bare)):
        refuse_respelt(unfound[place].as_py())


def _hashed(ids: Texts, salt: str) -> Hashes:
    """SipHash, keyed with the salt."""
    pieces = (ids.slice(start, _IDS_AT_ONCE) for start in range(0, len(ids), _IDS_AT_ONCE))
    hashes = [
        pd.util.hash_array(each.to_numpy(zero_copy_only=False), hash_key=salt, categorize=False) for each in pieces
    ]
    return np.concatenate([np.zeros(0, np.uint64), *hashes])


def psi_library() -> Any:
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
        self._psi = psi = psi_library()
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
