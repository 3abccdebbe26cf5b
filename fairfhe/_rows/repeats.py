"""Applications that are on several rows, and so count several times."""

from collections.abc import Sequence

from .._design.selection import RowSelection
from .._errors import InputError
from .._report.record import Repeats
from .._scenario.settings import Scenario
from .._stats.labels import is_non_answer
from .._tables.names import match_key
from .._tables.table import Table


def repeats_in(tables: Sequence[Table], scenario: Scenario) -> Repeats | None:
    """The ids that several rows of one of Comp's files have, among those that its columns do not filter out."""
    data = scenario.data
    column = data.id or (scenario.files.id if scenario.files else None)
    if column is None:
        return None
    absent, counts = {"", *map(match_key, data.missing)}, []
    for table in tables:
        if scenario.split and column not in table:
            raise InputError(f"data.id: {table.origin} has no column {column!r}. On split data, Comp must hold it.")
        selection = RowSelection(table)
        selection.keep_only({name: kept for name, kept in data.only.items() if name in table}, data.merge, check=False)
        ids = table.raw(column)[selection.passing].dropna()
        ids = ids if ids.dtype.kind in "iuf" else ids.astype("string").str.strip()
        repeated = ids[ids.duplicated(keep=False)].value_counts()
        counts += [rows for key, rows in repeated.items() if not (match_key(key) in absent or is_non_answer(str(key)))]
    return Repeats(column=column, ids=len(counts), rows=sum(counts)) if counts else None
