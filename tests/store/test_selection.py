from datetime import UTC, datetime, timedelta

import pytest

from apexflow.core.values import input_hash
from apexflow.store import selection
from apexflow.store.selection import TracePool
from apexflow.store.traces import TraceTable
from tests.slots.scripted import trace

START = datetime(2026, 1, 1, tzinfo=UTC)
LONG_LESSON = "Checking the service's health first saved a great deal of time here."


@pytest.fixture
def pool_of(tmp_path):
    def build(traces, **options):
        table = TraceTable(tmp_path)
        table.add(traces)
        return TracePool(table, table.pin(), **options)

    return build


def ids(traces):
    return [trace.id for trace in traces]


def everything(pool):
    failed = [trace("probe", task_id="shared")]
    return [
        pool.paper_failures(),
        pool.paper_successes(),
        pool.failures(100, 0),
        pool.successes(100, 0),
        pool.answered(100, 0),
        pool.good_runs(failed),
    ]


def test_the_paper_takes_the_30_newest_lessons_with_a_keyword(pool_of):
    lessons = ["An ERROR", "it failed", "Wrong host", "my mistake", "all well"]
    traces = [
        trace(n, lesson=lessons[n % 5], timestamp=START + timedelta(hours=n), outcome=1) for n in range(50)
    ]
    newest = [str(n) for n in reversed(range(50)) if n % 5 != 4][:30]
    assert ids(pool_of([*traces, trace("undated", lesson="error")]).paper_failures()) == newest


def test_the_paper_takes_the_best_34_of_114(pool_of):
    traces = [trace(n, lesson=LONG_LESSON if n % 3 == 0 and n < 102 else "ok") for n in range(114)]
    assert sorted(ids(pool_of(traces).paper_successes()), key=int) == [str(n) for n in range(0, 102, 3)]


def test_quality_weighs_lesson_actions_files_and_source_in_that_order(pool_of):
    traces = [
        trace("source", source="user"),
        trace("files", source="self", files=("a.py",)),
        trace("actions", source="self", actions="x" * 31),
        trace("lesson", source="self", lesson="x" * 51),
        *(trace(n, source="self", lesson="x" * 50, actions="x" * 30) for n in range(10)),
    ]
    assert ids(pool_of(traces).paper_successes()) == ["lesson", "actions", "files", "source"]


def test_a_recorded_outcome_decides_and_text_is_the_fallback(pool_of):
    pool = pool_of(
        [
            trace("low", outcome=0.4, lesson="fine"),
            trace("half", outcome=0.5, lesson="fixed the error"),
            trace("said", lesson="The deploy failed"),
            trace("clean", lesson="Ran with no errors"),
            trace("crashed", actions="result pay: Error: declined"),
            trace("corrected", output="billing", expected="refund"),
            trace("silent"),
        ]
    )
    assert set(ids(pool.failures(10, 0))) == {"low", "said", "crashed", "corrected"}
    assert set(ids(pool.successes(10, 0))) == {"half", "clean", "silent"}


def test_repeated_and_automated_failures_do_not_drown_the_rest(pool_of):
    noise = [trace(f"same{n}", "ping", outcome=0) for n in range(300)]
    noise += [trace(f"auto{n}", f"check node {n}", outcome=0) for n in range(300)]
    rare = [trace(word, f"please {word}", outcome=0) for word in ("refund", "cancel", "upgrade")]
    pool = pool_of(noise + rare)
    assert set(ids(rare)) <= set(ids(pool.failures(5, 0)))
    assert sum(found.task == "ping" for found in pool.failures(1000, 0)) == 2


def test_a_sample_depends_on_its_seed_alone(pool_of):
    pool = pool_of([trace(n, outcome=n % 2, expected="x") for n in range(100)])
    for sample in (pool.failures, pool.successes, pool.answered):
        assert sample(5, 1) == sample(5, 1) != sample(5, 2)


def test_successes_come_best_first(pool_of):
    traces = [trace("unknown", lesson=LONG_LESSON), trace("bare", outcome=1)]
    pool = pool_of([*traces, trace("rich", outcome=1, lesson=LONG_LESSON)])
    assert ids(pool.successes(3, 0)) == ["rich", "bare", "unknown"]


