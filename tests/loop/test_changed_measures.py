"""What was measured one way does not stand for another: a new scorer, answer or model is a new measure."""

from dataclasses import replace

from apexflow import exam_archive, self_improve
from apexflow.core.examples import Example, Examples, Source
from apexflow.core.settings import Settings
from apexflow.evaluation.agents.choose import outside_agent
from apexflow.evaluation.loading import find_scorer
from apexflow.runtime.opening import prepare_run
from tests.releases.shipping import ship
from tests.world import World, offering, write_jsonl

GOOD = "Always be GOOD."


def wanting(word):
    return lambda output, task: output == word


def test_scorers_from_one_factory_are_told_apart(tmp_path):
    first, same, other = (find_scorer(tmp_path, wanting(word)).name for word in "aab")
    assert first == same != other


def test_agents_from_one_factory_are_told_apart(tmp_path):
    (tmp_path / "made.py").write_text("a, b = [lambda request: word for word in 'ab']")
    a, b = (outside_agent(tmp_path, Settings(agent={"run": f"made:{name}"})) for name in "ab")
    assert a.identity != b.identity


def test_a_release_that_waits_is_examined_again_under_a_new_scorer(tmp_path, apexflow):
    def reversed_score(output, task):
        return output != "right"

    world = World(tmp_path, tasks=100, base=0, effects={"GOOD": 1}, loop={"auto_release": False})
    assert self_improve(world.store, propose=offering(GOOD)).releases == [1]
    (tick,) = exam_archive(world.store).ticks
    assert tick.cost == 0 and "passed as release 1" in tick.checks[0].reason
    world.set(main={"scorer": world.expose(reversed_score)})
    (tick,) = exam_archive(world.store).ticks
    assert tick.demoted == ("1/rules/main",)
    assert "a later check found harm in release 1" in apexflow(tmp_path, "approve", 1).err


def test_no_later_release_shows_an_answer_that_was_corrected(tmp_path):
    world = World(tmp_path, tasks=100, base=0, effects={"GOOD": 1})
    self_improve(world.store, propose=offering())
    with prepare_run(world.store, world.config(), searches=False) as run:
        corrected, kept = tasks = run.domains[0].train[:2]
    pool = [Example(input=t.text, output="right", source=Source.of(t), domain="main") for t in tasks]
    ship(world.store, world.live.with_value("examples", Examples(pool=pool, nearest=3)))
    rows = [row | {"expected": "new"} if row["id"] == corrected.id else row for row in world.tasks["main"]]
    write_jsonl(tmp_path / "main.jsonl", rows)
    (tick,) = self_improve(world.store, propose=offering(GOOD)).ticks
    assert "live with 1 example whose answer you have since changed" in " ".join(tick.notes)
    assert (tick.release, [each.input for each in world.live.all_examples()]) == (2, [kept.text])


def test_an_exam_does_not_go_on_once_the_built_in_agent_is_served_in_another_way(tmp_path):
    world = World(tmp_path, tasks=100)
    with prepare_run(world.store, world.config(), searches=False) as run:
        models = ({}, {"url": "http://127.0.0.1/v1"}, {"extra": {"top_k": 1}})
        runs = [replace(run, settings=Settings(model={"name": "a", **each})) for each in models]
        assert len({each.exam.scoring for each in runs}) == 3
