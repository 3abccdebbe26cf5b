"""Where a table starts and ends in a grid of text cells, and which of its rows and columns count."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from .._errors import InputError
from .._types import Bools
from .columns import match_key, tidy
from .table import Table
from .texts import NOT_A_NUMBER, as_bools, as_texts, decimal_marks, is_number, matching, styled

Row = Sequence[str]

_TOTAL = r"(?:(?:grand|sub)[ -]?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?"
_SUMMARY = re.compile(rf"(?:{_TOTAL}|average|avg|mean|median|count)\b(?P<more>.*)")
_REMARK = re.compile(r"^[#*©†(\[]|:( |$)|^(source|notes?|end of|confidential|page \d)\b|^[\d,.]+ (rows?|records?)\b")
_RULE = re.compile(r"[-=_+ ]{3,}")
_NO_VALUE = {*NOT_A_NUMBER, "?", "-", ".", "exempt", "unknown", "none", "missing", "not available", "not applicable"}
_PLACEHOLDER = re.compile(r"(x|y|v|c|f|var|col|column|field|unnamed:)[ _]?\d*|\d+")
_YEARS = range(1900, 2100)
_LEAST_ROWS = 3  # fewer show no pattern
_LEAST_WORDS = 4  # of a remark that nothing else marks as one

ROWS_TO_SNIFF = 100
MOST_FOOTER_ROWS = 30
_MOST_EXTRA_HEADINGS = 3
_SHOWN_CHARACTERS = 60
_ROUNDING = 1e-3  # how far a total may be from the sum of rounded cells, as a share
_LEAST_SUMMED = 10  # among fewer rows, one may be the sum of the others by chance


def _is_word(key: str) -> bool:
    return bool(key) and key not in _NO_VALUE and not key.startswith("#") and not is_number(key)


def _counted(cells: Sequence[str]) -> Counter[str]:
    keys = {cell: match_key(cell) for cell in set(cells)}
    return Counter(keys[cell] for cell in cells)


def _shape(key: str) -> str:
    return re.sub(r"\d+", "0", key)


class Pattern:
    """What the rows of a table look like, which tells them from the headings, totals and remarks around them."""

    def __init__(self, sample: Sequence[Row], width: int) -> None:
        self._width = width
        rows = [row for row in sample if len(row) == width and any(map(str.strip, row))]
        self._seen = [_counted([row[i] for row in rows]) for i in range(width)]
        self._enough = len(rows) >= _LEAST_ROWS
        self.number_columns: list[int] = []
        self.level_columns: list[int] = []  # text that repeats
        for i, seen in enumerate(self._seen):
            answers = {key: count for key, count in seen.items() if key and key not in _NO_VALUE}
            if 2 * sum(count for key, count in answers.items() if is_number(key)) > sum(answers.values()):
                self.number_columns.append(i)
            elif answers and 2 * len(answers) <= sum(answers.values()):
                self.level_columns.append(i)

    def _keys(self, row: Row) -> list[str]:
        return [match_key(cell) for cell in row[: self._width]] + [""] * (self._width - len(row))

    def is_data(self, row: Row) -> bool:
        """Whether a row that stands where the names should be is like the rows under it."""
        keys = self._keys(row)
        if not self._enough or any(_is_word(keys[i]) for i in self.number_columns):
            return False
        familiar = [bool(keys[i]) and self._resembles(i, keys[i]) for i in self.level_columns]
        if any(familiar):
            return bool(self.number_columns) or 2 * sum(familiar) > len(familiar)
        numbers = [keys[i] for i in self.number_columns if is_number(keys[i])]
        others = [key for i, key in enumerate(keys) if i not in self.number_columns and _is_word(key)]
        if familiar or (others and _could_be_periods(numbers)):
            return False
        return bool(numbers) and not _count_upwards(numbers)

    def _resembles(self, column: int, key: str) -> bool:
        seen = self._seen[column]
        return key in seen or (key[0].isdigit() and _shape(key) in map(_shape, seen))

    def is_heading(self, row: Row) -> bool:
        """Whether a row above these holds names, descriptions or units."""
        keys = self._keys(row)
        if not self._enough or any(is_number(keys[i]) for i in self.number_columns):
            return False
        if any(keys[i] and keys[i] in self._seen[i] for i in self.level_columns):
            return False
        if not any(key.strip("-=") for key in keys):  # a rule under the names, or dashes for no unit
            return True
        words = sum(_is_word(keys[i]) and keys[i] not in self._seen[i] for i in self.number_columns)
        return words >= 2 or (words == 1 and bool(self.level_columns))

    def is_footer(self, row: Row) -> bool:
        """Whether a row below these is a total or a remark."""
        filled = [(i, key) for i, key in enumerate(map(match_key, row)) if key]
        if not filled or self.is_total(row) or all(_RULE.fullmatch(key) for _, key in filled):
            return True
        column, first = filled[0]
        if self._width < 2 or column >= self._width or is_number(first) or self._seen[column][first] > 1:
            return False
        if any(self._seen[i][key] > 1 for i, key in filled if i in self.level_columns):
            return False
        usual = [key for key in self._seen[column] if key != first]
        most_words = max((len(key.split()) for key in usual), default=0)
        prose = len(first.split()) >= max(_LEAST_WORDS, most_words + 1)
        marked = bool(_REMARK.search(first)) and first not in _NO_VALUE
        if 2 * sum(bool(_REMARK.search(key)) for key in usual) > len(usual):  # as with ids such as #1001
            return False
        if any(is_number(key) for _, key in filled):  # as in `Rows:,600`
            return len(filled) == 2 < self._width and (marked or prose or self._is_misplaced(column, first))
        whole = len(filled) == len(row) == self._width
        return not whole and (marked or prose or self._is_misplaced(column, first))

    def _is_misplaced(self, column: int, key: str) -> bool:
        return column in self.number_columns and _is_word(key) and any(map(str.isalpha, key))

    def is_total(self, row: Row) -> bool:
        """Whether a row is labelled as a sum or an average, and has no other text."""
        keys = self._keys(row)
        words = [(i, key) for i, key in enumerate(keys) if _is_word(key) and key != "all"]
        if not words or self._width < 2:
            return False
        column, label = words[0]
        summary = _SUMMARY.fullmatch(label)
        if not (summary or label.endswith(" total")) or any(key != label for _, key in words):
            return False
        blank_levels = any(keys[i] in ("", "-", "all") for i in self.level_columns)
        if column in self.number_columns or blank_levels:
            return self._seen[column][label] <= 1 or blank_levels
        return bool(summary and not summary["more"].strip(": ") and self._is_new_total(column, label))

    def _is_new_total(self, column: int, label: str) -> bool:
        """Whether a label names a total and is no level of its column. Among levels, `Average` may well be a rating."""
        return bool(re.match(_TOTAL, label)) and self._seen[column][label] <= 1


def _could_be_periods(numbers: Sequence[str]) -> bool:
    """Whether these numbers could name periods, as in `town, 2020, 2010` or `town, 12, 24, 36`."""
    if not all(number.isdecimal() for number in numbers):
        return False
    periods = [int(number) for number in numbers]
    return all(period in _YEARS for period in periods) or (len(periods) > 2 and periods == sorted(set(periods)))


def _count_upwards(numbers: Sequence[str]) -> bool:
    """Whether these numbers count upwards, as the names 0, 1, 2 or 2019, 2020, 2021 do."""
    if len(numbers) < 2 or not all(number.isdecimal() for number in numbers):
        return False
    return [int(number) - int(numbers[0]) for number in numbers] == list(range(len(numbers)))


def _are_better_names(row: Row, above: Row) -> bool:
    """Whether the second of two headings names the columns, under group titles or placeholders such as X1."""
    keys, upper = [match_key(cell) for cell in row], [match_key(cell) for cell in above]
    named = [key for key in keys if key]
    if len(set(named)) < len(named) or any(over and not key for key, over in zip(keys, upper, strict=True)):
        return False
    titles = [over for key, over in zip(keys, upper, strict=True) if key]
    placeholders = sum(bool(_PLACEHOLDER.fullmatch(title)) for title in titles)
    return "" in titles or len(set(titles)) < len(titles) or 2 * placeholders > len(titles)


@dataclass(frozen=True)
class Header:
    names: list[str]  # one for each cell of a row, empty for a column with none
    first_data: int  # a position among the rows given
    rows_trail: bool  # whether the rows end with a delimiter that the names lack
    pattern: Pattern
    notes: list[str]


def find_header(rows: Sequence[Row], row_numbers: Sequence[int], stated_row: int | None, origin: str) -> Header:
    """Finds the header. `rows` are the first of a file or sheet, and `row_numbers` what a person would call them."""
    position = header_row(rows) if stated_row is None else _stated(rows, row_numbers, stated_row, origin)
    below = [i for i in range(position + 1, len(rows)) if not is_blank(rows[i])]
    if not below:
        raise InputError(f"{origin} has a header and no rows.")
    width = _width(rows[position], [rows[i] for i in below])
    names, first_data = _padded(rows[position], width), position + 1
    for _ in range(_MOST_EXTRA_HEADINGS):
        candidate = rows[below[0]]
        if len(candidate) > width or not Pattern([rows[i] for i in below[1:]], width).is_heading(candidate):
            break
        if stated_row is None and _are_better_names(_padded(candidate, width), names):
            position, names = below[0], _padded(candidate, width)
        first_data = below.pop(0) + 1
    pattern = Pattern([rows[i] for i in below if _padded(rows[i], width) != names], width)
    if stated_row is None and pattern.is_data(names):
        raise InputError(
            f"{origin} seems to have no header: row {row_numbers[position]}, {shown(names)}, looks like the rows "
            f"under it. Add a row of names; if these are the names, set `data.header_row` to {row_numbers[position]}."
        )
    notes = []
    if skipped := [rows[i] for i in range(first_data) if i != position and not is_blank(rows[i])]:
        notes.append(f"{origin}: row {row_numbers[position]} is read as the header. {_skipped(skipped)}")
    if width != len(rows[position]):
        notes.append(f"{origin} has a delimiter at the end of its lines, which is ignored.")
    return Header(names, first_data, width > len(rows[position]), pattern, notes)


def header_row(rows: Sequence[Row]) -> int:
    """The header's position. Titles above the header fill only a few of the table's columns."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(count for count in filled if count)[sum(map(bool, filled)) // 2] if any(filled) else 0
    width = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count >= usual).most_common(1)[0][0]
    return next(i for i, row in enumerate(rows) if 3 * filled[i] >= 2 * usual and len(row) >= width - 1)


