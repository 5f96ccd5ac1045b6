import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from apexflow import self_improve
from apexflow.core.contract import Contract
from apexflow.core.errors import InputError
from apexflow.core.model import Reply
from apexflow.core.settings import Settings
from apexflow.core.spend import Spend
from apexflow.core.task import Task
from apexflow.core.topology import Node, Topology
from apexflow.evaluation.agents.builtin import BuiltinAgent, Execution
from apexflow.evaluation.agents.outside import request_for
from apexflow.releases import client
from apexflow.releases.client import load
from apexflow.releases.moves import rollback
from apexflow.releases.serving import BUILT_IN as BUILT_IN_PREFIX
from apexflow.store.inbox import drain
from tests.releases.shipping import BUILT_IN, INPUTS, RICH, ship, with_rule
from tests.world import PROMPT, offering

TESTED = ("system_prompt", "messages", "topology")
CHAT = [
    {"role": "user", "content": "hi"},
    {"role": "assistant", "content": "?"},
    {"role": "user", "content": "a bike"},
]


def test_production_gets_what_the_agent_was_given_in_the_exam(world):
    live = load(world.folder)
    self_improve(world.store, propose=offering("Always be GOOD."))
    examined = [r for r in world.requests if world.split(r) == "exam" and "GOOD" in r["system_prompt"]][-1]
    request = live.render(examined["task"]["input"])
    assert [request[key] for key in TESTED] == [examined[key] for key in TESTED]
    assert set(examined) < set(request)
    assert (request["release"], request["evaluation"]) == (1, False)


@pytest.mark.parametrize("given", [*INPUTS[8:12], INPUTS[-3], {"subject": "late", "order": 7}, CHAT])
def test_text_fields_and_chats_render_as_they_do_for_an_outside_agent(world, given):
    ship(world.store, RICH)
    request, tested = load(world.folder).render(given), request_for(RICH, Task(id="1", input=given), 0)
    assert [request[key] for key in TESTED] == [tested[key] for key in TESTED]
    assert json.loads(json.dumps(request)) == request


@pytest.mark.parametrize(
    "contract", [RICH.topology.contracts["main"], Contract(json_schema={"type": "object"})]
)
def test_a_release_of_the_built_in_agent_renders_the_call_that_it_made(world, contract):
    class Listening:
        context, spent = 8192, Spend()

        def chat(self, messages, *, schema, **options):
            self.heard = messages, schema
            return Reply(text='"billing"')

    profile = RICH.with_value("topology", RICH.topology.model_copy(update={"contracts": {"main": contract}}))
    ship(world.store, profile, agent=BUILT_IN)
    model, task = Listening(), Task(id="1", input=INPUTS[20], domain="main")
    Execution(BuiltinAgent(model, 64, 0), model, profile, task, 0).finish()
    request = load(world.folder).render(task.input)
    assert (request["messages"], request["output_schema"]) == model.heard
    assert Settings().agent_name.startswith(BUILT_IN_PREFIX)


def test_content_parts_come_through_and_their_words_choose_the_examples(world):
    parts = [{"type": "text", "text": INPUTS[20]}, {"type": "image_url", "image_url": {"url": "data:,x"}}]
    given = [{"role": "user", "content": parts}]
    ship(world.store, RICH)
    live = load(world.folder)
    request = live.render(given)
    assert request["messages"] == [*live.render(INPUTS[20])["messages"][:-1], *given]
    assert request["messages"] == request_for(RICH, Task(id="1", input=given), 0)["messages"]
    name = live.record(request, "an answer")
    drain(world.store)
    assert world.store.traces.fetch([name])[0].task == INPUTS[20]
    ship(world.store, RICH, agent=BUILT_IN)
    cases, *asked = live.render(given)["messages"][-1]["content"]
    assert cases["text"].startswith("Similar cases") and asked == parts


