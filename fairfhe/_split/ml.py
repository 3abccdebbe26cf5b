"""ML's side of every job on split data: it holds the scores, and multiplies Comp's ciphertexts by its plain vectors."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from .._ckks.backend import open_backend
from .._ckks.cipher import Engine
from .._design.releasing import release_cells
from .._errors import Refusal, described
from .._holder.holder import Holder
from .._learning.interface import EncryptedTable
from .._ml.half import KEY_NAMES, MlHalf
from .._ml.trainer import require_trainer
from .._protocol import messages as m
from .._protocol.questions import ScoreQuestion, TermsQuestion
from .._scenario.settings import Scenario
from .._tables.cells.texts import Texts
from .._tables.readers.files import read_table
from .._tables.table import Table
from .fits.ml import PlainModels
from .matching.ml import MatchedTable, match_table
from .matching.pieces import in_pieces
from .privacy.cells import PrivacyGate
from .privacy.disclosure import columns_read, named_columns, notes_for_comp, reason_for_comp, within_policy
from .privacy.filters import refuse_choice_by_value, refuse_missing, require_listed_filters
from .privacy.guard import Guard
from .privacy.protected import table_for
from .regression.ml import RegressionServer
from .sandwich.ml import answer_sandwich
from .sandwich.share import SandwichShare
from .sums.ml import SumServer

_MOST_HELD = 640 * 10**6  # bytes in the workers' memory. Rows come back from disk quickly enough to allow no more
_MOST_NOTES = 1000
_UNCOUNTED = (
    "ML's policy withheld the counts by outcome and by decision of the rows that were left out, "
    "since those rows are few, or nearly an earlier audit's."
)


class SplitMl(MlHalf):
    _guard: Guard | None = None
    _named: Sequence[str] = ()  # the columns that Comp's settings name
    _refusal: str | None = None
    _models: PlainModels | None = None  # for an audit

    def receive_table(self) -> EncryptedTable | None:
        inquiry = self.link.receive(m.Inquiry)
        self._scenario = Scenario.model_validate_json(inquiry.scenario)
        self._named = named_columns(self._scenario)
        self._guard = guard = Guard(self.policy, self.job, self._named, inquiry.scenario)
        self.crew = self.crew.for_plain_rows()
        self._hold_rows(inquiry, guard)
        pa.default_memory_pool().release_unused()  # the file as it was read
        terms = self.link.receive(m.Terms) if self._models else None
        self.crew.assemble()
        self.crew.open(SandwichShare, self.parameters, min(self.crew.memory, _MOST_HELD) // self.crew.size)
        engine = Engine(open_backend(self.parameters))
        self._sums = SumServer(self.link, self.crew, engine, guard)
        self._regressions = RegressionServer(self, guard)
        for name in KEY_NAMES:
            self.crew.everyone(SandwichShare.load_key, name, list(self.key_pieces(name)))
        engine.backend.load_key("public", self.key_pieces("public"))
        if self.job.kind == "review" and not self._scenario.further_scores:
            self._holder.work_ahead(ScoreQuestion())  # while Comp encrypts its columns
        return EncryptedTable(terms.names, terms.rows, self._scenario.model.kind, None) if terms else None

    def _hold_rows(self, inquiry: m.Inquiry, guard: Guard) -> None:
        """Reads ML's files, and holds the request to the policy before it describes any row."""
        policy = self.policy
        if policy.data is None:
            raise Refusal(
                "this audit has split data, and ML has no file. Set split.ml_path, or start `fairfhe ml` with --data."
            )
        if inquiry.tests and policy.served:
            raise Refusal("it serves a randomised copy of one file, and so no test file. Remove data.test_path.")
        if inquiry.tests and policy.test_data is None:
            raise Refusal(
                "this audit has a test_path, and ML has no test file. Set split.ml_test_path, or start `fairfhe ml` "
                "with --test-data."
            )
        require_trainer(self._scenario, given=policy.trainer is not None)
        gate = PrivacyGate(
            policy.limits.min_cell if policy.limits else None, policy.served.noise if policy.served else None
        )
        guard.require_encryption()
        table = self._allowed(policy.data, self._named)
        if policy.limits:
            require_listed_filters(self._scenario, policy.limits)
        guard.begin()  # no refusal above depends on a row
        self._read = columns_read(table, self._scenario, self.job.kind)
        guard.reads(self._read)
        matched = self._match(table, inquiry, guard, testing=False)
        del table  # or its cells would stay in memory beside those of the matched one
        pa.default_memory_pool().release_unused()
        guard.require_rows(int(matched.offered.usable.sum()))
        self._holder = Holder(self.job.kind, matched.offered, self._scenario, gate, policy.trainer)
        if self.job.kind == "audit":
            rows = self._holder.audit_rows
            rows.models = self._models = PlainModels(rows.training, self._scenario)
        self._describe(
            matched, guard, [*(self._models.design.notes if self._models else ()), *gate.notes], testing=False
        )
        if inquiry.tests and policy.test_data and self._scenario.split:
            test_inquiry = self.link.receive(m.Inquiry)
            table = self._allowed(policy.test_data, [self._scenario.split.key])
            matched = self._match(table, test_inquiry, guard, testing=True)
            noted = len(gate.notes)
            guard.require_rows(int(matched.offered.usable.sum()), testing=True)
            self._holder.audit_rows.add_test_file(matched.offered)
            self._describe(matched, guard, gate.notes[noted:], testing=True)

    def _allowed(self, path: Path, named: Sequence[str]) -> Table:
        served = self.policy.served
        if served:
            whole = table_for(served, self._scenario, self.job.kind)
        elif path in self.policy.read_ahead:
            whole = self.policy.read_ahead.pop(path)
        else:
            whole = read_table(path)
        return within_policy(whole, named, self.policy.limits)

    def _match(self, table: Table, inquiry: m.Inquiry, guard: Guard, *, testing: bool) -> MatchedTable:
        matched = match_table(self.link, inquiry, table, self._scenario)
        offered = matched.offered
        if limits := self.policy.limits:
            file_and_ids = repr((table.digest, matched.ids.to_pylist())).encode()
            guard.identify(file_and_ids + offered.usable.tobytes() + offered.filtered.tobytes())
            refuse_choice_by_value(table, self._scenario, self.job.kind, self._read, limits, testing=testing)
        matched.offered.table.notes += table.notes
        return matched

    def _describe(self, matched: MatchedTable, guard: Guard, notes: Sequence[str], *, testing: bool) -> None:
        rows, table = self._holder.rows, matched.offered.table
        guard.require_rows(int(rows.selection.used.sum()), testing=testing)
        if self.policy.limits:
            refuse_missing(rows.incomplete_columns(), self.policy.limits)
        id_sets = [matched.ids_at(each) for each in rows.row_sets()]
        countable = guard.admit(id_sets, self._left_out(table), testing=testing)
        facts = rows.facts()
        if not countable and (facts.outcomes or facts.decisions):
            notes = [*notes, _UNCOUNTED]
        shared, kept = notes_for_comp([*table.notes, *notes], table)
        for note in kept:
            self.policy.tell(f"ML's own note: {note}")
        if self._scenario.split and self._scenario.split.match == "private":
            for piece in in_pieces(matched.ids):
                self.link.send(m.SharedIds(keys=piece))
        served = self.policy.served
        description = m.Matched(
            rows=table.rows,
            matched=int(matched.offered.usable.sum()),
            facts=guard.shareable(facts, countable=countable),
            digest=table.digest,
            notes=tuple(shared[:_MOST_NOTES]),
            own=self._models.described() if self._models and not testing else None,
            policy=guard.terms,
            epsilon=served.epsilon if served else None,
            protected_columns=tuple(served.noise) if served else (),
        )
        self.link.send(description)
        release_cells(table, self._scenario)

    def _left_out(self, table: Table) -> list[Texts]:
        """The ids of the filtered rows, and of the lost ones. Only a policy has a use for them."""
        if self.policy.limits is None or self._scenario.split is None:
            return []
        ids, positions = table.ids(self._scenario.split.key, self._scenario.data.missing)
        selection = self._holder.rows.selection
        kinds = (~selection.passing, selection.passing & ~selection.used)
        return [ids.filter(rows[positions]) for rows in kinds]

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        if isinstance(request, m.SensitiveColumn):
            self._sums.keep(request)
        elif isinstance(request, m.Ask) and isinstance(request.question, TermsQuestion) and self._models:
            self._sums.send(self._models.term_vectors(), request.columns)
        elif isinstance(request, m.Ask):
            self._sums.send(self._holder.answer(request.question, {}), request.columns)
        elif isinstance(request, m.FitBase) and request.approvals_of:
            vectors = self._holder.vectors_of(request.approvals_of)
            self._regressions.fit_approvals(vectors.approval_likelihood(), vectors.controls.absorbed)
        elif isinstance(request, m.FitBase) and self._models:
            self._regressions.fit_base(self._models.likelihood(columns), self._models.logistic_fit(columns))
        elif isinstance(request, m.DeepKeys | m.Regression | m.Shift):
            self._regressions.answer(request)
        elif isinstance(request, m.Sandwich):
            answer_sandwich(self._regressions, request, self._holder.vectors_of(request.score))
        else:
            super().answer(request, columns)

    def reason_for_comp(self, error: Exception) -> str:
        self._refusal = reason_for_comp(error, self._named)
        if described(error) != self._refusal:
            self.policy.tell(f"ML's own detail: {described(error)}")
        return self._refusal

    def close(self) -> None:
        if self._guard:
            self._guard.end(self._refusal)
