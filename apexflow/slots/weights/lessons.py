"""What weights are trained on: a lesson for each task or trace, redacted and scanned as an example is."""

from collections.abc import Sequence
from typing import NamedTuple

from apexflow.core.attachments import LABEL
from apexflow.core.chat import NOTE, ChatMessage, ToolCall, joined, split
from apexflow.core.examples import TASK_SOURCE, Imprint, Source
from apexflow.core.model import Message
from apexflow.core.profile import Profile
from apexflow.core.redaction import redact
from apexflow.core.render import Setup, input_turns
from apexflow.core.scan import is_clean
from apexflow.core.task import Task
from apexflow.core.tools import Tool, as_functions, calls_of, fields_of
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.core.values import as_text, digest
from apexflow.evaluation.agents.agent import setup_for
from apexflow.evaluation.recorded import system_prompt_of
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.tool_calls import calls_in
from apexflow.evaluation.step_tasks import LoggedStep, good_steps
from apexflow.files.conversation import redacted_step
from apexflow.files.transcript import steps_of


class Lesson(NamedTuple):
    messages: list[Message]
    replies: list[int]
    """Which of the messages are learned. The others are only read."""
    tools: tuple[Tool, ...]
    sources: tuple[Source, ...]

    @property
    def imprint(self) -> Imprint:
        return Imprint(lesson=digest(self.messages, self.replies, self.tools), sources=self.sources)


def of_task(profile: Profile, task: Task, good_run: Result | None) -> Lesson | None:
    """From a good run if there is one, and else from the task's answer. Without its image, say, a task would
    teach the wrong thing."""
    if task.shown != task.text:
        return None
    given, setup = input_turns(task.input), setup_for(profile, task)
    if all(isinstance(turn["content"], str) for turn in given):
        asked = [ChatMessage(turn["role"], turn["content"], tuple(calls_of(turn))) for turn in given]
    else:
        asked = list(joined(steps_of(given)))
    added = joined(good_run.added_to(steps_of(given))) if good_run else ()
    if not any(each.role == "assistant" for each in added):
        added = (_reply(good_run.output if good_run else task.answer or "", setup),)
    # Only the run's own turns are judged, so the task's stand as one.
    steps = _steps(
        Trace(id=task.id, task="", input_hash=""),
        [ChatMessage("user", as_text([task.input, task.variables])), *added],
    )
    if not steps:
        return None
    hashes = dict.fromkeys((task.hash, task.trace_hash, *task.logged_as))
    sources = [Source(trace=TASK_SOURCE + task.id, input_hash=each) for each in hashes]
    turns = [*asked, *steps[0].turns[1:]]
    replies = [len(asked) + step.at - 1 for step in steps]
    return _lesson(setup.system_prompt, setup, turns, replies, sources)


def of_trace(profile: Profile, trace: Trace) -> Lesson | None:
    """Every good turn of a successful run. Of a corrected one only the correction, as its last turn."""
    setup = setup_for(profile, Task(id=trace.id, input="", tools=trace.tools))
    said = [each for each in trace.conversation if each.role != NOTE]
    if trace.expected and trace.expected != trace.output:
        said[len(said) - (said[-1].role == "assistant") :] = [correction := _reply(trace.expected, setup)]
        steps = [step for step in _steps(trace, said)[-1:] if step.turns[step.at].line == correction.line]
    else:
        steps = _steps(trace, said) if trace.expected or (trace.outcome or 0) >= FAILURE_BELOW else []
    if not steps:
        return None
    # A trace has no values for the prompt's variables, but its own prompt has them filled in.
    prompt = (setup.texts.variables and system_prompt_of(trace)) or setup.system_prompt
    source = Source(trace=trace.id, input_hash=trace.input_hash)
    return _lesson(prompt, setup, steps[0].turns, [step.at for step in steps], [source])


def _steps(trace: Trace, said: Sequence[ChatMessage]) -> list[LoggedStep]:
    """Redacted first, so that a reply is passed over if that takes a detail from it."""
    turns = tuple(turn for each in said for turn in joined(map(redacted_step, split([each]))))
    return list(good_steps(trace.model_copy(update={"messages": turns})))


def _reply(text: str, setup: Setup) -> ChatMessage:
    """An answer that is calls of the agent's tools is learned as calls."""
    offered = {fields_of(tool).get("name") for tool in setup.texts.tools}
    calls = calls_in(text)
    if calls and all(call.name in offered for call in calls):
        made = (ToolCall(call.name, as_text(call.arguments), f"call{n}") for n, call in enumerate(calls))
        return ChatMessage("assistant", calls=tuple(made))
    return ChatMessage("assistant", text)


def _lesson(
    prompt: str, setup: Setup, turns: Sequence[ChatMessage], replies: Sequence[int], sources: Sequence[Source]
) -> Lesson | None:
    turns = turns[: replies[-1] + 1]
    texts = [text for each in turns for text in (each.text, *(call.written for call in each.calls))]
    if not all(map(is_clean, texts)) or any(map(LABEL.search, texts)):  # A label stands for an attachment.
        return None
    messages = list(map(_message, (ChatMessage("system", prompt), *turns)))
    # A task's variables are filled into the tools' descriptions too.
    tools = as_functions(setup.texts.changed({n: redact(t) for n, t in setup.texts.by_name.items()}).tools)
    return Lesson(messages, [at + 1 for at in replies], tools, tuple(sources))


def _message(turn: ChatMessage) -> Message:
    """Redacted, and without the ids of calls, which a model is not shown."""
    steps = list(map(redacted_step, split([turn])))
    calls = [{"function": {"name": c.name, "arguments": c.arguments}} for step in steps for c in step.calls]
    return {"role": turn.role, "content": steps[0].text} | ({"tool_calls": calls} if calls else {})
