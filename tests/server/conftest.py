import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest


@contextmanager
def run_server(*arguments):
    """Run a server command on a free loopback port and yield its URL. Ctrl-C must end it without a traceback."""
    command = [sys.executable, "-m", "onoma", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
            assert address, process.stderr.read()
            yield address[0]
        finally:
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors, errors


@pytest.fixture(scope="session", autouse=True)
def _disable_proxy():
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"


@pytest.fixture(scope="session")
def service(examples):
    with run_server("serve", "--dictionary", examples / "films.csv", "--allow", "https://tools.example.com") as address:
        yield address


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(run_server(*arguments))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    offline = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*offline, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    """A page that must raise no error, open no dialog and contact no other host."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "file:")) or problems.append(request.url),
    )
    yield page
    page.close()
    assert not problems
