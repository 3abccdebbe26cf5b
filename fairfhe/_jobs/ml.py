"""ML's driver, which serves one job by whichever method Comp names."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from .._audit import methods
from .._audit.algorithms import audit_at_ml
from .._ckks.backend import library_version
from .._ckks.workers import WorkerPool
from .._errors import InputError, PeerError, described, listing
from .._notes import Note
from .._protocol import messages as m
from .._protocol.guard import Guard
from .._protocol.link import Link, Terminated, Wire
from .._protocol.questions import LONGEST_NAME
from .._protocol.responder import MlSettings, Responder
from .._protocol.transitions import Party
from ..learn import Learner


def serve(wire: Wire, pool: WorkerPool, settings: MlSettings) -> None:
    link = Link(wire, Party.ML)
    started = pool.cpu_seconds()
    guard = responder = None
    try:
        with suppress(Terminated):  # Comp may give up during any set-up, and it ends an audit between two steps
            job = link.receive(m.Proposal)
            guard = Guard(settings, job)
            responder = _accept(job, link, pool, settings, guard)
            if not responder.method.split:  # a job on split data begins once ML knows the settings
                guard.begin(b"", [])
            link.send(m.Ready())
            if job.kind == "audit":
                audit_at_ml(_AuditSteps(responder))
            else:
                responder.serve_reviews()
    except Exception as error:  # a user's learner can raise anything
        reason = responder.reason_for_comp(error) if responder else described(error)
        note = reason if isinstance(reason, Note) else None
        with suppress(PeerError):
            link.send(m.Failure(reason=note or str(reason)[:LONGEST_NAME], bad_input=isinstance(error, InputError)))
        _close(responder, guard, note)
        raise PeerError(str(reason)) from error
    seconds = max(0.0, pool.cpu_seconds() - started)
    _close(responder, guard, None)
    link.send(m.Farewell(cpu_seconds=seconds, bootstraps=responder.bootstraps if responder else 0))


def _accept(job: m.Proposal, link: Link, pool: WorkerPool, settings: MlSettings, guard: Guard) -> Responder:
    if job.backend not in settings.backends:
        raise PeerError(f"it does not serve the {job.backend} back end, only {listing(settings.backends)}.")
    if (own := library_version(job.backend)) != job.library:
        raise PeerError(f"the back ends differ: Comp has {job.backend} {job.library}, and ML has {own or 'none'}.")
    method = methods.named(job.method)
    if reason := method.refusal(job.backend, job.refresh):
        raise PeerError(reason)
    responder: Responder = methods.class_of(method.ml)(method, job, link, pool, settings, guard)
    return responder


def _close(responder: Responder | None, guard: Guard | None, refusal: Note | None) -> None:
    if responder:
        responder.close()
        guard = responder.guard  # each of several reviews has its own
    if guard:
        guard.end(refusal)


class _AuditSteps:
    """The steps that _audit/algorithms.py asks of ML, which a method's responder takes."""

    def __init__(self, responder: Responder) -> None:
        self._responder, self._link = responder, responder.link

    def receive_table(self) -> None:
        if table := self._responder.receive_table():
            self._responder.learner = self._responder.settings.learner(table)

    def receive_round(self) -> m.Round:
        while not isinstance(request := self._link.next_message(), m.Round):
            self._responder.answer(request, ())
        named = max(chain(request.permitted, *request.sensitive))
        if named >= len(self._responder.require_learner().table.names):
            raise PeerError("Comp named a column that the table lacks.")
        return request

    def select(self, permitted: Sequence[int]) -> Sequence[int]:
        learner = self._responder.require_learner()
        chosen = set(learner.select(permitted))
        columns = tuple(j for j in permitted if j in chosen or learner.table.names[j] == "intercept")
        has_own_fit = type(learner).fit is not Learner.fit
        self._link.send(m.Selection(columns=columns, fit_ignored=has_own_fit and self._responder.method.solve != "ml"))
        return columns

    def train(self, columns: Sequence[int]) -> None:
        while not isinstance(request := self._link.next_message(), m.Fitted):
            self._responder.answer(request, tuple(columns))
