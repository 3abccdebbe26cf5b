"""ML's side of every job on split data: it holds the scores, and multiplies Comp's ciphertexts by its plain vectors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from .._ckks.backend import open_backend
from .._ckks.cipher import Engine
from .._ckks.workers import WorkerPool
from .._errors import InputError, PeerError, described
from .._holder import Holder, Holding, filtered
from .._notes import Code, Note, Refusal
from .._protocol import messages as m
from .._protocol.guard import Guard
from .._protocol.questions import CountsQuestion, ScoreQuestion, TermsQuestion
from .._protocol.randomised_copy import ServedCopy
from .._protocol.responder import Responder
from .._rows.levels import count_levels, least_rows, passing_rows
from .._rows.reviewed import contribution_names
from .._rows.sample import feature_names
from .._rows.selection import release_cells
from .._scenario.settings import Scenario
from .._stats.figures import LaplaceNoise
from .._tables.columns import match_key, setting_for
from .._tables.files import read_table
from .._tables.sharing import for_one_review
from .._tables.table import Table
from .._trainer import require_trainer
from .._types import JobKind
from ..learn import EncryptedTable
from .matching import NamedFile, name_rows, named_file, psi_library
from .packing import Placement
from .plain_fits import PlainModels
from .regression_ml import RegressionServer, answer_sandwich
from .regression_rows import SandwichShard
from .sums_ml import SumServer, count_sums

_MOST_HELD = 640 * 10**6  # bytes in the workers' memory. Rows come back from disk quickly enough to allow no more
_MOST_NOTES = 1000


class SplitMl(Responder):
    """The responder on split data. An inquiry sets up the rows, the first also the keys, and any requests may follow.

    In a job of several reviews each inquiry has its own holder and guard. The files, workers and ciphertexts are kept.
    """

    _named: Sequence[str] = ()  # the columns that Comp's settings name
    _models: PlainModels | None = None  # for an audit
    _has_keys = _has_few_rows = _has_used_guard = False

    @cached_property
    def _plain_pool(self) -> WorkerPool:
        return self.pool.for_plain_rows()

    @cached_property
    def _tables(self) -> dict[Path, Table]:
        """ML's files, as a job of several reviews has read them."""
        return {}

    @cached_property
    def _named_files(self) -> dict[tuple[str, ...], NamedFile]:
        """The same, in the order in which ML names their rows, by the key and the words for a missing one."""
        return {}

    def receive_table(self) -> EncryptedTable | None:
        self._begin(self.link.receive(m.Inquiry))
        self._set_to_work()
        if self._models is None:
            return None
        design = self._models.design
        return EncryptedTable(design.names(range(len(design.terms))), design.rows, self._scenario.model.kind, None)

    def serve_reviews(self) -> None:
        if not self.job.several:
            super().serve_reviews()
            return
        for request in self.link.requests():
            try:
                self._answer_among_several(request)
            except Exception as error:
                is_awaited = isinstance(request, m.Inquiry | m.LevelsWanted | m.Ask | m.FitBase)
                if isinstance(error, PeerError) or not (is_awaited and self.link.may_send(m.Declined)):
                    raise
                self._decline(error)

    def _answer_among_several(self, request: m.Message) -> None:
        if not isinstance(request, m.Inquiry | m.LevelsWanted):
            self.answer(request, ())
            return
        if self._has_used_guard:
            self.guard.end(None)
            self.guard = Guard(self.settings, self.job)
        self._has_used_guard, self._has_few_rows = True, False
        if isinstance(request, m.LevelsWanted):
            self._count_levels(request)
        else:
            self._begin(request)
            self._set_to_work()

    def _decline(self, error: Exception) -> None:
        reason = self.reason_for_comp(error)
        self.guard.end(reason if isinstance(reason, Note) else None)
        self.link.send(m.Declined(reason=reason, bad_input=isinstance(error, InputError), few_rows=self._has_few_rows))

    def _count_levels(self, request: m.LevelsWanted) -> None:
        column, served = request.column, self.settings.served
        self._named = [column]
        self.guard.begin(column.encode(), self._named, for_levels=True)
        if self.settings.data is None:
            raise Refusal(Code.NO_FILE)
        if served and setting_for(column, served.noise):
            raise Refusal(Code.RANDOMISED_ROLE, column=column)
        table = self._allowed(served.table if served else self._read(self.settings.data), self._named)
        self.link.send(count_levels(for_one_review(table), column, max(self.guard.floor, request.min_cell)))

    def _begin(self, inquiry: m.Inquiry) -> None:
        self._scenario = Scenario.model_validate_json(inquiry.scenario)
        self._named = named_columns(self._scenario)
        self.guard.begin(inquiry.scenario, self._named)
        self.pool = self._plain_pool
        self._describe(self._hold_rows(inquiry), has_rows=inquiry.has_rows)
        pa.default_memory_pool().release_unused()  # the file as it was read

    def _set_to_work(self) -> None:
        if not self._has_keys:
            self.pool.assemble()
            self.pool.open(SandwichShard, self.parameters, min(self.pool.memory, _MOST_HELD) // self.pool.size)
            engine = Engine(open_backend(self.parameters))
            self._sums = SumServer(self.link, self.pool, engine)
            self._regressions = RegressionServer(self)
            self.pool.everyone(SandwichShard.load_key, "rotation", list(self.key_pieces("rotation")))
            engine.backend.load_key("public", self.key_pieces("public"))
            self._has_keys = True
        self._regressions.begin_review()
        if self.job.kind == "review" and not self._scenario.further_scores:
            self._holder.work_ahead(ScoreQuestion())  # while Comp encrypts its columns

    def _hold_rows(self, inquiry: m.Inquiry) -> list[NamedFile]:
        """Reads ML's files, and holds the request to the policy before it describes any row."""
        settings, scenario, guard = self.settings, self._scenario, self.guard
        assert scenario.split is not None
        if settings.data is None:
            raise Refusal(Code.NO_FILE)
        if inquiry.tests and (settings.served or settings.test_data is None):
            raise Refusal(Code.COPY_HAS_NO_TESTS if settings.served else Code.NO_TEST_FILE)
        require_trainer(scenario, given=settings.trainer is not None)
        if scenario.split.match == "private":
            psi_library()
        files = [self._named_file(settings.data, self._named)]
        guard.reads(_columns_read(files[0].table, scenario, self.job.kind))
        if inquiry.tests and settings.test_data:
            files.append(self._named_file(settings.test_data, [scenario.split.key]))
        pa.default_memory_pool().release_unused()  # the cells in the file's own order
        # One side of an override may be small in a review that is not.
        if self.job.several and not (scenario.review and scenario.review.denial_as):
            passing = passing_rows(for_one_review(files[0].table), scenario.data, scenario.data.filtered_columns)
            self._has_few_rows = passing < least_rows(scenario)
            guard.require_rows(passing, testing=False)
        selections = [filtered(file.table, scenario, file.ranks, testing=file is not files[0]) for file in files]
        for selection in selections:  # or the next refusals could tell of a few chosen rows
            guard.require_rows(int(selection.passing.sum()), testing=selection is not selections[0])
        floor = max(guard.floor, scenario.report.min_cell)
        scenario = scenario.model_copy(update={"report": scenario.report.model_copy(update={"min_cell": floor})})
        holding = Holding(floor, encrypted=True, noise=settings.served.noise if settings.served else {})
        self._holder = Holder(self.job.kind, selections, scenario, holding, settings.trainer)
        if self.job.kind == "audit":
            rows = self._holder.audit_rows
            rows.models = self._models = PlainModels(rows.sample, scenario)
            guard.require_rows(int(rows.examined.sum()), testing=True)
        for file, selection in zip(files, selections, strict=True):
            guard.admit(file.table.digest, selection.passing, int(selection.used.sum()), testing=file is not files[0])
        return files

    def _read(self, path: Path) -> Table:
        table = self._tables.get(path) or self.settings.read_ahead.pop(path, None) or read_table(path)
        if self.job.several:
            self._tables[path] = table
        return table

    def _named_file(self, path: Path, named: Sequence[str]) -> NamedFile:
        scenario, served = self._scenario, self.settings.served
        assert scenario.split is not None
        whole = _randomised_table(served, scenario, self.job.kind) if served else self._read(path)
        allowed = self._allowed(whole, named)
        if served or not self.job.several:  # the columns of a randomised table depend on the review
            return named_file(allowed, scenario)
        by = str(path), scenario.split.key, *scenario.data.missing
        if by not in self._named_files:
            self._named_files[by] = named_file(allowed, scenario)
        return replace(self._named_files[by], table=for_one_review(self._named_files[by].table))

    def _allowed(self, whole: Table, named: Sequence[str]) -> Table:
        """One of ML's files. Comp cannot tell a column that the policy leaves out from one that the file lacks."""
        policy = self.settings.policy
        allowed = whole.keeping(policy.columns) if policy and policy.columns else whole
        for name in named:
            try:
                allowed.require(name)
            except InputError as error:
                detail = "The policy, or the file of --for, leaves it out." if name in whole else str(error)
                raise Refusal(Code.NO_COLUMN, column=name, detail=detail) from error
        return allowed

    def _describe(self, files: Sequence[NamedFile], *, has_rows: bool) -> None:
        assert self._scenario.split is not None
        rows, served = self._holder.rows, self.settings.served
        notes: list[Note | str] = [note for file in files for note in file.table.notes]
        notes = list(dict.fromkeys([*notes, *(self._models.design.notes if self._models else ())]))
        kept = [note for note in notes if isinstance(note, str)]  # plain text may quote ML's file
        shared = [note for note in notes if isinstance(note, Note)]
        shared += [Note(code=Code.KEPT_AT_ML, count=len(kept))] if kept else []
        for note in kept:
            self.settings.tell(f"ML's own note: {note}")
        for file in files:
            if not has_rows:
                name_rows(self.link, file.ids, private=self._scenario.split.match == "private")
            release_cells(file.table, self._scenario)
        matched = m.Matched(
            rows=tuple(file.read for file in files),
            digests=tuple(file.table.digest for file in files),
            floor=rows.holding.floor,
            workload=rows.workload,
            noise=rows.noise,
            notes=tuple(shared[:_MOST_NOTES]),
            own=self._models.described() if self._models else None,
            policy=self.guard.terms,
            epsilon=served.epsilon if served else None,
            protected_columns=tuple(served.noise) if served else (),
        )
        self.link.send(matched)

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        rows = self._holder.rows
        if isinstance(request, m.SensitiveColumn):
            self._sums.keep(request)
        elif isinstance(request, m.ForgetColumns):
            self._sums.forget()
        elif isinstance(request, m.Ask):
            self._ask(request)
        elif isinstance(request, m.FitBase) and request.approvals_of:
            vectors, placement = self._holder.vectors_of(request.approvals_of), Placement(rows.examined)
            self._regressions.fit_approvals(vectors, placement)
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
        """What Comp is told of an error. Only a fault in the protocol is put in words, since it concerns no file."""
        reason: Note | str = Note(code=Code.FAILED)
        if isinstance(error, Refusal):
            reason = error.note
        elif isinstance(error, PeerError):
            reason = str(error)
        elif isinstance(error, InputError):
            column = setting_for(error.column, {name: name for name in self._named})
            reason = Note(code=Code.UNSUITED_COLUMN, column=column) if column else Note(code=Code.UNSUITED)
        if described(error) != str(reason):
            self.settings.tell(f"ML's own detail: {described(error)}")
        return reason


def named_columns(scenario: Scenario) -> list[str]:
    """The columns of ML's file that the settings name, in Comp's own words."""
    assert scenario.split is not None
    data, split = scenario.data, scenario.split
    names = [split.key, data.target, *scenario.reviewed_columns, *(data.features or [])]
    names += [
        *split.scores,
        *scenario.challengers,
        *scenario.parity.held_equal,
        *scenario.parity.explain,
        data.weights or "",
    ]
    names += [scenario.parity.cluster or "", *(scenario.pricing.columns if scenario.pricing else [])]
    names += scenario.segment_columns
    names += [
        *data.filtered_columns,
        *data.categorical,
        *data.dates,
        *data.codes,
        *data.bins,
        *data.baseline,
        *data.merge,
    ]
    return [name for name in dict.fromkeys([*names, *scenario.audit.recode]) if name]


def _columns_read(table: Table, scenario: Scenario, job: JobKind) -> list[str]:
    """The named columns, and those that the job reads by prefix or by default."""
    names = named_columns(scenario)
    if job == "review":
        names += contribution_names(table, scenario)
    if job != "score test":
        names += feature_names(table, scenario)
    return list(dict.fromkeys(names))


def _randomised_table(served: ServedCopy, scenario: Scenario, kind: str) -> Table:
    """The public columns and the reviewed one. No other protected column is there to become a default feature.

    A randomised column's noise is allowed for in one role only, and would bias any other.
    """
    review = scenario.review if kind == "review" else None
    other_roles = named_columns(scenario.model_copy(update={"review": None}) if review else scenario)
    if review and review.contributions:
        prefix = review.contributions.casefold()
        starting = [name for name in served.noise if name.casefold().startswith(prefix)]
        other_roles += [name for name in starting if match_key(name) != match_key(review.score)]
    if review and review.any_of:  # whether any of several columns has a label is no sum of their noise
        other_roles += review.any_of
    for name in other_roles:
        if setting_for(name, served.noise):
            raise Refusal(Code.RANDOMISED_ROLE, column=name)
    if review and (noise := setting_for(review.score, served.noise)):
        if scenario.search:
            raise Refusal(Code.RANDOMISED_SEARCH, column=review.score)
        if review.has_labels and isinstance(noise, LaplaceNoise):
            raise Refusal(Code.RANDOMISED_NUMBER, column=review.score)
    unused = {match_key(name) for name in served.noise} - {match_key(review.score) if review else ""}
    table = served.table.keeping(name for name in served.table.names if match_key(name) not in unused)
    table.notes = []  # the served table outlives this request
    return table
