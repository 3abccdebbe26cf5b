"""Which cells of a table of segments by groups to withhold, given that its margins are known.

Take each segment and each group as a node, and each withheld cell as an edge between two. Adding and subtracting
margins and shown cells gives the signed total of the edges of some cut, and nothing finer. So a small cell is safe once
every cut through it holds enough rows, which a maximum flow tests.
"""

import numpy as np
from scipy import sparse

from ..._types import Bools, Floats, Ints


def withheld_cells(rows: Floats, smallest: int, costs: Floats) -> Bools:
    """The cells under `smallest` rows, and others that would give them away. Of those, the least costly go first."""
    counts = np.floor(rows.round(4)).astype(np.int64).clip(0, smallest)
    withheld = counts < smallest
    for cell in np.argwhere(withheld & (counts > 0)):
        while (crossing := _thin_cut(counts * withheld, cell, smallest)) is not None:
            if not (choices := crossing & ~withheld).any():  # the margins alone say as much
                break
            withheld[np.unravel_index(np.where(choices, costs, np.inf).argmin(), rows.shape)] = True
    return np.asarray(withheld)


def _thin_cut(capacities: Ints, cell: Ints, smallest: int) -> Bools | None:
    """The cells across a cut through this one whose withheld rows are too few, if there is such a cut."""
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow  # slow to load, and seldom needed

    segments = len(capacities)
    edges = np.pad(capacities.astype(np.int32), [(0, capacities.shape[1]), (segments, 0)])
    graph = sparse.csr_array(edges + edges.T)
    found = maximum_flow(graph, int(cell[0]), segments + int(cell[1]))
    if found.flow_value >= smallest:
        return None
    near = np.zeros(graph.shape[0], bool)
    near[breadth_first_order(graph - found.flow > 0, int(cell[0]), return_predecessors=False)] = True
    return np.asarray(near[:segments, None] != near[segments:])
