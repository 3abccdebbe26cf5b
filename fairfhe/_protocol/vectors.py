"""The names of the holder's vectors and of Comp's sets of columns, and which of them meet.

To learn something new of a score by group, name the vectors here, make them in `ScoreVectors`
(_evidence/score_vectors.py), and read their sums in `ScoreExaminer.examine` (_evidence/examiner.py). Neither source
of sums changes. A search for a name finds both where its vectors are made and where they are read.
"""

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
    """A set of the holder's vectors, and the sets of columns that it is multiplied by: the groups, unless it says."""

    meets: tuple[ColumnSet, ...]

    def __new__(cls, value: str, *meets: ColumnSet) -> "VectorName":
        name = str.__new__(cls, value)
        name._value_, name.meets = value, meets or (ColumnSet.GROUPS,)
        return name

    # What became of each row: made in _holder.py, and read in _rows/choice.py.
    FATES = "fates", ColumnSet.GROUPS, ColumnSet.INCOMPLETE
    REASONS = "reasons", ColumnSet.GROUPS, ColumnSet.INCOMPLETE
    LACKING = "lacking"
    BY_OUTCOME = "by outcome"
    BY_DECISION = "by decision"

    # A score's vectors are all made in _evidence/score_vectors.py. These are read in _evidence/examiner.py.
    COSTS = "costs"
    KNOWN_OUTCOMES = "known outcomes"
    POSITIVES_BY_RANK = "positives by rank"
    NEGATIVES_BY_RANK = "negatives by rank"
    CURVE_ROWS = "curve rows"
    CURVE_WEIGHT = "curve weight"
    CURVE_EXPECTED = "curve expected"
    CURVE_OBSERVED = "curve observed"

    # These are read in _evidence/segments.py.
    FIGURES = "figures"
    OUTCOME_TERMS = "outcome terms", ColumnSet.INFLUENCE
    BY_SEGMENT = "by segment"  # a part for each of the holder's segments
    CELL_TERMS = "cell terms", ColumnSet.CELLS
    BY_CUT_OFF = "by cut-off"  # a part for each cut-off

    # These are read in _evidence/adjusted.py, and the last in _split/group_fits.py.
    RESIDUAL = "residual"
    CONTROLS = "controls"
    LEVELS = "levels"
    CLUSTERS = "clusters"
    EXPANSION = "expansion"

    # These are read in _evidence/parity_test.py.
    MOMENTS = "moments", ColumnSet.GROUPS, ColumnSet.TESTED, ColumnSet.PRODUCTS
    SCORE_FEATURES = "score features", ColumnSet.GROUPS, ColumnSet.TESTED
    GIVEN = "given", ColumnSet.GROUPS, ColumnSet.TESTED
    VARIANCES = "variances", ColumnSet.GROUPS, ColumnSet.TESTED, ColumnSet.PRODUCTS
    VARIANCE_TERMS = "variance terms", ColumnSet.GROUPS, ColumnSet.TESTED  # a part for each feature of the score
    BY_BAND = "by band"  # a part for each term

    # These are read in _evidence/subgroups.py.
    SUBGROUP_TERMS = "subgroup terms", ColumnSet.GROUPS, ColumnSet.SUBGROUPS
    BY_LEVEL = "by level"  # a part for each column and term

    # These are read for _evidence/proxies.py. The bins are made in _holder.py.
    PARTS = "parts"
    WHOLE = "whole"
    BINS = "bins"  # a part for each feature

    # An audit's terms: made in _split/plain_fits.py, and read in _audit/split_fitters.py.
    TERMS = "terms", ColumnSet.TERMS
    WEIGHTS = "weights", ColumnSet.TERMS

    # A search's trials: made in _search/candidates.py, and read in _search/trials.py.
    CURRENT = "current"
    CANDIDATE = "candidate"  # a part for each, like the next
    BASELINE = "baseline"

    # A correction: made in _search/corrections.py, and read in _search/exploring.py.
    FITTED_WEIGHT = "fitted weight"
    SMOOTH_APPROVALS = "smooth approvals"
    GRADIENT = "gradient"
