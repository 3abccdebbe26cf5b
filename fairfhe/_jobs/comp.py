"""Comp's driver, for every audit, dry run and encrypted test."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._ckks.backend import library_version
from .._design.model import SavedModel
from .._errors import AuditError, PeerError
from .._evidence.comp.proxies import power_lost
from .._fitting.coefficient_test import compare, estimates, rounded
from .._fitting.features import FeatureSet
from .._holder.half import CompHalf, ReviewingHalf, TrainingHalf
from .._protocol import messages as m
from .._protocol.link import Wire
from .._report.checkpoint import Checkpoint
from .._report.record import Evaluation, RoundResult
from .._rows.study import Study, Task
from .._search.comp.conducting import search
from .._session.progress import Progress
from .._session.session import Session
from .._verdict.findings import worse_off
from ..wald import Fit
from . import methods as _methods
from .algorithms import audit_at_comp
from .outcome import Outcome, Tally, build_report

_FIT_IGNORED = 'ML\'s learner has its own `fit`, which was not used: only solve = "ml" calls it. Its `select` was used.'


@contextmanager
def prepared(task: Task, connect: Callable[[], Wire], progress: Progress) -> Iterator[tuple[CompHalf, Study]]:
    """The method's half with its rows and terms settled. However the block ends, ML is told that the audit is over."""
    crypto = task.scenario.crypto
    needs = _methods.choose(task.scenario)
    refresh = crypto.refresh if needs.refreshes else "none"
    job = m.Job(method=needs.name, backend=crypto.backend, library=library_version(crypto.backend), refresh=refresh)
    session = Session(job, connect, progress)
    half: CompHalf = _methods.half_of(needs, "comp")(needs, task, session)
    try:
        yield half, half.prepare()
        session.close()
    finally:
        session.abandon()


def conduct(
    task: Task,
    connect: Callable[[], Wire],
    progress: Progress,
    *,
    folder: Path | None = None,
    started: float | None = None,
) -> Outcome:
    """Runs a task to its end. With `folder`, it goes on from the rounds saved there, and saves each new one.

    `started` is the `time.perf_counter` from which its seconds count.
    """
    started = started or time.perf_counter()
    cpu_started = time.process_time()
    with prepared(task, connect, progress) as (half, study):
        tally = Tally()
        try:
            if task.trains and isinstance(half, TrainingHalf):
                checkpoint = Checkpoint(folder, task.scenario, study.digests) if folder else None
                audit_at_comp(_Party(half, tally, checkpoint))
            else:
                _examine(half, tally)
            if task.scenario.search and not task.scores_only:
                _search(half, tally)
        except AuditError as error:
            tally.failure, tally.model = error, None
        tally.farewell = half.session.close()
    report = build_report(half, study, tally, time.perf_counter() - started, time.process_time() - cpu_started)
    return Outcome(report, tally.model, tally.failure, tally.searched.models if tally.searched else {})


def _examine(half: CompHalf, tally: Tally) -> None:
    """Where nothing is trained."""
    half.send_table()
    tally.scores = half.examine_scores()
    if half.scenario.review and isinstance(half, ReviewingHalf):
        tally.review, notes = half.review()
        tally.notes += notes


def _search(half: CompHalf, tally: Tally) -> None:
    final = tally.review or tally.rounds[-1].evaluation
    half.session.progress.step("Searching for a less discriminatory alternative")
    with half.session.timing("search"):
        tally.searched = search(half.trials(tally.columns, final), final, half.scenario)


class _Party:
    """What the algorithms ask of Comp, done through a method's half."""

    def __init__(self, half: TrainingHalf, tally: Tally, checkpoint: Checkpoint | None) -> None:
        self._half, self._session, self._checkpoint = half, half.session, checkpoint
        self.tally = tally

    @property
    def sensitive(self) -> Mapping[str, Sequence[int]]:
        return self._half.design.sensitive

    @property
    def _features(self) -> FeatureSet:
        assert self._half.features is not None
        return self._half.features

    def send_table(self) -> None:
        tally, progress = self.tally, self._session.progress
        if self._checkpoint and (finished := self._checkpoint.load()):
            progress.note(f"Resuming after round {len(finished)}.")
            tally.rounds += finished
            tally.resumed_rounds = len(finished)
        if forecast := self._half.forecast():
            progress.note(forecast)
        self._half.send_table()
        tally.scores = self._half.examine_scores()
        for record in tally.rounds:
            self._features.remove(record.flagged)

    def receive_selection(self) -> Sequence[int]:
        self._features.require_some()
        link, permitted = self._session.link, self._features.permitted
        link.send(m.Round(permitted=tuple(permitted), sensitive=tuple(map(tuple, self.sensitive.values()))))
        selection = link.receive(m.Selection)
        if selection.fit_ignored and _FIT_IGNORED not in self.tally.notes:
            self.tally.notes.append(_FIT_IGNORED)
            self._session.progress.note(f"Warning: {_FIT_IGNORED}")
        columns = list(selection.columns)
        intercept = [j for j in permitted if self._half.design.terms[j].column is None]
        if columns != [j for j in permitted if j in columns or j in intercept]:
            raise PeerError("ML must choose among the permitted terms, in order, and keep the intercept.")
        if columns == intercept:
            raise PeerError("ML's learner chose no term besides the intercept.")
        return columns

    def receive_fit(self, columns: Sequence[int], sensitive: str | None) -> Fit:
        what = "the model" if sensitive is None else f"with {sensitive}"
        self._session.progress.step(f"Round {len(self.tally.rounds) + 1}: training {what}")
        started = time.perf_counter()
        with self._session.timing("training"):
            estimate = self._half.fit(columns)
        self._session.link.send(m.Fitted())  # only now, when the fit has passed its check
        self.tally.fit_seconds.append(round(time.perf_counter() - started, 2))
        fit = self._half.design.in_table_units(columns, estimate.coef, estimate.variance * estimate.inverse)
        return rounded(fit, self._half.digits)

    def remove_proxies(
        self, columns: Sequence[int], model: Fit, added: Mapping[str, Fit], wald: Mapping[str, Mapping[str, float]]
    ) -> bool:
        design, scenario = self._half.design, self._half.scenario
        terms, rounds = [design.terms[j] for j in columns], self.tally.rounds
        tests = compare(model, added, wald, terms, scenario.audit)
        with self._session.timing("evaluation"):
            lost = {name: power_lost(model, fit, terms) for name, fit in added.items()}
            evaluation = self._half.evaluate(columns, model, lost)
        moved = {term for test in tests.values() for term in test.flagged}
        proxies = _proxies(evaluation) if scenario.audit.remove == "all" else set()
        flagged = [term.name for term in terms if term.name in moved or term.column in proxies]
        record = RoundResult(
            model=estimates(model),
            tests=tests,
            flagged=flagged,
            evaluation=evaluation,
            actions=self._features.remove(flagged),
            worse_off=worse_off(rounds[-1].evaluation, evaluation) if rounds else [],
        )
        self.tally.rounds.append(record)
        if record.removed_nothing:
            self.tally.columns = columns
            self.tally.model = SavedModel.of(design, columns, model, scenario).with_cut_off(evaluation.cut_off)
        elif self._checkpoint:
            self._checkpoint.save(self.tally.rounds)
        return not record.removed_nothing


def _proxies(evaluation: Evaluation) -> set[str]:
    return {name for found in evaluation.sensitive.values() for name, column in found.columns.items() if column.proxy}
