import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from apexflow.core.errors import InputError
from apexflow.core.values import input_hash
from apexflow.loop.intake import take_in
from apexflow.releases.client import load
from apexflow.store.inbox import drain
from tests.releases.shipping import ship, with_rule
from tests.world import write_jsonl


def inbox_files(world):
    return sorted((world.store.folder / "inbox").glob("[!.]*"))


def test_a_trace_is_redacted_before_it_is_written_and_keeps_the_hash_of_what_was_asked(world):
    ship(world.store, with_rule("One."))
    live, asked, start = load(world.folder), "I am jo@example.com", datetime.now(UTC)
    texts = {"expected": asked, "actions": [asked, {"to": asked}], "lesson": asked, "files": [Path(asked)]}
    stored = json.loads(json.dumps(live.render(asked, domain="main")))
    name = live.record(stored, {"reply": asked}, outcome=False, **texts)
    assert "jo@" not in inbox_files(world)[0].read_text()
    assert drain(world.store) == 1
    (trace,) = world.store.traces.fetch([name])
    assert (trace.task, trace.input_hash) == ("I am [email]", input_hash(asked))
    assert (trace.release, trace.outcome, trace.domain) == (1, 0, "main")
    assert (trace.output, trace.files) == ('{"reply": "I am [email]"}', ("I am [email]",))
    assert start <= trace.timestamp <= datetime.now(UTC)
    assert inbox_files(world) == []


def test_odd_values_are_stored_and_an_outcome_out_of_range_is_refused(world):
    live = load(world.folder)
    request = live.render("half a pair \ud83d\nand\u2028lines")
    names = [
        live.record(request, "\ud83d", outcome=each) for each in (np.True_, np.float32(0.5), float("nan"))
    ]
    with pytest.raises(InputError, match=r"`outcome`.*from 0 to 1"):
        live.record(request, "five stars", outcome=5)
    with pytest.raises(InputError, match="what `render` returned"):
        live.record("a question", "an answer")
    assert drain(world.store) == 3
    assert [trace.outcome for trace in world.store.traces.fetch(names)] == [1, 0.5, None]


def test_an_outcome_that_is_ingested_later_reaches_the_recorded_trace(world):
    live = load(world.folder)
    name = live.record(live.render("a question"), "an answer")
    take_in(world.store, [write_jsonl(world.folder / "votes.jsonl", [{"id": name, "outcome": 1}])], {})
    assert world.rows("SELECT task, outcome FROM traces") == [{"task": "a question", "outcome": 1}]


def test_a_longer_chat_keeps_its_turns_as_steps(world):
    live = load(world.folder)
    chat = [{"role": role, "content": f"by {role}"} for role in ("user", "assistant", "user")]
    name = live.record(live.render(chat), "done", actions=["call refund()"])
    drain(world.store)
    steps = world.store.traces.fetch([name])[0].actions.splitlines()
    assert steps == ["user: by user", "assistant: by assistant", "user: by user", "call refund()"]


def test_a_providers_reply_and_calls_among_the_turns_are_kept_as_an_ingest_keeps_them(world):
    live = load(world.folder)
    call = {"id": "a", "type": "function", "function": {"name": "cancel", "arguments": '{"order":7}'}}
    chat = [
        {"role": "user", "content": "Cancel order 7"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "done"},
    ]
    name = live.record(live.render(chat), {"role": "assistant", "content": "Cancelled.", "tool_calls": None})
    drain(world.store)
    (trace,) = world.store.traces.fetch([name])
    assert (trace.output, trace.has_follow_up) == ("Cancelled.", False)
    assert trace.actions == 'call cancel({"order":7})\nresult cancel: done'
    assert [each.role for each in trace.messages] == ["system", "user", "assistant", "tool", "assistant"]


def test_a_structured_answer_that_looks_like_a_providers_is_kept_whole(world):
    live, answer = load(world.folder), {"label": "refund", "content": [{"text": "It came broken."}]}
    names = [
        live.record(live.render("A question"), each) for each in (answer, [{"type": "text", "text": "Hi"}])
    ]
    drain(world.store)
    own, providers = (each.output for each in world.store.traces.fetch(names))
    assert (json.loads(own), providers) == (answer, "Hi")


