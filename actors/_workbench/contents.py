"""What a table's columns hold, for the pages to show. It is computed once for each table that is read."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from fairfhe._drafting.plan import CandidateColumn
from fairfhe._drafting.reading import MOST_LEVELS, read_candidates
from fairfhe._tables.columns import Numbers
from fairfhe._tables.table import Table

SAMPLE_ROWS = 3_000
_COMMONEST = 4
_FEW_NUMBERS = 12  # so few are listed, like labels


@dataclass(frozen=True)
class Content:
    kind: str
    values: str
    has_labels: bool = False


_KNOWN = WeakKeyDictionary[Table, dict[str, Content]]()


def contents(table: Table) -> dict[str, Content]:
    """Each column's kind and commonest values. Those of a long table come from a sample of its rows."""
    if table not in _KNOWN:
        rows = np.random.default_rng(0).choice(table.rows, min(table.rows, SAMPLE_ROWS), replace=False)
        sample = table.take(np.sort(rows))
        _KNOWN[table] = {column.name: _content(sample, column) for column in read_candidates(sample)}
    return _KNOWN[table]


def label_counts(table: Table, name: str, merge: dict[str, list[str]]) -> dict[str, int]:
    """The rows of the whole table that have each label, or nothing if the column has no short list of them."""
    if name not in contents(table) or not contents(table)[name].has_labels:
        return {}
    return CandidateColumn(name, table.levels(name), merge=merge).level_counts()


def _content(sample: Table, candidate: CandidateColumn) -> Content:
    name, are_numbers = candidate.name, isinstance(candidate.column, Numbers)
    if candidate.column is None:
        return Content("Dates" if candidate.is_date else "Text", "")
    if are_numbers and candidate.distinct > _FEW_NUMBERS:
        return Content("Numbers", f"from {candidate.quantities.min():,.10g} to {candidate.quantities.max():,.10g}")
    counts = CandidateColumn(name, sample.levels(name)).level_counts()
    shown = [f"{label} ({rows / sample.rows:.0%})" for label, rows in list(counts.items())[:_COMMONEST]]
    more = f" and {len(counts) - _COMMONEST:,} more" if len(counts) > _COMMONEST else ""
    kind = "Empty" if not counts else "Numbers" if are_numbers else "Labels"
    return Content(kind, ", ".join(shown) + more, len(counts) <= MOST_LEVELS)
