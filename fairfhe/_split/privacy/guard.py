"""ML's policy at work during one audit. Every check comes before the answer that it concerns."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from ..._errors import Refusal
from ..._ml.half import Policy
from ..._ml.ledger import Event, Ledger, LedgerError, RowSet
from ..._ml.limits import LEAST_ROWS
from ..._protocol import messages as m
from ..._protocol.questions import LabelCount, RowFacts
from ..._tables.cells.texts import Texts

_CLOSE = 0.75  # of the number of rows. With as many sums as rows, Comp could solve for them


class Guard:
    """A request is charged before ML looks at any row, so a refusal that tells of the rows costs an audit."""

    def __init__(self, policy: Policy, job: m.Proposal, columns: list[str], settings: bytes) -> None:
        self._limits, self._log = policy.limits, policy.log
        self._ledger = Ledger(Path(policy.limits.ledger)) if policy.limits else None
        self._event = Event(
            event="begun",
            client=policy.client,
            method=job.method,
            backend=job.backend,
            columns=columns,
            settings=_hash(job.method.encode() + settings),
            request="",
        )
        self._dry_run: str | None = None  # the request that has been paid for, while this one may be the same
        self._admitted = False
        self._sums = self._questions = self._used = 0

    def require_encryption(self) -> None:
        if self._limits and self._event.backend == "clear" and not self._limits.unencrypted:
            raise Refusal("its policy allows no unencrypted back end.", "`unencrypted = true` would allow it.")

    def reads(self, columns: Iterable[str]) -> None:
        """Names further columns in the ledger."""
        self._event.columns = list(dict.fromkeys([*self._event.columns, *columns]))

    def begin(self) -> None:
        """Charges the request, unless it may be the run that follows its own dry run."""
        if self._ledger is None:
            return
        with self._ledger.locked() as events:
            self._ledger.check(events)
            own = [each for each in events if each.client == self._event.client]
            same = [each for each in own if each.settings == self._event.settings]
            if same and same[-1].event == "ended" and not same[-1].sums and not same[-1].reason:
                self._used = sum(each.charged for each in own)
                self._ledger.append(self._event)
                self._dry_run = same[-1].request
            else:
                self._charge(events)

    def identify(self, subject: bytes) -> None:
        """Takes a file's hash and Comp's ids, before any value is read. A dry run paid only for the same ones."""
        self._event.request += _hash(self._event.settings.encode() + subject)
        if self._ledger and self._dry_run is not None and not self._dry_run.startswith(self._event.request):
            self._dry_run = None
            with self._ledger.locked() as events:
                self._charge(events)

    def _charge(self, events: Sequence[Event]) -> None:
        assert self._limits is not None and self._ledger is not None
        self._used = sum(each.charged for each in events if each.client == self._event.client) + 1
        if self._limits.audits is not None and self._used > self._limits.audits:
            raise Refusal(f"this key has used its budget of audits, which is {self._limits.audits}.")
        self._ledger.append(self._event.model_copy(update={"charged": True}))

    @property
    def terms(self) -> m.PolicyTerms | None:
        """What Comp is told of the policy."""
        if (limits := self._limits) is None:
            return None
        return m.PolicyTerms(min_rows=limits.min_rows, min_cell=limits.min_cell, audits=limits.audits, used=self._used)

    def require_rows(self, rows: int, *, testing: bool = False) -> None:
        least = LEAST_ROWS
        if self._limits:
            least = max(least, self._limits.min_cell, 0 if testing else self._limits.min_rows)
        if rows < least:
            which = "test rows" if testing else "rows"
            raise Refusal(f"it answers for no fewer than {least:,} {which}.", f"This request has {rows:,}.")

    def admit(self, id_sets: Sequence[Texts], left_out: Sequence[Texts], *, testing: bool) -> bool:
        """Records an audit of these sets of rows, unless the policy forbids it.

        Returns whether the sets that are `left_out` may be counted by label.
        """
        for ids in id_sets:
            self.require_rows(len(ids), testing=True)
        rows, countable = max(map(len, id_sets)), True
        if self._ledger and self._limits:
            row_sets, counted = list(map(_row_set, id_sets)), [_row_set(ids) for ids in left_out if len(ids)]
            least = self._limits.min_cell
            if any(_near(one, other, least) for one, other in combinations(row_sets, 2)):
                raise Refusal(
                    f"fewer than {least} rows lack a control, and the adjusted figures would give those away. "
                    'Leave that control out, or set data.on_missing = "level".'
                )
            with self._ledger.locked() as events:
                self._refuse_near(row_sets, events)
                countable = self._countable(counted, events)
                details = {
                    "event": "answered",
                    "rows": rows,
                    "row_sets": list(map(self._ledger.keep, row_sets)),
                    "counted_sets": list(map(self._ledger.keep, counted)) if countable else [],
                }
                self._ledger.append(self._stamped(details))
        if not testing:
            self._event.rows, self._admitted = rows, True
        self._log(
            f"Answering {self._event.client} about {rows:,} rows, with the columns {', '.join(self._event.columns)}."
        )
        return countable

    def _stamped(self, details: Mapping[str, object]) -> Event:
        return Event.model_validate(self._event.model_dump(exclude={"time"}) | dict(details))

    def _refuse_near(self, row_sets: Sequence[RowSet], events: Sequence[Event]) -> None:
        """The difference of two sums is a sum over the rows that they do not share, whoever asked for them."""
        assert self._limits is not None and self._ledger is not None
        least = self._limits.min_cell
        for earlier in self._ledger.row_sets(name for each in events for name in each.row_sets):
            if any(_near(rows, earlier, least) for rows in row_sets):
                raise Refusal(f"these rows are nearly an earlier audit's. They must differ by none, or by {least}.")

    def _countable(self, counted: Sequence[RowSet], events: Sequence[Event]) -> bool:
        """A count by label is a sum too, and Comp chooses which rows are left out."""
        assert self._limits is not None and self._ledger is not None
        least = self._limits.min_cell
        earlier = self._ledger.row_sets(name for each in events for name in (*each.row_sets, *each.counted_sets))
        is_near = any(_near(rows, other, least) for other in earlier for rows in counted)
        return not is_near and all(len(rows) >= least for rows in counted)

    def shareable(self, facts: RowFacts, *, countable: bool) -> RowFacts:
        """The facts without counts of labels over few rows, since one row's label is its cell."""
        least = self._limits.min_cell if self._limits else 2

        def without_few(counts: tuple[LabelCount, ...]) -> tuple[LabelCount, ...]:
            return tuple(each for each in counts if countable and each.rows >= least)

        return facts.model_copy(
            update={"outcomes": without_few(facts.outcomes), "decisions": without_few(facts.decisions)}
        )

    def release(self, sums: int, rows: int) -> None:
        """Counts, or refuses, so many sums over so many rows before they leave in answer to one request."""
        if self._limits and sums > _CLOSE * rows:
            raise Refusal(
                f"a request for {sums:,} sums over {rows:,} rows comes too close to giving the rows away. "
                "Audit more rows, or fewer columns, levels or given columns."
            )
        self._sums += sums

    def take_columns(self, count: int) -> None:
        """Each encrypted column of Comp's is one more equation in the same rows, however small each request."""
        self._questions += count
        if self._limits and self._questions > _CLOSE * self._event.rows:
            raise Refusal(f"{self._questions:,} encrypted columns come too close to the number of rows.")

    def end(self, refusal: str | None) -> None:
        kind = "unencrypted" if self._event.backend == "clear" else "encrypted"
        self._log(f"{self._sums:,} {kind} sums left for {self._event.client}.")
        if self._ledger is None:
            return
        ending = {
            "event": "ended" if self._admitted else "refused",
            "sums": self._sums,
            "reason": refusal or "",
            # Its ids were refused before they could be compared with the dry run's.
            "charged": self._dry_run is not None and refusal is not None and self._dry_run != self._event.request,
        }
        try:
            with self._ledger.locked():
                self._ledger.append(self._stamped(ending))
        except LedgerError as error:  # the charge and the rows were recorded before any answer
            self._log(str(error))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _row_set(ids: Texts) -> RowSet:
    return np.sort(pd.util.hash_array(ids.to_numpy(zero_copy_only=False), categorize=False))


def _near(one: RowSet, other: RowSet, least: int) -> bool:
    return abs(len(one) - len(other)) < least and 0 < len(np.setxor1d(one, other, assume_unique=True)) < least
