"""The choice of cells to withhold, against plain linear algebra."""

import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fairfhe._report.withholding import Place, TableCell, withheld_cells

FLOOR = 30


def cells_of(rows):
    """A table of segments by groups, with both margins known. A cell costs its size."""
    cells = [
        TableCell(Place("race", str(group), "branch", str(level)), size, size, [{"race": group, "branch": level}])
        for (level, group), size in np.ndenumerate(rows)
    ]
    for group, size in enumerate(rows.sum(axis=0)):
        cells.append(TableCell(Place("race", str(group)), size, math.inf, [{"race": group}]))
    for level, size in enumerate(rows.sum(axis=1)):
        cells.append(TableCell(Place("", "", "branch", str(level)), size, math.inf, [{"branch": level}]))
    return cells


def withheld_in(rows):
    withheld = np.zeros(rows.shape, bool)
    for place in withheld_cells(cells_of(rows), FLOOR, {}):
        withheld[int(place.level), int(place.group)] = True
    return withheld


def derivable(rows, unknown):
    """The small sets of one or two cells whose totals follow from the margins and the other cells."""
    levels, groups = np.nonzero(unknown)
    margins = np.vstack([np.eye(rows.shape[0])[levels].T, np.eye(rows.shape[1])[groups].T])
    leftover = np.eye(len(levels)) - np.linalg.pinv(margins) @ margins
    sets = [list(each) for size in (1, 2) for each in combinations(range(len(levels)), size)]
    return {
        tuple(zip(levels[each], groups[each], strict=True))
        for each in sets
        if rows[levels[each], groups[each]].sum() < FLOOR and np.abs(leftover[each].sum(axis=0)).max() < 1e-9
    }


@pytest.mark.slow
@settings(max_examples=60)
@given(arrays(int, st.tuples(st.integers(2, 9), st.integers(2, 4)), elements=st.sampled_from([0, 1, 12, 29, 30, 500])))
def test_no_small_set_follows_from_the_margins(rows):
    withheld = withheld_in(rows)
    assert withheld[(rows > 0) & (rows < FLOOR)].all()
    if withheld.any():
        assert derivable(rows, withheld) <= derivable(rows, rows > 0)


def test_the_cheapest_cells_are_given_up():
    rows = np.array([[5, 40, 900], [50, 60, 900], [70, 80, 900]])
    assert withheld_in(rows).tolist() == [[True, True, False], [True, True, False], [False, False, False]]


def test_small_cells_that_cover_each_other_cost_no_large_one():
    rows = np.array([[20, 20, 900], [20, 20, 900], [70, 80, 900]])
    assert (withheld_in(rows) == (rows < FLOOR)).all()
