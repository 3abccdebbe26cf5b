"""What the rows of a table look like, which tells them from the headings, totals and remarks around them."""

import re
from collections import Counter
from collections.abc import Sequence

from ..cells.numerals import NOT_A_NUMBER, is_number
from ..names import match_key

Row = Sequence[str]

TOTAL = r"(?:(?:grand|sub)[ -]?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?"
_SUMMARY = re.compile(rf"(?:{TOTAL}|average|avg|mean|median|count)\b(?P<more>.*)")
_REMARK = re.compile(r"^[#*©†(\[]|:( |$)|^(source|notes?|end of|confidential|page \d)\b|^[\d,.]+ (rows?|records?)\b")
_RULE = re.compile(r"[-=_+ ]{3,}")
_NO_VALUE = {*NOT_A_NUMBER, "?", "-", ".", "exempt", "unknown", "none", "missing", "not available", "not applicable"}
_PLACEHOLDER = re.compile(r"(x|y|v|c|f|var|col|column|field|unnamed:)[ _]?\d*|\d+")
_YEARS = range(1900, 2100)
_LEAST_ROWS = 3  # fewer show no pattern
_LEAST_WORDS = 4  # of a remark that nothing else marks as one


def _is_word(key: str) -> bool:
    return bool(key) and key not in _NO_VALUE and not key.startswith("#") and not is_number(key)


def _counted(cells: Sequence[str]) -> Counter[str]:
    keys = {cell: match_key(cell) for cell in set(cells)}
    return Counter(keys[cell] for cell in cells)


def _shape(key: str) -> str:
    return re.sub(r"\d+", "0", key)


class Pattern:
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
        return bool(re.match(TOTAL, label)) and self._seen[column][label] <= 1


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


def are_better_names(row: Row, above: Row) -> bool:
    """Whether the second of two headings names the columns, under group titles or placeholders such as X1."""
    keys, upper = [match_key(cell) for cell in row], [match_key(cell) for cell in above]
    named = [key for key in keys if key]
    if len(set(named)) < len(named) or any(over and not key for key, over in zip(keys, upper, strict=True)):
        return False
    titles = [over for key, over in zip(keys, upper, strict=True) if key]
    placeholders = sum(bool(_PLACEHOLDER.fullmatch(title)) for title in titles)
    return "" in titles or len(set(titles)) < len(titles) or 2 * placeholders > len(titles)
