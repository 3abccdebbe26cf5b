"""ML's side of the protocol: Algorithms 3 and 5 of CryptoCredit."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, get_args

from .._algebra.crew import Crew, InlineCrew
from .._algebra.shard import Shard
from .._algebra.table import EncryptedTable
from .._ckks.backend import Backend, library_version, open_backend
from .._errors import FairfheError, InputError, PeerError, listing
from .._protocol import messages as m
from .._protocol.link import Link, Terminated
from .._types import BackendName
from .learners import Learner
from .refresh import Bootstrapping, Interactive
from .replies import replier

_MOST_KEY_PIECES = 4
_MOST_BOOTSTRAP_KEY_PIECES = 768  # 12.9 GB; the keys take 9


@dataclass(frozen=True)
class Policy:
    """What the ML team has decided."""

    learner: Callable[[EncryptedTable], Learner] = Learner
    backends: Collection[str] = get_args(BackendName)
    data: Path | None = None  # ML's own file, for split data


def serve(link: Link, crew: Crew, policy: Policy) -> None:
    """Algorithm 5: take the keys and the table, then run rounds until Comp terminates."""
    started, table = crew.cpu_seconds(), None
    try:
        opening = link.receive(m.Job, m.SplitJob)
        assert isinstance(opening, m.Job | m.SplitJob)
        _require_same_library(opening, policy)
        if isinstance(opening, m.SplitJob):
            _serve_split(link, opening, crew.for_plain_rows(), policy)
        with closing(open_backend(opening.parameters)) as backend:
            table = _receive_keys(link, opening, backend, crew)
            _receive_rows(link, table)
            learn = policy.learner(table)
            train = replier(link, table, learn)
            while True:
                _one_round(link, link.receive(m.Round), learn, train)
    except Terminated:
        seconds = max(0.0, crew.cpu_seconds() - started)
        link.send(m.Farewell(cpu_seconds=seconds, bootstraps=table._engine.bootstraps if table else 0))
    except Exception as error:  # a user's learner can raise anything
        reason = str(error) if isinstance(error, FairfheError) else f"{type(error).__name__}: {error}"
        with suppress(PeerError):
            link.send(m.Failure(reason=reason[:2000], bad_input=isinstance(error, InputError)))
        raise PeerError(reason) from error


def _serve_split(link: Link, opening: m.SplitJob, crew: Crew, policy: Policy) -> NoReturn:
    from .split import OwnColumns  # it loads pandas, which ML otherwise does without

    link.send(m.Ready())
    own = OwnColumns(link, opening, policy.data)
    job = link.receive(m.Job)
    if (job.backend, job.rows) != (opening.backend, own.rows):
        raise PeerError("Comp's job does not fit the matched rows.")
    learn = policy.learner(_receive_keys(link, job, open_backend(job.parameters), crew))
    while True:  # one matrix of cross-products serves every model, so a round only selects
        _one_round(link, own.serve(crew), learn, lambda _: None)


def _one_round(link: Link, asked: m.Round, learn: Learner, train: Callable[[Sequence[int]], None]) -> None:
    """Algorithm 3: select features, train on them, and train again with each sensitive feature added."""
    names = learn.table.names
    if max(max(columns) for columns in (asked.permitted, *asked.sensitive)) >= len(names):
        raise PeerError("Comp named a column that the table lacks.")
    chosen = set(learn.select(asked.permitted))
    columns = tuple(j for j in asked.permitted if j in chosen or names[j] == "intercept")
    link.send(m.Selection(columns=columns))
    engine = learn.table._engine
    engine.fitting = True
    train(columns)
    for sensitive in asked.sensitive:
        train(columns + sensitive)
    engine.fitting = False


def _require_same_library(job: m.Job | m.SplitJob, policy: Policy) -> None:
    if job.backend not in policy.backends:
        raise PeerError(f"it does not serve the {job.backend} back end, only {listing(policy.backends)}.")
    if (own := library_version(job.backend)) != job.library:
        raise PeerError(f"the back ends differ: Comp has {job.backend} {job.library}, and ML has {own or 'none'}.")


def _receive_keys(link: Link, job: m.Job, backend: Backend, crew: Crew) -> EncryptedTable:
    engine = Bootstrapping(backend) if job.refresh == "bootstrap" else Interactive(backend, link)
    # OpenFHE spreads its own work over the cores, and its keys are too large to copy.
    in_process = job.backend == "openfhe"
    if in_process:
        crew = InlineCrew(1, crew.memory)
    crew.assemble()
    crew.open(Shard, job, crew.memory // crew.size, backend if in_process else None)
    link.send(m.Ready())
    for name in ("relinearisation", "rotation"):
        pieces: Iterable[bytes] = _key_pieces(
            link, name, _MOST_BOOTSTRAP_KEY_PIECES if in_process else _MOST_KEY_PIECES
        )
        if not in_process:
            pieces = list(pieces)
            crew.everyone(Shard.load_key, name, pieces)
        backend.load_key(name, pieces)
    return EncryptedTable(job, engine, crew)


def _receive_rows(link: Link, table: EncryptedTable) -> None:
    job, engine = table._job, table._engine
    for _ in range(job.layout.chunks):
        table._add(list(link.receive_parts(m.Rows, 2 * job.layout.groups)))
        link.send(m.Ready())
    if (job.kind, job.solve) == ("logistic", "ml"):
        table._penalty = engine.load(list(link.receive_parts(m.Penalty, job.layout.matrix_parts)))


def _key_pieces(link: Link, name: str, most: int) -> Iterator[bytes]:
    for _ in range(most):
        piece = link.receive(m.KeyPiece)
        if piece.name != name:
            break
        link.send(m.Ready())
        yield piece.data
        if piece.last:
            return
    raise PeerError(f"Comp did not send a whole {name} key.")
