"""ML's side of the protocol: Algorithms 3 and 5 of CryptoCredit."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from .._ckks.backend import open_backend
from .._errors import FairfheError, PeerError
from .._protocol import messages as m
from .._protocol.link import Link, Terminated
from .crew import Crew
from .learners import Learner
from .refresh import Interactive
from .replies import replier
from .table import EncryptedTable

_KEYS = 2


def serve(link: Link, crew: Crew, learner: Callable[[EncryptedTable], Learner] = Learner) -> None:
    """Algorithm 5: take the keys and the table, then run rounds until Comp terminates."""
    started = crew.cpu_seconds()
    try:
        job = link.receive(m.Job)
        table = _receive_table(link, job, crew)
        learn = learner(table)
        train = replier(link, table, learn)
        while True:
            _one_round(link, job, learn, train)
    except Terminated:
        link.send(m.Farewell(cpu_seconds=max(0.0, crew.cpu_seconds() - started)))
    except Exception as error:  # a user's learner can raise anything
        reason = str(error) if isinstance(error, FairfheError) else f"{type(error).__name__}: {error}"
        with suppress(PeerError):
            link.send(m.Failure(reason=reason[:2000]))
        raise PeerError(reason) from error


def _one_round(link: Link, job: m.Job, learn: Learner, train: Callable[[Sequence[int]], None]) -> None:
    """Algorithm 3: select features, train on them, and train again with each sensitive feature added."""
    terms = link.receive(m.Round)
    if max(max(columns) for columns in (terms.permitted, *terms.sensitive)) >= len(job.names):
        raise PeerError("Comp named a column that the table lacks.")
    chosen = set(learn.select(terms.permitted))
    columns = tuple(j for j in terms.permitted if j in chosen or job.names[j] == "intercept")
    link.send(m.Selection(columns=columns))
    train(columns)
    for sensitive in terms.sensitive:
        train(columns + sensitive)


def _receive_table(link: Link, job: m.Job, crew: Crew) -> EncryptedTable:
    engine = Interactive(open_backend(job.parameters), link)
    link.send(m.Ready())
    crew.open(job)
    for _ in range(_KEYS):
        pieces = [link.receive(m.KeyPiece)]
        link.send(m.Ready())
        while not pieces[-1].last:
            pieces.append(link.receive(m.KeyPiece))
            link.send(m.Ready())
        key = b"".join(piece.data for piece in pieces)
        crew.everyone("load_key", pieces[0].name, key)
        engine.backend.load_key(pieces[0].name, key)
    table = EncryptedTable(job, engine, crew)
    for _ in range(job.layout.chunks):
        table._add(list(link.receive_parts(m.Rows, 2 * job.layout.groups)))
        link.send(m.Ready())
    if (job.kind, job.solve) == ("logistic", "ml"):
        table._penalty = engine.load(list(link.receive_parts(m.Penalty, job.layout.matrix_parts)))
    return table
