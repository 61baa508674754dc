"""A viewer in a process of its own, and a browser's page on it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from tests.support import ROOT

LAPTOP = {"width": 1366, "height": 800}


@contextmanager
def serving(location, *options):
    """Gives the address that `tracestore serve` printed."""
    command = [sys.executable, "-m", "tracestore", "--store", location, "serve", "--port", "0"]
    environment = os.environ | {"TRACESTORE_TOKEN": ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    server = subprocess.Popen([*command, *options], cwd=ROOT, env=environment, **pipes)
    try:
        yield server.stdout.readline().strip()
    finally:
        server.send_signal(signal.SIGINT)
        errors = server.communicate(timeout=60)[1]
    assert (server.returncode, "Traceback" in errors) == (0, False), errors


@contextmanager
def visiting(browser, address, **options):
    """Any console error or stray request fails the test."""
    permissions = ["clipboard-read", "clipboard-write"]
    context = browser.new_context(
        base_url=address, viewport=LAPTOP, permissions=permissions, **options
    )
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []

    def check(request):
        if "fetched" in request.url or not request.url.startswith((address, "file:", "data:")):
            faults.append(request.url)

    page.on("request", check)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    yield page
    context.close()
    assert not faults


def open_page(page, address):
    """On a slow machine, a notice to wait or a part of the page may come first."""
    page.goto(address)
    page.locator("body[data-partial=false] main > :not([data-waiting])").first.wait_for(
        state="attached"
    )
    page.wait_for_load_state()
