"""One `apexflow serve` and one browser, for the tests of a file."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.runtime.served import FAR_DAY, plant_old_runs, serve
from tests.runtime.workplace import Workplace, Writer
from tests.world import write_jsonl

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def served(tmp_path_factory, prefect_server):
    with Writer() as writer:
        place = Workplace(
            tmp_path_factory.mktemp("served") / "bike-shop",
            writer,
            loop={"auto_release": False},
            schedule={
                "watch": ["logs"],
                "ingest": f"0 4 {FAR_DAY} * *",
                "improve": f"0 5 {FAR_DAY} * *",
                "exam": "0 5 29 2 *",
                "timezone": "Asia/Tokyo",
            },
        )
        prefect_server.lend_database(place.store)
        plant_old_runs(place.store)
        (place.folder / "logs").mkdir()
        write_jsonl(place.folder / "logs" / "monday.jsonl", [{"task": "Where is my bell?", "outcome": 0}])
        with serve(place) as running:
            running.writer = writer
            yield running


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(chromium, served):
    """`page.strays` lists requests to anywhere but the server. None is let through."""
    page = chromium.new_page(viewport={"width": 1280, "height": 760})
    page.set_default_timeout(180_000)
    page.strays = []
    elsewhere = re.compile(rf"^(?!{re.escape(served.url)}/|data:|blob:)")
    page.route(elsewhere, lambda route: (page.strays.append(route.request.url), route.abort()))
    yield page
    page.close()


@pytest.fixture
def screenshot(page):
    """Set APEXFLOW_SCREENSHOTS to a folder to keep them."""

    def take(name, settle=1):
        if folder := os.environ.get("APEXFLOW_SCREENSHOTS"):
            page.wait_for_timeout(1000 * settle)
            page.screenshot(path=Path(folder) / f"{name}.png")

    return take
