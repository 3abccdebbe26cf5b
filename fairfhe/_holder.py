"""The holder of the scores and the features: ML on split data, and Comp on a pooled table.

Each job has its kind of `HeldRows`, which reads the job's columns in the rows that pass the holder's filters. `Holder`
answers Comp's questions about them with vectors, which are the same whether their sums are then plain or encrypted.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from ._errors import InputError, PeerError, concerning
from ._evidence.score import (
    ExaminedScore,
    bare_score,
    deserving_of,
    dividing,
    model_score,
    randomised_score,
    require_unbiased,
    review_cut_off,
    reviewed_score,
)
from ._evidence.score_vectors import ScoreVectors, terms_by_cut_off, terms_by_level, terms_by_segment
from ._evidence.surrogate import bins_of, joint_terms
from ._limits import shortage
from ._notes import ON_PURPOSE, Code, Refusal
from ._protocol.questions import (
    MOST_CONTROLS,
    Answer,
    BinsQuestion,
    CountFacts,
    CountsQuestion,
    CutOffsQuestion,
    ExpansionQuestion,
    ExplainQuestion,
    Fate,
    GradientQuestion,
    Question,
    ScoreQuestion,
    SegmentsQuestion,
    SubgroupsQuestion,
    TermsQuestion,
    TrialsQuestion,
    Vectors,
    Workload,
    indicators,
)
from ._protocol.vectors import VectorName
from ._rows.encoding import Encoding
from ._rows.reviewed import read_review, read_score
from ._rows.roles import ControlColumns, name_in_table, read_segments, without_rare_labels
from ._rows.sample import DesignMatrix, Sample, hold_out, joined_like, separate_sample, whole_sample, with_rare_joined
from ._rows.selection import NothingToCompare, RowSelection, check_labels, pick
from ._rows.terms import common_levels
from ._scenario.settings import Scenario
from ._search.candidates import CandidateFitter
from ._search.folds import SearchData, audit_search_data, require_searchable, review_search_data
from ._stats.arrays import vector
from ._stats.blocks import BinnedValues, LazyColumns, Matrix
from ._stats.figures import LaplaceNoise, Noise, approvals, require_dividing
from ._stats.given import usual_functions
from ._tables.columns import Column, Levels, as_series, match_key, setting_for
from ._tables.table import Table
from ._threads import in_threads
from ._trainer import Trainer
from ._types import Bools, Floats, Ints, JobKind

# The memory that a review needs, fitted to the reviews in docs/benchmarks.md.
_START_BYTES = 4e8
_BYTES_PER_ROW = 250
_BYTES_PER_FEATURE = 12  # in each row, like the next
_BYTES_PER_FUNCTION = 10  # of the parity test's basis

_MOST_OUTCOMES = 20  # labels, in an account by outcome
_FEW_LEVELS, _MOST_COLUMNS = 12, 40  # of the columns that are searched for a disparity within a level
_LEAST_CLUSTERS = 5  # under encryption. Their totals add up to 0, so with two, the sum of squares tells each
_MOST_LEVELS = 4000  # absorbed, or clusters, under encryption. Half as many slots of every ciphertext stay empty

_SAMPLE_ROWS = 10_000
_MANY_VALUES = 200  # a control that has more in the sample is surely taken as continuous


def usual_bytes(rows: int, features: int, given: int) -> float:
    """The memory that a review usually needs."""
    per_row = _BYTES_PER_ROW + _BYTES_PER_FEATURE * features + _BYTES_PER_FUNCTION * usual_functions(given)
    return _START_BYTES + rows * per_row


@dataclass(frozen=True)
class Holding:
    """The terms on which the holder answers."""

    floor: int  # the fewest rows that a label may have, or a model's term may rest on
    encrypted: bool = False  # whether Comp is another party
    noise: Mapping[str, Noise] = field(default_factory=dict)  # of the columns that come from a randomised copy


class HeldRows(ABC):
    """The rows that the holder can use, and the columns that a job reads in them. Comp has no say in which they are.

    A set of rows is a mark for each row of its file.
    """

    features: dict[str, Column]  # in which proxies are looked for
    given: pd.DataFrame  # in the examined rows
    training: Bools  # in the main file
    examined: Bools  # in the test file, if there is one
    noise = 0.0  # the variance that a randomised copy adds to each row's reviewed score
    _is_binary = False  # whether there is a target with two labels

    def __init__(self, files: Sequence[RowSelection], scenario: Scenario, holding: Holding) -> None:
        """`files` has the main file and any test file, each after its filters."""
        self.files, self.scenario, self.holding = files, scenario, holding
        self._read()
        self._require_levels()
        self.counts = [self._counts(file) for file in files]  # now, so that the files' cells can be released

    @abstractmethod
    def _read(self) -> None:
        """Reads the job's columns, and narrows each file to the rows that have them."""

    @abstractmethod
    def score(self, question: ScoreQuestion) -> ExaminedScore: ...

    def search_data(self, columns: Sequence[int]) -> SearchData:
        """What a search works on. `columns` are those of an audit's accepted model."""
        raise PeerError("Comp asked for a search that it had not announced.")

    def _outcomes(self, file: RowSelection) -> Levels | None:
        """The outcome of every row of the file, by which lost rows are counted. A quantity has none."""
        if not self._is_binary:
            return None
        labels = Encoding.of(self.scenario.data).read_levels(file.source, self.scenario.data.target)
        return labels if len(labels.levels) <= _MOST_OUTCOMES else None

    def _decisions(self) -> Levels | None:
        """The same for the decisions, where the job has some that exist already."""
        return None

    def _counts(self, file: RowSelection) -> Answer:
        """What became of each row of the file, as vectors. Their sums by group are all that Comp learns of it."""
        on_purpose = [~file.passing, *(rows for note, rows in file.reasons.items() if note.code in ON_PURPOSE)]
        training = self.training if file is self.files[0] else np.zeros(len(file.used), bool)
        marks = [np.logical_or.reduce(on_purpose), ~file.used, training]
        fates = np.select(marks, [Fate.FILTERED, Fate.LOST, Fate.TRAINING], Fate.TEST)
        outcomes, by_outcome = _by_label(VectorName.BY_OUTCOME, self._outcomes(file), fates, self.holding.floor)
        decisions, by_decision = _by_label(VectorName.BY_DECISION, self._decisions(), fates, self.holding.floor)
        vectors = [
            Vectors(VectorName.FATES, indicators(fates, len(Fate))),
            _marks(VectorName.REASONS, file.reasons.values(), len(fates)),
            _marks(VectorName.LACKING, file.lacking.values(), len(fates)),
            by_outcome,
            by_decision,
        ]
        facts = CountFacts(
            reasons=tuple(file.reasons), lacking=tuple(file.lacking), outcomes=outcomes, decisions=decisions
        )
        return Answer(facts, [each for each in vectors if each.matrix.shape[1]])

    @property
    def workload(self) -> Workload:
        controls = ControlColumns.of(self.given, self.scenario.parity)
        absorbed, numbers = controls.factors()[0], controls.given.select_dtypes("number").shape[1]
        levels = int(controls.clusters.nunique().sum()) + (0 if absorbed is None else absorbed.nunique())
        return Workload(
            features=len(self.features), numbers=numbers, indicators=controls.width - numbers, levels=levels
        )

    def _require_levels(self) -> None:
        settings = self.scenario.parity
        controls = ControlColumns.of(self.given, settings)
        absorbed, others = controls.factors()
        if self.holding.encrypted and absorbed is not None and absorbed.nunique() > _MOST_LEVELS:
            detail = f"Column {name_in_table(absorbed)!r} has {absorbed.nunique():,}."
            raise Refusal(Code.MANY_LEVELS, count=_MOST_LEVELS, detail=detail)
        if others and controls.width >= MOST_CONTROLS - 1:  # the prediction may be one more
            largest = max(others, key=lambda column: column.nunique())
            raise Refusal(Code.MANY_CONTROLS, column=name_in_table(largest), count=MOST_CONTROLS)
        for count in controls.clusters.nunique():
            if self.holding.encrypted and count < _LEAST_CLUSTERS:
                name = settings.cluster or ""
                raise Refusal(Code.FEW_CLUSTERS, column=name, count=_LEAST_CLUSTERS, detail=f"It has {count}.")
            if self.holding.encrypted and count > _MOST_LEVELS:
                raise Refusal(Code.MANY_CLUSTERS, count=_MOST_LEVELS)
            if count < 2:
                raise InputError(
                    f"Clustered errors need several clusters, and column {settings.cluster!r} has {count}. "
                    'Remove parity.cluster, and set parity.errors = "robust".'
                )

    def further_score(self, name: str) -> Floats:
        """One of the scores of split.scores, in the examined rows."""
        if name not in self.scenario.further_scores:
            raise PeerError("Comp asked for a score that it had not announced.")
        examined = self.files[-1].source.take(np.flatnonzero(self.examined))
        return vector(as_series(Encoding.of(self.scenario.data).read_strictly(examined, name)), f"Score {name!r}")

    def read_segments(self) -> dict[str, Levels]:
        """The holder's columns of [segments], in the examined rows."""
        table, rows = self.files[-1].source, np.flatnonzero(self.examined)
        return {
            name: without_rare_labels(read_segments(table, name, self.scenario.data, rows), self.holding.floor)
            for name in self.scenario.segment_columns
        }

    def with_few_levels(self) -> dict[str, Levels]:
        """The controls and features within whose levels the groups are compared, though no setting asks for that."""
        given, named = self.given.select_dtypes("category"), set(map(match_key, self.scenario.segment_columns))
        columns: dict[str, Column] = {
            name: Levels(name, np.asarray(given[name].cat.codes, np.int64), tuple(given[name].cat.categories))
            for name in self.scenario.parity.given
            if name in given
        }
        few = [
            (name, without_rare_labels(column, self.holding.floor))
            for name, column in (columns | self.features).items()
            if isinstance(column, Levels) and 1 < len(column.levels) <= _FEW_LEVELS and match_key(name) not in named
        ]
        return dict(few[:_MOST_COLUMNS])


