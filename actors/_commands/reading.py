"""How the commands that take no scenario read their table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fairfhe import InputError
from fairfhe._design.encoding import Encoding
from fairfhe._tables.readers.files import read_table
from fairfhe._tables.table import Table


@dataclass(frozen=True)
class Reading:
    """The options that stand for settings of [data]."""

    sheet: str | None = None
    header_row: int | None = None
    missing: list[str] | None = None
    on_missing: Literal["drop", "level"] = "drop"
    code: list[str] | None = None
    only: list[str] | None = None

    def table(self, path: Path) -> Table:
        return read_table(path, self.sheet, self.header_row)

    @property
    def codes(self) -> dict[str, list[str]]:
        return _by_column(self.code, "--code")

    @property
    def filters(self) -> dict[str, list[str]]:
        return _by_column(self.only, "--only")

    def encoding(self, categorical: list[str]) -> Encoding:
        return Encoding(self.missing or [], self.on_missing == "level", self.codes, categorical=categorical)


def _by_column(assignments: list[str] | None, option: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for assignment in assignments or []:
        name, equals, label = assignment.partition("=")
        if not equals:
            raise InputError(f"{option} takes COLUMN=VALUE, not {assignment!r}.")
        found.setdefault(name, []).append(label)
    return found
