"""A slot that the product has never heard of, in this one file."""

import json
from dataclasses import replace

import pytest

from apexflow import load, self_improve
from apexflow.core.examples import Entry, Source
from apexflow.core.slot import SLOTS, Slot, register
from apexflow.loop.intake import take_in
from tests.world import World, write_jsonl


class Glossary(Slot[dict[str, Entry]]):
    name, noun, place, kind = "glossary", "term", 25, dict[str, Entry]

    def __init__(self):
        self.default, self.offers = {}, []

    def apply(self, value, setup):
        lines = (f"{term} means {entry.text}" for term, entry in value.items())
        return replace(setup, sections=(*setup.sections, *lines))

    def propose(self, evidence):
        sources = [Source(trace=t.id, input_hash=t.input_hash) for t in evidence.pool.failures(1, 0)]
        return [{"SLA": Entry(text=text, sources=sources)} for text in self.offers]

    def learned(self, value):
        return value.values()

    def keeping(self, value, wanted):
        return {term: entry for term, entry in value.items() if wanted(entry)}

    def describe(self, old, new):
        return [f"+ term {term}: {entry.text}" for term, entry in new.items()]


@pytest.fixture
def glossary():
    register(slot := Glossary())
    yield slot
    SLOTS.remove(slot)


@pytest.fixture
def world(tmp_path, glossary):
    world = World(tmp_path, effects={"GOOD": 0.6}, loop={"slots": ["glossary"], "prompt_tokens": 60})
    logs = [{"id": "complaint", "task": "What is your SLA?", "outcome": 0}]
    take_in(world.store, [write_jsonl(tmp_path / "logs.jsonl", logs)], {})
    return world


def test_it_is_proposed_cached_diffed_exported_and_forgotten(world, glossary, apexflow):
    glossary.offers = ["an idle promise", "a GOOD promise"]
    assert self_improve(world.store).releases == [1]
    requests = [json.dumps(request) for request in world.requests]
    assert len(set(requests)) == len(requests) and any("idle promise" in each for each in requests)
    assert apexflow(world.folder, "diff", "--json").json["changes"] == ["+ term SLA: a GOOD promise"]
    apexflow(world.folder, "export")
    assert (
        load(world.folder / "release.json").render("Hi")["system_prompt"].endswith("SLA means a GOOD promise")
    )
    assert apexflow(world.folder, "forget", "complaint", "--json").json["releases"] == [1]


def test_it_cannot_quote_the_holdout(world, glossary):
    glossary.offers = [f"GOOD, as in {world.in_split('exam')[0]['input']}"]
    (attempt,) = self_improve(world.store).ticks[0].attempts
    assert "quotes a held-out task" in attempt.reason


def test_it_is_scanned(world, glossary):
    glossary.offers = ["GOOD: ask jo.bloggs@example.com"]
    (tick,) = self_improve(world.store).ticks
    assert (tick.verdicts, tick.gate) == ({"glossary/main": "adopt"}, "demote")


def test_it_is_capped(world, glossary):
    glossary.offers = ["a very " * 50 + "GOOD promise"]
    assert self_improve(world.store).releases == []
    assert not any("GOOD" in request["system_prompt"] for request in world.requests)
