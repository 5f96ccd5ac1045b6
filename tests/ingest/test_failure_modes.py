from datetime import UTC, datetime, timedelta

import pytest

from apexflow.core.task import Task
from apexflow.evaluation.holdout import Holdout
from apexflow.loop.cycle import CycleReport
from apexflow.report.cycle import cycle_page
from apexflow.slots.failures import modes as module
from apexflow.slots.failures.modes import failure_modes
from apexflow.store import selection
from apexflow.store.inference import infer
from tests.slots.scripted import trace

START = datetime(2025, 1, 1, tzinfo=UTC)
WORDS = [f"{a}{b}o" for a in "bcdfg" for b in "aeiu"]


def failed(name, task, error, day, **fields):
    actions = f"call pay(1)\nresult pay: Error: {error}"
    return trace(name, task, actions=actions, timestamp=START + timedelta(days=day), **fields)


@pytest.fixture
def traces(store):
    traces = [trace(f"good{n}", outcome=1, timestamp=START + timedelta(days=n)) for n in range(100)]
    for n, word in enumerate(WORDS):
        traces.append(failed(f"new{n}", f"Settle {word} bill", f"card {n} declined", 80 + n, outcome=0))
        traces.append(failed(f"old{n}", f"Book {word} seat", "gateway timed out", 5 * n))
    store.traces.add(traces)


def test_each_mode_has_a_name_a_size_a_trend_and_examples(store, traces, run):
    rows = run("sql", "SELECT name, size, trend, inferred, traces FROM failure_modes", "--json").json
    declined, timed_out = (
        next(row for row in rows if word in row["name"]) for word in ("declined", "timed out")
    )
    assert len(rows) == 2
    assert (declined["size"], declined["trend"], declined["inferred"]) == (20, "rising", 0)
    assert (timed_out["size"], timed_out["trend"], timed_out["inferred"]) == (20, "steady", 20)
    assert [name[:3] for name in declined["traces"]] == ["new"] * 3
    assert store.traces.count().failures == 20


def test_the_cycle_shows_them(store, traces):
    nothing = dict.fromkeys(("rules", "principles", "changes", "dropped"), ())
    report = CycleReport(
        release=1, method="paper", traces=1, failures=1, health=0, modes=failure_modes(store), **nothing
    )
    page = str(cycle_page(report))
    assert all(part in page for part in ("declined", "20 runs, rising", "only inferred", "Settle"))


def test_sealed_tasks_are_left_out(store, traces):
    sealed = [Task(id=word, input=f"Settle {word} bill") for word in WORDS]
    [mode] = failure_modes(store, Holdout([([], [], sealed)]))
    assert "timed out" in mode.name


def test_a_flood_hides_nothing_and_keeps_its_size(store, traces, monkeypatch):
    monkeypatch.setattr(module, "SAMPLE", 60)
    monkeypatch.setattr(selection, "SHORTLIST", 50)
    store.traces.add(
        failed(f"auto{n}", f"ping node {n}", "host not found", 200, outcome=0) for n in range(900)
    )
    assert sorted((mode.size, mode.estimated) for mode in failure_modes(store)) == [
        (20, False),
        (20, False),
        (900, True),
    ]
    chosen = selection.TracePool(store.traces, store.traces.pin()).failures(41, 0)
    assert sum(each.id.startswith("auto") for each in chosen) == 1


@pytest.mark.parametrize(
    ("fields", "outcome", "reason"),
    [
        ({"actions": "assistant: Paris.\nuser: No, that is not what I asked"}, 0, "corrected"),
        ({"actions": "assistant: More?\nuser: No, thank you"}, 1, "no sign"),
        ({"actions": "result a: Error: busy\nassistant: Sorry."}, 0, "last step"),
        ({"actions": "result a: Error: busy\nresult a: done"}, 1, "no sign"),
        ({"actions": 'result a: {"error": null}'}, 1, "no sign"),
        ({"actions": "result a: Error: busy\n" * 3 + "result a: done"}, 0, "repeated errors"),
        ({"actions": "call a(1)\n" * 3}, 0, "retried"),
        ({"output": "TimeoutError: no reply"}, 0, "output"),
    ],
)
def test_an_outcome_is_inferred_with_its_reason_unless_one_is_recorded(fields, outcome, reason):
    inferred, why = infer(trace("a", **fields))
    assert inferred == outcome and reason in why
    assert infer(trace("a", outcome=1, **fields)) == (None, None)


def test_the_largest_mode_is_found_among_more_forms_than_the_sample_holds(store, monkeypatch):
    monkeypatch.setattr(module, "SAMPLE", 40)
    rare = [failed(a + b, f"Book {a} {b} seat", "gateway timed out", 1) for a in WORDS for b in WORDS]
    common = [failed(n, f"Where is order {n}?", "tracking is down", 1) for n in range(600)]
    store.traces.add([*rare, *common])
    modes = failure_modes(store)
    assert [mode.size for mode in modes if "order" in mode.examples[0].task] == [600]
    assert sum(mode.size for mode in modes) == pytest.approx(1000, abs=5)