def _stated(rows: Sequence[Row], row_numbers: Sequence[int], stated_row: int, origin: str) -> int:
    if stated_row not in row_numbers or is_blank(rows[row_numbers.index(stated_row)]):
        raise InputError(f"{origin} has no names in row {stated_row}. Correct `data.header_row`.")
    return row_numbers.index(stated_row)


def _width(names: Row, rows: Sequence[Row]) -> int:
    """The table's width, which is that of the names unless only they, or only the rows, end with a delimiter."""
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    rows_trail = usual == len(names) + 1 and not any(row[-1].strip() for row in rows if len(row) == usual)
    names_trail = usual == len(names) - 1 and not names[-1].strip()
    return usual if rows_trail or names_trail else len(names)


def _padded(row: Row, width: int) -> list[str]:
    return [*row[:width], *[""] * (width - len(row))]


def is_blank(row: Row) -> bool:
    return not any(cell.strip(" \t\r\n\x1a\xa0") for cell in row)


def shown(row: Row) -> str:
    return repr(", ".join(filter(None, map(tidy, row)))[:_SHOWN_CHARACTERS])


def _skipped(rows: Sequence[Row]) -> str:
    more = f" and {len(rows) - 3:,} more rows" if len(rows) > 3 else ""
    return f"Skipped: {'; '.join(map(shown, rows[:3]))}{more}."


