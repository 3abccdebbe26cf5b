"""ML's policy and ledger at work during one job or one of its reviews. Each check comes before the answer it concerns.

Nothing here depends on Comp's file, but for the number of sums. A job pays at most once: when it is admitted, or when
it is refused in a way that tells of ML's rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np

from .._limits import MIN_CELL
from .._notes import Code, Note, Refusal
from .._types import Bools
from . import messages as m
from .ledger import Event, Ledger, LedgerError, short_hash
from .ml_policy import LEAST_ROWS
from .responder import MlSettings


class Guard:
    """What one job has asked for and paid. `floor` is the fewest rows that ML's labels and Comp's outputs describe."""

    def __init__(self, settings: MlSettings, job: m.Proposal) -> None:
        self._policy = policy = settings.policy
        self._log = settings.log
        self._ledger = Ledger(settings.ledger_path) if settings.ledger_path else None
        self._budget = policy.audits if policy else None
        self.floor: int = max(MIN_CELL, policy.min_cell) if policy else MIN_CELL
        self._job = Event(  # what all of this job's lines have in common
            event="begun",
            client=settings.client,
            name=settings.key_names.get(settings.client, settings.client),
            kind=job.kind,
            method=job.method,
            backend=job.backend,
            columns=[],
        )
        self._spent: int | None = None  # the client's audits, once the ledger has been read
        self._admitted = self._charged = self._gave_figures = self._refusal_recorded = False
        self._sums, self._has_ended = 0, False

    @property
    def terms(self) -> m.PolicyTerms | None:
        """What Comp is told of the policy file, once the job is admitted."""
        if (policy := self._policy) is None:
            return None
        return m.PolicyTerms(min_rows=policy.min_rows, min_cell=self.floor, audits=policy.audits, used=self._spent or 0)

    def begin(self, settings: bytes, columns: Sequence[str], *, for_levels: bool = False) -> None:
        """Makes the refusals that depend on no row, and so are free.

        A column's levels cost nothing, and go to a client who could pay for a review of one, or has in a dry run.
        """
        job = self._job
        job.settings = short_hash(f"{job.kind}\n{job.method}\n".encode() + settings)
        self.reads(columns)
        wanted = f"{'an' if job.kind == 'audit' else 'a'} {job.kind}, on {job.backend}"
        self._log(f"{job.name} asks for {f'the levels of {columns[0]}' if for_levels else wanted}.")
        if self._policy and job.backend == "clear" and not self._policy.unencrypted:
            raise Refusal(Code.UNENCRYPTED, detail="`unencrypted = true` would allow it.")
        with self._events() as events:
            if self._ledger:
                self._ledger.check(events)
            paid = sum(event.dry_run - event.covered for event in events if event.client == job.client)
            if not (paid > 0 if for_levels else self._paid_requests(events)):
                self._require_budget()
            self._record(event="begun")

    def reads(self, columns: Iterable[str]) -> None:
        """Names further columns in the ledger."""
        self._job.columns = list(dict.fromkeys([*self._job.columns, *columns]))

    def require_rows(self, rows: int, *, testing: bool) -> None:
        """Refuses too few rows."""
        if refusal := self._too_few(rows, testing=testing):
            with self._events():
                self._charge_for(refusal)
            raise refusal

    def admit(self, digest: str, passing: Bools, used: int, *, testing: bool) -> None:
        """Charges and records a request about one of ML's files, unless the policy forbids it.

        `passing` marks the rows that ML's own filters pass, and `used` is the number that it can use.
        """
        file = short_hash(f"{digest}\n{len(passing)}".encode())  # the sheets of a workbook share its digest
        with self._events() as events:
            covered = False
            if not self._admitted:
                self._job.request = short_hash(f"{self._job.settings}\n{file}".encode())
                covered = self._job.request in self._paid_requests(events)
            charged = not (self._admitted or covered)
            if charged:
                self._require_budget()
            if refusal := self._too_few(used, testing=testing) or self._too_near(passing, file, events):
                self._charge_for(refusal)
                raise refusal
            row_set = self._ledger.keep(passing) if self._ledger and not passing.all() else ""
            self._record(event="answered", file=file, rows=used, row_set=row_set, charged=charged, covered=covered)
        self._admitted = True
        if not testing:
            self._job.rows = used
        rows = f"{used:,} test rows" if testing else f"{used:,} rows"
        self._log(f"Answering {self._job.name} about {rows}, with the columns {', '.join(self._job.columns)}.")

    def count(self, sums: int, *, figures: bool) -> None:
        """Counts sums that are about to leave. The counts of rows, which a dry run asks for, are no `figures`."""
        self._sums += sums
        self._gave_figures |= figures

    def end(self, refusal: Note | None) -> None:
        """Records how the job ended, and says so on the console. Only the first call counts."""
        if self._has_ended:
            return
        self._has_ended = True
        dry_run = self._admitted and self._charged and not self._gave_figures
        if not self._refusal_recorded:
            try:
                with self._events():
                    event = "refused" if refusal and not self._admitted else "ended"
                    self._record(event=event, dry_run=dry_run, sums=self._sums, reason=str(refusal or ""))
            except LedgerError as error:  # the charge and the rows were recorded before any answer
                self._log(str(error))
        self._log(" ".join(self._summary(refusal, dry_run=dry_run)))

    def _summary(self, refusal: Note | None, *, dry_run: bool) -> Iterator[str]:
        name = self._job.name
        if refusal:
            yield f"{name} was told: {refusal}"
        if self._sums:
            kind = "unencrypted" if self._job.backend == "clear" else "encrypted"
            yield f"{name} was sent {self._sums:,} {kind} sums."
        if dry_run:
            yield "No figure left, so the same request is free once."
        if self._budget is not None and self._spent is not None:
            yield f"{name} has {max(0, self._budget - self._spent):,} of {self._budget:,} audits left."
        elif self._spent is not None:
            yield f"{name} has no limit on audits, and has used {self._spent:,}."
        else:
            yield "The job is in no ledger."

    @contextmanager
    def _events(self) -> Iterator[list[Event]]:
        """Locks the ledger, if there is one, and yields its events."""
        if self._ledger is None:
            yield []
            return
        with self._ledger.locked() as events:
            self._spent = sum(event.charged for event in events if event.client == self._job.client)
            yield events

    def _record(self, *, charged: bool = False, **details: object) -> None:
        if self._ledger is None:
            return
        self._ledger.append(
            Event.model_validate(self._job.model_dump(exclude={"time"}) | details | {"charged": charged})
        )
        if charged:
            self._charged, self._spent = True, (self._spent or 0) + 1

    def _paid_requests(self, events: Sequence[Event]) -> list[str]:
        """The requests of this client and these settings that a dry run has paid for, and no job has made since."""
        balance: dict[str, int] = {}
        for event in events:
            if (event.client, event.settings) == (self._job.client, self._job.settings):
                balance[event.request] = balance.get(event.request, 0) + event.dry_run - event.covered
        return [request for request, paid in balance.items() if paid > 0]

    def _require_budget(self) -> None:
        if self._budget is not None and (self._spent or 0) >= self._budget:
            raise Refusal(Code.NO_BUDGET, count=self._budget)

    def _charge_for(self, refusal: Refusal) -> None:
        """Charges a refusal that tells of the rows before Comp hears it, unless the job has paid already."""
        if not (self._admitted or self._charged):
            self._require_budget()
            self._record(event="refused", charged=True, reason=str(refusal.note))
            self._refusal_recorded = True

    def _too_few(self, rows: int, *, testing: bool) -> Refusal | None:
        least = max(LEAST_ROWS, self.floor, self._policy.min_rows if self._policy and not testing else 0)
        if rows >= least:
            return None
        code = Code.FEW_TEST_ROWS if testing else Code.FEW_ROWS
        return Refusal(code, count=least, detail=f"This request has {rows:,}.")

    def _too_near(self, passing: Bools, file: str, events: Sequence[Event]) -> Refusal | None:
        """The difference of two sums is a sum over the rows that they do not share, whoever asked for them."""
        earlier = self._ledger.row_sets(events, file, len(passing)) if self._ledger else ()
        was_whole = any(each.event == "answered" and each.file == file and not each.row_set for each in events)
        for other in chain([np.ones_like(passing)] * was_whole, earlier):
            if 0 < (difference := np.count_nonzero(passing != other)) < self.floor:
                return Refusal(Code.NEAR_ROWS, count=self.floor, detail=f"They differ by {difference}.")
        return None
