"""The report, as Chromium shows it."""

import re
import shutil

import pytest

from apexflow import Store, self_improve
from apexflow.core.examples import Entry, Example, Examples, Source
from apexflow.core.profile import Profile
from apexflow.core.records import Origin
from apexflow.core.stats.pairs import score_interval
from apexflow.core.topology import LoopBack, Node, Topology
from apexflow.core.values import input_hash
from apexflow.evaluation.compare import missing_note
from apexflow.evaluation.evaluator import Evaluation
from apexflow.releases.client import load
from apexflow.releases.moves import rollback
from apexflow.report.html.budget import budget
from apexflow.report.html.document import document
from apexflow.report.html.sealed import without_error
from apexflow.store.inbox import drain
from tests.releases.shipping import BUILT_IN, RICH, ship
from tests.world import PROMPT, World, offering, set_baseline

MARKUP = """<img src=x.png onerror="alert(1)"></bdi></li><script>alert(2)</script>{{ 7*7 }}&amp;"""
GOOD, BETTER = f"Always be GOOD {MARKUP}", "Always be BETTER."
SECTIONS = ["scores", "failures", "budget", "releases"]
TANGLE = Topology(
    stages=((Node.INTAKE,), (Node.RESEARCH,), (Node.PLAN,), (Node.CODE,), (Node.REVIEW, Node.VERIFY)),
    loops=(LoopBack(source=Node.REVIEW),),
)


def number_of(request):
    return int(request["task"]["id"].partition("-")[2])


def answer(request):
    """GOOD fixes six tasks in ten and breaks one. BETTER fixes the rest."""
    digit, prompt = number_of(request) % 10, request["system_prompt"]
    is_right = "BETTER" in prompt or (1 <= digit <= 6 if "GOOD" in prompt else digit == 0)
    return {"output": "right" if is_right else MARKUP}