def test_a_good_run_has_the_same_input_or_task_id(pool_of):
    failed = [trace("f1", "Book it", outcome=0), trace("f2", task_id="7", outcome=0), trace("f3", outcome=0)]
    others = [trace("g1", "book  IT", outcome=1), trace("g2", task_id="7", outcome=1), trace("g3", outcome=1)]
    others.append(trace("elsewhere", task_id="7", domain="sql", outcome=1))
    assert ids(pool_of(failed + others).good_runs(failed)) == ["g1", "g2"]


def test_chats_that_only_open_alike_are_not_the_same_task(pool_of):
    chat = {"task": "Hello", "actions": "assistant: Yes?\nuser: My order is late."}
    failed = [trace("f1", task_id="1", outcome=0, **chat), trace("f2", task_id="2", outcome=0, **chat)]
    good = [trace("g1", "Hi there", task_id="1", outcome=0.9), trace("g3", task_id="3", outcome=1, **chat)]
    assert ids(pool_of(failed + good).good_runs(failed)) == ["g1"]


def test_answered_inputs_are_distinct_and_prefer_a_correction(pool_of):
    traces = [
        trace("passed", "a", outcome=1, output="x"),
        trace("corrected", "A", outcome=0, output="x", expected="y"),
        trace("success", "b", outcome=1, output="z"),
        trace("failure", "c", outcome=0, output="z"),
        trace("unscored", "d", output="z"),
    ]
    assert set(ids(pool_of(traces).answered(10, 0))) == {"corrected", "success"}


def test_no_selection_returns_a_sealed_trace_or_one_of_another_domain(pool_of):
    traces = [
        trace(f"{kind}{n}", f"{kind} {n}", outcome=n % 2, lesson="error", expected="x", task_id="shared")
        for kind in ("sealed", "quoting", "open")
        for n in range(4)
    ]
    traces += [trace(f"foreign{n}", outcome=n, lesson="error", expected="x", domain="sql") for n in range(2)]
    pool = pool_of(
        traces,
        sealed_hashes={input_hash(f"sealed {n}") for n in range(4)},
        quotes_sealed=lambda found: "quoting" in found.task,
        domain="support",
    )
    for chosen in everything(pool):
        assert chosen
        assert all(found.id.startswith("open") for found in chosen)


def test_traces_that_are_passed_over_leave_no_gap(pool_of):
    traces = [trace(n, lesson="error", timestamp=START + timedelta(hours=n)) for n in range(200)]
    pool = pool_of(traces, quotes_sealed=lambda found: int(found.id) >= 40)
    assert ids(pool.paper_failures()) == [str(n) for n in range(39, 9, -1)]


def test_an_empty_table_gives_empty_selections(pool_of):
    pool = pool_of([])
    assert everything(pool) == [[]] * 6
    assert pool.good_runs([]) == []


def test_a_few_failures_on_a_monday_do_not_hide_those_of_the_days_before(pool_of):
    words = [a + b + c for a in "bcdf" for b in "aeiu" for c in "lmnp"]
    monday = datetime(2026, 1, 12, 9, tzinfo=UTC)
    days = {"monday": monday, "friday": monday - timedelta(days=3), "old": monday - timedelta(days=30)}
    runs = [trace(f"{day} {word}", outcome=0, timestamp=time) for day, time in days.items() for word in words]
    assert {name.split()[0] for name in ids(pool_of(runs).failures(40, 0))} == {"monday", "friday"}


def test_the_few_runs_that_begin_a_row_group_do_not_fill_a_sample(pool_of, monkeypatch):
    monkeypatch.setattr(selection, "GROUP_ROWS", 100)
    pool = pool_of([trace(n, output="yes", outcome=1) for n in range(120)])
    assert sum(int(name) >= 100 for name in ids(pool.answered(20, 0))) < 10


def test_one_stray_success_does_not_outvote_an_inputs_usual_answer(pool_of):
    answers = [("delivery", 1)] * 5 + [("outage", 0)] * 3 + [("outage", 1)]
    runs = [
        trace(n, "Where is it?", output=output, outcome=outcome, timestamp=START + timedelta(days=n))
        for n, (output, outcome) in enumerate(answers)
    ]
    pool = pool_of(runs)
    assert [run.output for run in pool.answers_to([runs[0].input_hash])] == ["delivery"]
    assert [run.output for run in pool.answered(10, 0)] == ["delivery"]
