"""The holder's rows for one job. Each job reads its own columns, and all choose their rows in this one way."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._design.controls import ControlColumns, control_sources
from .._design.encoding import Encoding
from .._design.segments import read_segments
from .._design.selection import RowSelection, label_counts
from .._errors import InputError, PeerError
from .._evidence.holder.score import ExaminedScore
from .._protocol.questions import LabelCount, RowFacts, ScoreQuestion
from .._scenario.settings import Parity, Scenario
from .._search.holder.data import SearchData
from .._stats.arrays import vector
from .._stats.binned import Bins
from .._stats.noise import Noise
from .._tables.columns import Column, Levels, as_series
from .._tables.table import Table
from .._types import Bools, Floats, Ints


@dataclass(frozen=True)
class OfferedTable:
    """The holder's table, with what Comp has said of each row."""

    table: Table
    offered: Ints  # the position of each row that passes Comp's filters, or −1 where the holder lacks it
    usable: Bools  # the rows for which Comp has every sensitive value
    filtered: Bools  # the rows that Comp's filters exclude
    sensitive: Mapping[str, Column] = field(default_factory=dict)  # of a pooled table

    @cached_property
    def is_offered(self) -> Bools:
        return np.isin(np.arange(self.table.rows), self.offered, kind="table")

    def selection(self) -> RowSelection:
        """A choice of rows that starts from Comp's."""
        selection = RowSelection(self.table)
        selection.passing = ~self.filtered
        selection.eligible = self.is_offered
        selection.used = self.usable
        return selection


class ColumnGate:
    """Every column passes here on its way into the holder's work. On a pooled table all pass as they are."""

    rotates_levels = False  # whether an absorbed factor's indicators are summed under a secret rotation
    expands = False  # whether odds ratios and sandwich errors may come from sums of the controls' powers by group
    checks_scores = False  # whether further scores must pass before any is asked for
    draws_by_content = True  # whether the choice of held-out rows may follow what they hold
    smallest_bin: int | None = None  # the fewest rows in a bin of a score, or None if each score may have its own

    def features(self, features: dict[str, Column]) -> dict[str, Column]:
        """Takes the features of the training rows, or of a review."""
        return features

    def test_features(self, features: dict[str, Column]) -> dict[str, Column]:
        """Takes the same features in the test rows."""
        return features

    def noise_of(self, name: str) -> Noise | None:
        """The noise in a column, if it is served from a randomised copy."""
        return None

    def segments(self, segments: Levels) -> Levels:
        """Takes a column of [segments]."""
        return segments

    def number(self, name: str, values: Floats) -> None:
        """Takes a target, a score, a contribution or the loans' cost. NaN stands for a value that is not known."""

    def weights(self, name: str, values: Floats) -> None:
        """Takes the rows' weights."""

    def cut_offs(self, score: Floats, wanted: Sequence[float], *, required: bool) -> list[float]:
        """Returns those of the cut-offs that may divide the score. The earlier ones have priority."""
        return list(wanted)

    def bins(self, codes: Bins) -> Bins:
        """Takes each row's bin of a feature."""
        return codes

    def controls(self, controls: pd.DataFrame, settings: Parity) -> pd.DataFrame:
        """Takes the controls, with the absorbed columns and the clusters."""
        return controls

    def absorbed(self, levels: int) -> None:
        """Takes the number of levels in a column of parity.absorb."""

    def clusters(self, name: str, count: int) -> None:
        """Takes the number of clusters."""
        if count < 2:
            raise InputError(
                f"Clustered errors need several clusters, and column {name!r} has {count} in the rows that have every "
                'control. Remove parity.cluster, and set parity.errors = "robust".'
            )


