"""Answers that are no longer right, since a tool has changed, a chat has failed or a task was corrected."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from apexflow.core.contract import call_schema
from apexflow.core.examples import TASK_SOURCE, Example
from apexflow.core.profile import Profile
from apexflow.core.redaction import redact
from apexflow.core.settings import Settings
from apexflow.core.task import Task, accepted_in
from apexflow.core.tools import Tool, as_functions
from apexflow.core.trace import FAILURE_BELOW
from apexflow.core.values import clip, count, input_hash
from apexflow.evaluation.domain import Domain, Split
from apexflow.evaluation.scorers.step import right_step
from apexflow.evaluation.scorers.tool_calls import ToolCall, calls_in
from apexflow.evaluation.splits import Splits
from apexflow.files.tools import read_tools
from apexflow.store.chats import NAMED, failed_later
from apexflow.store.store import Store

OUTCOMES = f"SELECT id, outcome FROM traces WHERE {NAMED}"
DRAW_AGAIN = "To replace them, delete the file and run `apexflow tasks --from-traces --steps`"


def without_outdated(store: Store, settings: Settings, found: Mapping[str, Splits]) -> dict[str, Splits]:
    return {name: _current(store, settings, name, splits) for name, splits in found.items()}


def corrected_examples(profile: Profile, domains: Sequence[Domain]) -> set[Example]:
    """Those that a task gave, with an answer that the task no longer has."""
    if not (given := [each for each in profile.all_examples() if each.source.trace.startswith(TASK_SOURCE)]):
        return set()
    answers: defaultdict[tuple[str | None, str], list[str]] = defaultdict(list)
    for task in (task for domain in domains for task in domain.train):
        answers[task.domain, input_hash(task.text)] += task.answers
    return {
        each
        for each in given
        if (now := answers.get((each.domain, each.source.input_hash)))
        and each.output not in chain(now, map(redact, now))
    }


def _current(store: Store, settings: Settings, name: str, splits: Splits) -> Splits:
    """A rule that teaches such an answer could pass the exam. Drawn steps are left out. Tasks that the owner
    wrote are only pointed out, since the owner's list of tools may be a part of the agent's."""
    tasks = [task for part in splits.tasks.values() for task in part]
    steps = [task for task in tasks if task.from_trace]
    calling = tasks if settings.domain_settings[name].scorer == "tool_call" else steps
    misfits = _misfits(store, settings, calling)
    failed = _failed(store, steps)
    gone = {*failed, *(task for task in misfits if task.from_trace)}
    kept = {split: [task for task in part if task not in gone] for split, part in splits.tasks.items()}
    held_out = [task for task in tasks[len(splits.tasks[Split.TRAIN]) :] if task in gone]
    return replace(splits, tasks=kept, warnings=list(_warnings(name, failed, misfits)), outdated=held_out)


def _warnings(name: str, failed: Sequence[Task], misfits: Mapping[Task, str]) -> Iterator[str]:
    if failed:
        yield (
            f"Left out {count(len(failed), 'step')} of {name} whose conversation is now recorded as a "
            f"failure. {DRAW_AGAIN}."
        )
    if steps := [why for task, why in misfits.items() if task.from_trace]:
        yield (
            f"Left out {count(len(steps), 'step')} of {name} with a call that your tools no longer allow: "
            f"{steps[0]}. {DRAW_AGAIN}, with `--since` the day on which the tools changed."
        )
    if own := [why for task, why in misfits.items() if not task.from_trace]:
        yield (
            f"Your tools do not allow the expected call in {count(len(own), 'task')} of {name}: {own[0]}. "
            "Correct the tasks, or the search will reward that call."
        )


def _failed(store: Store, steps: Sequence[Task]) -> list[Task]:
    if not steps:
        return []
    with store.traces.opened() as connection:
        found = connection.execute(OUTCOMES, {"ids": [task.from_trace for task in steps]}).fetchall()
        names = failed_later(connection, [name for name, outcome in found if outcome is None])
    names |= {name for name, outcome in found if outcome is not None and outcome < FAILURE_BELOW}
    return [task for task in steps if task.from_trace in names]


def _misfits(store: Store, settings: Settings, tasks: Sequence[Task]) -> dict[Task, str]:
    """Each with the reason. An input that lists tools itself is not held to the workspace's."""
    if not (tasks and settings.agent.tools):
        return {}
    own = _by_name(read_tools(store.workspace / settings.agent.tools))
    found = ((task, _why_not(task, own)) for task in tasks if not call_schema(task.input))
    return {task: why for task, why in found if why}


def _by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    return {each["function"]["name"]: each["function"]["parameters"] for each in as_functions(tools)}


def _why_not(task: Task, own: dict[str, Tool]) -> str | None:
    """None if any of its accepted answers can still be given."""
    offered = dict.fromkeys(_by_name(task.tools), Tool()) | own
    answers = (calls_in(right_step(each) or "") for each in accepted_in(task.expected))
    reasons = [next(filter(None, (_misfit(call, offered) for call in calls)), None) for calls in answers]
    return reasons[0] if reasons and all(reasons) else None


def _misfit(call: ToolCall, offered: Mapping[str, Tool]) -> str | None:
    name = clip(call.name, 60)
    if (schema := offered.get(call.name, offered.get(call.name.replace(".", "_")))) is None:
        return f"there is no tool {name}"
    required, known = schema.get("required"), schema.get("properties")
    if isinstance(required, list) and (lacks := [key for key in required if key not in call.arguments]):
        return f"{name} needs {clip(str(lacks[0]), 60)}"
    if not (known and isinstance(known, dict)) or schema.get("additionalProperties"):
        return None
    if extra := [key for key in call.arguments if key not in known]:
        return f"{name} takes no {clip(extra[0], 60)}"
    return None
