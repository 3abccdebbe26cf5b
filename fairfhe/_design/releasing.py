"""Freeing a table's cells once a job has read its features from them."""

from .._scenario.settings import Scenario
from .._tables.table import Table


def release_cells(table: Table, scenario: Scenario) -> None:
    """Keeps only the columns that a job still reads after its rows are chosen."""
    if scenario.files:  # the file review quotes cells
        return
    table.release_all_but([*scenario.further_scores, *scenario.segment_columns])
