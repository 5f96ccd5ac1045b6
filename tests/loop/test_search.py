"""What the search finds, and for how many calls."""

import json
from collections import Counter

import pytest

from apexflow import rank_slots, self_improve
from apexflow.core.contract import Contract
from apexflow.core.errors import InputError
from apexflow.core.examples import Examples
from apexflow.core.profile import Profile, describe
from apexflow.core.topology import Node, Topology
from apexflow.evaluation.agents.builtin import NOTES, REVIEW
from apexflow.loop.snapshot import SlotEvidence, Snapshot
from apexflow.slots.topology.graphs import BASELINE, add_node, equip, insert_verify, neighbours, with_loop
from tests.fake_ollama import FakeOllama
from tests.releases.shipping import ROWS, ship
from tests.world import PROMPT, World, offering, write_jsonl


def copying(folder, **sections):
    """An agent that gives the answer of the last example that it is shown."""
    world = World(folder, **sections)
    world.set(loop={"slots": ["examples"]})
    write_jsonl(folder / "main.jsonl", ROWS)
    world.answer = lambda request: {"output": request["messages"][-2]["content"]}
    return world


@pytest.mark.parametrize(("production", "by_answer"), [({}, True), ({"format": 1}, False)])
def test_examples_by_answer_go_live_if_production_can_read_them(tmp_path, production, by_answer):
    world = copying(tmp_path, production=production)
    assert self_improve(world.store).releases == [1]
    assert world.live.examples.nearest and world.live.examples.by_answer is by_answer
    assert {commit.format for commit in world.store.journal} == {production.get("format", 3)}


def test_a_format_below_that_of_the_live_release_is_refused(tmp_path):
    world = copying(tmp_path)
    self_improve(world.store)
    world.set(production={"format": 1})
    with pytest.raises(InputError, match="needs a newer format"):
        self_improve(world.store)


def test_a_second_winner_that_adds_nothing_is_given_up_early_and_not_barred(tmp_path):
    world = World(tmp_path, base=0, effects={"GOOD": 1}, loop={"slots": ["rules", "principles"]})
    (tick,) = self_improve(world.store, propose=lambda request: [f"Be GOOD at {request.slot}."]).ticks
    first, second = tick.attempts
    assert (first.verdict, second.verdict) == ("adopt", "inconclusive")
    assert (second.gain.tasks, second.tried) == (20, ())


def test_a_winner_that_repeats_one_change_of_another_keeps_its_other_changes(tmp_path):
    effects = {"GOOD": 0.4, "KIND": 0.4}
    world = World(tmp_path, base=0.1, effects=effects, loop={"slots": ["rules", "principles"]})
    written = {"rules": ["Always be GOOD."], "principles": ["Be GOOD.", "Always be KIND."]}
    (tick,) = self_improve(world.store, propose=lambda request: written[request.slot]).ticks
    assert [each.changes for each in tick.attempts] == [
        ("+ rule: Always be GOOD.",),
        ("+ principle: Always be KIND.",),
    ]
    assert [each.text for each in world.live.learned()] == ["Always be GOOD.", "Always be KIND."]


def test_a_plain_gain_is_released_after_ten_tasks_at_each_step_before_the_exam(tmp_path):
    world = World(tmp_path, base=0, effects={"GOOD": 1})
    assert self_improve(world.store, propose=offering("Always be GOOD.")).releases == [1]
    assert Counter(map(world.split, world.requests)) == {"train": 30 + 20, "validation": 40, "exam": 40}


def test_a_small_budget_races_few_candidates_and_the_others_in_later_ticks(tmp_path):
    world = World(tmp_path, base=0, loop={"budget": 120, "top_k": 1, "ticks": 2})
    rules = [f"Always be {word}." for word in ("calm", "brief", "exact", "kind")]
    raced = []
    for _ in range(2):
        world.requests.clear()
        self_improve(world.store, world.config(ticks=1), propose=lambda request: rules)
        raced.append({request["system_prompt"] for request in world.requests} - {PROMPT})
    assert [len(each) for each in raced] == [2, 2] and len(raced[0] | raced[1]) == 3


def test_nodes_can_go_side_by_side():
    graphs = neighbours(
        add_node(with_loop(insert_verify(BASELINE), Node.VERIFY)), has_contract=True, has_cases=True
    )
    parallel = {stage for graph in graphs for stage in graph.stages if stage[1:]}
    assert parallel == {(Node.RESEARCH, Node.PLAN), (Node.VERIFY, Node.REVIEW)}


@pytest.mark.parametrize("review_helps", [False, True])
def test_nodes_that_do_not_earn_their_calls_are_removed(tmp_path, review_helps):
    def reply(request):
        last = request["messages"][-1]["content"]
        if last == REVIEW:
            return json.dumps({"ok": not review_helps, "problem": "Think."})
        task = request["messages"][1]["content"]
        return "right" if last.startswith("Think.") and "7" not in task else "right" * ("1" in task)

    with FakeOllama(reply) as ollama:
        world = World(tmp_path, model={"host": ollama.host, "name": "agent"})
        del world.settings["agent"]
        world.set(loop={"slots": ["topology"], "ticks": 3}, main={"pattern": ".*"})
        ship(world.store, Profile(prompt=PROMPT, topology=BASELINE))
        report = self_improve(world.store)
    nodes = world.store.profile(report.ticks[-1].working).topology.nodes
    assert Node.PLAN not in nodes and (Node.REVIEW in nodes) is review_helps


