"""The cells of a report's segments, one by one."""

from collections.abc import Iterator
from dataclasses import dataclass

from .evidence_record import Evaluation, Group

FAMILY_LEVEL = 0.05  # the chance that any cell of a fair table is singled out


@dataclass(frozen=True)
class Cell:
    """One group in one segment, beside the reference in that segment."""

    sensitive: str
    column: str
    level: str
    group: Group
    reference: Group


def compared_cells(figures: Evaluation) -> Iterator[Cell]:
    """The cells that are large enough to judge, as is their reference."""
    for name, found in figures.sensitive.items():
        for column, levels in found.segments.items():
            for level, segment in levels.items():
                for reference in (group for group in segment.groups if group.reference):
                    for group in segment.groups:
                        if group.is_judged and group.parity_p is not None:
                            yield Cell(name, column, level, group, reference)


def unusual_periods(figures: Evaluation, period: str | None) -> list[Cell]:
    """The cells whose figure differs from that of the other periods by more than chance allows, over all of them."""
    cells = [cell for cell in compared_cells(figures) if cell.column == period]
    p_values = [1.0 if cell.group.differs_p is None else cell.group.differs_p for cell in cells]
    return [cell for cell, p in zip(cells, p_values, strict=True) if p * len(cells) < FAMILY_LEVEL]