def _marks(name: VectorName, sets: Collection[Bools], rows: int) -> Vectors:
    return Vectors(name, LazyColumns(rows, [partial(_as_numbers, marks) for marks in sets]))


def _as_numbers(marks: Bools, rows: slice) -> Floats:
    return marks[rows].astype(float)


def _by_label(name: VectorName, column: Levels | None, fates: Ints, floor: int) -> tuple[tuple[str, ...], Vectors]:
    """The labels that at least `floor` rows have, and a vector for each of them and each fate."""
    if column is None:
        return (), _marks(name, [], len(fates))
    column = column.with_missing_as_level()
    named = Levels.of(
        column.name, np.where(column.among(common_levels(column, floor)), column.codes, -1), column.levels
    )
    codes = np.where(named.present, named.codes * len(Fate) + fates, -1)
    return named.levels, Vectors(name, indicators(codes, len(named.levels) * len(Fate)))


class FittedModels(Protocol):
    """The models of an audit's rounds, without any sensitive feature."""

    design: DesignMatrix

    def coefficients(self, columns: Sequence[int]) -> Sequence[float]:
        """The coefficients of the model on these columns, in the table's units."""


class AuditRows(HeldRows):
    """The training rows of an audit, and any test rows. Scores are examined on those, if there are some."""

    models: FittedModels  # set by whoever fits them

    def _read(self) -> None:
        scenario, main = self.scenario, self.files[0]
        whole = whole_sample(main, scenario, scenario.further_scores)
        as_read, test = hold_out(whole, scenario.data.holdout, scenario.parity.seed)
        for test_file in self.files[1:]:
            test = separate_sample(test_file, scenario, as_read, scenario.further_scores)
        self.sample, notes = with_rare_joined(as_read, self.holding.floor)
        main.source.notes += notes
        self.test = test and joined_like(test, self.sample)
        examined = self.test or self.sample
        self.features, self.given, self._is_binary = self.sample.features, examined.given, self.sample.is_binary
        self.training, self.examined = _marked(self.sample, main), _marked(examined, self.files[-1])
        if scenario.search:  # refuses now what could not be searched later
            require_searchable(self._is_binary, examined.target, self.sample.target)

    def score(self, question: ScoreQuestion) -> ExaminedScore:
        examined, settings = self.test or self.sample, self.scenario.parity
        if question.model:
            coef = self.models.coefficients(question.model)
            return model_score(self.models.design, question.model, coef, examined, self.scenario)
        score = bare_score(self.further_score(question.column), self.given, examined.weights, settings)
        return replace(score, deserving=deserving_of(examined.target, settings)) if self._is_binary else score

    def search_data(self, columns: Sequence[int]) -> SearchData:
        if self.scenario.search is None:
            return super().search_data(columns)
        return audit_search_data(self.models.design, columns, self.test, self.scenario)


