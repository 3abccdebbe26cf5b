"""Comp's side of matching rows. It finds ML's ids in its own file, and says nothing of what it finds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._errors import InputError, PeerError
from ..._protocol import messages as m
from ..._protocol.link import Link
from ..._session.session import Session
from ..._tables.cells.ids import (
    is_long,
    long_ids_of,
    refuse_respelt,
    refuse_rounded,
    respellings,
    roundings_of,
)
from ..._tables.cells.texts import Texts
from ..._types import Bools, Ints
from .hashes import Hashes, hashed
from .intersection import blind_as_comp


@dataclass(frozen=True)
class _Spellings:
    """One file's hashed ids, and the other ways in which some of them could be written."""

    hashes: Hashes
    respelt: Ints  # the places of the ids behind the next hashes
    respellings: Hashes
    rounded: Ints
    roundings: Hashes


def find_rows(session: Session, ids: Texts, *, private: bool) -> Ints:
    """The place among these ids of each row that ML names next, or −1."""
    link = session.link
    roster = link.receive(m.Roster)
    if private:
        with session.timing("matching"):
            own, named = blind_as_comp(link, ids, roster.rows, session.progress.step, session.progress.advance)
        return _places(own, named)
    theirs, own_hashes = _receive_hashes(link, roster), hashed(ids, roster.salt)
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
        for place in places[np.isin(hashed(roundings, roster.salt), suspects)]:
            refuse_rounded(unfound[place].as_py(), "ML's file")
    if (own_long_ids := long_ids_of(ids)) != "consecutive":
        is_suspect = is_long(ids) & (~is_found | (own_long_ids == "round"))
        for place in np.flatnonzero(is_suspect & np.isin(hashes, theirs.roundings[~is_matched[theirs.rounded]])):
            refuse_rounded(ids[place].as_py(), "Comp's file")
    places, others = respellings(unfound)
    bare = hashes[~is_found]
    bare[places] = hashed(others, roster.salt)
    their_bare = np.append(unmatched, theirs.respellings[~is_matched[theirs.respelt]])
    for place in np.flatnonzero(np.isin(bare, their_bare)):
        refuse_respelt(unfound[place].as_py())
