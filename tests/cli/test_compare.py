import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from apexflow.core.examples import Entry
from apexflow.core.profile import Profile
from apexflow.core.settings import STARTER_PROMPT
from apexflow.releases.apply import apply
from tests.fake_ollama import FakeOllama
from tests.releases.shipping import ship
from tests.world import World, make_tasks, read_domain, set_baseline, write_jsonl

PROMPT = "You answer questions.\n"
HOSTILE = "![x](http://a.example/i.png) <img src=x> @octocat #12 | a |\n```\n# [b](c) \x1b[2J [bold]"


def git(folder, *words):
    who = ["-c", "user.name=Owner", "-c", "user.email=owner@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def commit(folder):
    for words in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Change"]):
        git(folder, *words)


def steady(request):
    """Right on half of the tasks. GOOD anywhere in the request fixes the rest, and BAD breaks them all."""
    given, number = json.dumps(request), int(request["task"]["id"].partition("-")[2])
    return "right" if "BAD" not in given and ("GOOD" in given or number % 2) else "wrong"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path / "repository" / "agent", tasks=80)
    world.answer = steady
    for name, more in {"prompt": "", "good": "GOOD", "bad": "BAD", "idle": "Thanks."}.items():
        (world.folder / f"{name}.md").write_text(PROMPT + more)
    return world


@pytest.fixture
def compare(world, apexflow):
    def run(*words):
        ran = apexflow(world.folder, "compare", *words, "--json")
        assert ran.status in (0, 3), ran.err
        assert (ran.status == 3) == (json.loads(ran.out)["verdict"] == "worse")
        return json.loads(ran.out)

    return run


def ids(tasks):
    return {task["id"] for task in tasks}


def ran(world):
    return ids(request["task"] for request in world.requests)


def test_a_harmful_a_helpful_and_an_idle_edit_without_the_exam_and_each_run_paid_once(world, compare):
    bad, good, idle = (compare("live", f"{name}.md") for name in ("bad", "good", "idle"))
    assert [each["verdict"] for each in (bad, good, idle)] == ["worse", "better", "unclear"]
    seen = ids(world.in_split("train") + world.in_split("validation"))
    assert ran(world) == seen == ids(bad["broken"] + good["fixed"])
    assert good["interval"][0] < good["gain"] == round(100 * len(good["fixed"]) / len(seen), 2)
    assert [good["fixed"][0][side]["output"] for side in "ab"] == ["wrong", "right"]
    assert compare("live", "good.md")["fixed"] == good["fixed"]
    assert "are the same" in compare("0", "prompt.md")["notes"][0]
    assert len(world.requests) == 4 * len(seen)
    assert world.store.is_empty


def test_a_revision_has_all_texts_and_tools_as_they_were_named_then(world, compare):
    root, tools = world.folder.parent, world.folder / "tools.json"
    (root / "planner text.md").write_text("Plan.")
    (world.folder / "link.md").symlink_to("../planner text.md")
    tools.write_text('[{"name": "find", "description": "GOOD"}]')
    world.set(agent={"tools": "tools.json"}, **{"agent.texts": {"planner": "link.md"}})
    commit(root)
    tools.write_text('[{"name": "find", "description": "Finds."}]')
    (world.folder / "prompt.md").rename(world.folder / "moved.md")
    (root / "planner text.md").write_text("Plan well.")
    world.set(agent={"prompt": "moved.md", "version": "2"})
    found = compare("git:HEAD", "tools.json")
    assert found["verdict"] == "worse"
    assert "version 1. Both sides run the agent as it is now" in found["notes"][0]
    given = {(each["texts"]["planner"], each["tools"][0]["description"]) for each in world.requests}
    assert given == {("Plan.", "GOOD"), ("Plan well.", "Finds.")}
    assert "data" not in git(root, "status", "--short")


def test_what_was_learned_is_on_both_sides_or_on_neither(world, compare):
    set_baseline(world.store, PROMPT)
    ship(world.store, Profile(prompt=PROMPT, rules=(Entry(text="Be GOOD."),)))
    for first, scores in (("live", 1), ("0", 0.5), ("prompt.md", 0.5)):
        found = compare(first, "idle.md")
        assert found["a"]["score"] == found["b"]["score"] == pytest.approx(scores, abs=0.15)
    assert "What release 1 learned is added to neither side" in found["notes"][-1]
    assert "probably too high" in compare("0", "live")["notes"][0]
    commit(world.folder)
    apply(world.store, "live", None)
    assert "are the same" in compare("live", "prompt.md")["notes"][0]
    assert compare("git:HEAD", "prompt.md")["verdict"] == "better"


