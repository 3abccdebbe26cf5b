"""Computing a stored result's figures again from the data, and comparing them. Nothing is written."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from pathlib import Path

from .._errors import ChangedError, InputError
from .._files import digest_of
from .._progress import Progress
from .._protocol.link import Wire
from .._records.base import Json
from .._records.programme import SUMMARY
from .._report.manifest import Manifest, read_manifest
from .._report.results import DATA_FILES, FRAME
from .._scenario.loading import load
from .._scenario.settings import Scenario
from .._trainer import Trainer, require_trainer
from .comp import conduct
from .job import read_task

StartML = Callable[[Path | None, Path | None], AbstractContextManager[Wire]]  # takes ML's two files

_REPORT = "report.json"
_PATHS = {
    "sha256": ("data", "path"),
    "test_sha256": ("data", "test_path"),
    "ml_sha256": ("split", "ml_path"),
    "ml_test_sha256": ("split", "ml_test_path"),
}
# A figure may move by this share of its size, or of 1 if it is smaller.
_PLAIN, _ENCRYPTED = 1e-6, 2e-3
_ROUNDED = 0.11  # a withheld figure has one or two decimals, and may round either way
_FIGURE_NAME = ("event", "score", "sensitive", "group", "against", "segment", "column", "measure")
_FIGURE_VALUES = ("value", "low", "high", "p", "limit", "status")  # not its acceptance, which expires
_MOST_SHOWN = 10  # differences in one report


class Rerun:
    """The way to the data and to a local ML. Any of the `moved` files stands in for the one that had its hash."""

    def __init__(
        self,
        start_ml: StartML,
        moved: Sequence[Path] = (),
        trainer: Trainer | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._start_ml, self._trainer, self._progress = start_ml, trainer, progress or Progress()
        self._digest_of = cache(digest_of)  # a programme's reviews share their files
        self._moved = {self._digest_of(path): path.absolute() for path in moved}

    def differences(self, folder: Path, manifest: Manifest) -> list[str]:
        """A sentence for each way in which a verified result, or any review of a programme, now comes out otherwise."""
        reports = [Path(path) for path in manifest.files if Path(path).name == _REPORT]
        if not reports:
            raise InputError(f"{folder} holds no {_REPORT}, so it has no figures to compute again.")
        problems, verdicts = [], {}
        for path in reports:
            stored = json.loads((folder / path).read_bytes())
            try:
                again = self._report(folder / path.parent, stored)
            except ChangedError as error:
                problems.append(str(error))
                continue
            verdicts[str(path.parent)] = again.get("verdict")
            found = list(_differences(stored, again))
            problems += [f"{path}: {each}" for each in found[:_MOST_SHOWN]]
            if len(found) > _MOST_SHOWN:
                problems.append(f"{path}: {len(found) - _MOST_SHOWN:,} more differ.")
        lines = json.loads((folder / SUMMARY).read_bytes())["reviews"] if SUMMARY in manifest.files else []
        for line in lines:
            if (verdict := verdicts.get(line["folder"], line["verdict"])) != line["verdict"]:
                problems.append(
                    f"{SUMMARY}: {_difference('the verdict of ' + line['folder'], line['verdict'], verdict)}"
                )
        return list(dict.fromkeys(problems))

    def _report(self, folder: Path, stored: Json) -> Json:
        if (stored.get("protections") or {}).get("epsilon"):
            raise InputError(f"{folder} came from ML's randomised copy, which only ML has. {_at_ml(folder)}")
        scenario = load(folder / read_manifest(folder).scenario)
        if scenario.data.path == FRAME:
            raise InputError(f"{folder} came from a DataFrame, not a file. Make the same call in Python to compare.")
        files = {key: self._file(folder, scenario, key, digest) for key, digest in stored["data"].items()}
        paths = {_PATHS[key][1]: str(path) for key, path in files.items() if _PATHS[key][0] == "data"}
        floor = {"min_cell": stored.get("min_cell", 1)}  # which ML's policy may have raised
        tables = {"data": scenario.data.model_copy(update=paths), "report": scenario.report.model_copy(update=floor)}
        scenario = scenario.model_copy(update=tables)
        require_trainer(scenario, given=self._trainer is not None)
        task = read_task(scenario, folder, None if scenario.split else self._trainer)
        ml_files = files.get("ml_sha256"), files.get("ml_test_sha256")
        with ExitStack() as stack:
            connect = cache(lambda: stack.enter_context(self._start_ml(*ml_files)))
            return conduct(task, connect, self._progress).report.as_dict()

    def _file(self, folder: Path, scenario: Scenario, key: str, digest: str) -> Path:
        """The file that has this hash."""
        if digest in self._moved:
            return self._moved[digest]
        table, setting = _PATHS[key]
        name: str | None = getattr(getattr(scenario, table), setting)
        path = (folder / Path(name).expanduser()).absolute() if name else None
        if path is None or not path.is_file():
            raise InputError(
                f"{folder} cannot be computed again without {DATA_FILES[key]}, "
                f"{f'which is not at {path}' if path else 'which the scenario does not name'}. "
                f"Give the file whose SHA-256 starts with {digest[:12]} as --data FILE."
                + (f" {_at_ml(folder)}" if table == "split" else "")
            )
        if self._digest_of(path) != digest:
            raise ChangedError(f"{path} was changed: it is not {DATA_FILES[key]} that the result came from.")
        return path


def _at_ml(folder: Path) -> str:
    return (
        f"If ML cannot hand it over, run `fairfhe comp` on the scenario in {folder} against ML's host, "
        "and then `fairfhe compare` on the two results."
    )


def _differences(stored: Json, again: Json) -> Iterator[str]:
    is_encrypted = stored["crypto"]["encrypted"] or stored["scenario"].get("split")
    tolerance = _ENCRYPTED if is_encrypted else _PLAIN
    before, now = _facts(stored), _facts(again)
    for name in before | now:
        (old, is_rounded), (new, _) = (each.get(name, (None, False)) for each in (before, now))
        if not _agree(old, new, _ROUNDED if is_rounded else tolerance):
            yield _difference(name, old, new)


def _difference(name: str, old: object, new: object) -> str:
    return f"{name} is stored as {_shown(old)}, and now comes out as {_shown(new)}."


def _facts(report: Json) -> dict[str, tuple[object, bool]]:
    """What must come out again, by its name in a sentence, with whether it was rounded."""
    facts: Json = {"the verdict": report.get("verdict"), "the status": report["status"]}
    facts |= {f"the number of rows {key}": report["rows"][key] for key in ("read", "used", "dropped")}
    for number, each in enumerate(report.get("rounds", []), 1):
        facts |= {f"the coefficient of {term} in round {number}": coef for term, coef in each["model"]["coef"].items()}
    found = {name: (value, False) for name, value in facts.items()}
    for row in report.get("figures", []):
        name = ", ".join(str(row[key]) for key in _FIGURE_NAME if row.get(key))
        found |= {f"`{key}` of ({name})": (row.get(key), row.get("rounded", False)) for key in _FIGURE_VALUES}
    return found


def _agree(old: object, new: object, tolerance: float) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance)
    return old == new


def _shown(value: object) -> str:
    return "nothing" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
