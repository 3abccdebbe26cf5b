"""ML's side of the protocol: Algorithms 3 and 5 of CryptoCredit."""

from contextlib import suppress

from .._ckks.backend import open_backend
from .._ckks.cipher import Engine
from .._errors import FairfheError, PeerError
from .._protocol import messages as m
from .._protocol.link import Link, Terminated
from .crew import Crew
from .table import EncryptedTable

_KEYS = 2


def serve(link: Link, crew: Crew) -> None:
    """Algorithm 5: take the keys and the table, then run rounds until Comp terminates."""
    started = crew.cpu_seconds()
    try:
        job = link.receive(m.Job)
        table = _receive_table(link, job, crew)
        first = True
        while True:
            _one_round(link, job, table, first)
            first = False
    except Terminated:
        link.send(m.Farewell(cpu_seconds=max(0.0, crew.cpu_seconds() - started)))
    except FairfheError as error:
        with suppress(PeerError):
            link.send(m.Failure(reason=str(error)[:2000]))
        raise


def _one_round(link: Link, job: m.Job, table: EncryptedTable, first: bool) -> None:
    """Algorithm 3. One cross-product matrix serves every model of every round."""
    terms = link.receive(m.Round)
    if max(max(columns) for columns in (terms.permitted, *terms.sensitive)) >= len(job.names):
        raise PeerError("Comp named a column that the table lacks.")
    link.send(m.Selection(columns=terms.permitted))
    if first:
        link.send_parts(m.Sums, (part for sums in table._cross_products() for part in sums._dump()))


def _receive_table(link: Link, job: m.Job, crew: Crew) -> EncryptedTable:
    engine = Engine(open_backend(job.parameters))
    link.send(m.Ready())
    crew.open(job)
    for _ in range(_KEYS):
        pieces = [link.receive(m.KeyPiece)]
        link.send(m.Ready())
        while not pieces[-1].last:
            pieces.append(link.receive(m.KeyPiece))
            link.send(m.Ready())
        crew.everyone("load_key", pieces[0].name, b"".join(piece.data for piece in pieces))
    table = EncryptedTable(job, engine, crew)
    for _ in range(job.layout.chunks):
        table._add(list(link.receive_parts(m.Rows, 2 * job.layout.groups)))
        link.send(m.Ready())
    return table