def test_each_side_has_its_tokens_cost_and_seconds_also_from_the_cache(world, compare):
    def answer(request):
        time.sleep(0.004 * (is_long := "GOOD" in request["system_prompt"]))
        return {"output": "right", "usage": {"input_tokens": 300 if is_long else 100, "output_tokens": 10}}

    world.answer = answer
    assert compare("live", "good.md")["a"]["cost"] is None
    world.set(**{"agent.price": {"input": 2, "output": 10}})
    found = compare("live", "good.md")
    assert [(found[side]["tokens"], found[side]["cost"]) for side in "ab"] == [(110, 0.0003), (310, 0.0007)]
    assert found["b"]["seconds"] >= 0.004


def test_max_cost_stops_it_and_the_same_command_goes_on(world, apexflow):
    world.answer = lambda request: {"output": "right", "cost": 1}
    world.set(loop={"max_cost": 60})
    assert "max_cost" in apexflow(world.folder, "compare", 0, "good.md").err
    assert len(world.requests) == 60
    assert 2 * apexflow(world.folder, "compare", 0, "good.md", "--json").json["tasks"] == len(world.requests)


def test_a_model_is_named_to_an_outside_agent(world, compare):
    assert compare("model:GOOD", "model:small")["verdict"] == "worse"
    assert {each["model"] for each in world.requests} == {"GOOD", "small"}
    assert "must use the `model`" in compare("model:small", "live")["notes"][0]


def test_the_built_in_agent_runs_on_each_model(world, compare):
    with FakeOllama(
        lambda body: "right" if "large" in body["model"] else "no", models=["large", "small"]
    ) as server:
        world.settings["agent"] = {}
        world.set(model={"host": server.host, "name": "large"})
        few = write_jsonl(world.folder / "few.jsonl", make_tasks(12, start=500))
        found = compare("live", "model:small", "--tasks", few)
    assert (found["verdict"], found["gain"]) == ("worse", -100)


def test_a_file_never_brings_in_the_exam_and_what_it_shows_never_joins_one(world, compare, apexflow):
    exam, fresh = world.in_split("exam"), make_tasks(40, start=500)
    copies = [
        {"id": f"copy-{n}", "input": form.format(exam[n]["input"]), "expected": "right"}
        for n, form in enumerate(["Hello! {} Thanks.", "{} "])
    ]
    copies.append(exam[2] | {"id": "copy-2", "input": exam[2]["input"].replace("question", "qeustion")})
    fresh[0]["id"] = exam[5]["id"]
    file = write_jsonl(world.folder / "given.jsonl", [*exam[3:5], *copies, *fresh])
    found = compare("live", "good.md", "--tasks", file)
    assert (ran(world), found["tasks"]) == (ids(fresh), 40)
    assert found["notes"][-1].startswith("5 of the tasks in given.jsonl are left out")
    only = write_jsonl(world.folder / "exam.jsonl", exam)
    assert "exam stays unseen" in apexflow(world.folder, "compare", 0, "good.md", "--tasks", only).err
    write_jsonl(world.folder / "main.jsonl", world.tasks["main"] + fresh[1:] + make_tasks(20, start=900))
    later = {task.id for task in read_domain(world.folder, "main", {"tasks": "main.jsonl"}).exam}
    assert later - ids(make_tasks(20, start=900)) == ids(exam) != later


def test_a_group_is_one_piece_of_evidence_and_one_in_the_exam_is_left_out(world, compare):
    rows = [task | {"group": f"group {n // 4}"} for n, task in enumerate(make_tasks(160))]
    write_jsonl(world.folder / "main.jsonl", rows)
    sealed = read_domain(world.folder, "main", {"tasks": "main.jsonl"}).exam[0].group
    groups = [sealed, "one", "two"]
    given = [task | {"group": groups[n % 3]} for n, task in enumerate(make_tasks(60, start=500))]
    found = compare("good.md", "bad.md", "--tasks", write_jsonl(world.folder / "given.jsonl", given))
    assert (found["verdict"], found["tasks"], found["independent"]) == ("unclear", 40, 2)