def test_with_several_domains_a_contract_binds_only_its_own(world, caplog):
    world.set(**{"domains.other": {"tasks": "other.jsonl"}})
    ship(world.store, RICH)
    live = load(world.folder)
    schemas = [live.render("hello", domain=name)["output_schema"] for name in ("main", "other", None)]
    assert schemas == [RICH.topology.contracts["main"].format, None, None]
    assert caplog.text.count("was given no `domain`") == 1


def test_before_any_release_the_owners_prompt_is_served_unchanged_and_nothing_is_written(world):
    live = load(world.folder)
    assert (live.render("hi")["release"], live.render("hi")["system_prompt"]) == (0, PROMPT)
    edited = "  Sell {{ product }} to {name}, for ${price} {% if x %}\\n 100%s é\n\n"
    (world.folder / "prompt.md").write_text(edited, encoding="utf-8")
    assert live.render("hi")["messages"][0] == {"role": "system", "content": edited}
    assert not world.store.folder.exists()


def test_a_workspace_that_came_without_its_releases_warns_at_every_start(world, caplog):
    live = load(world.folder)
    live.record(live.render("hi", variables={"product": "bicycles"}))
    load(world.folder)
    ship(world.store, with_rule("One."))
    load(world.folder)
    assert ["apexflow export" in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize(
    ("turns", "warnings"),
    [
        ([{"role": "user", "content": "hi"}, {"role": "assistant", "tool_calls": []}], 0),
        ([{"sku": 1, "type": "bell"}], 0),
        ([{"role": "user", "content": "hi"}, {"type": "function_call", "name": "track"}], 1),
        ([{"type": "human", "content": "hi"}], 1),
        ([{"role": "user", "parts": [{"text": "hi"}]}], 1),
    ],
)
def test_a_chat_in_another_form_is_warned_of_once(world, caplog, turns, warnings):
    ship(world.store, with_rule("One."))
    live = load(world.folder)
    for _ in range(2):
        live.render(turns, variables={"product": "bicycles"})
    assert ["OpenAI's chat form" in message for message in caplog.messages] == [True] * warnings


def test_a_chat_that_brings_a_second_prompt_is_warned_of(world, caplog):
    ship(world.store, with_rule("One."))
    chat = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "hi"}]
    load(world.folder).render(chat, variables={"product": "bicycles"})
    assert caplog.messages == [client.SECOND_PROMPT]


@pytest.mark.parametrize(("first", "is_told"), [(Node.PLAN, True), (Node.RESEARCH, False)])
def test_calls_that_production_must_add_are_told_of(world, apexflow, first, is_told):
    graph = Topology(stages=((first,), (Node.CODE,)))
    ship(world.store, with_rule("One.").with_value("topology", graph), agent=BUILT_IN_PREFIX + "small")
    for command in ("status", "export"):
        assert (
            "further model calls (plan)" in " ".join(apexflow(world.folder, command).out.split())
        ) == is_told


def test_status_says_when_the_exported_file_is_out_of_date(world, apexflow):
    ship(world.store, with_rule("One."))
    apexflow(world.folder, "export")
    assert "out of date" not in apexflow(world.folder, "status").out
    assert "release.json is out of date" in apexflow(world.folder, "rollback").out


def test_a_release_and_a_rollback_are_served_from_the_next_call(world):
    live = load(world.folder)
    for rule in ("One.", "Two."):
        assert ship(world.store, with_rule(rule)) == live.render("hi")["release"]
    rollback(world.store)
    assert live.render("hi")["system_prompt"] == PROMPT + "\nRules:\n- One."


def test_a_store_that_has_not_changed_is_not_read_again(world, monkeypatch):
    ship(world.store, RICH)
    live = load(world.folder)
    monkeypatch.setattr("pathlib.Path.open", lambda *arguments, **options: pytest.fail("a file was read"))
    assert live.render("hi")["release"] == 1


