"""Tasks drawn from the steps of good conversations: the turns so far, and what the agent did next."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from apexflow.core.chat import NOTE, ROLES, ChatMessage
from apexflow.core.errors import InputError
from apexflow.core.model import TOKENS_PER_TURN, count_tokens
from apexflow.core.redaction import marks_in
from apexflow.core.settings import Settings, read_settings, read_text
from apexflow.core.settings.agent import HOSTED_CONTEXT
from apexflow.core.texts import PLACEHOLDER
from apexflow.core.tools import Tool, as_functions
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.core.values import clip, digest, input_hash
from apexflow.evaluation.conversations import group_names
from apexflow.evaluation.drawing import LOGGED, Drawn, Logs, check_domain, write_tasks
from apexflow.evaluation.logged_variables import prompt_variables, tool_variables
from apexflow.evaluation.recorded import (
    failed_calls,
    has_starter_prompt,
    set_key,
    system_prompt_of,
    take_recorded,
    tools_from_calls,
)
from apexflow.files.tools import read_tools
from apexflow.store.chats import failed_earlier, failed_later
from apexflow.store.inbox import drain
from apexflow.store.store import Store

FEWEST_READ = 1000
"""Conversations, however few steps are wanted: more groups make a better exam than more steps of one."""
# Recorded successes first. Of runs with no outcome, those that nothing speaks against.
GOOD = f"""
    SELECT id, outcome FROM {LOGGED}
        AND (outcome >= {FAILURE_BELOW} OR (NOT $answered AND outcome IS NULL
            AND coalesce(inferred_outcome, 1) >= {FAILURE_BELOW}
            AND coalesce(expected = output, expected IS NULL)))
    ORDER BY outcome IS NULL, md5(id) LIMIT $limit"""


class LoggedStep(NamedTuple):
    trace: Trace
    turns: Sequence[ChatMessage]
    """The conversation, of which this is the turn `at`."""
    at: int
    key: str
    """Of the turns before it."""
    tokens: int

    @property
    def id(self) -> str:
        return f"{self.trace.id}#{self.at}"

    @property
    def end_of_reply(self) -> tuple[str, int]:
        """As `failed_earlier` names it: by the turns in words before the user speaks again."""
        rest = takewhile(lambda turn: turn.role != "user", self.turns[self.at :])
        turns = (*self.turns[: self.at], *rest)
        return self.trace.id, sum(turn.role in ("user", "assistant") and turn.text != "" for turn in turns)


class DrawnSteps(Drawn):
    conversations: int
    groups: int
    calls: int
    """The steps that expect tool calls. The others expect words."""
    unscored: int
    """The conversations that have no recorded outcome."""
    too_long: int
    """The steps that were left out, since the agent's context has no room for them."""
    other_prompt: int
    """The conversations that were held under another system prompt than the workspace's."""
    scorer: str


