"""What every page of the workbench is made with: its template, its address and its form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from fairfhe._errors import InputError, harmless
from fairfhe._report.page import environment as report_environment

from .folder import Folder

_MOST_FIELDS = 20_000  # of a form, for hundreds of columns with their labels


def link(page: str, **query: object) -> str:
    """The address of a page, from the workbench's base."""
    given = {key: value for key, value in query.items() if value is not None}
    return f"{page}?{urlencode(given, doseq=True)}" if given else page or "."


@cache
def _environment() -> Environment:
    """The report's own templates, filters and escaping, with the workbench's templates before them."""
    report = report_environment()
    loaders = [PackageLoader("fairfhe.actors._workbench"), PackageLoader("fairfhe._report")]
    environment = report.overlay(loader=ChoiceLoader(loaders))
    environment.globals = {**report.globals, "link": link}
    return environment


@dataclass(frozen=True)
class Visit:
    """One request. `visit[key]` is a field of its form or its address."""

    request: Request
    form: FormData

    @property
    def folder(self) -> Folder:
        folder: Folder = self.request.app.state.folder
        return folder

    def get(self, key: str, default: str = "") -> str:
        return next(iter(self.all(key)), default)

    def all(self, key: str) -> list[str]:
        given = self.form.getlist(key) or self.request.query_params.getlist(key)
        return [each for each in given if isinstance(each, str)]

    def __getitem__(self, key: str) -> str:
        if not (value := self.get(key)):
            raise InputError(f"The form or the address gives no {key}.")
        return value

    def upload(self, key: str) -> UploadFile | None:
        given = self.form.get(key)
        return given if isinstance(given, UploadFile) and given.filename else None

    def page(self, template: str, names: Mapping[str, object], status: int = 200) -> HTMLResponse:
        shared = {"base": self.request.app.state.base, "folder": self.folder}
        return HTMLResponse(harmless(_environment().get_template(template).render(shared | dict(names))), status)

    def go_to(self, page: str, **query: object) -> RedirectResponse:
        """The answer to a form, after which loading the page again repeats nothing."""
        return RedirectResponse(self.request.app.state.base + link(page, **query), 303)


def route(page: str, answer: Callable[[Visit], Response], method: str = "GET") -> Route:
    """A page that a thread answers, so that a large table holds up no other. Only a POST may change anything."""

    async def endpoint(request: Request) -> Response:
        async with request.form(max_fields=_MOST_FIELDS) as form:
            return await run_in_threadpool(answer, Visit(request, form))

    return Route(f"/{page}", endpoint, methods=[method])


def error_page(request: Request, error: Exception) -> Response:
    return Visit(request, FormData()).page("error.html", {"error": str(error)}, 400)
