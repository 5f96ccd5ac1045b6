import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file with no network. The page's `trouble` lists every other request, error and dialog."""
    context = browser.new_context(offline=True)

    def open_page(path, width=1200):
        page = context.new_page()
        page.trouble = []
        page.on("request", lambda request: request.url == path.as_uri() or page.trouble.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: page.trouble.append(what))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
