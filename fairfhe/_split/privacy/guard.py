"""ML's policy at work during one audit. Every check comes before the answer that it concerns."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..._errors import Refusal
from ..._ml.half import Policy
from ..._ml.ledger import Event, Ledger, RowSet, name_of
from ..._ml.limits import LEAST_ROWS
from ..._protocol import messages as m
from ..._protocol.questions import LabelCount, RowFacts

_CLOSE = 0.75  # of the number of rows. With as many sums as rows, Comp could solve for them


class Guard:
    def __init__(self, policy: Policy, method: str, columns: list[str], settings: bytes) -> None:
        self._limits, self._log, self._settings = policy.limits, policy.log, settings
        self._ledger = Ledger(Path(policy.limits.ledger)) if policy.limits else None
        self._event = Event(event="answered", client=policy.client, method=method, columns=columns, request="")
        self._sums = self._questions = self._used = 0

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

    def admit(self, id_sets: Sequence[Sequence[str]], *, more_rows: bool = False) -> None:
        """Records an audit of these sets of rows, unless the policy forbids it. `more_rows` are its test file's."""
        for ids in id_sets:
            self.require_rows(len(ids), testing=True)
        rows = max(map(len, id_sets))
        event = self._event.model_copy(update={"rows": rows, "charged": False})
        if self._ledger:
            row_sets = [np.sort(pd.util.hash_array(np.array(ids, object), categorize=False)) for ids in id_sets]
            names = [name_of(each) for each in row_sets]
            request = hashlib.sha256(self._settings + "".join(names).encode()).hexdigest()[:24]
            with self._ledger.locked() as events:
                charged = not more_rows and self._charge(events, request)
                self._refuse_near(row_sets, events)
                details = {"request": self._event.request or request, "charged": charged}
                event = event.model_copy(update=details | {"row_sets": list(map(self._ledger.keep, row_sets))})
                self._ledger.append(event)
        if not more_rows:
            self._event = event
        self._log(f"Answering {event.client} about {rows:,} rows, with the columns {', '.join(event.columns)}.")

    def _charge(self, events: Sequence[Event], request: str) -> bool:
        """The run that follows its own dry run has been paid for."""
        assert self._limits is not None
        own = [each for each in events if each.client == self._event.client]
        same = [each for each in own if each.request == request and each.event != "refused"]
        paid = bool(same) and same[-1].event == "ended" and not same[-1].sums
        self._used = sum(each.charged for each in own) + (not paid)
        if not paid and self._limits.audits is not None and self._used > self._limits.audits:
            raise Refusal(f"this key has used its budget of audits, which is {self._limits.audits}.")
        return not paid

    def _refuse_near(self, row_sets: Sequence[RowSet], events: Sequence[Event]) -> None:
        """The difference of two sums is a sum over the rows that they do not share, whoever asked for them."""
        assert self._limits is not None and self._ledger is not None
        least = self._limits.min_cell
        for name in {name for each in events for name in each.row_sets}:
            earlier = self._ledger.row_set(name)
            for rows in (each for each in row_sets if abs(len(each) - len(earlier)) < least):
                if 0 < (apart := len(np.setxor1d(rows, earlier, assume_unique=True))) < least:
                    shared = f"these rows are nearly an earlier audit's. They must differ by none, or by {least}."
                    raise Refusal(shared, f"They differ by {apart}.")

    def shareable(self, facts: RowFacts) -> RowFacts:
        """The facts without counts of labels over few rows, since one row's label is its cell."""
        least = self._limits.min_cell if self._limits else 2

        def without_few(counts: tuple[LabelCount, ...]) -> tuple[LabelCount, ...]:
            few = [name for name in ("filtered", "lost") if sum(getattr(each, name) for each in counts) < least]
            hidden = dict.fromkeys(few if self._limits else [], 0)
            return tuple(each.model_copy(update=hidden) for each in counts if each.rows >= least)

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
        self._log(f"{self._sums:,} encrypted sums left for {self._event.client}.")
        if self._ledger:
            ending = {
                "event": "ended" if self._event.request else "refused",
                "sums": self._sums,
                "reason": refusal or "",
            }
            kept = self._event.model_dump(include={"client", "method", "columns", "request", "rows"})
            with self._ledger.locked():
                self._ledger.append(Event.model_validate(kept | ending))
