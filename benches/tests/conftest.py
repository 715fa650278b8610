"""What the browser tests share. $SUBGOAL is the binary."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def subgoal():
    def run(*arguments):
        command = [os.environ["SUBGOAL"], *map(str, arguments)]
        return subprocess.run(command, check=True, cwd=ROOT, capture_output=True, text=True).stdout

    return run


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A page that must log no error and fetch nothing."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def report(subgoal, page, tmp_path):
    """Runs the command with `--report`, opens the page, and gives what the command printed."""

    def run(*arguments):
        printed = subgoal(*arguments, "--report", tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return printed

    return run
