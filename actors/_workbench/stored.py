"""A result's folder as the pages read it: its report or summary, its files, and the scenario that it came from."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fairfhe._errors import ChangedError, InputError
from fairfhe._files import RESULTS
from fairfhe._records.programme import SUMMARY, ReviewLine, Summary
from fairfhe._records.report import Report
from fairfhe._report.comparison_programmes import load_summary
from fairfhe._report.comparison_record import load_report
from fairfhe._report.manifest import SCENARIO, Manifest, read_manifest
from fairfhe._report.summary import headline

from .folder import Folder
from .runs import PLACES

_WITHOUT_MANIFEST = (*RESULTS, "compare.html", "compare.json")  # a comparison has none, nor has an early release


@dataclass(frozen=True)
class StoredResult:
    folder: Folder
    name: str

    @property
    def path(self) -> Path:
        return self.folder.path(self.name)

    def file(self, name: str) -> Path:
        return self.folder.path(self.path / name)

    def part(self, name: str) -> "StoredResult":
        return StoredResult(self.folder, self.folder.name(self.file(name)))

    @cached_property
    def report(self) -> Report:
        return load_report(self.file("report.json"))

    @cached_property
    def summary(self) -> Summary | None:
        return load_summary(path) if (path := self.file(SUMMARY)).is_file() else None

    @property
    def headline(self) -> str:
        """The verdict for a list, in which one damaged result must not hide the others."""
        try:
            return self.summary.headline if self.summary else headline(self.report)
        except InputError as error:
            return str(error)

    @cached_property
    def manifest(self) -> Manifest | None:
        with suppress(ChangedError):
            return read_manifest(self.path)
        return None

    @cached_property
    def files(self) -> list[str]:
        """The result's own files. Its folder may hold others, such as a secret key."""
        manifest = self.manifest
        names = [*manifest.files, manifest.name, manifest.signature] if manifest else _WITHOUT_MANIFEST
        return [name for name in names if self.file(name).is_file()]

    @cached_property
    def programme(self) -> "StoredResult | None":
        """The programme of which this is one review."""
        if self.path == self.folder.root or not (parent := self.part("..")).summary:
            return None
        return parent if any(line.folder == self.path.name for line in parent.summary.reviews) else None

    @property
    def line(self) -> ReviewLine | None:
        """This review in its programme's summary."""
        lines = self.programme.summary.reviews if self.programme and self.programme.summary else []
        return next((line for line in lines if line.folder == self.path.name), None)

    @cached_property
    def scenario(self) -> str | None:
        """NAME.toml for results/NAME-N, or else the folder's only scenario that examines the same thing."""
        if self.programme:
            return self.programme.scenario
        path, folder = self.path, self.folder
        if path.parent.name in PLACES and (numbered := re.fullmatch(r"(.+)-[0-9]+", path.name)):
            named = path.parent.parent / f"{numbered[1]}.toml"
            if named.is_relative_to(folder.root) and named.is_file():
                return folder.name(named)
        own = self._subject(folder.name(self.file(self.manifest.scenario if self.manifest else SCENARIO)))
        alike = [name for name in folder.contents().scenarios if own and self._subject(name) == own]
        return alike[0] if len(alike) == 1 else None

    def _subject(self, scenario: str) -> tuple[Any, ...] | None:
        """A scenario's table, and what it examines there. A file that is no scenario has none."""
        with suppress(InputError, KeyError, TypeError, AttributeError):
            settings = self.folder.settings(scenario)
            table = self.folder.path(self.folder.path(scenario).parent / settings["data"]["path"])
            review, names = settings.get("review", {}), [each["name"] for each in settings.get("reviews", [])]
            return table, settings["data"].get("target") or None, review.get("score"), names
        return None
