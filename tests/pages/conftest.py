import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-gpu"])


@pytest.fixture(scope="package")
def context(browser):
    return browser.new_context(viewport={"width": 1280, "height": 720})


@pytest.fixture
def open_page(context):
    """Opens a file or an address. Fails the test if the page raises, opens a dialog, or asks for anything else."""
    problems = []

    def opened(place):
        address = place if isinstance(place, str) else place.resolve().as_uri()
        own = address.split("?")[0] if address.startswith("http") else "file:"
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request))
        # A served page is told of conflicts and of a lost server by requests that fail.
        if own == "file:":
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.goto(address)
        page.wait_for_selector("#details > *")
        return page

    yield opened
    for page in context.pages:
        page.close()
    assert problems == []
