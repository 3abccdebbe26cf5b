"""ML's side of the protocol: Algorithms 3 and 5 of CryptoCredit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from .._ckks.backend import open_backend
from .._errors import FairfheError, PeerError
from .._protocol import messages as m
from .._protocol.link import PIECE_BYTES, Link, Terminated
from .crew import Crew, InlineCrew
from .learners import Learner
from .refresh import Bootstrapping, Interactive
from .replies import replier
from .shard import Shard
from .table import EncryptedTable

_MOST_KEY_BYTES = 8 << 30


def serve(link: Link, crew: Crew, learner: Callable[[EncryptedTable], Learner] = Learner) -> None:
    """Algorithm 5: take the keys and the table, then run rounds until Comp terminates."""
    started, table = crew.cpu_seconds(), None
    try:
        job = link.receive(m.Job)
        table = _receive_table(link, job, crew)
        learn = learner(table)
        train = replier(link, table, learn)
        while True:
            _one_round(link, job, learn, train)
    except Terminated:
        seconds = max(0.0, crew.cpu_seconds() - started)
        link.send(m.Farewell(cpu_seconds=seconds, bootstraps=table._engine.bootstraps if table else 0))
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
    backend = open_backend(job.parameters)
    engine = Bootstrapping(backend) if job.refresh == "bootstrap" else Interactive(backend, link)
    link.send(m.Ready())
    # OpenFHE spreads its own work over the cores, and its keys are too large to copy.
    in_process = job.backend == "openfhe"
    if in_process:
        crew = InlineCrew([Shard(job, backend)])
    else:
        crew.open(job)
    for name in ("relinearisation", "rotation"):
        pieces: Iterable[bytes] = _key_pieces(link, name)
        if not in_process:
            pieces = list(pieces)
            crew.everyone("load_key", name, pieces)
        backend.load_key(name, pieces)
    table = EncryptedTable(job, engine, crew)
    for _ in range(job.layout.chunks):
        table._add(list(link.receive_parts(m.Rows, 2 * job.layout.groups)))
        link.send(m.Ready())
    if (job.kind, job.solve) == ("logistic", "ml"):
        table._penalty = engine.load(list(link.receive_parts(m.Penalty, job.layout.matrix_parts)))
    return table


def _key_pieces(link: Link, name: str) -> Iterator[bytes]:
    for _ in range(_MOST_KEY_BYTES // PIECE_BYTES):
        piece = link.receive(m.KeyPiece)
        if piece.name != name:
            break
        link.send(m.Ready())
        yield piece.data
        if piece.last:
            return
    raise PeerError(f"Comp did not send a whole {name} key.")