def under_header(
    body: pd.DataFrame, header: Header, origin: str, digest: str, delimiter: str = ",", footer: Sequence[Row] = ()
) -> Table:
    """The table under a header. `footer` is what has been cut from the end of `body` already."""
    body = _without(body, _blank_rows(body))
    last_rows = body.tail(MOST_FOOTER_ROWS).to_numpy().tolist()
    while len(body) > 1 and last_rows and header.pattern.is_footer(last_rows[-1]):
        body, footer = body.iloc[:-1], [last_rows.pop(), *footer]
    foreign = _totals_and_headers(body, header)
    if len(body) and _ends_with_sums(body, header.pattern):
        foreign[-1] = True
    skipped = [*body[foreign].to_numpy().tolist(), *footer]
    body = _without(body, foreign)
    names = [tidy(name) for name in header.names]
    table = Table(body.set_axis(names, axis=1).loc[:, [bool(name) for name in names]], origin, digest, delimiter)
    table.notes += header.notes
    if skipped:
        table.notes.append(f"{origin} has totals, remarks or a repeated header. {_skipped(skipped)}")
    if not _blank_rows(body.loc[:, [not name for name in names]]).all():
        table.notes.append(f"{origin} has a column with no name, which is ignored.")
    return table


def _without(cells: pd.DataFrame, rows: Bools) -> pd.DataFrame:
    return cells[~rows] if rows.any() else cells