class HeldRows(ABC):
    """The rows that the holder can use, and the columns that a job reads in them."""

    features: dict[str, Column]  # in which proxies are looked for
    given: pd.DataFrame  # in the examined rows
    noise = 0.0  # the variance that a randomised copy adds to each row's reviewed score

    def __init__(self, offered: OfferedTable, scenario: Scenario, gate: ColumnGate) -> None:
        self.scenario, self._gate = scenario, gate
        self._offered, self.selection = offered, offered.selection()
        self.held_out: Ints = np.zeros(0, np.int64)  # positions in the table
        self._read()
        self._pass_columns()

    def _pass_columns(self) -> None:
        """Passes the columns that every job has through the gate."""
        for name in self.scenario.further_scores if self._gate.checks_scores else ():
            self._pass_number(name, self._score_column(name))
        settings = self.scenario.parity
        self.given = self._gate.controls(self.given, settings)
        complete = ControlColumns.of(self.given.dropna(), settings)
        for levels in complete.absorbed.nunique():
            self._gate.absorbed(levels)
        for count in complete.clusters.nunique():
            self._gate.clusters(settings.cluster or "", count)

    def _pass_number(self, name: str, values: Floats) -> None:
        """Passes a number of the examined rows. The adjusted figures see it only in those that have every control."""
        self._gate.number(name, values)
        self._gate.number(name, values[self.given.notna().all(axis=1).to_numpy()])

    def _pass_weights(self, weights: Floats | None) -> None:
        if weights is not None:
            self._gate.weights(self.scenario.data.weights or "", weights)

    def passed_score(self, question: ScoreQuestion) -> ExaminedScore:
        """A score as it leaves the gate, with the controls that have passed it."""
        examined = replace(self.score(question), given=self.given)
        self._pass_number(question.column or examined.name or "the score", examined.score)
        if examined.cut_off is not None:
            self._gate.cut_offs(examined.score, [examined.cut_off], required=True)
        return examined

    def incomplete_columns(self) -> list[str]:
        """The columns for want of which a row is not used, or is not in the adjusted figures."""
        controls = control_sources(self.scenario.parity)
        lacking = [controls.get(str(role), str(role)) for role in self.given.columns[self.given.isna().any()]]
        return [*self.selection.missing, *lacking]

    @abstractmethod
    def _read(self) -> None:
        """Reads the job's columns, and narrows `selection` to the rows that have them."""

    @abstractmethod
    def score(self, question: ScoreQuestion) -> ExaminedScore: ...

    def search_data(self, columns: Sequence[int]) -> SearchData:
        """What a search works on. `columns` are those of an audit's accepted model."""
        raise PeerError("Comp asked for a search that it had not announced.")

    def outcome_labels(self) -> Levels | None:
        """The outcome of every row of the table, by which lost rows are counted."""
        return None

    def decision_counts(self) -> tuple[LabelCount, ...]:
        """What became of the rows of each decision, where the job has decisions that exist already."""
        return ()

    @property
    def examined(self) -> Ints:
        """The positions of the rows in which scores are examined."""
        return self.held_out if len(self.held_out) else self.selection.positions

    def _score_column(self, name: str) -> Floats:
        """One of the scores of split.scores, in the examined rows."""
        if self.scenario.split is None or name not in self.scenario.split.scores:
            raise PeerError("Comp asked for a score that it had not announced.")
        column = Encoding.of(self.scenario.data).read_strictly(self.selection.source.take(self.examined), name)
        return vector(as_series(column), f"Score {name!r}")

    def segments_of(self, name: str) -> Levels:
        """One of the holder's columns of [segments], in the examined rows."""
        if name not in self.scenario.segment_columns:
            raise PeerError("Comp asked for segments that it had not announced.")
        return self._gate.segments(read_segments(self.selection.source, name, self.scenario.data, self.examined))

    @property
    def controlled(self) -> Ints:
        """The positions of the examined rows that have every control."""
        return self.examined[self.given.notna().all(axis=1).to_numpy()]

    def row_sets(self) -> list[Ints]:
        """Each set of rows that sums are taken over."""
        used = self.selection.positions
        training = used[np.isin(used, self.held_out, invert=True, kind="table")]
        sets = [used, training, self.held_out, self.controlled]
        return list({rows.tobytes(): rows for rows in sets if len(rows)}.values())

    def facts(self) -> RowFacts:
        selection, offered = self.selection, self._offered.offered

        def bits(positions: Ints) -> bytes:
            return np.packbits(np.isin(offered, positions, kind="table")).tobytes()

        labels = self.outcome_labels()
        return RowFacts(
            used=bits(selection.positions),
            filtered=bits(np.flatnonzero(~selection.passing)),
            held_out=bits(self.held_out),
            controlled=bits(self.controlled),
            reasons=selection.reasons,
            missing=selection.missing,
            outcomes=tuple(label_counts(labels, selection.passing, selection.used)) if labels else (),
            decisions=self.decision_counts(),
            noise=self.noise,
            features=len(self.features),
            unoffered=int((selection.passing & ~self._offered.is_offered).sum()),
        )
