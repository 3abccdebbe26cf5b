"""ML's side of every job on split data: it holds the scores, and multiplies Comp's ciphertexts by its plain vectors."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from .._ckks.backend import open_backend
from .._ckks.cipher import Engine
from .._design.releasing import release_cells
from .._errors import described
from .._holder.holder import Holder, filtered
from .._holder.rows import Holding
from .._learning.interface import EncryptedTable
from .._ml.half import KEY_NAMES, MlHalf
from .._ml.trainer import require_trainer
from .._notes import Code, Note, Refusal
from .._protocol import messages as m
from .._protocol.questions import CountsQuestion, ScoreQuestion, TermsQuestion
from .._scenario.settings import Scenario
from .._tables.readers.files import read_table
from .._tables.table import Table
from .fits.ml import PlainModels
from .matching.intersection import library
from .matching.ml import NamedFile, name_rows, named_file
from .padding import Placement
from .privacy.disclosure import columns_read, named_columns, notes_for_comp, reason_for_comp, within_policy
from .privacy.protected import table_for
from .regression.ml import RegressionServer
from .sandwich.ml import answer_sandwich
from .sandwich.share import SandwichShare
from .sums.ml import SumServer, count_sums

_MOST_HELD = 640 * 10**6  # bytes in the workers' memory. Rows come back from disk quickly enough to allow no more
_MOST_NOTES = 1000


class SplitMl(MlHalf):
    _named: Sequence[str] = ()  # the columns that Comp's settings name
    _models: PlainModels | None = None  # for an audit

    def receive_table(self) -> EncryptedTable | None:
        inquiry = self.link.receive(m.Inquiry)
        self._scenario = Scenario.model_validate_json(inquiry.scenario)
        self._named = named_columns(self._scenario)
        self.guard.begin(inquiry.scenario, self._named)
        self.crew = self.crew.for_plain_rows()
        self._describe(self._hold_rows(inquiry))
        pa.default_memory_pool().release_unused()  # the file as it was read
        self.crew.assemble()
        self.crew.open(SandwichShare, self.parameters, min(self.crew.memory, _MOST_HELD) // self.crew.size)
        engine = Engine(open_backend(self.parameters))
        self._sums = SumServer(self.link, self.crew, engine)
        self._regressions = RegressionServer(self)
        for name in KEY_NAMES:
            self.crew.everyone(SandwichShare.load_key, name, list(self.key_pieces(name)))
        engine.backend.load_key("public", self.key_pieces("public"))
        if self.job.kind == "review" and not self._scenario.further_scores:
            self._holder.work_ahead(ScoreQuestion())  # while Comp encrypts its columns
        if self._models is None:
            return None
        design = self._models.design
        return EncryptedTable(design.names(range(len(design.terms))), design.rows, self._scenario.model.kind, None)

    def _hold_rows(self, inquiry: m.Inquiry) -> list[NamedFile]:
        """Reads ML's files, and holds the request to the policy before it describes any row."""
        policy, scenario, guard = self.policy, self._scenario, self.guard
        assert scenario.split is not None
        if policy.data is None:
            raise Refusal(Code.NO_FILE)
        if inquiry.tests and (policy.served or policy.test_data is None):
            raise Refusal(Code.COPY_HAS_NO_TESTS if policy.served else Code.NO_TEST_FILE)
        require_trainer(scenario, given=policy.trainer is not None)
        if scenario.split.match == "private":
            library()
        files = [named_file(self._allowed(policy.data, self._named), scenario)]
        guard.reads(columns_read(files[0].table, scenario, self.job.kind))
        if inquiry.tests and policy.test_data:
            files.append(named_file(self._allowed(policy.test_data, [scenario.split.key]), scenario))
        pa.default_memory_pool().release_unused()  # the cells in the file's own order
        selections = [filtered(file.table, scenario, file.ranks, testing=file is not files[0]) for file in files]
        for selection in selections:  # or the next refusals could tell of a few chosen rows
            guard.require_rows(int(selection.passing.sum()), testing=selection is not selections[0])
        floor = max(guard.floor, scenario.report.min_cell)
        scenario = scenario.model_copy(update={"report": scenario.report.model_copy(update={"min_cell": floor})})
        holding = Holding(floor, encrypted=True, noise=policy.served.noise if policy.served else {})
        self._holder = Holder(self.job.kind, selections, scenario, holding, policy.trainer)
        if self.job.kind == "audit":
            rows = self._holder.audit_rows
            rows.models = self._models = PlainModels(rows.sample, scenario)
            guard.require_rows(int(rows.examined.sum()), testing=True)
        for file, selection in zip(files, selections, strict=True):
            guard.admit(file.table.digest, selection.passing, int(selection.used.sum()), testing=file is not files[0])
        return files

    def _allowed(self, path: Path, named: Sequence[str]) -> Table:
        served = self.policy.served
        if served:
            whole = table_for(served, self._scenario, self.job.kind)
        elif path in self.policy.read_ahead:
            whole = self.policy.read_ahead.pop(path)
        else:
            whole = read_table(path)
        return within_policy(whole, named, self.policy.limits)

    def _describe(self, files: Sequence[NamedFile]) -> None:
        assert self._scenario.split is not None
        rows, served = self._holder.rows, self.policy.served
        notes = [note for file in files for note in file.table.notes]
        shared, kept = notes_for_comp([*notes, *(self._models.design.notes if self._models else ())])
        for note in kept:
            self.policy.tell(f"ML's own note: {note}")
        for file in files:
            name_rows(self.link, file.ids, private=self._scenario.split.match == "private")
            release_cells(file.table, self._scenario)
        description = m.Matched(
            rows=tuple(file.read for file in files),
            digests=tuple(file.table.digest for file in files),
            floor=rows.holding.floor,
            features=len(rows.features),
            noise=rows.noise,
            notes=tuple(shared[:_MOST_NOTES]),
            own=self._models.described() if self._models else None,
            policy=self.guard.terms,
            epsilon=served.epsilon if served else None,
            protected_columns=tuple(served.noise) if served else (),
        )
        self.link.send(description)

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        rows = self._holder.rows
        if isinstance(request, m.SensitiveColumn):
            self._sums.keep(request)
        elif isinstance(request, m.Ask):
            self._ask(request)
        elif isinstance(request, m.FitBase) and request.approvals_of:
            vectors, placement = self._holder.vectors_of(request.approvals_of), Placement(rows.examined)
            self._regressions.fit_approvals(vectors.approval_likelihood(), vectors.controls.absorbed, placement)
        elif isinstance(request, m.FitBase) and self._models:
            likelihood, fit = self._models.likelihood(columns), self._models.logistic_fit(columns)
            self._regressions.fit_base(likelihood, fit, Placement(rows.training))
        elif isinstance(request, m.DeepKeys | m.Regression | m.Shift):
            self._regressions.answer(request)
        elif isinstance(request, m.Sandwich):
            vectors = self._holder.vectors_of(request.score)
            answer_sandwich(self._regressions, request, vectors, Placement(rows.examined))
        else:
            super().answer(request, columns)

    def _ask(self, request: m.Ask) -> None:
        question = request.question
        if isinstance(question, TermsQuestion) and self._models:
            answer = self._models.term_vectors()
        else:
            answer = self._holder.answer(question)
        self.guard.count(count_sums(answer, request.columns), figures=not isinstance(question, CountsQuestion))
        self._sums.send(answer, Placement(self._holder.rows_for(question)), request.columns)

    def reason_for_comp(self, error: Exception) -> Note | str:
        reason = reason_for_comp(error, self._named)
        if described(error) != str(reason):
            self.policy.tell(f"ML's own detail: {described(error)}")
        return reason
