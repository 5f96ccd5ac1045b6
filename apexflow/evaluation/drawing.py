"""Tasks drawn from traces, for an owner who has logs and no test set."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import count as counting
from pathlib import Path
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.evidence import TraceSource
from apexflow.core.redaction import marks_in
from apexflow.core.settings import Settings, read_settings
from apexflow.core.settings.agent import AgentSettings
from apexflow.core.task import Task
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.core.values import Value, count, input_hash
from apexflow.evaluation.scorers.tool_calls import calls_in
from apexflow.store.files import write_owners
from apexflow.store.inbox import drain
from apexflow.store.selection import best_runs
from apexflow.store.store import Store

SAMPLE_LINE = re.compile(r'\{"id": "sample-\d+", "input": "What is \d+ \+ \d+\?", "expected": "\d+"\}')
"""As `init` writes them. One that the owner has edited is the owner's."""

LOGGED = """latest
    WHERE source IS DISTINCT FROM 'self' AND ($domain IS NULL OR domain IS NULL OR domain = $domain)
        AND ($since::TIMESTAMPTZ IS NULL OR timestamp >= $since)"""
# The best run of each input. Inputs that differ only in their numbers take turns with all the others.
# The hash is hashed again, since it decides a task's split: the lowest would all be for training.
DRAWN = f"""
    SELECT id FROM ({best_runs(LOGGED)}) WHERE known > 0 OR NOT $answered
    ORDER BY row_number() OVER (PARTITION BY form ORDER BY known = 0, md5(input_hash)), md5(input_hash)"""
# Inputs that differ only in what was redacted are one task.
HASHES = """
    SELECT task, list(DISTINCT input_hash) FROM traces WHERE task IN (SELECT unnest($tasks::VARCHAR[]))
    GROUP BY task"""
STEPS = (
    "The built-in agent runs no tool, so it could only make such an answer up. "
    "Add --steps, or name your own agent under [agent]."
)
MUST_RUN_TOOLS = (
    "To give them again, your agent must run its tools and get the same results. If it cannot, add --steps."
)
BATCH = 5000
"""The fewest runs that are read at once, since each reading goes through the whole table."""
Hashes = dict[str, list[str]]


class Logs(Value):
    """The runs to draw from. Its fields are the parameters of `LOGGED`, and of the queries around it."""

    domain: str | None = None
    answered: bool = False
    """Only those whose answer or outcome is known."""
    since: datetime | None = None

    @property
    def period(self) -> str:
        return f" dated on or after {self.since:%Y-%m-%d}" if self.since else ""


class Drawn(Value):
    file: str
    tasks: int
    with_expected: int
    domain: str
    in_use: bool
    """Whether the domain reads this file already."""
    notes: list[str]


def task_id_of(text: str) -> str:
    return input_hash(text)[:12]


def draw_tasks(store: Store, limit: int, logs: Logs) -> Drawn:
    check_domain(store.workspace, logs.domain)
    drain(store)
    agent, pinned, answered = read_settings(store.workspace).agent, store.traces.pin(), logs.answered
    traces = _enough(_best_runs(store, pinned, max(limit, BATCH), logs), limit, agent, answered)
    answers, notes = _answers(traces, agent)
    if later := sum(bool(trace.earlier_requests) and not trace.has_follow_up for trace in traces):
        notes.append(
            f"Warning: {count(later, 'request')} came after other turns, which a task lacks. That is right "
            "if those are examples. If they are the same conversation, delete the file, and add --steps."
        )
    hashes = _hashes(store, pinned, traces)
    tasks = [task for task in _tasks(traces, answers, hashes) if "expected" in task or not answered]
    if not tasks:
        raise InputError(
            f"There are no traces{' with a known answer' * answered}{logs.period} to draw tasks from. "
            + (" ".join(notes) or "Add some with `apexflow ingest PATH`.")
        )
    return write_tasks(store.workspace, tasks, logs.domain, notes)


def check_domain(workspace: Path, domain: str | None) -> None:
    domains = read_settings(workspace).domain_settings
    if domain is not None and domain not in domains:
        raise InputError(f"There is no domain {domain!r}. Choose from: {', '.join(domains)}.")


def write_tasks(workspace: Path, tasks: list[dict[str, Any]], domain: str | None, notes: list[str]) -> Drawn:
    """Writes a new file, or replaces the samples."""
    domains = read_settings(workspace).domain_settings
    text = "".join(json.dumps(task, ensure_ascii=False) + "\n" for task in tasks)
    name = domain or next(iter(domains))
    own = [workspace / file for file in domains[name].files]
    path = next(each for each in _places(workspace, own) if _is_free(each, text))
    write_owners(path, text.encode())
    return Drawn(
        file=str(path.relative_to(workspace) if path.is_relative_to(workspace) else path),
        tasks=len(tasks),
        with_expected=sum("expected" in task for task in tasks),
        domain=name,
        in_use=path in own,
        notes=notes,
    )


