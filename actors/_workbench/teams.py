"""The page for a review with the other team: ML's catalogue, the keys, what is handed over, and the connection."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from starlette.responses import Response

from fairfhe._drafting.catalogue import load_catalogue
from fairfhe._errors import InputError
from fairfhe._files import write_files
from fairfhe._scenario.loading import validate
from fairfhe._scenario.programme import is_programme, validate_programme
from fairfhe._scenario.settings import Scenario
from fairfhe._split.wanted import wanted_by

from .._transport import create, public_keys
from .folder import Folder
from .pages import Visit, route
from .questions import unanswered
from .runs import runs_of

_OWN_KEY, _OWN_SECRET, _ML_KEY = "comp.key", "comp.key_secret", "ml.key"  # as docs/two-teams.md names them
_FOR_ML = ".for-ml.toml"


def teams(visit: Visit, error: str = "", step: str = "") -> Response:
    """Shows every step. An `error` stands in the `step` that caused it."""
    folder, contents = visit.folder, visit.folder.contents()
    catalogues = [path.name for path in sorted(folder.root.glob("*.json")) if _is_catalogue(folder, path.name)]
    scenarios = [name for name in contents.scenarios if _is_split(folder, name)]
    catalogue, scenario = (
        visit.get(key, next(iter(names), "")) for key, names in (("catalogue", catalogues), ("scenario", scenarios))
    )
    names: dict[str, object] = {
        "catalogues": catalogues,
        "catalogue": catalogue,
        "described": load_catalogue(folder.path(catalogue)) if catalogue else None,
        "tables": contents.tables,
        "scenarios": scenarios,
        "scenario": scenario,
        "has_keys": all(folder.path(name).is_file() for name in (_OWN_KEY, _OWN_SECRET)),
        "has_ml_key": folder.path(_ML_KEY).is_file(),
        "address": _last_address(folder, scenario) if scenario else "",
        "result": next(iter(runs_of(folder).results(scenario)), None) if scenario else None,
        "errors": {step: error},
    }
    try:
        names["handed"] = _handed_over(folder, scenario) if scenario else None
    except InputError as fault:
        names |= {"handed": None, "errors": {step: error, "review": str(fault)}}
    return visit.page("teams.html", names, 400 if error else 200)


def _is_catalogue(folder: Folder, name: str) -> bool:
    try:
        load_catalogue(folder.path(name))
    except InputError:
        return False
    return True


def _is_split(folder: Folder, name: str) -> bool:
    try:
        return "split" in folder.settings(name)
    except InputError:
        return False


def _last_address(folder: Folder, scenario: str) -> str:
    runs = (runs_of(folder).latest(scenario, dry=dry) for dry in (False, True))
    given = (run.arguments for run in runs if run and "--connect" in run.arguments)
    return next((arguments[arguments.index("--connect") + 1] for arguments in given), "")


def _for_ml(folder: Folder, scenario: str) -> Path:
    return folder.path(folder.path(scenario).with_suffix(_FOR_ML))


def _handed_over(folder: Folder, name: str) -> dict[str, object]:
    """What ML is given for a scenario or a programme: the file beforehand, and the settings during a run."""
    settings, path = folder.settings(name), _for_ml(folder, name)
    wanted = wanted_by(settings, name)
    whole = validate_programme(settings, name).scenarios if is_programme(settings) else [validate(settings, name)]
    parts = [part for scenario in whole if scenario.split for part in scenario.parts()]
    return {
        "file": path.name,
        "questions": len(unanswered(folder.document(name))),
        "wanted": wanted,
        "is_stale": path.is_file() and path.read_bytes() != wanted.as_toml().encode(),
        "sensitive": list(dict.fromkeys(column for part in parts for column in part.data.sensitive)),
        "is_encrypted": all(part.crypto.backend != "clear" for part in parts),
        "sent": [_sent(folder, name, part) for part in parts],
    }


def _sent(folder: Folder, name: str, scenario: Scenario) -> dict[str, dict[str, str]]:
    """The settings that ML receives, by table. Those that are empty are left out."""
    data = scenario.data
    with folder.table(folder.path(name).parent / Path(data.path).expanduser(), data.sheet, data.header_row) as table:
        own = [[each for each in names if each in table] for names in (data.filtered_columns, scenario.segment_columns)]
    return {
        title: {key: json.dumps(value, ensure_ascii=False) for key, value in keys.items() if value not in ([], {}, "")}
        for title, keys in scenario.for_ml(*own).model_dump(mode="json", exclude_none=True).items()
    }


def _back(visit: Visit, **query: str) -> Response:
    return visit.go_to("teams", **{key: visit.get(key) or None for key in ("scenario", "catalogue")} | query)


def _uploaded(visit: Visit) -> bytes:
    if (upload := visit.upload("file")) is None:
        raise InputError("Choose a file first.")
    return upload.file.read()


def add_catalogue(visit: Visit) -> Response:
    path = visit.folder.unused("catalogue", ".json")
    write_files(path.parent, {path.name: _uploaded(visit)})
    if not _is_catalogue(visit.folder, path.name):
        path.unlink()
        fault = (
            "That file is no catalogue. Ask ML for the one that `fairfhe describe` writes in your version of fairfhe."
        )
        return teams(visit, fault, "catalogue")
    return _back(visit, catalogue=path.name)


def make_keys(visit: Visit) -> Response:
    create(visit.folder.root / Path(_OWN_KEY).stem)
    return _back(visit)


def _require_public(folder: Folder, content: bytes) -> None:
    if b"secret-key" in content:
        raise InputError("That is a secret key, which its owner must give to nobody. A public key's name ends in .key.")
    with TemporaryDirectory(dir=folder.root, prefix=".") as aside:
        (path := Path(aside, _ML_KEY)).write_bytes(content)
        try:
            public_keys([path])
        except InputError as error:
            raise InputError("That file is no public key from `fairfhe keys`.") from error


def add_ml_key(visit: Visit) -> Response:
    content, own = _uploaded(visit), visit.folder.path(_OWN_KEY)
    try:
        _require_public(visit.folder, content)
    except InputError as error:
        return teams(visit, str(error), "ml-key")
    if own.is_file() and own.read_bytes() == content:
        return teams(visit, f"That is your own key. Ask ML for its {_ML_KEY}.", "ml-key")
    write_files(visit.folder.root, {_ML_KEY: content}, replace=True)
    return _back(visit)


def _download(name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
    return Response(content, media_type="application/octet-stream", headers=headers)


def own_key(visit: Visit) -> Response:
    if not (path := visit.folder.path(_OWN_KEY)).is_file():
        raise InputError("Make your keys first.")
    if b"secret-key" in (content := path.read_bytes()):
        raise InputError(f"{_OWN_KEY} holds a secret key, so it is not handed out.")
    return _download(_OWN_KEY, content)


def file_for_ml(visit: Visit) -> Response:
    """Writes the file afresh and hands it out. The copy that is kept shows later whether ML needs a new one."""
    name = visit["scenario"]
    path, text = _for_ml(visit.folder, name), wanted_by(visit.folder.settings(name), name).as_toml()
    write_files(path.parent, {path.name: text}, replace=True)
    return _download(path.name, text.encode())


def connect(visit: Visit) -> Response:
    if unanswered(visit.folder.document(name := visit["scenario"])):
        return teams(visit, "Answer the review's questions first.", "review")
    key, server_key = (visit.folder.path(name) for name in (_OWN_SECRET, _ML_KEY))
    address = f"tcp://{visit['address'].strip().removeprefix('tcp://')}"
    arguments = ["--connect", address, "--key", str(key), "--server-key", str(server_key)]
    runs_of(visit.folder).start(name, "comp", arguments, dry=bool(visit.get("dry")))
    return visit.go_to("run", scenario=name)


ROUTES = [
    route("teams", teams),
    route("add-catalogue", add_catalogue, "POST"),
    route("make-keys", make_keys, "POST"),
    route("add-ml-key", add_ml_key, "POST"),
    route("own-key", own_key),
    route("file-for-ml", file_for_ml, "POST"),
    route("connect", connect, "POST"),
]
