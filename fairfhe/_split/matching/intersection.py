"""Private set intersection, by the library openmined-psi: elliptic-curve Diffie-Hellman on each id.

ML is its client, so that it can hold the shared rows to its policy before Comp learns which they are. Both sides
blind their own ids at once. Then Comp blinds ML's again, piece by piece, while ML unblinds them.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    """The ids in pieces. They are shuffled, since the piece that an id came in would tell its rank."""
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


def offer_ids(
    link: Link, ids: Mapping[m.IdKind, Sequence[str]], step: Callable[[str, int], None], advance: Callable[[], None]
) -> None:
    """Does Comp's part, for its ids of each kind."""
    psi, pieces = library(), [(kind, piece) for kind, each in ids.items() for piece in _pieces(each)]
    server = psi.server.CreateWithNewKey(True)
    step("Blinding ids", len(pieces))
    for number, (kind, piece) in enumerate(pieces, 1):
        setup = server.CreateSetupMessage(0.0, 1, piece, psi.DataStructure.RAW)  # the default has false matches
        link.send(m.BlindedByComp(data=setup.SerializeToString(), kind=kind, last=number == len(pieces)))
        advance()
    asked = link.receive(m.BlindedByMl)
    step("Matching ids privately", asked.pieces)
    for number in range(asked.pieces):
        data = link.receive(m.BlindedByMl).data if number else asked.data
        with _parsing():
            response = server.ProcessRequest(psi.Request.FromString(data))
        link.send(m.BlindedTwice(data=response.SerializeToString()))
        advance()


def shared_ids(link: Link, ids: Sequence[str]) -> dict[m.IdKind, list[str]]:
    """Does ML's part, and returns the shared ids of each kind, in the order that plain matching would give."""
    psi, pieces = library(), _pieces(ids)
    client = psi.client.CreateWithNewKey(True)
    for piece in pieces:
        link.send(m.BlindedByMl(data=client.CreateRequest(piece).SerializeToString(), pieces=len(pieces)))
    theirs: defaultdict[m.IdKind, Any] = defaultdict(psi.ServerSetup)
    shared: defaultdict[m.IdKind, list[str]] = defaultdict(list)
    last = False
    with _parsing():
        while not last:
            offered = link.receive(m.BlindedByComp)
            blinded = psi.ServerSetup.FromString(offered.data).raw.encrypted_elements
            theirs[offered.kind].raw.encrypted_elements.extend(blinded)
            last = offered.last
        for setup in theirs.values():
            setup.raw.encrypted_elements.sort()
        for piece in pieces:
            response = psi.Response.FromString(link.receive(m.BlindedTwice).data)
            if len(response.encrypted_elements) != len(piece):
                raise PeerError("Comp blinded the wrong number of ids.")
            for kind, setup in theirs.items():
                shared[kind] += [piece[place] for place in client.GetIntersection(setup, response)]
    return {kind: sorted(each, key=lambda key: (len(key), key)) for kind, each in shared.items()}
