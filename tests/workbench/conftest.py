"""A workbench on loopback, and a real browser that shows it."""

import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from fairfhe.actors._workbench.folder import Folder
from fairfhe.actors._workbench.server import application

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def serving(folder, secret="secret"):
    """Yields the address of a workbench for the folder, which a thread of this process serves."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(application(Folder(folder), secret, port), log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{port}/{secret}/"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def serve():
    return serving


@pytest.fixture
def address(tmp_path):
    """That of a workbench for `tmp_path`."""
    with serving(tmp_path) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def tab(browser):
    """A tab of 1280 by 720, in which no script may fail and nothing may come from another host."""
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(90_000)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
    assert faults == []
