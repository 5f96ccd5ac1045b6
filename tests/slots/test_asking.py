"""What the writer reads in a tick, and what comes of its replies."""

import json
import re
from itertools import combinations, product

import pytest

from apexflow import self_improve
from apexflow.core.model import count_tokens
from apexflow.core.settings import read_settings
from apexflow.ingest.forgetting import forget
from apexflow.releases.moves import rollback
from apexflow.report.ticks import run_page
from apexflow.slots.failures.modes import failure_modes
from tests.fake_ollama import FakeOllama
from tests.releases.shipping import ship, with_rule
from tests.slots.scripted import Pool, question_of, rules, trace
from tests.world import PROMPT, World, write_jsonl

FIRST = "Give the SHORT form of each answer."
CORRECTED = "Give the SHORT form of each answer, but SPELL units."


@pytest.fixture
def server():
    with FakeOllama(lambda request: json.dumps(rules())) as server:
        yield server


@pytest.fixture
def world(tmp_path, server):
    return World(
        tmp_path, base=0, tasks=120, model={"host": server.host, "name": "writer"}, loop={"budget": 500}
    )


def script(server, *replies):
    """In turn, and then the last again."""
    server.reply = lambda request: json.dumps(replies[min(len(server.requests), len(replies)) - 1])


def questions(server):
    return list(map(question_of, server.requests))


def number(request):
    return int(request["task"]["id"].rpartition("-")[2])


def test_feedback_the_right_answer_and_the_agents_messages_reach_the_writer(world, server):
    def score(output, task):
        return {"score": 0, "feedback": "assert fare == 'flexible' failed"}

    call = {"id": "1", "type": "function", "function": {"name": "get_fare", "arguments": '{"leg": "out"}'}}
    messages = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "basic fare, held by jo@example.com"},
    ]
    world.answer = lambda request: {"output": "It is cancelled.", "messages": messages}
    write_jsonl(world.folder / "main.jsonl", [r | {"expected": "Decline it."} for r in world.tasks["main"]])
    world.set(main={"scorer": world.expose(score)})
    self_improve(world.store)
    (question,) = questions(server)
    told = (
        "get_fare",
        '"out"',
        "basic fare, held by",
        "It is cancelled.",
        "Decline it.",
        "'flexible' failed",
    )
    assert [text for text in told if question.count(text) < 10] == []
    assert "jo@example.com" not in question


@pytest.mark.parametrize(
    "messages", ["text", [1, None], [{}], [{"role": 5, "content": {"a": 1}, "tool_calls": 3}]]
)
def test_messages_that_are_no_chat_do_no_harm(world, server, messages):
    world.answer = lambda request: {"output": "It is cancelled.", "messages": messages}
    self_improve(world.store)
    assert "It is cancelled." in questions(server)[0]


def test_a_judges_reasons_reach_the_writer(world, server):
    def reply(request):
        if "rules" in request["format"]["properties"]:
            return json.dumps(rules())
        met = json.loads(request["messages"][-1]["content"])["answer"] == "right"
        return json.dumps({"reason": "It names no fare class.", "meets_rubric": met})

    server.reply = reply
    (world.folder / "rubric.md").write_text("The answer is right.")
    world.store.traces.add([trace(n, output=("wrong", "right")[n % 2], outcome=n % 2) for n in range(50)])
    world.set(main={"scorer": "judge", "rubric": "rubric.md"})
    self_improve(world.store)
    assert "It names no fare class." in questions(server)[-1]


@pytest.mark.parametrize(("effect", "kept"), [(1, CORRECTED), (0, FIRST)])
def test_the_second_try_sees_what_the_first_fixed_and_broke_and_the_better_goes_on(
    world, server, effect, kept
):
    def answer(request):
        prompt, odd_one = request["system_prompt"], number(request) % 5 == 0
        right = effect if "SPELL" in prompt else ("SHORT" in prompt) != odd_one
        return {"output": "right" if right else "too short" if "SHORT" in prompt else "too long"}

    world.answer = answer
    script(server, rules(FIRST), rules(CORRECTED))
    self_improve(world.store)
    first, second = questions(server)
    assert FIRST not in first and FIRST in second
    assert "too short" in second and "too long" not in second
    marked = re.findall(r"(FIXED|BROKEN)[^\n]*\n[^\n]*number (\d+)", second)
    assert {(mark, int(n) % 5 == 0) for mark, n in marked} == {("FIXED", False), ("BROKEN", True)}
    assert world.live_rules == [kept]
    sealed = world.in_split("validation") + world.in_split("exam")
    assert not any(task["input"] in first + second for task in sealed)


def test_the_writer_sees_what_was_tried_and_a_corrected_rule_is_run(world, server):
    world.effects, world.base = {"SHORT": -0.4, "SPELL": 1}, 0.4
    script(server, rules(FIRST))
    assert self_improve(world.store).ticks[0].verdicts == {"rules/main": "reject"}
    assert "tried before" in self_improve(world.store).ticks[0].attempts[0].reason
    server.requests.clear()
    script(server, rules(CORRECTED))
    self_improve(world.store)
    assert FIRST in questions(server)[0]
    assert world.live_rules == [CORRECTED]


def test_logs_that_hold_a_held_out_task_never_reach_the_writer(world, server):
    held = world.in_split("exam")[0]["input"]
    logs = [
        trace("plain", "Where is my parcel", outcome=0),
        trace("quoting", outcome=0, output=f"See {held}"),
    ]
    world.store.traces.add(logs)
    self_improve(world.store)
    (question,) = questions(server)
    assert "Where is my parcel" in question and held not in question


