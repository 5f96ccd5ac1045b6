"""Releases made to order, with no tick."""

import json
from datetime import UTC, datetime
from importlib.resources import files

from apexflow.core.contract import Contract
from apexflow.core.examples import Entry, Example, Examples, Source
from apexflow.core.profile import Profile
from apexflow.core.records import Cause, Move, Origin, Release
from apexflow.core.state import Events
from apexflow.core.topology import Node, Topology
from apexflow.core.values import input_hash
from apexflow.releases.moves import go_live
from tests.world import PROMPT

BUILT_IN = "built-in on a-model, version 1"
ROWS = [json.loads(line) for line in (files("apexflow") / "data" / "tasks.jsonl").read_text().splitlines()]
POOL = tuple(
    Example(
        input=row["input"],
        output=row["expected"],
        source=Source(trace=row["id"], input_hash=input_hash(row["input"])),
    )
    for row in ROWS[:150]
)
INPUTS = [row["input"] for row in ROWS[140:200]] + [POOL[0].input.upper(), "Où est mon vélo ? 自転車 🚲", "?"]
RICH = Profile(
    prompt=PROMPT,
    rules=(Entry(text="Never guess."),),
    principles=(Entry(text="Read to the end."),),
    examples=Examples(fixed=POOL[:2], pool=POOL, nearest=3),
    topology=Topology(
        stages=((Node.RESEARCH,), (Node.CODE,), (Node.VERIFY,)),
        contracts={"main": Contract(choices=tuple(sorted({each.output for each in POOL})))},
        cases=Examples(pool=POOL[50:], nearest=2),
    ),
)
BY_ANSWER = RICH.with_value("examples", Examples(fixed=POOL[:2], pool=POOL, nearest=3, by_answer=True))


def calling(examples, tools):
    """Each example calls its tool, and no two with the same arguments."""
    calls = (json.dumps({"name": tool, "arguments": {"order": n}}) for n, tool in enumerate(tools))
    return [each.model_copy(update={"output": call}) for each, call in zip(examples, calls, strict=True)]


def with_rule(text):
    return Profile(prompt=PROMPT, rules=(Entry(text=text),))


def ship(store, profile, *, share=1, agent="agent:answer, version 1", origin=Origin.TICK):
    """Puts the profile live, after release 0 if there is none. What a cycle makes is only staged."""
    with store.writing() as state:
        if state.live is None:
            bare = store.keep(Profile(prompt=PROMPT))
            first = Release(number=0, profile=bare, origin=Origin.BASELINE, agent=agent)
            move = Move(release=0, profile=bare, cause=Cause.BASELINE, time=datetime.now(UTC))
            state = store.commit(Events(release=first, move=move))
        key, base = store.keep(profile), state.live.release
        release = Release(number=state.releases, profile=key, origin=origin, agent=agent, base=base)
        move = None if origin is Origin.CYCLE else go_live(state, release, Cause.PASSED, share)
        store.commit(Events(release=release, move=move))
    return release.number