def draw_steps(store: Store, limit: int, logs: Logs) -> DrawnSteps:
    """A workspace that is as `init` left it also gets the logs' prompt and tools, and the scorer `step`."""
    workspace = store.workspace
    check_domain(workspace, logs.domain)
    drain(store)
    traces, failures = _good_conversations(store, max(limit, FEWEST_READ), logs)
    groups = group_names(traces)
    good = [step for trace in traces for step in good_steps(trace) if step.end_of_reply not in failures]
    if not (steps := _distinct(good, groups)):
        raise InputError(
            f"No {'recorded success' if logs.answered else 'good conversation'}{logs.period} has a step to "
            "draw. Add logs of whole chats with `apexflow ingest PATH`, if need be with --map messages=FIELD."
        )
    notes = take_recorded(store, needed=False).notes if has_starter_prompt(workspace) else []
    settings = read_settings(workspace)
    path, tools = workspace / settings.agent.prompt, settings.agent.tools
    prompt = read_text(path, "`prompt` under [agent]") if path.exists() else ""
    own = as_functions(read_tools(workspace / tools)) if tools else ()
    served = [store.profile(release.profile).setup for release in reversed(store.releases())]
    values = {trace.id: prompt_variables(system_prompt_of(trace), prompt, served) for trace in traces}
    if PLACEHOLDER.search(prompt) and any(values.values()) and not all(values.values()):
        steps = [step for step in steps if values[step.trace.id]]
        notes.append(
            f"Left out {sum(not each for each in values.values()):,} of the conversations, since the values "
            f"for the variables of {path.name} cannot be read from their system prompt."
        )
    known = _names(own)
    inferred = [*own, *(tool for tool in tools_from_calls(traces) if not _names([tool]) <= known)]
    room = _room(settings) - count_tokens(prompt)
    offered = {
        trace.id: trace.tools or (own if own and _called(trace) <= known else inferred) for trace in traces
    }
    sizes = {name: count_tokens(json.dumps(tools)) for name, tools in offered.items()}
    if not (fitting := [step for step in steps if step.tokens + sizes[step.trace.id] <= room]):
        raise InputError(
            f"None of the {len(steps):,} steps fits the agent's context beside its prompt and tools. "
            "Raise `context` under [model], or under the agent's own `model`."
        )
    chosen = _spread(fitting, groups, limit)
    if _has_unscored(fitting) and not _has_unscored(chosen):
        notes.append(
            "Recorded successes filled the limit, so no conversation without an outcome was taken. "
            "If only some kinds of request get an outcome, raise --limit to have the others too."
        )
    used = {step.trace.id: step.trace for step in chosen}.values()
    worded = [*own, *(tool for setup in served for tool in setup.texts.tools)]
    filled = {trace.id: tool_variables(trace, worded) | (values[trace.id] or {}) for trace in used}
    rows = [
        _row(step, groups[step.trace.id], offered[step.trace.id], own, filled[step.trace.id])
        for step in chosen
    ]
    if own and (others := set().union(*(_names(row.get("tools", ())) for row in rows)) - known):
        notes.append(
            f"Some steps offer a tool that {tools} lacks, such as {clip(min(others), 60)}. If you have "
            "renamed or removed it, delete the file, and draw again with `--since` the day of that change."
        )
    drawn = write_tasks(workspace, rows, logs.domain, notes)
    scorer = settings.domain_settings[drawn.domain].scorer
    if drawn.in_use and scorer == "exact":
        set_key(workspace, ("domains", drawn.domain, "scorer"), scorer := "step")
    return DrawnSteps(
        **dict(drawn),
        conversations=len(used),
        groups=len({row["group"] for row in rows}),
        calls=sum(bool(step.turns[step.at].calls) for step in chosen),
        unscored=sum(trace.outcome is None for trace in used),
        too_long=len(steps) - len(fitting),
        other_prompt=sum(bool(system_prompt_of(trace)) and values[trace.id] is None for trace in used),
        scorer=scorer,
    )


def _good_conversations(store: Store, limit: int, logs: Logs) -> tuple[list[Trace], set[tuple[str, int]]]:
    """With the replies in them that were recorded by themselves as failures."""
    pinned = store.traces.pin()
    with store.traces.opened(pinned) as connection:
        rows = connection.execute(GOOD, dict(logs, limit=limit)).fetchall()
        failed = failed_later(connection, [name for name, outcome in rows if outcome is None])
        names = [name for name, _ in rows if name not in failed]
        return store.traces.fetch(names, pinned), failed_earlier(connection, names)


def _names(tools: Sequence[Tool]) -> set[str]:
    return {tool["function"]["name"] for tool in tools}


def _called(trace: Trace) -> set[str]:
    return {call.name for each in trace.conversation for call in each.calls}


def _room(settings: Settings) -> int:
    """The agent's context, less its reply and all that a profile may add."""
    agent = settings.agent
    context = HOSTED_CONTEXT if agent.outside else settings.model.or_else(agent.model).usual_context
    return context - agent.max_tokens - settings.loop.prompt_tokens


