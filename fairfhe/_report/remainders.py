"""What the reports of some of a review's rows may not show, since a reader can subtract them from the whole's.

Each report has been screened alone, so this reads just what a reader would have. The same cells go in every part.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from .._records.evidence import Disparity, Group
from .._records.report import Report
from .withholding import Layout, Place, rows_by_outcome

Counts = Sequence[float]  # of one cell, in the whole and then in each part


def telling_cells(whole: Report, parts: Sequence[Report]) -> set[Place]:
    """The cells to withhold in parts that share no row, so that no remainder has under `min_cell` people."""
    floor = max(each.min_cell for each in (whole, *parts))
    if floor <= 1 or not parts:
        return set()
    reviews = [each.review for each in (whole, *parts) if each.review]
    features = {name: [each.sensitive[name] for each in reviews] for name in reviews[0].sensitive}
    totals = [each.rows for each in reviews]
    gone = {Place(name, label) for name, each in features.items() for label in _telling_groups(each, totals, floor)}
    # Crossed groups and segments add up to the groups in too many ways to keep some of their cells.
    if gone:
        crossed = filter(Layout(whole.scenario.data, {}, {}).is_crossed, features)
        gone |= {Place(name, group.group) for name in crossed for found in features[name] for group in found.groups}
    tables = [dict(cells_of(each.sensitive)) for each in reviews]
    places = {place for table in tables for place in table if place.column}
    columns = {place.column for place in places if gone or _tells([table.get(place) for table in tables], floor)}
    return gone | {place for place in places if place.column in columns}


def cells_of(features: Mapping[str, Disparity]) -> Iterator[tuple[Place, Group]]:
    for name, found in features.items():
        yield from ((Place(name, group.group), group) for group in found.groups)
        for column, levels in found.segments.items():
            for level, segment in levels.items():
                yield from ((Place(name, group.group, column, level), group) for group in segment.groups)


def _telling_groups(feature: Sequence[Disparity], totals: Counts, floor: int) -> set[str]:
    """The groups that leave few, and as many others as it takes for all these together to leave none or enough."""
    tables = [{group.group: group for group in found.groups} for found in feature]
    cells = {label: [table.get(label) for table in tables] for own in tables for label in own}
    gone = {label for label, groups in cells.items() if _tells(groups, floor)}
    if any(found.joined != feature[0].joined for found in feature):  # one name then stands for different people
        gone |= {host for found in feature for host in found.joined.values()}
    rows = {label: counts for label, groups in cells.items() if (counts := _rows(groups))}

    def summed(labels: set[str]) -> Counts:
        return [sum(rows[label][part] for label in labels) for part in range(len(tables))]

    for label in sorted(rows.keys() - gone, key=lambda each: (tables[0][each].reference, rows[each][0], each)):
        rest = [total - shown for total, shown in zip(totals, summed(rows.keys() - gone), strict=True)]
        # A reader may know how many have no group, so the rest must be safe without them too.
        if not (_leaves_few(rest, floor) or _leaves_few(summed(gone & rows.keys()), floor)):
            break
        gone.add(label)
    return gone


def _rows(groups: Sequence[Group | None]) -> Counts:
    """A cell's rows in each report, or nothing if one of them does not show it."""
    rows = [group.rows for group in groups if group and group.rows is not None]
    return rows if len(rows) == len(groups) else []


def _tells(groups: Sequence[Group | None], floor: int) -> bool:
    if not (rows := _rows(groups)):
        return True
    outcomes = [rows_by_outcome(group) for group in groups if group]
    by_outcome = [[each.get(kind, 0) for each in outcomes] for kind in outcomes[0]]
    return any(_leaves_few(counts, floor) for counts in (rows, *by_outcome))


def _leaves_few(counts: Counts, floor: int) -> bool:
    whole, *parts = counts
    taken = (sum(some) for size in range(1, len(parts) + 1) for some in combinations(parts, size))
    return any(0.5 < whole - rows < floor for rows in taken)  # shares of people add up but for round-off
