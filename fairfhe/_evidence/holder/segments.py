"""The vectors behind the group figures, within each of the holder's segments and at other cut-offs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from ..._protocol.questions import CutOffFacts, SegmentFacts
from ..._scenario.settings import Scenario
from ..._stats.figures import require_dividing, row_terms
from ..._sums.vectors import Answer, Vectors, indicators
from ..._tables.columns import Levels
from ..._types import Floats
from .score import ExaminedScore, dividing

_DECILES = np.arange(1, 10) / 10


def segment_sizes(segments: Levels) -> Answer:
    """The segments' names and sizes, and the indicators that count each group's rows in them."""
    facts = SegmentFacts(levels=segments.levels, rows=tuple(np.bincount(segments.codes).tolist()))
    return Answer(facts, [Vectors("rows", "groups", indicators(segments.codes))], len(segments.codes))


def terms_by_segment(terms: Mapping[str, Floats], segments: Levels | None) -> Answer:
    """Each segment's terms meet columns of their own, so that Comp can leave out its small cells.

    Where the segments are Comp's, its columns are the cells already, and the terms are whole.
    """
    whole = np.column_stack(list(terms.values()))
    if segments is None:
        return Answer(None, [Vectors("cells", "cells", whole, tuple(terms))], len(whole))
    vectors, every_row = [], sparse.csr_array(whole)
    for code in range(len(segments.levels)):
        own_rows = sparse.diags_array((segments.codes == code).astype(float)).tocsr()
        own_rows.eliminate_zeros()
        name = f"segment {code}"
        vectors.append(Vectors(name, name, own_rows @ every_row, tuple(terms)))
    return Answer(None, vectors, len(segments.codes))


def terms_by_cut_off(examined: ExaminedScore, scenario: Scenario) -> Answer:
    cut_offs, favourable = _cut_offs(examined, scenario), scenario.parity.favourable
    vectors = [
        Vectors.labelled(
            f"cut-off {number}",
            "groups",
            row_terms(examined.score, favourable, cut_off, examined.deserving, examined.weights),
        )
        for number, cut_off in enumerate(cut_offs)
    ]
    return Answer(CutOffFacts(cut_offs=tuple(cut_offs)), vectors, len(examined.score))


def _cut_offs(examined: ExaminedScore, scenario: Scenario) -> list[float]:
    """The stated cut-offs, or the deciles. A price, a decision or a randomised score has none by default."""
    assert scenario.segments is not None
    if (stated := scenario.segments.cut_offs) is not None:
        for cut_off in stated:
            require_dividing(cut_off, examined.score)
        return sorted(set(stated))
    if scenario.pricing or examined.noise or len(pd.unique(examined.score)) <= 2:
        return []
    return sorted({dividing(examined.score, examined.weights, float(share)) for share in _DECILES})