DAMAGE = {
    "cut short": lambda data, key: max((data / "journal").glob("*.json")).write_text('{"format": 1, "nu'),
    "a later format": lambda data, key: max((data / "journal").glob("*.json")).write_text('{"format": 99}'),
    "a gap": lambda data, key: (data / "journal" / "00000002.json").unlink(),
    "no profile": lambda data, key: (data / "objects" / f"{key}.json").unlink(),
    "no data": lambda data, key: shutil.rmtree(data),
    "no workspace": lambda data, key: shutil.rmtree(data.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_last_good_release_is_kept_until_the_store_can_be_read(
    world, damage, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(client, "RETRY_AFTER", 0)
    ship(world.store, with_rule("One."))
    live = load(world.folder)
    ship(world.store, with_rule("Two."))
    shutil.copytree(world.folder, tmp_path / "backup")
    DAMAGE[damage](world.store.folder, with_rule("Two.").id)
    assert [live.render("hi", variables={"product": "bicycles"})["release"] for _ in range(3)] == [1, 1, 1]
    assert len(caplog.records) == 1
    if damage != "no data":
        with pytest.raises(InputError, match="my-workspace"):
            load(world.folder)
    shutil.copytree(tmp_path / "backup", world.folder, dirs_exist_ok=True)
    assert live.render("hi")["release"] == 2


def test_a_slip_in_the_settings_keeps_no_release_from_production(world):
    ship(world.store, RICH)
    (world.folder / "apexflow.toml").write_text("[loop")
    assert load(world.folder).render("hi")["output_schema"]


def test_a_trial_takes_its_share_by_input_or_by_key_in_every_process_alike(world):
    ship(world.store, with_rule("New."), share=0.2)
    live, other = load(world.folder), load(world.folder)
    inputs = [f"question {n}" for n in range(1000)]
    by_input = [live.render(text)["release"] for text in inputs]
    assert by_input == [other.render(f" {text.upper()}")["release"] for text in inputs]
    assert 160 < sum(by_input) < 240
    by_key = [{live.render(text, key=user)["release"] for text in inputs[:4]} for user in range(300)]
    assert 40 < by_key.count({1}) == 300 - by_key.count({0}) < 80


def test_threads_get_whole_releases_while_new_ones_go_live(world):
    ship(world.store, with_rule("Rule 1."))
    live = load(world.folder)
    with ThreadPoolExecutor(8) as pool:
        shipping = pool.submit(lambda: [ship(world.store, with_rule(f"Rule {n}.")) for n in range(2, 12)])
        while not shipping.done():
            for request in pool.map(live.render, ["hi"] * 40):
                assert request["messages"][0]["content"].endswith(f"Rule {request['release']}.")
    assert live.render("hi")["release"] == shipping.result()[-1]


def test_a_thread_that_another_overtakes_reports_no_missing_files(world, monkeypatch):
    source = client.Workspace(world.folder)
    ship(world.store, with_rule("First."))

    def overtaken():
        monkeypatch.undo()
        counted = source._journal.check()
        ship(world.store, with_rule("Second."))
        source.read()
        return counted

    monkeypatch.setattr(source._journal, "check", overtaken)
    assert source.read().release == 2


def test_changing_a_request_changes_no_later_one(world):
    ship(world.store, RICH)
    live = load(world.folder)
    before, changed = json.dumps(live.render(CHAT)), live.render(CHAT)
    for part in (*changed["messages"], changed["topology"]["stages"], changed["output_schema"]["enum"]):
        part.clear()
    assert json.dumps(live.render(CHAT)) == before


def test_production_and_help_import_nothing_heavy(world):
    ship(world.store, RICH)
    script = f"""
import sys, apexflow, apexflow.cli.main
live = apexflow.load({str(world.folder)!r})
assert live.record(live.render("hi"), "there", outcome=1)
print(*sys.modules)"""
    imported = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    heavy = {"prefect", "pandas", "duckdb", "pyarrow", "numpy", "scipy", "sklearn", "httpx", "openai", "rich"}
    assert heavy & set(imported.split()) == set()