def test_each_domain_has_its_own_gain(world, compare):
    write_jsonl(world.folder / "sales.jsonl", make_tasks(60, "sales"))
    world.set(**{"domains.sales": {"tasks": "sales.jsonl"}})
    world.answer = lambda r: (
        "right" if ("GOOD" in r["system_prompt"]) == ("main" in r["task"]["id"]) else "no"
    )
    found = compare("live", "good.md")
    assert {name: each["points"] for name, each in found["domains"].items()} == {"main": 100, "sales": -100}
    assert (found["verdict"], found["worse_in"]) == ("worse", ["sales"])
    assert compare("live", "good.md", "--domain", "main")["verdict"] == "better"


def test_repeats_narrow_the_interval_of_an_agent_that_varies_and_add_no_tasks(world, compare):
    del world.answer
    once, thrice = compare("live", "idle.md"), compare("live", "idle.md", "--repeats", 3)
    assert len(world.requests) == 6 * once["tasks"] == 6 * thrice["independent"]
    assert thrice["interval"][1] - thrice["interval"][0] < 0.8 * (once["interval"][1] - once["interval"][0])


def test_a_crash_is_no_wrong_answer_and_many_give_no_verdict(world, compare, apexflow):
    crashing = ids(world.in_split("train")[:2])
    world.answer = lambda r: 1 / 0 if r["task"]["id"] in crashing and "GOOD" in str(r) else steady(r)
    found = compare("live", "good.md")
    assert (found["verdict"], found["missing"], found["broken"]) == ("better", 2, [])
    world.answer = lambda r: 1 / 0 if "BAD" in str(r) else steady(r)
    for sides in (("live", "bad.md"), ("bad.md", "live")):
        ended = apexflow(world.folder, "compare", *sides)
        assert (ended.status, ended.out) == (1, "")
        assert "results are missing: the agent raised ZeroDivisionError" in ended.err


def test_answers_stay_text_in_markdown_and_in_the_terminal(world, apexflow):
    world.answer = lambda request: HOSTILE if "BAD" in request["system_prompt"] else "right"
    name = (world.folder / "bad.md").rename(world.folder / "a|[b](c).md").name
    markdown, plain = (apexflow(world.folder, "compare", 0, name, *how).out for how in (["--markdown"], []))
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    outside = re.sub(r"<pre>.*?</pre>", "", page, flags=re.S)
    assert not re.search(r"<img|<a |<h1|octocat|#12", outside)
    assert f"<td>B: {name}</td>" in outside
    for text in (markdown, plain):
        assert "@octocat #12" in text
        assert "[bold]" in text
        assert "\x1b" not in text


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("git:--output=written", "is not a revision"),
        ("git:nowhere", "git finds no revision 'nowhere'"),
        ("git:HEAD", "git:HEAD: prompt.md is not in that revision"),
        ("gone.md", "There is no file gone.md"),
        ("main.jsonl", "does not look like one"),
        ("model:", "names no model"),
        ("7", "no release"),
    ],
)
def test_a_side_that_cannot_be_read_is_named_and_nothing_is_run(world, apexflow, side, message):
    (world.folder / ".gitignore").write_text("prompt.md")
    commit(world.folder)
    ended = apexflow(world.folder, "compare", side, "prompt.md")
    assert (ended.status, world.requests, world.store.folder.exists()) == (1, [], False)
    assert message in ended.err


def test_the_recipe_fails_a_harmful_pull_request_in_a_fresh_clone(world, tmp_path):
    page = (Path(__file__).parents[2] / "docs/guides/comparing.md").read_text()
    step = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])["jobs"]["compare"]["steps"][-1]
    (world.folder / "mine.py").write_text(
        "def run(r): return 'no' if 'BAD' in r['system_prompt'] else 'right'"
    )
    world.set(agent={"run": "mine:run"})
    commit(world.folder.parent)
    git(tmp_path, "clone", "-q", "repository", "clone")
    folder, summary = tmp_path / "clone" / step["working-directory"], tmp_path / "summary.md"
    shutil.copy(folder / "bad.md", folder / "prompt.md")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(summary)}
    assert subprocess.run(["bash", "-ec", step["run"]], cwd=folder, env=env, check=False).returncode == 3
    assert summary.read_text().startswith("### B is worse than A")


