"""A programme's folder: a result for each review, the summary, and a checkpoint until every review has a report."""

import hashlib
import re
import shutil
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import tomli
import tomlkit
from pydantic import ValidationError

from .._errors import InputError
from .._files import CHECKPOINT, as_json, write_files
from .._records.base import Json, Record
from .._records.programme import Summary
from .._records.report import Report
from .._scenario.settings import Scenario
from .comparison_record import load_report
from .manifest import MANIFEST, SCENARIO, next_name, write_manifest
from .programme import summary_files
from .results import scenario_text

_LONGEST_NAME = 48
_PATHS = {"data": {"path"}, "split": {"ml_path"}}  # a file may move, as its hash stands for it


def folder_name(number: int, count: int, title: str) -> str:
    """A name that any system takes. Its number keeps it apart from the others, and from Windows' reserved names."""
    letters = unicodedata.normalize("NFKD", title.casefold()).encode("ascii", "ignore").decode()
    words = "-".join(re.findall("[a-z0-9]+", letters))[:_LONGEST_NAME].rstrip("-")
    return f"{number:0{max(2, len(str(count)))}}-{words or 'review'}"


def fingerprint(scenario: Scenario, digest: str) -> str:
    """What must not have changed, for a finished review to stand: its settings, and Comp's file."""
    return hashlib.sha256(as_json([scenario.model_dump(mode="json", exclude=_PATHS), digest]).encode()).hexdigest()


class _Saved(Record):
    format: Literal[1]
    finished: dict[str, str]  # each review's fingerprint, by its folder
    closing: list[str]  # the files beside those folders, if a run has ended without some review


class ProgrammeFolder:
    """The folder that a programme's results are written to.

    With `resume`, the reviews that the checkpoint lists are kept, and all else of the earlier run is replaced.
    """

    def __init__(self, path: Path, *, resume: bool) -> None:
        self.path, self._resume = path, resume
        self._saved = _Saved(format=1, finished={}, closing=[])
        if resume and (path / CHECKPOINT).exists():
            try:
                self._saved = _Saved.model_validate_json((path / CHECKPOINT).read_bytes())
            except (OSError, ValidationError) as error:
                raise InputError(
                    f"{path / CHECKPOINT} is damaged, or is not a programme's. Start again with another --out."
                ) from error

    def finished(self, fingerprints: Mapping[str, str]) -> dict[str, Report]:
        """The reports of an earlier run, by folder. `fingerprints` has those of the reviews that are now due."""
        for name, saved in self._saved.finished.items():
            if fingerprints.get(name) != saved:
                raise self.changed(f"the data, the number of reviews or the settings of {name}")
        return {name: load_report(self.path / name) for name in self._saved.finished}

    def changed(self, what: str) -> InputError:
        return InputError(
            f"Cannot resume: {what} changed since {self.path} was begun. Undo that, or use another --out."
        )

    def place_for(self, name: str) -> Path:
        if self._resume:  # a run may have been killed before it could list this review
            shutil.rmtree(self.path / name, ignore_errors=True)
        return self.path / name

    def record(self, name: str, its_fingerprint: str) -> None:
        self._save(finished=self._saved.finished | {name: its_fingerprint})

    def close(self, summary: Summary, reports: Mapping[str, Report], settings: Json, origin: Path) -> None:
        """Writes the summary, the programme's own file and the manifest."""
        for name in self._saved.closing:
            (self.path / Path(name).name).unlink(missing_ok=True)
        files = {next_name(self.path, SCENARIO): _programme_text(settings, origin), **summary_files(summary)}
        manifest = next_name(self.path, MANIFEST)
        self._save(closing=[*files, manifest, manifest.removesuffix(".json") + ".sig"])
        write_files(self.path, files)
        is_whole = all(line.folder for line in summary.reviews)
        write_manifest(self.path, _hashes(reports), [*files, *reports], keeps_checkpoint=not is_whole)
        if is_whole:
            (self.path / CHECKPOINT).unlink()

    def _save(self, **changes: object) -> None:
        self._saved = self._saved.model_copy(update=changes)
        write_files(self.path, {CHECKPOINT: as_json(self._saved.as_dict())}, replace=True)


def _programme_text(settings: Json, origin: Path) -> str:
    """Each entry is written as a scenario is, which keeps an empty table such as `pricing`."""
    shared, *entries = (
        tomli.loads(scenario_text(each, origin)) for each in (settings | {"reviews": None}, *settings["reviews"])
    )
    return tomlkit.dumps(shared | {"reviews": entries})


def _hashes(reports: Mapping[str, Report]) -> dict[str, str]:
    """The hashes of the data. That of a further file goes under the first review that read it."""
    hashes: dict[str, str] = {}
    for folder, report in reports.items():
        for key, digest in report.data.items():
            if digest not in hashes.values():
                hashes[f"{folder}/{key}" if key in hashes else key] = digest
    return hashes