def _best_runs(store: Store, pinned: Sequence[str], batch: int, logs: Logs) -> Iterator[Trace]:
    with store.traces.opened(pinned) as connection:
        found = connection.execute(DRAWN, dict(logs))
        while rows := found.fetchmany(batch):
            yield from store.traces.fetch([name for (name,) in rows], pinned)


def _enough(runs: Iterable[Trace], limit: int, agent: AgentSettings, answered: bool) -> list[Trace]:
    """The first runs that make `limit` tasks. Any whose answer is left out are kept for the notes."""
    taken, names = [], set()
    for run in (run for run in runs if _answer(run) or not answered):
        taken.append(run)
        if not answered or run.id in _answers([run], agent)[0]:
            names.add(task_id_of(run.task))
        if len(names) == limit:
            break
    return taken


def _hashes(store: Store, pinned: Sequence[str], traces: list[Trace]) -> Hashes:
    with store.traces.opened(pinned) as connection:
        return dict(connection.execute(HASHES, {"tasks": [trace.task for trace in traces]}).fetchall())


def _tasks(traces: list[Trace], answers: dict[str, str], hashes: Hashes) -> list[dict[str, Any]]:
    tasks: dict[str, dict[str, Any]] = {}
    for trace in sorted(traces, key=lambda trace: (trace.id not in answers, not trace.expected)):
        name = task_id_of(trace.task)
        fields = {"id": name, "input": trace.task, "expected": answers.get(trace.id), "group": trace.task_id}
        task = tasks.setdefault(name, {key: value for key, value in fields.items() if value})
        task["logged_as"] = sorted({*task.get("logged_as", ()), *hashes[trace.task]})
    return list(tasks.values())


def _answers(traces: list[Trace], agent: AgentSettings) -> tuple[dict[str, str], list[str]]:
    """By the trace's id, less those that would reward a wrong reply, and what the owner is told of that."""
    answers = {trace.id: answer for trace in traces if (answer := _answer(trace))}
    notes = []
    if lost := {each.id for each in traces if marks_in(answers.get(each.id, ""), beyond=each.task)}:
        notes.append(
            f"Left out {count(len(lost), 'answer')} with a redacted detail that the input lacks, "
            "such as an email address."
        )
    in_words = (each for each in traces if each.id in answers and not calls_in(answers[each.id]))
    if called := {each.id for each in in_words if rests_on_a_tool(each)}:
        if agent.outside:
            notes.append(f"{count(len(called), 'answer')} came after a call to a tool. {MUST_RUN_TOOLS}")
        elif agent.tools:
            lost |= called
            notes.append(f"Left out {count(len(called), 'answer')} that came after a call to a tool. {STEPS}")
        else:
            notes.append(f"{count(len(called), 'answer')} came after a call to a tool. {STEPS}")
    return {name: answer for name, answer in answers.items() if name not in lost}, notes


def runs_behind(tasks: Sequence[Task], pool: TraceSource) -> list[Trace]:
    """Those that gave drawn tasks their answers."""
    return pool.answers_to([key for task in tasks for key in task.logged_as])


def looked_up(tasks: Sequence[Task], logged: Sequence[Trace]) -> set[Task]:
    """The drawn tasks whose logged answer rests on a tool."""
    hashes = {trace.input_hash for trace in logged if rests_on_a_tool(trace)}
    return {task for task in tasks if hashes.intersection(task.logged_as) and not calls_in(task.answer or "")}


def rests_on_a_tool(trace: Trace) -> bool:
    """Without its calls, such a reply would teach the agent to say what it has neither looked up nor done."""
    if any(step.role == "tool" for step in trace.steps):
        return True
    return any(step.calls for step in trace.steps) and not calls_in(trace.expected or trace.output or "")


def _answer(trace: Trace) -> str | None:
    """A correction, or the output of a recorded success. A long chat's last words answer no first message."""
    is_good = (trace.outcome or 0) >= FAILURE_BELOW and not trace.has_follow_up
    return trace.expected or (trace.output if is_good else None)


def _places(workspace: Path, own: list[Path]) -> Iterator[Path]:
    if len(own) == 1 and own[0].suffix == ".jsonl":
        yield own[0]
    yield workspace / "tasks-from-traces.jsonl"
    yield from (workspace / f"tasks-from-traces-{number}.jsonl" for number in counting(2))


def _is_free(path: Path, text: str) -> bool:
    if not path.exists():
        return True
    held = path.read_text(encoding="utf-8-sig", errors="replace")
    return held == text or all(SAMPLE_LINE.fullmatch(line) for line in held.splitlines() if line.strip())


def has_own_tasks(workspace: Path, settings: Settings) -> bool:
    """The samples that `init` writes do not count."""
    return not all(
        _is_free(workspace / file, "") for each in settings.domain_settings.values() for file in each.files
    )
