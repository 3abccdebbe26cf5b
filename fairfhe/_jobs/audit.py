"""The audit, at Comp: it has ML train models, and removes their proxies round by round."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from .._audit import methods
from .._audit.algorithms import audit_at_comp
from .._audit.features import FeatureSet
from .._audit.fitter import Fitter
from .._errors import InputError, PeerError, RunStatus
from .._evidence.coefficient_test import compare, estimates
from .._evidence.examiner import Examination
from .._evidence.proxies import as_the_model_bins, power_lost, predicted_r2
from .._protocol import messages as m
from .._protocol.questions import ScoreQuestion
from .._protocol.session import Session
from .._protocol.source import SumSource
from .._records.evidence import Evaluation
from .._records.report import RoundResult
from .._report.results import Checkpoint
from .._rows.choice import ChosenRows
from .._rows.groups import Groups, hosts_of, label_of_code
from .._rows.models import SavedModel
from .._rows.sample import suspected_codes
from .._rows.terms import REST, with_stand_in
from .._scenario.settings import Scenario
from .._split.sums_comp import encrypted_columns
from .._tables.columns import Column, Levels, Numbers, Shares, fill_of
from .._types import Ints
from .._verdict.checks import worse_off
from ..wald import Fit
from .job import Job, JobPreview, Task

_FEW_FOR_SEPARATION = 100  # fewer rows may well have one outcome by chance
_FIT_IGNORED = 'ML\'s learner has its own `fit`, which was not used: only solve = "ml" calls it. Its `select` was used.'


class AuditJob(Job):
    """An audit. Beside `run`, it has the steps that _audit/algorithms.py asks of Comp."""

    success = RunStatus.ACCEPTED

    def __init__(self, task: Task, session: Session, source: SumSource) -> None:
        super().__init__(task, session, source)
        scenario, method = self.scenario, methods.named(session.job.method)
        sensitive = _audited_columns(self.rows, scenario)
        self.fitter: Fitter = methods.class_of(method.comp)(method, scenario, session, source, sensitive)
        self.results.notes += [*suspected_codes(self.rows.sensitive.values()), *self.fitter.notes]
        self.results.lanes = self.fitter.lanes
        self._checkpoint: Checkpoint | None = None
        source.require_room([*self.fitter.columns, *self._evaluator.columns])

    def preview(self) -> JobPreview:
        design, features = self.fitter.design, self.fitter.features
        return JobPreview(
            notes=[*self.results.notes, *(features.notes if features else [])],
            terms=design.names(features.permitted if features else design.features),
            sensitive_terms={name: design.names(columns) for name, columns in design.sensitive.items()},
            forecast=self._forecast(),
        )

    def _forecast(self) -> str:
        return self.fitter.forecast(encrypted_columns(self._evaluator.columns))

    def run(self, folder: Path | None) -> None:
        rows = self.rows
        if folder:
            self._checkpoint = Checkpoint(folder, self.scenario, rows.digests, rows.floor, rows.left_out)
        try:
            audit_at_comp(self)
        finally:
            if features := self.fitter.features:
                self.results.notes += features.notes
                self.results.perfect_proxies = features.perfect_proxies
        self._search(self._accepted_columns, self.results.rounds[-1].evaluation)

    @property
    def sensitive(self) -> Mapping[str, Sequence[int]]:
        return self.fitter.design.added

    @property
    def _features(self) -> FeatureSet:
        assert self.fitter.features is not None
        return self.fitter.features

    def send_table(self) -> None:
        results, progress = self.results, self.session.progress
        if self._checkpoint and (finished := self._checkpoint.load()):
            progress.note(f"Resuming after round {len(finished)}.")
            results.rounds += finished
            results.resumed_rounds = len(finished)
        progress.note(self._forecast())
        self.fitter.send_table()
        self._test_further_scores()
        for record in results.rounds:
            self._features.remove(record.flagged)

    def receive_selection(self) -> Sequence[int]:
        self._features.require_some()
        link, permitted = self.session.link, self._features.permitted
        link.send(
            m.Round(
                permitted=tuple(permitted), sensitive=tuple(map(self.fitter.columns_at_ml, self.sensitive.values()))
            )
        )
        selection = link.receive(m.Selection)
        if selection.fit_ignored and _FIT_IGNORED not in self.results.notes:
            self.results.notes.append(_FIT_IGNORED)
            self.session.progress.note(f"Warning: {_FIT_IGNORED}")
        columns = list(selection.columns)
        intercept = [j for j in permitted if self.fitter.design.terms[j].column is None]
        if columns != [j for j in permitted if j in columns or j in intercept]:
            raise PeerError("ML must choose among the permitted terms, in order, and keep the intercept.")
        if columns == intercept:
            raise PeerError("ML's learner chose no term besides the intercept.")
        return columns

    def receive_fit(self, columns: Sequence[int], sensitive: str | None) -> Fit:
        what = "the model" if sensitive is None else f"with {sensitive}"
        self.session.progress.step(f"Round {len(self.results.rounds) + 1}: training {what}")
        started = time.perf_counter()
        with self.session.timing("training"):
            fit = self.fitter.fit(columns)
        self.session.link.send(m.Fitted())  # only now, when the fit has passed its check
        self.results.fit_seconds.append(round(time.perf_counter() - started, 2))
        return fit

    def remove_proxies(
        self, columns: Sequence[int], model: Fit, added: Mapping[str, Fit], wald: Mapping[str, Mapping[str, float]]
    ) -> bool:
        design, scenario = self.fitter.design, self.scenario
        terms, rounds = [design.terms[j] for j in columns], self.results.rounds
        tests = compare(model, added, wald, terms, scenario.audit)
        with self.session.timing("evaluation"):
            evaluation = self.evaluate(columns, {name: power_lost(model, fit, terms) for name, fit in added.items()})
        moved = {term for test in tests.values() for term in test.flagged}
        proxies = evaluation.proxies if scenario.audit.remove == "all" else set()
        flagged = [term.name for term in terms if term.name in moved or term.column in proxies]
        record = RoundResult(
            model=estimates(model),
            tests=tests,
            flagged=flagged,
            evaluation=evaluation,
            actions=self._features.remove(flagged),
            worse_off=worse_off(rounds[-1].evaluation, evaluation) if rounds else [],
        )
        rounds.append(record)
        if record.removed_nothing:
            self._accepted_columns = columns
            self.results.model = SavedModel.of(design, columns, model, scenario).with_cut_off(evaluation.cut_off)
        elif self._checkpoint:
            self._checkpoint.save(rounds)
        return not record.removed_nothing

    def evaluate(self, columns: Sequence[int], lost: Mapping[str, Mapping[str, float]]) -> Evaluation:
        """The evidence on the model that was last fitted on these columns."""
        design = self.fitter.design
        as_read = partial(as_the_model_bins, design=design, columns=columns)
        on_test_rows = self.rows.test_counts is not None
        question = ScoreQuestion(model=tuple(columns))
        evaluation = self._evaluator.evaluate(
            question, "test" if on_test_rows else "training", Examination(), lost, as_read
        )
        sensitive = {
            name: found.model_copy(update={"predicted_r2": predicted_r2(design, columns, name)})
            for name, found in evaluation.sensitive.items()
        }
        return evaluation.model_copy(update={"sensitive": sensitive})


def _audited_columns(rows: ChosenRows, scenario: Scenario) -> dict[str, Column]:
    """The sensitive columns as an audit adds them to its models, in the rows that the holder named.

    The rows that have no group are in every feature's baseline, and get an indicator under `REST` if they need one.
    No term rests on fewer rows than the floor.
    """
    training = rows.training
    places = training.layout.places_among(np.arange(len(next(iter(rows.sensitive.values())).present)))
    columns = {
        name: _placed(_joined(column, training.features[name]), places) for name, column in rows.sensitive.items()
    }
    would_separate = scenario.model.kind == "logistic" and not rows.rest_has_both_outcomes
    if training.rest >= max(rows.floor, _FEW_FOR_SEPARATION * would_separate):
        columns[REST] = Levels(REST, (places < 0).astype(np.int64), ("no", "yes"))
    return columns


def _joined(column: Column, groups: Groups) -> Column:
    """The column without the levels or codes that few rows have, or none."""
    hosts = hosts_of(groups.names, groups.sizes, groups.floor)  # a crossed feature's are still apart
    shown = list(dict.fromkeys(hosts.get(name, name) for name in groups.names))
    is_quantity = isinstance(column, Numbers) and len(np.unique(column.quantities)) > 2
    if len(shown) < 2 and not is_quantity:
        raise InputError(f"Column {column.name!r} has one value in all but a few rows, which a model would describe.")
    if isinstance(column, Numbers):
        codes = [code for code in (column.states.levels if column.states else ()) if label_of_code(code) in shown]
        return with_stand_in(column, codes, fill_of(column))
    hosts |= groups.joined
    merged: dict[str, list[str]] = {}
    for level in column.levels:
        group = hosts.get(level, level)
        merged.setdefault(group if group in shown else shown[0], []).append(level)  # no used row has any other
    return column.merged(merged)


def _placed(column: Column, places: Ints) -> Column:
    """The column at these places. At −1 it has no level, or else the mean."""
    if isinstance(column, Numbers):
        states = column.states and replace(column.states, codes=np.append(column.states.codes, -1)[places])
        return Numbers(column.name, np.append(column.values, fill_of(column))[places], states)
    placed = replace(column, codes=np.append(column.codes, -1)[places])
    if isinstance(placed, Shares):
        return replace(placed, values=np.pad(placed.values, [(0, 1), (0, 0)])[places])
    return placed
