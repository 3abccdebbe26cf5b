"""files.xlsx: the pairs of a comparative file review. It names people, so none of it enters the report."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from .spreadsheet import Headings, Row, as_xlsx, table


@dataclass(frozen=True)
class MatchedFiles:
    pairs: pd.DataFrame
    counts: list[dict[str, str | int]]  # of the pairs wanted and found, for each judged group
    method: dict[str, str]  # how the pairs were chosen, by subject

    def as_xlsx(self) -> bytes:
        return as_xlsx({"Pairs": self._pair_rows(), "How pairs were chosen": self._method_rows()})

    def _pair_rows(self) -> Iterator[Row]:
        yield Headings(self.pairs.columns)
        for row in self.pairs.astype(object).itertuples(index=False):
            yield [None if pd.isna(cell) else cell for cell in row]

    def _method_rows(self) -> Iterator[Row]:
        yield Headings(("Subject", "How pairs were chosen"))
        yield from self.method.items()
        yield []
        yield from table(self.counts)
