"""A run as the writer reads it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apexflow.core.evidence import Evidence
from apexflow.core.model import count_tokens
from apexflow.core.profile import Profile
from apexflow.ingest.ingest import ingest
from apexflow.slots.writing.changes import ask_for_rules
from apexflow.slots.writing.runs import shown_run
from apexflow.store.selection import TracePool
from apexflow.store.traces import TraceTable
from tests.slots.scripted import Writer, rules, trace
from tests.world import write_jsonl


def test_a_short_run_is_shown_whole():
    short = trace(1, "hello", output="hi", expected="HI", lesson="Use upper case.")
    assert shown_run(short, 100) == "User: hello\nAgent: hi\nRight answer: HI\nFeedback: Use upper case."


def test_a_long_run_loses_its_longest_results_and_then_its_middle():
    steps = [f"assistant: Let me think about point <{n}> of your request." for n in range(40)]
    actions = "\n".join(["call search()", f"result search: {'row ' * 3000}", *steps])
    run = trace(1, "Change my flight", actions=actions, lesson="The fare was basic.")
    assert all(f"<{n}>" in shown_run(run, 1200) for n in range(40))
    short = shown_run(run, 150)
    assert all(text in short for text in (run.task, "<38>", "<39>", run.lesson)) and "<20>" not in short


@given(st.text(min_size=1), st.lists(st.text(max_size=300), max_size=30), st.text(), st.integers(40, 300))
def test_a_run_never_exceeds_its_tokens(task, steps, text, tokens):
    long = trace(1, task, actions="\n".join(steps), output=text, expected=text[1:], lesson=text * 9)
    assert count_tokens(shown_run(long, tokens)) <= tokens


@pytest.fixture(scope="module")
def airline(shared, tmp_path_factory):
    """The chats, ingested with no options, and the policy that their agent had."""
    path = shared / "data/traces/tau-bench-airline/gpt-4o-airline.json"
    ingest(table := TraceTable(tmp_path_factory.mktemp("airline")), [path], {})
    return TracePool(table, table.pin()), json.loads(path.read_text())[0]["traj"][0]["content"]


def ask(pool, prompt, context):
    writer, shown = Writer(rules(), context=context), []
    list(ask_for_rules(Evidence("rules", Profile(prompt=prompt), pool, writer, 2000, 0), shown))
    return writer.prompts[0], shown


@pytest.mark.parametrize("is_the_owners", [True, False])
def test_a_large_context_holds_the_whole_policy_and_whole_chats_with_their_reasons(airline, is_the_owners):
    pool, policy = airline
    question, shown = ask(pool, policy if is_the_owners else "You help travellers.", 128_000)
    assert question.count(policy.strip()) == 1
    failed = [run for run in shown if run.outcome == 0 and run.lesson]
    assert len(failed) >= 8 and any(run.outcome == 1 for run in shown)
    assert all(run.lesson in question for run in failed)
    assert any("r_actions" in run.lesson and "cancel_reservation" in run.lesson for run in failed)
    messages = [each for run in shown for each in run.messages if each.role != "system"]
    assert sum(each.role == "tool" for each in messages) > 50
    assert all(each.text in question for each in messages)
    assert all(call.written in question for each in messages for call in each.calls)


def test_a_small_context_still_holds_each_runs_request_last_steps_and_reason(airline):
    question, shown = ask(*airline, 4096)
    assert len(shown) >= 3 and any(run.outcome == 0 and run.lesson for run in shown)
    for run in shown:
        last = [each.text for each in run.messages if each.text][-2:]
        assert all(text[:40] in question for text in (run.task, *last))
        assert not run.lesson or (run.lesson[:50] in question and run.lesson[-30:] in question)


@pytest.mark.parametrize(
    ("fields", "mapping", "lesson"),
    [
        ({"score": 0, "scoreReason": "Too late."}, {}, "Too late."),
        ({"passed": False, "grading": {"failure_reason": "Too late."}}, {}, "Too late."),
        ({"qa": {"grade": 0, "grade_comment": "Too late."}}, {"outcome": "qa.grade"}, "Too late."),
        ({"score": 0, "score_reason": "Too late.", "lesson": "Hurry."}, {}, "Hurry."),
        ({"score": 0, "score_reason": "Too late."}, {"lesson": ""}, None),
        ({"score": 0, "score_reason": "Too late."}, {"outcome": ""}, None),
        ({"score": 0, "finish_reason": "stop"}, {}, None),
    ],
)
def test_the_reason_logged_beside_an_outcome_is_the_lesson(tmp_path, fields, mapping, lesson):
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": "a", "task": "Book it", **fields}])
    ingest(table := TraceTable(tmp_path / "traces"), [log], mapping)
    assert table.fetch(["a"])[0].lesson == lesson
