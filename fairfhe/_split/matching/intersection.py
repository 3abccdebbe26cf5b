"""Private set intersection, by the library openmined-psi: elliptic-curve Diffie-Hellman on each id.

Each side blinds its own ids under a key of its own, and then the other's. Only Comp sees both lists blinded twice, and
both keep their order, so it learns which of ML's rows it has. ML learns nothing.
"""

import math
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..._errors import PeerError
from ..._notes import Code, Refusal
from ..._protocol import messages as m
from ..._protocol.link import Link
from ..._tables.cells.texts import Texts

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
