import contextlib
import re
import shutil
import socket
import subprocess
import sys

import pytest
from playwright import sync_api as playwright_api

from tests.prediction.paint import painted
from tests.support import REPOSITORY

playwright_api.expect.set_options(timeout=30_000)

# A shell starts a background job with Ctrl-C ignored, and the server would inherit that.
_SERVER = """
import signal
from grounding.cli.demo import main
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


class Address(str):
    """With the `server` that listens there."""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(3):
        painted(seed)[0].save(tmp_path / f"photos/{seed}.png")
    return tmp_path / "labels"


@pytest.fixture
def serving(paint_model, folder, port, monkeypatch):
    """The server is killed at the end, with no chance to tidy up."""
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")

    @contextlib.contextmanager
    def serve(*more):
        flags = ["--port", port, "--folder", folder, "--checkpoint", paint_model, "--trust", *more]
        arguments = [sys.executable, "-u", "-c", _SERVER, *map(str, flags)]
        with subprocess.Popen(arguments, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = Address(
                    next(found[0] for line in server.stdout if (found := re.search(r"http://127\S+", line)))
                )
                address.server = server
                yield address
            finally:
                server.kill()

    return serve


@pytest.fixture
def page():
    if (browser := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("Chromium is not on PATH, so the page is not tested in a browser")
    with playwright_api.sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=["--no-proxy-server"])
        context, faults = chromium.new_context(viewport={"width": 1280, "height": 800}), []
        context.on("weberror", lambda error: faults.append(error.error))
        outside = re.compile(r"^https?://(?!127\.0\.0\.1:)")
        context.route(outside, lambda route: faults.append(route.request.url) or route.abort())
        yield context.new_page()
        assert faults == []


@pytest.fixture
def opened(page, serving, tmp_path):
    with serving(tmp_path / "photos") as address:
        page.goto(address)
        playwright_api.expect(page.locator("#name")).to_have_text("0.png")
        yield page
