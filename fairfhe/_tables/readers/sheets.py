"""Which sheet of a workbook holds the table."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..._errors import InputError, listing
from ..cells.numerals import is_number
from ..names import match_key
from .pattern import Row

_LEAST_COLUMNS = 3  # a cover has lines of text, or labels beside values
_FEW_ROWS = 20  # too few to audit, and usual for a summary
_MUCH_LONGER = 5


@dataclass(frozen=True)
class Preview:
    title: str
    visible: bool
    rows: Sequence[Row]  # the first that are filled

    @property
    def data_rows(self) -> int:
        """How many rows are wide and hold a number, as those of a cover or a list of definitions do not."""
        return sum(sum(map(bool, row)) >= _LEAST_COLUMNS and any(map(is_number, row)) for row in self.rows)


def choose_sheet(sheets: Sequence[Preview], wanted: str | None, origin: str) -> tuple[str, list[str]]:
    """The title of the sheet to read, and a note if there was a choice."""
    titles = [sheet.title for sheet in sheets]
    if not sheets:
        raise InputError(f"{origin} is empty.")
    if wanted is not None:
        for title in titles:
            if match_key(title) == match_key(wanted):
                return title, []
        raise InputError(
            f"{origin} has no sheet {wanted!r} with content. Set `data.sheet` to one of {listing(titles)}."
        )
    chosen = _first_table([sheet for sheet in sheets if sheet.visible] or sheets, origin).title
    others = [title for title in titles if title != chosen]
    note = f"{origin}: sheet {chosen!r} is read, and not {listing(others)}. `data.sheet` chooses another."
    return chosen, [note] if others else []


def _first_table(sheets: Sequence[Preview], origin: str) -> Preview:
    first, *later = sheets
    if first.data_rows < 2 and any(len(sheet.rows) > len(first.rows) for sheet in later):
        return _first_table(later, origin)
    longer = [sheet.title for sheet in later if len(sheet.rows) >= _MUCH_LONGER * len(first.rows)]
    if longer and len(first.rows) <= _FEW_ROWS:
        raise InputError(
            f"{origin}: cannot tell which sheet holds the table. {first.title!r} comes first, but has far fewer rows "
            f"than {listing(longer)}. Set `data.sheet`."
        )
    return first
