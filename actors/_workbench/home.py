"""The first page, which lists the folder's files and takes new ones."""

from datetime import datetime
from importlib import resources
from pathlib import PureWindowsPath

from starlette.responses import Response

from fairfhe._errors import InputError
from fairfhe._files import write_files

from .pages import Visit, route


def home(visit: Visit) -> Response:
    def changed(name: str) -> str:
        return f"{datetime.fromtimestamp(visit.folder.path(name).stat().st_mtime):%Y-%m-%d %H:%M}"

    return visit.page("home.html", {"contents": visit.folder.contents(), "changed": changed})


def open_file(visit: Visit) -> Response:
    name = visit["file"]
    return visit.go_to("scenario", scenario=name) if name.endswith(".toml") else visit.go_to("table", table=name)


def add_file(visit: Visit) -> Response:
    if (upload := visit.upload("file")) is None:
        raise InputError("Choose a file first.")
    given = PureWindowsPath(upload.filename or "")  # which takes either kind of slash
    stem, dot, suffixes = given.name.lstrip(".").partition(".")
    path = visit.folder.unused(stem or "table", dot + suffixes)
    write_files(path.parent, {path.name: upload.file.read()})
    return visit.go_to("open", file=path.name)


def script(visit: Visit) -> Response:
    return Response(
        (resources.files(__package__) / "templates/workbench.js").read_bytes(), media_type="text/javascript"
    )


ROUTES = [route("", home), route("open", open_file), route("add", add_file, "POST"), route("workbench.js", script)]
