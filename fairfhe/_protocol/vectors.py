"""The names of the holder's vectors and of Comp's sets of columns, and which of them meet."""

from enum import Enum


class ColumnSet(str, Enum):
    """A set of Comp's columns. Each has a row for every row that the holder named, and is 0 where Comp has nothing."""

    GROUPS = "groups"  # of every sensitive feature, with the rest
    INCOMPLETE = "incomplete"  # the groups of the rows that lack some sensitive value
    TESTED = "tested"  # the parity test's features of numbers and of shares
    PRODUCTS = "products"  # their squares, sensitive numbers with theirs, and shares in pairs
    INFLUENCE = "influence"  # of each row on the figures by regression on shares
    CELLS = "cells"  # the groups within each of Comp's own segments
    SUBGROUPS = "subgroups"  # pairs of features crossed, and bands of age
    TERMS = "terms"  # an audit's sensitive terms, and their products
    TRAINING_GROUPS = "training groups"  # which a reweighted refit reads, and so only on a pooled table


class VectorName(str, Enum):
    """A set of the holder's vectors."""

    # What became of each row. _rows/choice.py reads them.
    FATES = "fates"
    REASONS = "reasons"
    LACKING = "lacking"
    BY_OUTCOME = "by outcome"
    BY_DECISION = "by decision"

    # A score. The modules of _evidence/comp read them.
    FIGURES = "figures"
    MOMENTS = "moments"
    COSTS = "costs"
    PARTS = "parts"
    WHOLE = "whole"
    OUTCOME_TERMS = "outcome terms"
    KNOWN_OUTCOMES = "known outcomes"
    POSITIVES_BY_RANK = "positives by rank"
    NEGATIVES_BY_RANK = "negatives by rank"
    CURVE_ROWS = "curve rows"
    CURVE_WEIGHT = "curve weight"
    CURVE_EXPECTED = "curve expected"
    CURVE_OBSERVED = "curve observed"
    RESIDUAL = "residual"
    CONTROLS = "controls"
    LEVELS = "levels"
    CLUSTERS = "clusters"
    EXPANSION = "expansion"
    SCORE_FEATURES = "score features"
    GIVEN = "given"
    VARIANCES = "variances"
    VARIANCE_TERMS = "variance terms"  # a part for each feature of the score
    BINS = "bins"  # a part for each feature
    BY_SEGMENT = "by segment"  # a part for each of the holder's segments
    CELL_TERMS = "cell terms"
    SUBGROUP_TERMS = "subgroup terms"
    BY_LEVEL = "by level"  # a part for each column and term
    BY_BAND = "by band"  # a part for each term
    BY_CUT_OFF = "by cut-off"  # a part for each cut-off

    # An audit's terms. _audit/split_fitters.py reads them.
    TERMS = "terms"
    WEIGHTS = "weights"

    # A search. The modules of _search/comp read them.
    CURRENT = "current"
    CANDIDATE = "candidate"  # a part for each, like the next
    BASELINE = "baseline"
    FITTED_WEIGHT = "fitted weight"
    SMOOTH_APPROVALS = "smooth approvals"
    GRADIENT = "gradient"

    @property
    def meets(self) -> tuple[ColumnSet, ...]:
        """The sets of columns that these vectors are multiplied by, where Comp names them."""
        return _MEETS.get(self, (ColumnSet.GROUPS,))


_MEETS: dict[VectorName, tuple[ColumnSet, ...]] = {
    VectorName.FATES: (ColumnSet.GROUPS, ColumnSet.INCOMPLETE),
    VectorName.REASONS: (ColumnSet.GROUPS, ColumnSet.INCOMPLETE),
    VectorName.MOMENTS: (ColumnSet.GROUPS, ColumnSet.TESTED, ColumnSet.PRODUCTS),
    VectorName.VARIANCES: (ColumnSet.GROUPS, ColumnSet.TESTED, ColumnSet.PRODUCTS),
    VectorName.SCORE_FEATURES: (ColumnSet.GROUPS, ColumnSet.TESTED),
    VectorName.GIVEN: (ColumnSet.GROUPS, ColumnSet.TESTED),
    VectorName.VARIANCE_TERMS: (ColumnSet.GROUPS, ColumnSet.TESTED),
    VectorName.OUTCOME_TERMS: (ColumnSet.INFLUENCE,),
    VectorName.CELL_TERMS: (ColumnSet.CELLS,),
    VectorName.SUBGROUP_TERMS: (ColumnSet.GROUPS, ColumnSet.SUBGROUPS),
    VectorName.TERMS: (ColumnSet.TERMS,),
    VectorName.WEIGHTS: (ColumnSet.TERMS,),
}