def _marked(sample: Sample, file: RowSelection) -> Bools:
    return np.isin(np.arange(file.source.rows), sample.positions, kind="table")


class ReviewRows(HeldRows):
    """The rows that have the reviewed score."""

    def _read(self) -> None:
        scenario = self.scenario
        assert scenario.review is not None
        self._noise = setting_for(scenario.review.score, self.holding.noise)
        if self._noise:
            if scenario.review.any_of or (scenario.events and isinstance(self._noise, LaplaceNoise)):
                raise Refusal(Code.RANDOMISED_ROLE, column=scenario.review.score)
            require_unbiased(self._noise, scenario)
        with _telling_of_an_empty_side(scenario):
            reviewed = read_review(self.files[0], scenario, scenario.further_scores)
        if scenario.review.denial_as and len(pd.unique(reviewed.score)) > 2:
            with concerning(reviewed.name):
                raise InputError(f"[overrides] needs a decision, and {reviewed.name!r} has more than two values.")
        numbers = reviewed.given.head(_SAMPLE_ROWS).select_dtypes("number")
        rows, features = len(reviewed.score), len(reviewed.features)
        # Only what surely cannot fit is refused. A control with few values may need next to no memory.
        if reason := shortage(2 / 3 * usual_bytes(rows, features, int((numbers.nunique() > _MANY_VALUES).sum()))):
            raise Refusal(Code.NO_MEMORY, count=rows, words=f"and {features:,} features {reason}")
        self.noise = self._noise.variance(reviewed.score) if self._noise else 0.0
        if "favourable" not in scenario.parity.model_fields_set and len(pd.unique(reviewed.score)) > 2:
            raise Refusal(Code.NO_DIRECTION, column=scenario.review.score)
        require_dividing(scenario.parity.cut_off, reviewed.score)
        self._reviewed, self.features, self.given = reviewed, reviewed.features, reviewed.given
        self._is_binary = reviewed.binary
        self.training = self.examined = self.files[0].used
        if scenario.search:  # refuses now what could not be searched later
            self._search_data = review_search_data(reviewed, scenario, self.holding.floor)

    def score(self, question: ScoreQuestion) -> ExaminedScore:
        if question.column:
            return bare_score(
                self.further_score(question.column), self.given, self._reviewed.weights, self.scenario.parity
            )
        if self._noise:
            return randomised_score(self._reviewed, self._noise, self.scenario)
        return reviewed_score(self._reviewed, self.scenario.parity)

    def search_data(self, columns: Sequence[int]) -> SearchData:
        return self._search_data if self.scenario.search else super().search_data(columns)

    def _decisions(self) -> Levels:
        """The decision in each row that passes the filters. A score with no cut-off is divided at its median."""
        file, settings = self.files[0], self.scenario.parity
        scores = np.full(len(file.used), np.nan)
        scores[file.used] = self._reviewed.score
        if len(lost := np.flatnonzero(file.passing & ~file.used)):
            with suppress(InputError):  # some of these rows were never read, so they may hold anything
                scores[lost] = read_score(file.source.take(lost), self.scenario).values
        cut_off, names = review_cut_off(self._reviewed, settings), self.scenario.decisions
        if cut_off is None:
            cut_off, names = dividing(self._reviewed.score, None, 0.5), ("the worse half", "the better half")
        codes = np.where(np.isnan(scores), -1, approvals(scores, cut_off, settings.favourable)).astype(np.int64)
        return Levels.of("decision", codes, names)


