"""The workbench's folder: its tables, scenarios and results. Nothing outside it is read or written."""

import hashlib
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit import TOMLDocument

from fairfhe._errors import InputError
from fairfhe._files import write_files
from fairfhe._scenario.loading import PATH_SETTINGS, read_settings
from fairfhe._tables.files import read_table
from fairfhe._tables.table import Table

_TABLES = (
    ".csv",
    ".tsv",
    ".txt",
    ".gz",
    ".zip",
    ".zst",
    ".parquet",
    ".pq",
    ".bz2",
    ".xz",
    ".dat",
    ".psv",
    ".zsav",
    ".xport",
    ".xlsx",
    ".xlsm",
    ".sas7bdat",
    ".xpt",
    ".sav",
    ".dta",
)
_RESULTS = ("summary.json", "report.json", "compare.json")
_DEEPEST = 3  # folders, below which nothing is listed


@dataclass(frozen=True)
class Contents:
    """What a folder holds, by the names that `Folder.path` takes. The newest of each kind comes first."""

    tables: list[str]
    scenarios: list[str]
    results: list[str]


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._editing, self._reading = threading.Lock(), threading.Lock()

    def path(self, name: str | Path) -> Path:
        """The file of that name, with every link followed. One that lies outside the folder is refused."""
        try:
            path = (self.root / name).resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{str(name)!r} is no name of a file.") from error
        if not path.is_relative_to(self.root):
            raise InputError(f"{str(name)!r} lies outside the workbench's folder. Open a folder that holds it.")
        return path

    def name(self, path: Path) -> str:
        return self.path(path).relative_to(self.root).as_posix()

    def unused(self, stem: str, suffix: str = "") -> Path:
        """The first of STEM, STEM-2 and so on that does not exist."""
        number, path = 1, self.path(stem + suffix)
        while path.exists():
            number += 1
            path = self.path(f"{stem}-{number}{suffix}")
        return path

    def contents(self) -> Contents:
        files, results = list[Path](), list[Path]()
        for place, folders, names in os.walk(self.root):
            here = Path(place)
            is_result = any(name in names for name in _RESULTS)
            results += [here] if is_result else []
            if is_result and here != self.root:
                folders.clear()
                continue
            is_deepest = len(here.relative_to(self.root).parts) == _DEEPEST
            folders[:] = [name for name in folders if not (is_deepest or name.startswith((".", "_")))]
            files += [here / name for name in names if not (name.startswith((".", "~$")) or (here / name).is_symlink())]

        def newest_first(paths: list[Path]) -> list[str]:
            return [self.name(path) for path in sorted(paths, key=lambda path: -path.stat().st_mtime)]

        tables, scenarios = ([each for each in files if each.suffix.lower() in kind] for kind in (_TABLES, (".toml",)))
        scenarios = [each for each in scenarios if not each.name.endswith(".for-ml.toml")]
        return Contents(newest_first(tables), newest_first(scenarios), newest_first(results))

    @contextmanager
    def table(self, name: str | Path, sheet: str | None = None, header_row: int | None = None) -> Iterator[Table]:
        """A table, which is read again only when its file has changed. One request at a time may use it."""
        path = self.path(name)
        if path.suffix.lower() not in _TABLES:  # so that no secret key can be shown as one
            raise InputError(f"{path.name} is no table. A table's name ends in one of {', '.join(_TABLES)}.")
        status = path.stat() if path.is_file() else None
        with self._reading:
            yield _read(path, sheet, header_row, status and (status.st_mtime_ns, status.st_size))

    def settings(self, name: str) -> dict[str, Any]:
        """A scenario's or a programme's settings, not yet validated, but with all its files inside the folder."""
        settings = read_settings(self.path(name))
        self._require_inside(name, settings)
        return settings

    def version(self, name: str) -> str:
        """A mark of a file's content. A form carries it, so that a change made outside is noticed."""
        return hashlib.sha256(self._text(name).encode()).hexdigest()[:16]

    def document(self, name: str) -> TOMLDocument:
        """A scenario with its comments."""
        read_settings(self.path(name))  # which says what is wrong with a file that is no TOML
        return tomlkit.parse(self._text(name))

    @contextmanager
    def editing(self, name: str, version: str) -> Iterator[TOMLDocument]:
        """A scenario, which is saved with its comments if the block ends without an error."""
        with self._editing:
            if version != self.version(name):
                raise InputError(f"{name} was changed after this page was shown, so nothing was saved. Load it again.")
            document = self.document(name)
            yield document
            self._require_inside(name, document.unwrap())
            path = self.path(name)
            write_files(path.parent, {path.name: tomlkit.dumps(document)}, replace=True)

    def _text(self, name: str) -> str:
        try:
            return self.path(name).read_bytes().decode("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"{name} cannot be read as UTF-8 text.") from error

    def _require_inside(self, name: str, settings: Mapping[str, Any]) -> None:
        reviews = settings.get("reviews")
        for tables in [settings, *(reviews if isinstance(reviews, list) else [])]:
            for table, key in ((table, key) for table, keys in PATH_SETTINGS.items() for key in sorted(keys)):
                if isinstance(tables, Mapping) and isinstance(own := tables.get(table), Mapping) and own.get(key):
                    self.path(self.path(name).parent / Path(str(own[key])).expanduser())


@lru_cache(maxsize=2)
def _read(path: Path, sheet: str | None, header_row: int | None, _version: object) -> Table:
    return read_table(path, sheet, header_row)