def test_failure_modes_are_named_by_their_causes_with_counts_and_traces(world, server):
    causes = {0: "cancels without checking the fare class", 1: "refunds to the wrong card"}
    seen = {0: set(), 1: set()}

    def reply(request):
        asked = [int(n) for n in re.findall(r"User: question about main number (\d+)", question_of(request))]
        for n in asked:
            seen[n % 2].add(f"main-{n}")
        found = [
            {"cause": cause, "runs": [at for at, n in enumerate(asked, 1) if n % 2 == kind], "rule": "No."}
            for kind, cause in causes.items()
        ]
        return json.dumps({"rules": found})

    server.reply = reply
    self_improve(world.store)
    modes = {mode.name: mode for mode in failure_modes(world.store)}
    tasks = {row["id"]: row["task_id"] for row in world.rows("SELECT id, task_id FROM traces")}
    for kind, cause in causes.items():
        assert modes[cause].size == len(seen[kind]) > 0
        assert {tasks[name] for name in modes[cause].traces} == seen[kind]
    forget(world.store, [gone := modes[causes[0]].traces[0]], None, None)
    assert gone not in world.store.causes.read()


def test_after_50_ticks_the_prompt_is_capped_and_holds_no_duplicate_contradiction_or_customer(
    tmp_path, server, monkeypatch
):
    """Each tick's new rule helps, so that the cap is reached. Beside it comes all that must stay out."""
    rings = dict.fromkeys(("tournament", "red_team", "chain"), False)
    world = World(tmp_path, tasks=24, model={"host": server.host, "name": "writer"}, rings=rings)
    things = ["".join(each) for each in product("bdfgk", "aiou", ("lp", "mk", "nt"))]
    details = {
        "name": "Ask Marguerite first.",
        "order": "Check order 7719-4402.",
        "mail": "Tell mo@shop.org.",
    }

    def reply(request):
        thing, slot = things[world.store.state().ticks], list(request["format"]["properties"])[1]
        written = [
            f"Always weigh the {thing} crate.",
            f"Weigh each {thing} crate.",
            f"Never weigh the {thing} crate.",
            *details.values(),
        ]
        return json.dumps({slot: [{slot[:-1]: text} for text in written]})

    def answer(request):
        return {
            "output": str(
                max((at + 1 for at, t in enumerate(things) if t in request["system_prompt"]), default=0)
            )
        }

    def score(output, task):
        return int(output) / len(things)

    server.reply, world.answer = reply, answer
    logs = Pool([trace("log", "I am Marguerite, of order 7719-4402", outcome=0)])
    monkeypatch.setattr("apexflow.loop.proposing.TracePool", lambda *_: logs)  # Stored ones are slow.
    monkeypatch.setattr("apexflow.store.traces.TraceTable.add", lambda *_: 0)
    monkeypatch.setattr("apexflow.store.traces.TraceTable.fetch", lambda *_: [])
    world.set(main={"scorer": world.expose(score)}, loop={"ticks": 50, "budget": 120, "prompt_tokens": 60})
    ticks = self_improve(world.store).ticks
    assert len(ticks) == 50
    prompts = {request["system_prompt"] for request in world.requests}
    assert max(prompt.count("crate") for prompt in prompts) >= 4
    assert sum(bool(tick.attempts) for tick in ticks) >= 45
    for prompt in prompts:
        assert count_tokens(prompt) - count_tokens(PROMPT) <= 60
        assert not re.search("Marguerite|7719|shop.org", prompt)
        assert all(one != other for one, other in combinations(re.findall(r"(\w+) crate", prompt), 2))


def test_a_writer_whose_whole_answer_was_dropped_is_told_why_and_asked_again(world, server):
    script(server, rules("Always write to jo@example.com first."), rules(FIRST))
    (attempt,) = self_improve(world.store).ticks[0].attempts
    assert "personal detail" in questions(server)[1] and FIRST in attempt.changes[0]


@pytest.mark.parametrize("has_rule", [False, True])
def test_the_owner_reads_why_the_writer_gave_no_change(world, server, has_rule):
    if has_rule:
        ship(world.store, with_rule("Be kind."), agent=read_settings(world.folder).agent_name)
    script(server, {"diagnosis": "The labels are wrong: ask jo@example.com.", "rules": []})
    report = self_improve(world.store)
    assert 'the writer said: "The labels are wrong: ask [email].' in str(run_page(world.store, report))
    assert (len(questions(server)), bool(report.ticks[0].attempts[0].changes)) == (1, has_rule)
    forget(world.store, [world.rows("SELECT id FROM traces")[0]["id"]], None, None)
    files = (path for path in world.store.folder.rglob("*") if path.is_file())
    assert not [path for path in files if b"labels are wrong" in path.read_bytes()]


def test_a_writer_whose_answer_was_dropped_is_asked_again_although_a_rule_could_be_removed(world, server):
    ship(world.store, with_rule("Be kind."), agent=read_settings(world.folder).agent_name)
    script(server, rules("Tell mo@shop.org."), rules(FIRST))
    (attempt,) = self_improve(world.store).ticks[0].attempts
    assert attempt.changes == (f"+ rule: {FIRST}",)


def test_a_rule_that_failed_is_tried_again_on_a_new_version_of_the_agent(world, server):
    script(server, rules(FIRST))
    assert self_improve(world.store).releases == []
    world.effects["SHORT"] = 1
    world.set(agent={"version": "2"})
    self_improve(world.store)
    assert (
        world.live_rules == [FIRST] and "before the agent or its prompt last changed" in questions(server)[-1]
    )


def test_the_writer_is_told_that_its_rule_was_rolled_back(world, server):
    world.effects["SHORT"] = 1
    script(server, rules(FIRST))
    assert self_improve(world.store).releases == [1]
    rollback(world.store)
    self_improve(world.store)
    assert "rolled back before, so it must not come back" in questions(server)[-1]
