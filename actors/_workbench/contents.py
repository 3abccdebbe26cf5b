"""What a table's columns hold, for the pages to show. It is computed once for each table that is read."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from fairfhe._drafting import hmda
from fairfhe._drafting.describing import likely_reviewed
from fairfhe._drafting.plan import CandidateColumn
from fairfhe._drafting.reading import MOST_LEVELS, read_candidates
from fairfhe._drafting.sensitive import crossing
from fairfhe._tables import vocabulary
from fairfhe._tables.columns import Numbers
from fairfhe._tables.table import Table

Merge = dict[str, list[str]]

SAMPLE_ROWS = 3_000
_COMMONEST = 4
_FEW_NUMBERS = 12  # so few are listed, like labels


@dataclass(frozen=True)
class Content:
    kind: str
    values: str
    has_labels: bool = False


_KNOWN = WeakKeyDictionary[Table, dict[str, Content]]()
_LIKELY = WeakKeyDictionary[Table, list[str]]()


def contents(table: Table) -> dict[str, Content]:
    """Each column's kind and commonest values. Those of a long table come from a sample of its rows."""
    if table not in _KNOWN:
        rows = np.random.default_rng(0).choice(table.rows, min(table.rows, SAMPLE_ROWS), replace=False)
        sample = table.take(np.sort(rows))
        columns = read_candidates(sample)
        _KNOWN[table] = {column.name: _content(sample, column) for column in columns}
        if hmda.is_lenders_part(table.names):  # whose codes would pass for scores
            hmda.prepare(sample, columns, hmda.race_codes(sample))
        _LIKELY[table] = likely_reviewed(columns)
    return _KNOWN[table]


def likely_to_review(table: Table) -> list[str]:
    contents(table)
    return _LIKELY[table]


def crossed_counts(table: Table, parts: dict[str, Merge], merge: Merge) -> dict[str, int]:
    """The rows in each group of a crossing, or nothing unless its parts are two columns of labels."""
    if len(parts) != 2 or not all(name in contents(table) and contents(table)[name].has_labels for name in parts):
        return {}
    columns = [CandidateColumn(name, table.levels(name), merge=own) for name, own in parts.items()]
    cells = crossing(columns, [each.column for each in columns])
    return CandidateColumn(cells.name, cells, merge=merge).level_counts()


def commonest(counts: dict[str, int], rows: int) -> str:
    shown = [f"{label} ({count / rows:.0%})" for label, count in list(counts.items())[:_COMMONEST]]
    return ", ".join(shown) + (f" and {len(counts) - _COMMONEST:,} more" if len(counts) > _COMMONEST else "")


def label_counts(table: Table, name: str, merge: Merge) -> dict[str, int]:
    """The rows of the whole table that have each label, or nothing if the column has no short list of them."""
    if name not in contents(table) or not contents(table)[name].has_labels:
        return {}
    return CandidateColumn(name, table.levels(name), merge=merge).level_counts()


def _content(sample: Table, candidate: CandidateColumn) -> Content:
    name, are_numbers = candidate.name, isinstance(candidate.column, Numbers)
    if candidate.column is None:
        return Content("Dates" if candidate.is_date else "Text", "")
    if are_numbers and candidate.distinct > _FEW_NUMBERS:
        style = ".15g" if vocabulary.mentions(name, f"{vocabulary.LABELLING}|year") else ",.10g"
        return Content("Numbers", f"from {candidate.quantities.min():{style}} to {candidate.quantities.max():{style}}")
    counts = CandidateColumn(name, sample.levels(name)).level_counts()
    kind = "Empty" if not counts else "Numbers" if are_numbers else "Labels"
    return Content(kind, commonest(counts, sample.rows), len(counts) <= MOST_LEVELS)