@pytest.mark.parametrize(("node", "tick"), [(Node.DISPATCH, 2), (Node.INTAKE, 3)])
def test_the_nodes_that_write_a_note_take_turns_and_the_one_that_helps_is_released(tmp_path, node, tick):
    def reply(request):
        last = request["messages"][-1]["content"]
        return "right" if f"{NOTES[node][0]}: noted" in last else "noted"

    with FakeOllama(reply) as ollama:
        world = World(tmp_path, tasks=120, model={"host": ollama.host, "name": "agent"})
        del world.settings["agent"]
        world.set(loop={"slots": ["topology"], "ticks": tick, "budget": 600}, rings={"red_team": False})
        report = self_improve(world.store)
    assert (report.ticks[-1].release, world.live.topology.nodes) == (1, [node, Node.CODE])


def rambling(folder, ollama, **loop):
    """Labels, for a model that is to answer in a sentence unless it is held to them."""
    world = World(folder, model={"host": ollama.host, "name": "agent"})
    del world.settings["agent"]
    world.set(loop=loop)
    write_jsonl(folder / "main.jsonl", ROWS)
    return world


def test_holding_a_broken_form_skips_the_race_and_unmasks_the_examples(tmp_path):
    def reply(request):
        shown = request["messages"][1:-1]
        label = shown[-1]["content"] if shown else json.dumps(ROWS[0]["expected"])
        return label if request.get("format") else f"I think that it is {label}."

    with FakeOllama(reply) as ollama:
        world = rambling(tmp_path, ollama, slots=["topology", "examples"])
        (tick,) = self_improve(world.store).ticks
    graph, examples = tick.attempts
    assert (graph.verdict, graph.search) == ("adopt", None)
    assert (examples.verdict, examples.reason) == (
        "adopt",
        "on top of the other winners, better on validation",
    )
    assert world.live.topology.holds_output and world.live.examples.nearest


def test_other_graphs_are_raced_once_holding_the_form_has_failed(tmp_path):
    with FakeOllama(lambda request: "No idea.") as ollama:
        world = rambling(tmp_path, ollama, slots=["topology"], ticks=2, budget=120, top_k=1)
        ticks = self_improve(world.store).ticks
    assert [bool(tick.attempts[0].search) for tick in ticks] == [False, True]


def test_a_graph_that_only_gets_new_contracts_says_so():
    bare = Profile(prompt=PROMPT, topology=insert_verify(Topology()))
    before, after = (
        bare.with_value("topology", equip(bare.topology, {"main": Contract(choices=labels)}, Examples()))
        for labels in (("a",), ("a", "b"))
    )
    assert describe(bare, before) == ["~ topology: code → verify (output held to the contract)"]
    assert describe(before, after) == [f"{describe(bare, before)[0]}, with other contracts or cases"]


def test_a_lead_that_missing_results_outweigh_says_so_and_is_tried_again_on_a_mended_agent(tmp_path):
    world = World(tmp_path, tasks=200)
    validation = [task["id"] for task in world.in_split("validation")]
    helped, broken = set(validation[:3]), set(validation[3:6])

    def answer(request):
        if (task := request["task"]["id"]) in broken:
            raise KeyError(task)
        gains = "GOOD" in request["system_prompt"] and (task in helped or world.split(request) == "train")
        return {"output": "right" if gains else "wrong"}

    world.answer = answer
    (first,) = self_improve(world.store, propose=offering("Be GOOD.")).ticks[0].attempts
    assert first.reason.startswith("it would be adopted, but 3 tasks of validation gave no result")
    assert not self_improve(world.store, propose=offering("Be GOOD.")).ticks[0].attempts[0].candidate
    broken.clear()
    world.set(agent={"version": "2"})
    (second,) = self_improve(world.store, propose=offering("Be GOOD.")).ticks[0].attempts
    assert second.verdict == "adopt"


def test_a_slot_that_proposes_nothing_comes_last_when_slots_take_turns():
    rows = (
        SlotEvidence(slot=name, return_per_cost=0, samples=2, proposes_nothing=name == "examples")
        for name in ("examples", "principles", "rules")
    )
    evidence = Snapshot(slots={row.slot: row for row in rows})
    assert {slot for turn in range(3) for slot in rank_slots(evidence, rotation=turn)} == {
        "principles",
        "rules",
    }


def test_a_slot_that_won_once_and_now_proposes_nothing_does_not_keep_the_others_out(tmp_path):
    loop = {"slots": ["rules", "principles"], "ticks": 6}
    world = World(tmp_path, tasks=200, effects={"GOOD": 0.4}, loop=loop)
    rule = offering("Always be GOOD.")
    report = self_improve(world.store, propose=lambda request: rule(request) * (request.slot == "rules"))
    assert report.live == 1 and "principles" in report.ticks[-1].targets
    tried = [change for tick in report.ticks for each in tick.attempts for change in each.changes]
    assert tried == ["+ rule: Always be GOOD.", "- rule: Always be GOOD."]
