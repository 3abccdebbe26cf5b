"""Sums by segment and group. Comp's own segments multiply its groups, and the holder's multiply its vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ..._errors import PeerError
from ..._protocol.questions import ScoreQuestion, SegmentFacts, SegmentsQuestion
from ..._stats.labels import is_non_answer
from ..._sums.comp import CompColumns, SumSource
from ..._sums.vectors import dense, indicators
from ..._tables.columns import Levels
from ..._types import Bools, Floats, Ints
from .groups import SummedGroups
from .suppression import withheld_cells


class Cells(ABC):
    """The table of one column's segments by one feature's groups."""

    levels: Sequence[str]
    rows: Floats  # for each segment: of each shown group, and then of all the others as one

    def __init__(self, groups: SummedGroups, source: SumSource) -> None:
        self._groups, self._source = groups, source

    @cached_property
    def shown(self) -> Bools:
        """The cells that are summed, by segment and shown group."""
        if not (smallest := self._groups.smallest):
            return np.asarray(self.rows[:, :-1] > 0)
        # A cell of a group that is not judged costs nothing to withhold, and the largest group is mostly the reference.
        is_judged = [*(not is_non_answer(name) for name in self._groups.names), False]
        is_largest = np.arange(len(is_judged)) == self.rows.sum(axis=0).argmax()
        costs = self.rows * is_judged + is_largest * self.rows.sum()
        return np.asarray(~withheld_cells(self.rows, smallest, costs)[:, :-1])

    def sums(self, score: ScoreQuestion) -> list[pd.DataFrame]:
        """A table for each segment, with the sums of `row_terms` by group. They are 0 in a cell that is not shown."""
        sums = self._shown_sums(score) if self.shown.any() else pd.DataFrame()
        every_cell = sums.set_axis(np.flatnonzero(self.shown), axis=1).reindex(columns=range(self.shown.size))
        width = self.shown.shape[1]
        return [every_cell.iloc[:, start : start + width].fillna(0.0) for start in range(0, self.shown.size, width)]

    @abstractmethod
    def _shown_sums(self, score: ScoreQuestion) -> pd.DataFrame:
        """A column for each shown cell, one segment after another."""

    def _with_the_rest(self, shown: Floats, totals: Floats | Ints) -> Floats:
        return np.column_stack([shown, totals - shown.sum(axis=1)]).round(4).clip(0)


class CompCells(Cells):
    """The cells of a column that Comp holds, as it holds all of a pooled table's."""

    def __init__(self, groups: SummedGroups, source: SumSource, segments: Levels) -> None:
        super().__init__(groups, source)
        members, width = sparse.coo_array(groups.columns.matrix), len(groups.names)
        self.levels = segments.levels
        self.rows = self._with_the_rest(dense(indicators(segments.codes).T @ members), np.bincount(segments.codes))
        places = members.row, segments.codes[members.row] * width + members.col
        every_cell = sparse.csr_array((members.data, places), (len(segments.codes), len(self.levels) * width))
        self.columns = CompColumns(every_cell[:, np.flatnonzero(self.shown)])

    def _shown_sums(self, score: ScoreQuestion) -> pd.DataFrame:
        return self._source.ask(SegmentsQuestion(score=score), {"cells": self.columns}).sums["cells"]


class HolderCells(Cells):
    """The cells of a column that only ML holds. Comp learns their sizes first, and asks for no small cell's sums."""

    def __init__(self, groups: SummedGroups, source: SumSource, column: str) -> None:
        super().__init__(groups, source)
        self._column = column
        reply = source.ask(SegmentsQuestion(column=column), {"groups": groups.columns})
        facts = reply.facts_of(SegmentFacts)
        if not len(facts.levels) == len(facts.rows) == len(reply["rows"]):
            raise PeerError("ML's segments do not fit their sums.")
        self.levels, self.rows = facts.levels, self._with_the_rest(reply["rows"], np.array(facts.rows))

    def _shown_sums(self, score: ScoreQuestion) -> pd.DataFrame:
        columns = {f"segment {code}": self._groups.some(shown) for code, shown in enumerate(self.shown) if shown.any()}
        reply = self._source.ask(SegmentsQuestion(score=score, column=self._column), columns)
        if columns.keys() - reply.sums.keys():
            raise PeerError("ML's answer lacks some segments.")
        return pd.concat([reply.sums[name] for name in columns], axis=1)
