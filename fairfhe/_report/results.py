"""The files that a job leaves behind, and the checkpoint of an audit under way.

checkpoint.json has the finished rounds. It holds no key and no ciphertext.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import tomlkit
from pydantic import ValidationError, model_validator

from .._errors import InputError, listing
from .._files import CHECKPOINT, FILE_REVIEW, as_json, as_utf8, write_files
from .._records.base import Json, Record
from .._records.report import LeftOut, Report, RoundResult
from .._records.upgrade import upgraded_fields, upgraded_identity
from .._scenario.loading import PATH_SETTINGS
from .._scenario.settings import Scenario
from .disclosure import screened_rounds
from .manifest import SCENARIO, manifest_of, next_name
from .page import render
from .spreadsheet import MatchedFiles
from .workbook import workbook

FRAME = "DataFrame"  # the data.path of a result that came from Python
DATA_FILES = {
    "sha256": "the data",
    "test_sha256": "the test data",
    "ml_sha256": "the data at ML",
    "ml_test_sha256": "ML's test file",
}
# A file may move, as its hash stands for it.


def save_results(
    folder: Path,
    report: Report,
    model: Json | None,
    alternatives: Mapping[str, Json],
    matched: MatchedFiles | None = None,
    *,
    origin: Path | None = None,
) -> list[str]:
    """Writes the results, and returns their names. `origin` is the folder at which the scenario's paths start."""
    files: dict[str, str | bytes] = {path: as_json(each) for path, each in alternatives.items()}
    if model:
        files["model.json"] = as_json(model)
    if matched:
        files[FILE_REVIEW] = matched.as_xlsx()
    files["report.html"] = render(report)
    files["report.xlsx"] = workbook(report)
    files["report.json"] = as_json(report.as_dict())
    write_result(folder, files, _as_stated(report), report.data, origin)
    return list(files)


def write_result(
    folder: Path,
    files: Mapping[str, str | bytes],
    settings: Mapping[str, Any],
    data: Mapping[str, str],
    origin: Path | None = None,
) -> None:
    """Writes files with their scenario and manifest. The last file goes last, so a folder that has it is complete."""
    scenario = next_name(folder, SCENARIO)
    texts = {scenario: scenario_text(settings, origin), **files}
    contents = {name: each.encode() if isinstance(each, str) else each for name, each in texts.items()}
    hashes = {name: hashlib.sha256(each).hexdigest() for name, each in contents.items()}
    manifest = manifest_of(folder, hashes, data, scenario)
    write_files(folder, {manifest.name: manifest.as_bytes(), **contents})


def scenario_text(settings: Mapping[str, Any], origin: Path | None = None) -> str:
    """Settings as TOML. With the folder at which their paths start, those are made absolute, so that it may move."""

    def written(value: Any, table: str = "", key: str = "") -> Any:
        if isinstance(value, Mapping):
            value = {**value, "conclusions": None} if (table, key) == ("", "files") else value  # they name people
            return {as_utf8(name): written(each, key, name) for name, each in value.items() if each not in (None, {})}
        if isinstance(value, list | tuple):
            return [written(each) for each in value]
        if origin and key in PATH_SETTINGS.get(table, ()):
            path = origin / Path(value).expanduser()
            return as_utf8(str(path.parent.resolve() / path.name))
        return as_utf8(value) if isinstance(value, str) else value

    # An empty table at the top, such as [pricing], asks for something.
    tables = {name: written(table, key=name) for name, table in settings.items() if table is not None}
    return tomlkit.dumps(tables)


def _as_stated(report: Report) -> Json:
    """The settings with their defaults, but for the direction of a score, which is checked only if it is not stated.

    A stored report has every default, so there only the failure of that check shows that it was not.
    """
    settings = report.scenario.model_dump(mode="json", by_alias=True)
    was_doubted = any(check.name == "direction" and not check.held for check in report.checks)
    if was_doubted or "favourable" not in report.scenario.parity.model_fields_set:
        del settings["parity"]["favourable"]
    return settings


class _Saved(Record):
    format: Literal[1]
    identity: Json
    rounds: list[RoundResult]

    _in_todays_form = model_validator(mode="before")(upgraded_fields)


class Checkpoint:
    def __init__(
        self,
        folder: Path,
        scenario: Scenario,
        digests: Mapping[str, str],
        floor: int = 1,
        left_out: LeftOut | None = None,
    ) -> None:
        """`floor` counts where ML's policy has raised it above the scenario's own."""
        self._folder, self._data, self._left_out = folder, scenario.data, left_out
        self._floor = max(floor, scenario.report.min_cell)
        self._identity = _settings(scenario) | {DATA_FILES[key]: digest for key, digest in digests.items()}

    def save(self, rounds: list[RoundResult]) -> None:
        saved = _Saved(
            format=1, identity=self._identity, rounds=screened_rounds(rounds, self._left_out, self._data, self._floor)
        )
        write_files(self._folder, {CHECKPOINT: as_json(saved.as_dict())}, replace=True)

    def load(self) -> list[RoundResult]:
        path = self._folder / CHECKPOINT
        if not path.exists():
            return []
        try:
            saved = _Saved.model_validate_json(path.read_bytes())
        except (OSError, ValidationError) as error:
            raise InputError(f"{path} is damaged. Start again with another --out.") from error
        changed = [key for key, value in upgraded_identity(saved.identity).items() if self._identity.get(key) != value]
        changed += [name for name in DATA_FILES.values() if name in self._identity and name not in saved.identity]
        if changed:
            raise InputError(
                f"Cannot resume: {listing(changed)} changed since {path} was saved. Undo that, or use another --out."
            )
        return saved.rounds


def _settings(scenario: Scenario) -> Json:
    tables = scenario.model_dump(mode="json", exclude=PATH_SETTINGS)
    return {f"{table}.{key}": value for table, keys in tables.items() for key, value in (keys or {}).items()}
