"""The workbench's server, which listens on loopback and answers only the browser that has its address."""

import secrets
import socket
import webbrowser
from pathlib import Path
from urllib.parse import urlencode

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairfhe._errors import FairfheError, InputError

from .._streams import say
from . import decisions, drafts, home, results, running, setup, teams
from .folder import Folder
from .pages import error_page

_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "
        "form-action 'self'; frame-src 'self'; frame-ancestors 'self'; base-uri 'self'"
    ),
    "Referrer-Policy": "same-origin",  # the address holds the secret
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_REFUSAL = "This is not the workbench's address. Use the one that `fairfhe open` printed: it is new at each start."


class _Guard:
    """Refuses a request that lacks the secret, names another host, or comes from a page of another origin."""

    def __init__(self, app: ASGIApp, secret: str, port: int) -> None:
        self._app, self._secret, self._host = app, secret, f"{_HOST}:{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        is_allowed = scope["type"] == "lifespan" or self._allows(scope)
        await (self._app if is_allowed else PlainTextResponse(_REFUSAL, 403))(scope, receive, send_with_headers)

    def _allows(self, scope: Scope) -> bool:
        headers, own = Headers(scope=scope), f"http://{self._host}"
        given = scope["path"].removeprefix("/").partition("/")[0]
        has_secret = secrets.compare_digest(given.encode(errors="replace"), self._secret.encode())
        # A browser names the origin of every form that it posts, though not that of a link that it follows.
        origin = headers.get("origin", own if scope.get("method") in ("GET", "HEAD") else None)
        return has_secret and headers.get("host") == self._host and origin == own


def application(folder: Folder, secret: str, port: int) -> ASGIApp:
    routes = [
        *home.ROUTES,
        *teams.ROUTES,
        *drafts.ROUTES,
        *setup.ROUTES,
        *running.ROUTES,
        *results.ROUTES,
        *decisions.ROUTES,
    ]
    app = Starlette(routes=[Mount(f"/{secret}", routes=routes)], exception_handlers={FairfheError: error_page})
    app.state.folder, app.state.base = folder, f"/{secret}/"
    return _Guard(app, secret, port)


def serve(start: Path, port: int, *, browser: bool) -> None:
    """Serves the folder `start`, or the folder of that file, until it is interrupted. A port of 0 is any free one."""
    if not start.exists():
        raise InputError(f"There is no file or folder {start}.")
    folder, secret = Folder(start if start.is_dir() else start.parent), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from error
    with listener:
        port = listener.getsockname()[1]
        first_page = "" if start.is_dir() else f"open?{urlencode({'file': start.name})}"
        address = f"http://{_HOST}:{port}/{secret}/{first_page}"
        say(f"The workbench for {folder.root} is at", f"  {address}", "Keep that address to yourself. Ctrl-C stops it.")
        if browser:
            webbrowser.open(address)
        config = uvicorn.Config(application(folder, secret, port), log_level="error", ws="none", server_header=False)
        uvicorn.Server(config).run([listener])