def _sendable(messages: Sequence[ChatMessage]) -> Iterator[ChatMessage]:
    """Without the system prompt, and for as long as a model's server would take the chat. Calls get ids by
    their order, so that two trials that begin alike are known for it."""
    waiting: list[tuple[str, str]] = []
    calls, has_begun = 0, False
    for each in messages:
        if each.role in ("error", NOTE) or (each.role == "system" and not has_begun):
            continue
        if each.role not in ROLES or bool(waiting) != (each.role == "tool"):
            return
        has_begun = True
        if each.role == "tool":
            if not (pair := next((pair for pair in waiting if pair[0] == each.call_id), None)):
                return
            waiting.remove(pair)
            yield each._replace(call_id=pair[1])
            continue
        waiting = [(call.id, f"call{calls + n:05}") for n, call in enumerate(each.calls, 1)]
        calls += len(waiting)
        renamed = (call._replace(id=new) for call, (_, new) in zip(each.calls, waiting, strict=True))
        yield each._replace(calls=tuple(renamed))


def good_steps(trace: Trace) -> Iterator[LoggedStep]:
    """A call that failed is no right answer, and one whose arguments are not JSON cannot be compared. Nor can
    a turn with a redacted detail that neither the user nor a tool has given."""
    turns = list(_sendable(trace.conversation))
    failed, key, tokens, is_asked = failed_calls(turns), "", 0, False
    offered, marks = _names(trace.tools), ""
    for at, each in enumerate(turns):
        if offered and at not in failed and any(call.name not in offered for call in each.calls):
            return  # From here on the log mixes in the turns of another agent.
        is_right = at not in failed and all(isinstance(call.arguments, dict) for call in each.calls)
        is_turn = is_asked and each.role == "assistant" and turns[at - 1].role != "assistant"
        said = " ".join([each.role, each.text, *(f"{call.name} {call.written}" for call in each.calls)])
        new_marks = marks_in(said, beyond=marks)
        if is_turn and is_right and (each.calls or each.text.strip()) and not new_marks:
            yield LoggedStep(trace, turns, at, key, tokens)
        if each.role != "assistant":
            marks += "".join(new_marks)
        key = input_hash(f"{key} {said}")
        is_asked = is_asked or each.role == "user"
        tokens += count_tokens(said) + TOKENS_PER_TURN * (1 + 2 * len(each.calls))


def _distinct(steps: Sequence[LoggedStep], groups: dict[str, str]) -> list[LoggedStep]:
    """Turns that several groups share, such as a bare greeting, could be given to no one split."""
    same = defaultdict(list)
    for step in steps:
        same[step.key].append(step)
    return [each[0] for each in same.values() if len({groups[step.trace.id] for step in each}) == 1]


def _has_unscored(steps: Sequence[LoggedStep]) -> bool:
    return any(step.trace.outcome is None for step in steps)


def _spread(steps: Sequence[LoggedStep], groups: dict[str, str], limit: int) -> list[LoggedStep]:
    """The groups take turns, recorded successes first. Those chosen come in the order for reading."""
    taken: Counter[str] = Counter()
    ranks = {}
    for step in sorted(steps, key=lambda step: (step.trace.outcome is None, digest(step.id))):
        taken[group := groups[step.trace.id]] += 1
        ranks[step.id] = (step.trace.outcome is None, taken[group], digest(group))
    chosen = sorted(steps, key=lambda step: ranks[step.id])[:limit]
    return sorted(chosen, key=lambda step: (groups[step.trace.id], step.trace.id, step.at))


def _row(
    step: LoggedStep, group: str, tools: Sequence[Tool], own: Sequence[Tool], variables: dict[str, str]
) -> dict[str, Any]:
    turn = step.turns[step.at]
    row = {
        "id": step.id,
        "group": group,
        "from_trace": step.trace.id,
        "expected": [call.as_json() for call in turn.calls] or turn.text,
        "input": [each.to_openai() for each in step.turns[: step.at]],
    }
    extra = {"variables": variables, "tools": _names(tools) != _names(own) and tools}
    return row | {name: value for name, value in extra.items() if value}
