"""Private set intersection, by the library openmined-psi: elliptic-curve Diffie-Hellman on each id.

ML is its client, so that it can hold the shared rows to its policy before Comp learns which they are. Both sides
blind their own ids at once. Then Comp blinds ML's again, piece by piece, while ML unblinds them.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..._errors import PeerError, Refusal
from ..._protocol import messages as m
from ..._protocol.link import Link

_LEAST_PIECE, _PIECES, _LONGEST_PIECE = 2000, 40, 500_000  # ML searches all of Comp's ids once for each piece


def library() -> Any:
    try:
        import private_set_intersection.python as psi
    except ImportError as error:
        advice = "needs the extra `psi` on both sides: pip install '.[psi]' in the checkout."
        raise Refusal(f'split.match = "private" {advice}') from error
    return psi


def _pieces(ids: Sequence[str]) -> list[list[str]]:
    """Shuffled, since the piece that an id came in would tell its rank."""
    shuffled = list(ids)
    random.SystemRandom().shuffle(shuffled)
    size = min(_LONGEST_PIECE, max(_LEAST_PIECE, len(ids) // _PIECES))
    return [shuffled[start : start + size] for start in range(0, len(ids), size)]


@contextmanager
def _parsing() -> Iterator[None]:
    from google.protobuf.message import DecodeError

    try:
        yield
    except (DecodeError, RuntimeError) as error:
        raise PeerError("The other party sent malformed blinded ids.") from error


def offer_ids(link: Link, ids: Sequence[str], step: Callable[[str, int], None], advance: Callable[[], None]) -> None:
    """Comp's part."""
    psi, pieces = library(), _pieces(ids)
    server = psi.server.CreateWithNewKey(True)
    step("Blinding ids", len(pieces))
    for number, piece in enumerate(pieces, 1):
        setup = server.CreateSetupMessage(0.0, 1, piece, psi.DataStructure.RAW)  # the default has false matches
        link.send(m.BlindedByComp(data=setup.SerializeToString(), last=number == len(pieces)))
        advance()
    asked = link.receive(m.BlindedByMl)
    step("Matching ids privately", asked.pieces)
    for number in range(asked.pieces):
        data = link.receive(m.BlindedByMl).data if number else asked.data
        with _parsing():
            response = server.ProcessRequest(psi.Request.FromString(data))
        link.send(m.BlindedTwice(data=response.SerializeToString()))
        advance()


def shared_ids(link: Link, ids: Sequence[str]) -> list[str]:
    """ML's part. They are in the order that plain matching would give."""
    psi, pieces = library(), _pieces(ids)
    client = psi.client.CreateWithNewKey(True)
    for piece in pieces:
        link.send(m.BlindedByMl(data=client.CreateRequest(piece).SerializeToString(), pieces=len(pieces)))
    theirs, last, shared = psi.ServerSetup(), False, []
    with _parsing():
        while not last:
            offered = link.receive(m.BlindedByComp)
            theirs.raw.encrypted_elements.extend(psi.ServerSetup.FromString(offered.data).raw.encrypted_elements)
            last = offered.last
        theirs.raw.encrypted_elements.sort()
        for piece in pieces:
            response = psi.Response.FromString(link.receive(m.BlindedTwice).data)
            if len(response.encrypted_elements) != len(piece):
                raise PeerError("Comp blinded the wrong number of ids.")
            shared += [piece[place] for place in client.GetIntersection(theirs, response)]
    return sorted(shared, key=lambda key: (len(key), key))