class ScoreRows(HeldRows):
    """The rows of a score test: those that have the score and every control."""

    def _read(self) -> None:
        data, given = self.scenario.data, self.scenario.parity.given
        assert self.scenario.review is not None
        name, (file,) = self.scenario.review.score, self.files
        strict = [name, data.target] if data.target else [name]
        picked = pick(file, Encoding.of(data), strict=strict, others=given, weights=data.weights)
        self.features, self.given = {}, picked.frame(given).reset_index(drop=True)
        self.values = vector(picked.frame([name]), "The score")
        self._score = bare_score(self.values, self.given, picked.weights, self.scenario.parity)
        self.training = self.examined = file.used
        if data.target:
            table = file.source.take(file.positions)
            check_labels(table, data.target, data.positives, "--outcome")
            deserving = (table.which(data.target, data.positives) >= 0).astype(np.float64)
            self._score = replace(self._score, deserving=deserving)

    def score(self, question: ScoreQuestion) -> ExaminedScore:
        return self._score


_ROWS: dict[JobKind, type[HeldRows]] = {"audit": AuditRows, "review": ReviewRows, "score test": ScoreRows}


def filtered(table: Table, scenario: Scenario, ranks: Ints | None = None, *, testing: bool) -> RowSelection:
    """The rows of one of the holder's files that pass its own filters."""
    selection = RowSelection(table, ranks)
    with _telling_of_an_empty_side(scenario):
        selection.filter(scenario.data, scenario.data.filtered_columns, check=not testing)
    return selection