def _blank_rows(cells: pd.DataFrame) -> Bools:
    blank = np.ones(len(cells), dtype=bool)
    for _, column in cells.items():
        if not blank.any():
            break
        texts = as_texts(column if blank.all() else column[blank])
        blank[blank] = as_bools(pc.or_(pc.equal(texts, ""), pc.utf8_is_space(texts)))
    return blank


def _totals_and_headers(body: pd.DataFrame, header: Header) -> Bools:
    """Which rows, anywhere in the table, are totals labelled in the first column, or the header of an appended file."""
    first = body.iloc[:, 0]
    keys = list(map(match_key, header.names))
    foreign = matching(as_texts(first), rf"(?i)^ *({_TOTAL})\b| total$")
    if keys[0] and len(keys) > 1:
        foreign |= (first == header.names[0]).to_numpy(bool)
    rows = body[foreign].to_numpy().tolist()
    foreign[foreign] = [list(map(match_key, row)) == keys or header.pattern.is_total(row) for row in rows]
    return foreign


def _ends_with_sums(body: pd.DataFrame, pattern: Pattern) -> bool:
    """A spreadsheet's row of totals may have no label at all."""
    last = body.iloc[-1].tolist()
    if len(body) <= _LEAST_SUMMED or not all(is_number(cell) or not cell.strip() for cell in last):
        return False
    numbers = [i for i in pattern.number_columns if last[i].strip()]
    if len(numbers) == len(last) and not _is_sum(body.iloc[:, -1]):
        return False
    return any(_is_sum(body.iloc[:, i]) for i in numbers)


def _is_sum(cells: "pd.Series[str]") -> bool:
    """Whether the last cell is the sum of the others, and far from each of them."""
    point = max(decimal_marks(cells.head(ROWS_TO_SNIFF)), default=".")
    total = styled([tidy(cells.iloc[-1])], point)[0]
    others = cells.iloc[:-1]
    nearest = np.nan_to_num(styled(others.tail(ROWS_TO_SNIFF), point))
    if not np.abs(nearest).max() < abs(total) / 2:  # spares reading the whole column
        return False
    values = np.nan_to_num(styled(others, point))
    return bool(abs(values.sum() - total) <= _ROUNDING * abs(total) and np.abs(values).max() < abs(total) / 2)
