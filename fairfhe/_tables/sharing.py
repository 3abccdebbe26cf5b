"""One table that several reviews read in turn."""

from copy import copy

from .table import Table


def for_one_review(table: Table) -> Table:
    """The table with notes of its own. Its cells stay in memory, and what one review parses serves the next."""
    table.grid.read_again = None  # so that no review releases them
    own = copy(table)
    own.notes = list(table.notes)
    return own