def test_the_chat_is_recorded_whole_and_an_earlier_version_can_still_read_the_trace(world):
    live = load(world.folder)
    request = live.render(
        [{"role": role, "content": f"by\n{role}"} for role in ("user", "assistant", "user")]
    )
    name = live.record(request, "done", actions=['call refund({"id": 7})'])
    plain, _ = map(json.loads, inbox_files(world)[0].read_text().splitlines())
    assert plain.keys() == {"id", "task", "input_hash", "timestamp", "actions", "source", "output", "release"}
    assert drain(world.store) == 1
    *turns, called, reply = world.store.traces.fetch([name])[0].messages
    assert [each.text for each in turns] == [
        request["system_prompt"].strip(),
        "by\nuser",
        "by\nassistant",
        "by\nuser",
    ]
    assert (called.calls[0].arguments, reply.text) == ({"id": 7}, "done")


def test_nothing_is_lost_or_doubled_when_processes_and_threads_record_during_drains(world):
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
from apexflow.releases.client import load
live = load(sys.argv[1])
def one(n):
    assert live.record(live.render(f"{sys.argv[2]} {n}"), "long " * 3000, outcome=1)
list(ThreadPoolExecutor(3).map(one, range(60)))"""
    writers = [subprocess.Popen([sys.executable, "-c", script, world.folder, name]) for name in "abc"]
    added = 0
    while any(writer.poll() is None for writer in writers):
        added += drain(world.store)
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert added + drain(world.store) == 180
    assert world.rows("SELECT count(DISTINCT task) AS n FROM traces") == [{"n": 180}]
    assert inbox_files(world) == []


@pytest.mark.parametrize("step", ["apexflow.store.traces.TraceTable.add", "pathlib.Path.unlink"])
def test_a_drain_that_is_cut_off_is_finished_by_the_next(world, monkeypatch, step):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    live = load(world.folder)
    live.record(live.render("first"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(step, interrupt)
        drain(world.store)
    live.record(live.render("second"))
    drain(world.store)
    assert sorted(row["task"] for row in world.rows("FROM traces")) == ["first", "second"]


@pytest.mark.parametrize("lock", ["inbox/.drain.lock", "inbox/.lock", "traces/.lock"])
def test_commands_that_only_look_wait_for_no_writer(world, apexflow, lock):
    ship(world.store, with_rule("One."))
    live, count = load(world.folder), ("sql", "SELECT count(*) AS n FROM traces", "--json")
    live.record(live.render("first"))
    with FileLock(world.store.folder / lock):
        assert apexflow(world.folder, *count).json == [{"n": 0}]
        assert [apexflow(world.folder, command).status for command in ("status", "report")] == [0, 0]
    assert apexflow(world.folder, *count).json == [{"n": 1}]


def test_half_a_line_is_set_aside_and_spoils_no_other(world):
    live = load(world.folder)
    live.record(live.render("first"))
    with inbox_files(world)[0].open("ab") as file:
        file.write(b'{"id": "cut sh')
    live.record(live.render("second"))
    assert drain(world.store) == 2
    assert [path.read_text() for path in inbox_files(world)] == ['{"id": "cut sh\n']


def test_another_inbox_can_be_copied_in_again_and_again(world, tmp_path):
    live = load(world.folder, inbox=tmp_path / "spool")
    assert drain(world.store) == 0
    assert not world.store.folder.exists()
    for _ in range(2):
        live.record(live.render("the same question"), "the same answer")
        shutil.copytree(tmp_path / "spool", world.store.folder / "inbox", dirs_exist_ok=True)
        assert drain(world.store) == 1


def test_an_inbox_that_cannot_be_written_fails_no_request(world, caplog):
    live = load(world.folder, inbox=world.folder / "prompt.md" / "inbox")
    assert live.record(live.render("hi"), "there") is None
    assert "could not record" in caplog.text


def test_recorded_outcomes_roll_a_worse_release_back(world):
    ship(world.store, with_rule("Harmful."), share=0.5)
    live = load(world.folder)
    for n in range(80):
        request = live.render(f"question {n}")
        live.record(request, "an answer", outcome=request["release"] == 0)
    take_in(world.store, [], {})
    assert world.store.state().live.rolled_back == (1,)
    assert {live.render(f"question {n}")["release"] for n in range(80)} == {0}


def test_a_reply_that_calls_a_tool_is_recorded_as_a_call(world):
    live, call = load(world.folder), {"function": {"name": "refund", "arguments": '{"id": 7}'}}
    reply = {"role": "assistant", "content": None, "tool_calls": [call]}
    name = live.record(live.render("Refund order 7."), reply, actions=["call find()"])
    drain(world.store)
    (trace,) = world.store.traces.fetch([name])
    assert trace.actions.splitlines() == ["call find()", 'call refund({"id": 7})'] and trace.output is None
    assert trace.messages[-1].calls[-1].arguments == {"id": 7}
