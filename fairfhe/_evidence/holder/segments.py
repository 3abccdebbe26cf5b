"""The vectors behind the group figures, within each of the holder's segments and at other cut-offs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from ..._protocol.questions import CutOffFacts, SegmentFacts
from ..._protocol.vectors import VectorName
from ..._scenario.settings import Scenario
from ..._stats.figures import require_dividing, row_terms
from ..._sums.vectors import Answer, Vectors
from ..._tables.columns import Levels
from ..._types import Floats
from .score import ExaminedScore, dividing

_DECILES = np.arange(1, 10) / 10


def terms_by_segment(terms: Mapping[str, Floats], segments: Levels | None) -> Answer:
    """Each segment's terms. Where the segments are Comp's, its columns are the cells, and the terms stay whole."""
    if segments is None:
        return Answer(None, [Vectors.labelled(VectorName.CELL_TERMS, terms)])
    vectors, every_row = [], sparse.csr_array(np.column_stack(list(terms.values())))
    for code in range(len(segments.levels)):
        own_rows = sparse.diags_array((segments.codes == code).astype(float)).tocsr()
        own_rows.eliminate_zeros()
        vectors.append(Vectors(VectorName.BY_SEGMENT, own_rows @ every_row, tuple(terms), code))
    return Answer(SegmentFacts(levels=segments.levels), vectors)


def terms_by_cut_off(examined: ExaminedScore, scenario: Scenario) -> Answer:
    cut_offs, favourable = _cut_offs(examined, scenario), scenario.parity.favourable
    vectors = [
        Vectors.labelled(
            VectorName.BY_CUT_OFF,
            row_terms(examined.score, favourable, cut_off, examined.deserving, examined.weights),
            number,
        )
        for number, cut_off in enumerate(cut_offs)
    ]
    return Answer(CutOffFacts(cut_offs=tuple(cut_offs)), vectors)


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
