"""ML's settings, and the responder: ML's side of a job, of which each method has its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from .._ckks.backend import Backend, derive
from .._ckks.workers import WorkerPool
from .._errors import PeerError, described
from .._notes import Note, Refusal
from .._trainer import Trainer
from .._types import BackendName
from ..learn import EncryptedTable, Learner
from . import messages as m
from .link import Link, OutOfTurn
from .method import Method
from .ml_policy import MlPolicy

if TYPE_CHECKING:  # these load pandas, which ML needs only for a file of its own
    from .._tables.table import Table
    from .guard import Guard
    from .randomised_copy import ServedCopy

KEY_NAMES = ("relinearisation", "rotation")
_MOST_KEY_PIECES = 6  # 100 MB; SEAL's largest key takes 95
_MOST_OPENFHE_KEY_PIECES = 768  # 12.9 GB; the keys for bootstrapping take 9.3


def _keep_quiet(_: str) -> None:
    pass


@dataclass(frozen=True)
class MlSettings:
    """What the ML team has decided."""

    learner: Callable[[EncryptedTable], Learner] = Learner
    backends: Collection[str] = get_args(BackendName)
    data: Path | None = None  # ML's own file, for split data
    test_data: Path | None = None
    policy: MlPolicy | None = None  # on what Comp may learn of those files
    ledger: Path | None = None  # for an ML that keeps one without a policy
    client: str = "a local client"  # the public key of the Comp that is being served
    key_names: dict[str, str] = field(default_factory=dict)  # the name of each allowed key's file
    log: Callable[[str], None] = _keep_quiet  # for a record of who asked what
    tell: Callable[[str], None] = _keep_quiet  # for what may quote ML's file, and so is not for Comp
    trainer: Trainer | None = None  # for a search that retrains
    served: "ServedCopy | None" = None  # which stands in for `data`, if the policy has [randomise]
    read_ahead: "dict[Path, Table]" = field(default_factory=dict)  # files that are read already; a job takes them out

    def __post_init__(self) -> None:
        if self.data and self.policy and self.policy.randomise and self.served is None:
            raise ValueError("A policy with [randomise] needs its copy, or the true file would be served.")

    @property
    def ledger_path(self) -> Path | None:
        return Path(self.policy.ledger) if self.policy else self.ledger


class Responder(ABC):
    """ML's side of a job takes Comp's table, and then answers Comp's requests. _jobs/ml.py runs it."""

    def __init__(
        self, method: Method, job: m.Proposal, link: Link, pool: WorkerPool, settings: MlSettings, guard: "Guard"
    ) -> None:
        self.method, self.job, self.link, self.pool = method, job, link, pool
        self.settings, self.guard = settings, guard
        self.parameters = derive(job.backend, job.refresh, method.solve)
        self.backend: Backend | None = None  # once this process has opened one
        self.learner: Learner | None = None  # once there is a table to train on

    @abstractmethod
    def receive_table(self) -> EncryptedTable | None:
        """Takes the keys and whatever comes before the first request. None if nothing is to be trained."""

    def serve_reviews(self) -> None:
        """Serves a job that trains nothing, until Comp ends it."""
        self.receive_table()
        for request in self.link.requests():
            self.answer(request, ())

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        """`columns` are those of the fit under way, if there is one. A method passes on what is not its own."""
        raise OutOfTurn(f"Comp sent {type(request).__name__}, which is no part of the method {self.method.name}.")

    def reason_for_comp(self, error: Exception) -> Note | str:
        """What Comp is told of an error. With a pooled table, ML holds nothing that Comp may not know."""
        return error.note if isinstance(error, Refusal) else described(error)

    def require_learner(self) -> Learner:
        if self.learner is None:
            raise PeerError("Comp asked for a model, having announced no audit.")
        return self.learner

    @property
    def bootstraps(self) -> int:
        return 0

    def close(self) -> None:
        if self.backend:
            self.backend.close()

    def key_pieces(self, name: str) -> Iterator[bytes]:
        for _ in range(_MOST_OPENFHE_KEY_PIECES if self.job.backend == "openfhe" else _MOST_KEY_PIECES):
            piece = self.link.receive(m.KeyPiece)
            if piece.name != name:
                break
            self.link.send(m.Ready())
            yield piece.data
            if piece.last:
                return
        raise PeerError(f"Comp did not send a whole {name} key.")