@contextmanager
def _telling_of_an_empty_side(scenario: Scenario) -> Iterator[None]:
    """Lets Comp know that one side of the cut-off of [overrides] has nothing to compare, which is no fault."""
    try:
        yield
    except NothingToCompare as error:
        if scenario.review and scenario.review.denial_as:
            raise Refusal(Code.CONSTANT, column=scenario.review.score) from error
        raise


class Holder:
    """The answers to the questions of one job."""

    def __init__(
        self,
        job: JobKind,
        files: Sequence[RowSelection],
        scenario: Scenario,
        holding: Holding,
        trainer: Trainer | None = None,
    ) -> None:
        self.rows = _ROWS[job](files, scenario, holding)
        self._segments = self.rows.read_segments()
        self._trainer = trainer
        self._last: tuple[ScoreQuestion, ScoreVectors] | None = None
        self._fitter: CandidateFitter | None = None
        self._ahead: list[Future[ScoreVectors]] = []

    @property
    def audit_rows(self) -> AuditRows:
        if not isinstance(self.rows, AuditRows):
            raise PeerError("Comp asked for a model, having announced no audit.")
        return self.rows

    def rows_for(self, question: Question) -> Bools:
        """The rows for which the vectors of the answer have an entry. They count as 0 in the file's other rows."""
        if isinstance(question, CountsQuestion):
            return np.ones(self.rows.files[-question.testing].source.rows, bool)
        return self.rows.training if isinstance(question, BinsQuestion | TermsQuestion) else self.rows.examined

    def answer(self, question: Question, training_groups: Matrix | None = None) -> Answer:
        """Answers one question. Only a pooled table has `training_groups`, which a reweighted refit reads."""
        if isinstance(question, CountsQuestion):
            return self.rows.counts[-question.testing]
        if isinstance(question, ScoreQuestion):
            return self.vectors_of(question).answer
        if isinstance(question, ExpansionQuestion):
            return self.vectors_of(question.score).expansion(question)
        if isinstance(question, SegmentsQuestion) and question.column in ("", *self._segments):
            return terms_by_segment(self.vectors_of(question.score).segment_terms, self._segments.get(question.column))
        if isinstance(question, SubgroupsQuestion):
            return terms_by_level(self.vectors_of(ScoreQuestion()).segment_terms, self.rows.with_few_levels())
        if isinstance(question, ExplainQuestion):
            return self.vectors_of(question.score).explained()
        if isinstance(question, CutOffsQuestion) and self.rows.scenario.segments:
            return terms_by_cut_off(self.vectors_of(question.score).examined, self.rows.scenario)
        if isinstance(question, BinsQuestion):
            return self._bins()
        if isinstance(question, TrialsQuestion):
            self._fitter = self._fitter or CandidateFitter(
                self.rows.search_data(question.model), self._trainer, self.rows.holding.floor
            )
            return self._fitter.answer(question, training_groups)
        if isinstance(question, GradientQuestion) and self._fitter:
            return self._fitter.gradient(question)
        raise PeerError("Comp asked a question that is no part of this job.")

    def _bins(self) -> Answer:
        """The indicators of each feature's bins."""
        features = self.rows.features
        bins = dict(zip(features, in_threads(bins_of, list(features.values())), strict=True))
        vectors = [Vectors(VectorName.BINS, BinnedValues(each), part=name) for name, each in bins.items()]
        return Answer(joint_terms(features, bins), vectors)

    def work_ahead(self, question: ScoreQuestion) -> None:
        """Begins on a score's vectors in another thread. A fault is met again, and raised, when Comp asks for them."""
        thread = ThreadPoolExecutor(1)
        self._ahead = [thread.submit(self._kept_or_new, question)]
        thread.shutdown(wait=False)

    def vectors_of(self, question: ScoreQuestion) -> ScoreVectors:
        wait(self._ahead)
        self._ahead = []
        return self._kept_or_new(question)

    def _kept_or_new(self, question: ScoreQuestion) -> ScoreVectors:
        """The last score's are kept, since several questions need them."""
        if self._last is None or self._last[0] != question:
            self._last = None  # so that two are never in memory
            vectors = ScoreVectors(self.rows.score(question), self.rows.scenario, encrypted=self.rows.holding.encrypted)
            self._last = question, vectors
        return self._last[1]
