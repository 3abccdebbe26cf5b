"""The holder's rows for one job. Each job reads its own columns, in the rows that pass the holder's filters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .._design.controls import ControlColumns, name_in_table
from .._design.encoding import Encoding
from .._design.segments import read_segments, without_rare_labels
from .._design.selection import RowSelection
from .._errors import InputError, PeerError
from .._evidence.holder.score import ExaminedScore
from .._notes import Code, Refusal
from .._protocol.questions import MOST_CONTROLS, ScoreQuestion
from .._scenario.settings import Scenario
from .._search.holder.data import SearchData
from .._stats.arrays import vector
from .._stats.noise import Noise
from .._sums.vectors import Answer
from .._tables.columns import Column, Levels, as_series
from .._tables.names import match_key
from .._types import Bools, Floats
from .counts import counts_of

_FEW_LEVELS, _MOST_COLUMNS = 12, 40  # of the columns that are searched for a disparity within a level
_LEAST_CLUSTERS = 5  # under encryption. Their totals add up to 0, so with two, the sum of squares tells each
_MOST_LEVELS = 4000  # absorbed, or clusters, under encryption. Half as many slots of every ciphertext stay empty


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
        """The outcome of every row of the file, by which lost rows are counted."""
        return None

    def _decisions(self) -> Levels | None:
        """The same for the decisions, where the job has some that exist already."""
        return None

    def _counts(self, file: RowSelection) -> Answer:
        training = self.training if file is self.files[0] else np.zeros(len(file.used), bool)
        return counts_of(file, training, self._outcomes(file), self._decisions(), self.holding.floor)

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