def write_report(store):
    (path := store.workspace / "report.html").write_text(document(store), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def improved(tmp_path_factory):
    """Release 1 is live, release 2 was rolled back, and a cycle has staged release 3."""
    world = World(tmp_path_factory.mktemp("improved") / "shop <b>", tasks=130, loop={"budget": 700})
    world.answer = answer
    assert self_improve(world.store, world.config(ticks=2), propose=offering(GOOD, BETTER)).releases == [1, 2]
    rollback(world.store)
    ship(world.store, RICH.with_value("topology", TANGLE), origin=Origin.CYCLE)
    live = load(world.folder)
    for n in range(12):
        live.record(live.render(f"{MARKUP} {'x' * 20 * n}"), "wrong", outcome=0, lesson=MARKUP)
    return world


@pytest.fixture(scope="module")
def report(improved):
    drain(improved.store)
    return write_report(improved.store)


def opened(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return page


@pytest.mark.parametrize("width", [1200, 360])
def test_it_shows_every_section_fits_the_screen_and_fetches_nothing(report, visit, width):
    page = opened(visit(report, width))
    assert page.locator("section").evaluate_all("all => all.map(each => each.id)") == SECTIONS
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (
        page.locator(".band").evaluate_all("all => all.map(each => each.getBBox().height > 0)") == [True] * 3
    )
    assert page.trouble == []


def test_text_from_traces_and_models_stays_text(report, visit):
    page = opened(visit(report))
    assert page.locator("img, script").count() == 0
    assert page.inner_text("h1") == "shop <b>"
    for place in (
        "#failures .modes",
        "#failures .cause >> nth=0",
        "#budget details",
        "#release-1 .diff",
        "#release-1 .fixed >> nth=0",
    ):
        assert MARKUP in page.inner_text(place)


def test_the_figures_are_those_of_the_record(improved, report, visit):
    page, gain = visit(report), improved.store.release(1).gain
    low, high = score_interval(gain.after, gain.tasks)
    assert f"it scored {gain.after:.2f}, where release 0 scored {gain.before:.2f}" in page.inner_text(".lede")
    row = page.inner_text("#scores tr:has-text('Release 1')")
    assert f"{gain.after:.2f} {low:.2f} to {high:.2f}, on {gain.tasks} tasks" in row
    assert "0.00 0.00 to 0.24, on 12 inputs" in row
    assert "not measured" in page.inner_text("#scores tr:has-text('Release 3')")
    chart, bar = (
        page.locator(each).evaluate_all("all => all.map(e => e.getBBox()).map(b => [b.y, b.height])")
        for each in (".score .grid", ".score .interval")
    )
    assert bar[1] == pytest.approx([(1 - high) * chart[0][0], (high - low) * chart[0][0]], abs=0.1)
    [logged] = improved.rows("SELECT count(*) AS runs FROM traces WHERE source IS DISTINCT FROM 'self'")
    assert page.inner_text("dt:has-text('Traces') + dd") == f"{logged['runs']:,}"
    calls = page.locator("#budget tbody td:first-of-type").all_inner_texts()
    assert sum(int(each.replace(",", "")) for each in calls) == sum(t.cost for t in improved.store.ticks())


def test_a_line_starts_at_the_earlier_releases_score_on_the_same_tasks(improved):
    chart = document(improved.store).split("<svg")[1]
    starts = map(float, re.findall(r'class="link[^>]*y1="([\d.]+)%"', chart))
    gains = [release.gain for release in improved.store.releases() if release.gain]
    assert gains[1].before != gains[0].after
    assert [*starts] == pytest.approx([100 - 100 * gain.before for gain in gains], abs=0.01)


def test_the_budget_is_drawn_tick_by_tick(improved):
    first, second = list(improved.store.ticks())[::-1]
    spent = (first.attempts[0].model_copy(update={"cost": 100, "spent": None}),)
    ticks = [
        first.model_copy(
            update={"attempts": spent, "cost": 400, "budget_after": {"rules": 3, "examples": 1}}
        ),
        second.model_copy(
            update={"attempts": spent, "cost": 100, "budget_after": {"rules": 1, "examples": 4}}
        ),
    ]
    drawn = budget(ticks)

    def tops(path):
        levels = [100 - float(y) for y in re.findall(r",([\d.]+)", path)]
        return levels[: len(levels) // 2 : 6]

    assert tops(drawn.spent.bands["checks"]) == [100, 25]
    assert tops(drawn.shares.bands["rules"]) == [50, 75, 20]


def test_each_release_opens_on_its_diff_evidence_and_history(report, visit):
    page = visit(report)
    assert not page.is_visible("#release-2 .diff")
    page.click("#release-2 summary")
    told = page.inner_text("#release-2")
    assert all(part in told for part in (f"rule: {BETTER}", "passed exam:", "gave way to release 1"))
    assert page.locator(".graph").count() == 0, "this agent runs no graph"


def test_an_agent_that_runs_a_graph_is_shown_it(tmp_path, visit):
    (tmp_path / "apexflow.toml").write_text("")
    ship(Store(tmp_path), RICH.with_value("topology", TANGLE), agent=BUILT_IN)
    assert "back to code if it fails" in visit(write_report(Store(tmp_path))).inner_text("#topology .graph")


def test_it_lists_the_training_tasks_that_a_release_fixed_and_broke(improved, report, visit):
    train = [task["input"] for task in improved.in_split("train")]
    runs = [request for request in improved.requests if request["task"]["input"] in train]
    before, after = (
        {number_of(r) for r in runs if r["system_prompt"] == prompt}
        for prompt in (PROMPT, f"{PROMPT}\nRules:\n- {GOOD}")
    )
    page = opened(visit(report))
    for kind, digits in (("fixed", range(1, 7)), ("broke", [0])):
        listed = " ".join(page.locator(f"#release-1 .{kind} tbody th").all_inner_texts())
        assert (
            set(map(int, re.findall(r"\d+", listed)))
            == {n for n in before & after if n % 10 in digits}
            != set()
        )
    assert "No training task was run with both" in page.inner_text("#release-3 .shifts")


def test_it_lists_what_the_live_release_got_wrong_in_ticks(improved, report, visit):
    train = [task["input"] for task in improved.in_split("train")]
    live = f"{PROMPT}\nRules:\n- {GOOD}"
    runs = [r for r in improved.requests if r["task"]["input"] in train and r["system_prompt"] == live]
    listed = opened(visit(report)).locator("#failures .cause tbody th .note").all_inner_texts()
    assert set(listed) == {r["task"]["id"] for r in runs if answer(r)["output"] != "right"} != set()


def test_it_says_when_few_tasks_were_run_with_both(improved, monkeypatch):
    for few, is_said in ((1, False), (1000, True)):
        monkeypatch.setattr("apexflow.report.html.releases.FEW", few)
        assert ("too few to go by" in document(improved.store)) is is_said


def test_no_held_out_task_is_shown_wherever_it_turns_up(improved, tmp_path, apexflow):
    store = Store(shutil.copytree(improved.folder, tmp_path / "copy"))
    held_out = [task["input"] for split in ("exam", "validation") for task in improved.in_split(split)]
    live = load(store.workspace)
    for text in held_out[:10]:
        live.record(live.render(text.upper()), "wrong", outcome=0)
        live.record(live.render(f"SECRETIVE {'and on ' * 12} {text}"), "wrong", outcome=0)
        live.record(live.render("SECRETIVE"), "wrong", outcome=0, lesson=f"Like: {text}")
    source, other = Source(trace="t", input_hash=input_hash(held_out[0])), Source(trace="u", input_hash="h")
    learned = Profile(
        prompt=PROMPT,
        rules=(
            Entry(text=f"SECRETIVE: never misread {held_out[1]}"),
            Entry(text="A SECRETIVE paraphrase.", sources=(source,)),
            Entry(text="A harmless rule.", cause=f"SECRETIVE {'and on ' * 53} {held_out[2]}"),
        ),
        examples=Examples(fixed=(Example(input=held_out[3], output="SECRETIVE", source=other),)),
    )
    ship(store, learned)
    set_baseline(store, "For instance:\n" + held_out[4].replace(" ", "\n"), "agent")
    assert apexflow(store.workspace, "report", "--json").json == {
        "path": str(store.workspace / "report.html")
    }
    page = (store.workspace / "report.html").read_text(encoding="utf-8")
    assert store.traces.count().traces >= improved.store.traces.count().traces + 30
    assert [text for text in (*held_out, "secretive", "for instance") if text in page.lower()] == []
    assert "A harmless rule." in page
    assert "Not shown: 3 items" in page


def test_with_the_tasks_gone_no_trace_is_shown(improved, report, tmp_path):
    store = Store(shutil.copytree(improved.folder, tmp_path / "copy"))
    (store.workspace / "main.jsonl").unlink()
    assert "question about" in report.read_text(encoding="utf-8")
    assert "question about" not in (page := document(store))
    assert "No trace is shown" in page


def test_an_agents_error_is_left_out_since_it_may_repeat_an_exam_task():
    note = missing_note([Evaluation("profile", None, 0, error="KeyError: 'half of a ta")])
    assert note.startswith(without_error(note))
    assert "half" not in without_error(note)


def test_a_workspace_with_nothing_or_with_only_a_cycle_has_a_report(tmp_path, apexflow, visit):
    (tmp_path / "apexflow.toml").write_text("")
    assert apexflow(tmp_path, "report").status == 0
    assert not (tmp_path / "data").exists()
    assert "Nothing has been released yet" in visit(tmp_path / "report.html").inner_text(".lede")
    ship(Store(tmp_path), RICH, origin=Origin.CYCLE)
    assert apexflow(tmp_path, "report").status == 0
    page = visit(tmp_path / "report.html")
    assert "Release 1 is staged, and has taken no exam" in page.inner_text(".lede")
    assert "rule: Never guess." in page.inner_text("#release-1")
    assert page.locator(".score circle").count() == 0
    assert page.locator(".health circle").count() == 2
