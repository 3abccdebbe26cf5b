"""The vectors behind the group figures, within each of the holder's segments and at other cut-offs."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from ..._protocol.questions import BANDS, TAIL, CutOffFacts, SegmentFacts, SubgroupFacts
from ..._protocol.vectors import VectorName
from ..._scenario.settings import Scenario
from ..._stats.arrays import standardised
from ..._stats.binned import BinnedValues, narrowed
from ..._stats.figures import require_dividing, row_terms
from ..._stats.ranks import quantile_bins
from ..._sums.vectors import Answer, Vectors
from ..._tables.columns import Levels
from ..._types import Favourable, Floats
from .score import ExaminedScore, dividing

_PLACES = 9  # of a standardised number. Beyond them, the order of the rows could part two that are equal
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


def terms_by_level(terms: Mapping[str, Floats], columns: Mapping[str, Levels]) -> Answer:
    """The terms that compare two groups, whole and within each level of these columns."""
    compared = "approved" if "approved" in terms else "merit"
    needed = {name: term for name, term in terms.items() if name.startswith(("rows", "weight", compared))}
    vectors = [Vectors.labelled(VectorName.SUBGROUP_TERMS, needed)]
    for part, (column, term) in enumerate(product(columns.values(), needed.values())):
        vectors.append(Vectors(VectorName.BY_LEVEL, BinnedValues(narrowed(column.codes), term.__getitem__), part=part))
    return Answer(SubgroupFacts(levels={name: column.levels for name, column in columns.items()}), vectors)


def band_vectors(score: Floats, residual: Floats, favourable: Favourable) -> list[Vectors]:
    """The vectors that show where in the range the groups differ, by tenths of what the controls predict.

    The first band has the prediction that is worst for the applicant. The tail is the rows that fare worst in each.
    """
    sign = 1 if favourable == "high" else -1
    predicted, merit = (
        standardised(sign * each[:, None])[:, 0].round(_PLACES) for each in (score - residual, residual)
    )
    bands = quantile_bins(predicted, BANDS)
    worst = pd.Series(merit).groupby(bands).transform("quantile", TAIL).to_numpy()
    terms = [np.ones(len(merit)), merit, merit**2, 1.0 * (merit < worst)]
    return [Vectors(VectorName.BY_BAND, BinnedValues(bands, each.__getitem__), part=n) for n, each in enumerate(terms)]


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
