"""A workspace that apexflow wrote in format 1: one tick of a copying agent, on the demo's first 200 tasks."""

import json
import shutil
from pathlib import Path

import pytest

from apexflow import load, self_improve
from tests.loop.test_search import copying


@pytest.fixture
def world(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return copying(tmp_path)


def test_it_opens_whole(world):
    expected = json.loads((world.folder / "expected.json").read_text())
    assert load(world.folder).render("My parcel is late.") == expected["request"]
    assert {view: len(world.rows(f"SELECT * FROM {view}")) for view in expected["rows"]} == expected["rows"]
    assert world.store.journal.first_altered() is None


def test_it_gets_nothing_that_its_readers_do_not_know_until_the_owner_says_so(world):
    def written():
        return "".join(path.read_text() for path in (world.store.folder / "objects").iterdir())

    assert self_improve(world.store).ticks[0].attempts[0].candidate
    assert {commit.format for commit in world.store.journal} == {1} and "by_answer" not in written()
    world.set(production={"format": 2})
    self_improve(world.store)
    assert "by_answer" in written() and world.store.journal.format == 2