def test_the_placeholder_that_init_left_is_pointed_out(world, apexflow):
    (world.folder / "left.md").write_text(STARTER_PROMPT)
    assert "left.md holds the placeholder" in apexflow(world.folder, "compare", "prompt.md", "left.md").err


@pytest.mark.parametrize("fault", [lambda: "wrong", lambda: 1 / 0])
def test_breaking_a_must_pass_task_is_worse_whatever_else_is_gained(world, compare, fault):
    without = compare("prompt.md", "good.md")
    world.set(main={"must_pass": write_jsonl(world.folder / "must.jsonl", make_tasks(2, start=901)).name})
    found = compare("prompt.md", "good.md")
    assert "breaks none of 2" in found["notes"][-1] and found | {"notes": []} == without
    world.answer = lambda r: fault() if r["task"]["id"] == "main-901" and "GOOD" in str(r) else steady(r)
    world.set(agent={"version": "2"})
    found = compare("prompt.md", "good.md")
    assert (found["verdict"], found["gain"] > 30) == ("worse", True) and "main-901" in found["notes"][-1]


def test_a_short_outage_on_a_must_pass_task_is_no_harm(world, compare):
    world.set(main={"must_pass": write_jsonl(world.folder / "must.jsonl", make_tasks(1, start=901)).name})
    chances = iter([0, 0])
    world.answer = lambda r: (
        1 / (next(chances, 1) if "main-901" in str(r) and "GOOD" in str(r) else 1) and steady(r)
    )
    assert compare("prompt.md", "good.md")["verdict"] == "better" and next(chances, None) is None


def test_a_change_that_mends_crashes_on_must_pass_tasks_can_be_compared(world, compare):
    world.set(main={"must_pass": write_jsonl(world.folder / "must.jsonl", make_tasks(5, start=900)).name})
    world.answer = lambda r: 1 / 0 if "main-90" in r["task"]["id"] and "GOOD" not in str(r) else steady(r)
    assert compare("prompt.md", "good.md")["verdict"] == "better"


def test_harm_in_one_of_two_domains_that_share_their_tasks_is_found(world, compare):
    def kind(output, task):
        return float(output == "wrong")

    def answer(request):
        return "right" if "GOOD" in request["system_prompt"] else "wrong"

    world.answer = answer
    world.set(**{"domains.tone": {"tasks": "main.jsonl", "scorer": world.expose(kind)}})
    found = compare("prompt.md", "good.md")
    assert (found["gain"], found["worse_in"]) == (0, ["tone"])
    assert {name: gain["points"] for name, gain in found["domains"].items()} == {"main": 100, "tone": -100}


def test_a_text_that_the_earlier_revision_lacks_is_named_if_the_agent_needs_it(world, apexflow):
    commit(world.folder.parent)
    world.set(**{"agent.texts": {"summary": "idle.md"}})
    world.answer = lambda request: request["texts"]["summary"]
    ended = apexflow(world.folder, "compare", "git:HEAD", "prompt.md")
    assert ended.status == 1 and "A has no text 'summary'" in " ".join(ended.err.split())


def test_tasks_on_which_only_the_change_crashes_are_named(world, compare):
    name = world.in_split("train")[0]["id"]
    world.answer = lambda r: {}["tier"] if r["task"]["id"] == name and "Thanks" in str(r) else steady(r)
    (note,) = compare("prompt.md", "idle.md")["notes"]
    assert f"Only B gave no result on 1 task, such as {name}" in note and "tier" in note


@pytest.mark.parametrize(("start", "is_warned"), [(0, True), (500, False)])
def test_a_file_of_tasks_that_the_search_has_used_gets_a_warning(world, compare, apexflow, start, is_warned):
    ship(world.store, Profile(prompt=PROMPT, rules=[Entry(text="Be GOOD.")]))
    path = write_jsonl(world.folder / "more.jsonl", make_tasks(30, start=start))
    assert ("too high" in str(compare("0", "live", "--tasks", path)["notes"])) == is_warned
    assert ("too high" in " ".join(apexflow(world.folder, "eval", path).err.split())) == is_warned
