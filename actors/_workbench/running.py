"""The page on which a scenario is run: its rows and forecast, the run's progress, and its results."""

import os
from pathlib import Path
from weakref import WeakKeyDictionary

from starlette.responses import Response

from fairfhe._errors import InputError
from fairfhe._scenario.programme import is_programme

from .folder import Folder
from .pages import Visit, route
from .questions import unanswered
from .runs import Run, runs_of
from .stored import StoredResult

_MOST_RESULTS = 12  # whose verdicts are read for the list
_previewed: WeakKeyDictionary[Run, object] = WeakKeyDictionary()  # the state of the files that each dry run read


def run_page(visit: Visit) -> Response:
    folder, scenario = visit.folder, visit["scenario"]
    runs, settings = runs_of(folder), folder.settings(scenario)
    run, waiting = runs.latest(scenario), unanswered(folder.document(scenario))
    is_running, is_apart = bool(run and run.is_running), _is_apart(folder, scenario)
    preview = runs.latest(scenario, dry=True) if is_apart or is_running else _preview(folder, scenario)
    results = runs.results(scenario)
    names = {
        "scenario": scenario,
        "version": folder.version(scenario),
        "run": run,
        "is_running": is_running,
        "preview": preview,
        "waiting": waiting,
        "is_apart": is_apart,
        "has_ml_path": not is_apart and "split" in settings,
        "results": results,
        "stored": {name: StoredResult(folder, name) for name in results[:_MOST_RESULTS]},
        "unfinished": [] if is_running or is_apart else runs.unfinished(scenario),
        "tables": folder.contents().tables,
    }
    return visit.page("run.html", names)


def _is_apart(folder: Folder, scenario: str) -> bool:
    """Whether ML keeps its own file, so that a run needs a connection to it."""
    settings = folder.settings(scenario)
    tables = [settings, *(settings["reviews"] if is_programme(settings) else [])]
    splits = [each["split"] for each in tables if isinstance(each, dict) and isinstance(each.get("split"), dict)]
    return bool(splits) and not any(split.get("ml_path") for split in splits)


def _preview(folder: Folder, scenario: str) -> Run:
    """A dry run of the files as they now are. It writes nothing, so showing the page may start one."""
    runs = runs_of(folder)
    state = folder.version(scenario), {name: folder.path(name).stat().st_mtime_ns for name in folder.contents().tables}
    preview = runs.latest(scenario, dry=True)
    if preview is None or preview.was_stopped or _previewed.get(preview) != state:
        preview = runs.start(scenario, dry=True)
        _previewed[preview] = state
    return preview


def start(visit: Visit) -> Response:
    scenario = visit["scenario"]
    if unanswered(visit.folder.document(scenario)):
        raise InputError(f"{scenario} has guesses that could change the verdict. Answer its questions first.")
    if _is_apart(visit.folder, scenario):
        return visit.go_to("teams", scenario=scenario)
    runs_of(visit.folder).start(scenario, resume=visit.get("resume") or None)
    return visit.go_to("run", scenario=scenario)


def stop(visit: Visit) -> Response:
    if run := runs_of(visit.folder).latest(visit["scenario"]):
        run.stop()
    return visit.go_to("run", scenario=visit["scenario"])


def start_on_new_file(visit: Visit) -> Response:
    """The scenario takes the new file. Each earlier result keeps its own copy of the settings."""
    folder, scenario = visit.folder, visit["scenario"]

    def from_scenario(table: str) -> str:
        return Path(os.path.relpath(folder.path(table), folder.path(scenario).parent)).as_posix()

    with folder.editing(scenario, visit["version"]) as document:
        if any("path" in each.get("data", {}) for each in document.get("reviews", [])):
            raise InputError("Some reviews of this programme name their own table, so change each in the settings.")
        document.setdefault("data", {})["path"] = from_scenario(visit["table"])
        if visit.get("ml_table"):
            document.setdefault("split", {})["ml_path"] = from_scenario(visit["ml_table"])
        document.setdefault("report", {})["period"] = visit["period"]
    return start(visit)


ROUTES = [
    route("run", run_page),
    route("run/start", start, "POST"),
    route("run/stop", stop, "POST"),
    route("run/new-file", start_on_new_file, "POST"),
]
