"""A tree of spans as one run: the request in plain words, the calls and errors, and the output."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from apexflow.core.chat import NOTE, ChatMessage, last_said, lines_of, since_user
from apexflow.core.errors import InputError
from apexflow.files.conversation import Conversation
from apexflow.files.transcript import Fields, call, mapping, result, steps_of
from apexflow.ingest.importers.pairing import Pairing
from apexflow.ingest.payloads import (
    ANSWER_FIELDS,
    ASKED_FIELDS,
    chat_in,
    lacks_words,
    plain_words,
    request_in,
    said_by,
    setup_in,
    steps_in,
    unquoted,
)
from apexflow.ingest.timestamps import read_timestamp
from apexflow.ingest.usage import duration_of, summed, usage_in

Kind = Literal["model", "tool", "support", "evaluator", "other"]
"""What an embedding, a reranker or a guardrail is given is no request: those are "support"."""
NEW_TASK, OBSERVED = "New task:\n", "Observation:"
"""How smolagents marks the request, and a tool's result, among what it writes in the user's name."""
CUT_SHORT = "its reply was cut short in the log. Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, and log again."
NO_REQUEST = (
    "its spans do not hold the user's request. If its other spans are in other files, ingest them together. "
    "Otherwise turn on the capture of message content, with no limit on its length, and export again."
)


@dataclass(frozen=True)
class Span:
    id: str
    parent: str | None
    name: str
    kind: Kind
    start: datetime | None
    input: Any = None
    output: Any = None
    error: str | None = None
    setup: Any = None
    """The system prompt and the tools of an agent or a call to a model, where its input lacks them."""
    end: Any = None
    """As it was logged."""
    usage: Fields = field(default_factory=dict)
    call_id: Any = None
    """Of the model's call that a tool's span carries out."""
    is_cut: bool = False
    """Whether its output is missing because the exporter cut it short."""


def time_of(value: Any) -> datetime | None:
    return None if value in (None, "", 0, "0") else read_timestamp(str(unquoted(value)), lambda: None)


def columns_of_spans(given: Sequence[Span]) -> Fields:
    tree = _Tree(_without_evaluators(given))
    steps = tree.steps()
    request, output = tree.request(), tree.output(steps)
    # As in a chat, the answer is the last step.
    if output and last_said(steps, "assistant") != output:
        steps.append(ChatMessage("assistant", output))
    steps += (ChatMessage("error", span.error) for span in tree.roots if span.error and span.kind != "tool")
    return {
        "timestamp": next((span.start.isoformat() for span in tree.spans if span.start), None),
        "task": request,
        "actions": lines_of(steps),
        "output": output,
        "chat": tree.chat(request or "", steps),
    }


def usage_of_spans(given: Sequence[Span]) -> Fields:
    """A span may repeat or add up the figures of those below it, so only the lowest that have one count."""
    tree = _Tree([span for span in _without_evaluators(given) if span.kind != "support"])
    used = {
        span.id: (usage_in(span.output) if span.kind == "model" else {}) | span.usage for span in tree.spans
    }
    for span in tree.spans:
        for name in [name for name, value in used[span.id].items() if value and name != "duration"]:
            for parent in tree.above(span):
                used[parent.id].pop(name, None)
    usage = summed(used.values())
    with suppress(ValueError):
        usage |= duration_of(time for span in tree.spans for time in (span.start, time_of(span.end)))
    return usage


def lacks(spans: Sequence[Span]) -> str | None:
    return NO_REQUEST if any(span.kind in ("model", "tool") for span in _without_evaluators(spans)) else None


def _without_evaluators(spans: Sequence[Span]) -> list[Span]:
    """Without evaluators and all that is below them, such as the call to a judge's model."""
    below: dict[str | None, list[str]] = defaultdict(list)
    for span in spans:
        below[span.parent].append(span.id)
    judging = [span.id for span in spans if span.kind == "evaluator"]
    for name in judging:
        judging += below.pop(name, [])
    left_out = {*judging}
    return [span for span in spans if span.id not in left_out]


class _Tree:
    def __init__(self, spans: Sequence[Span]) -> None:
        self.by_id = {span.id: span for span in spans}
        self.spans = sorted(
            self.by_id.values(),
            key=lambda span: (span.start.timestamp() if span.start else 0, len(self.above(span))),
        )
        self.roots = [span for span in self.spans if span.parent not in self.by_id]
        self.models = [span for span in self.spans if span.kind == "model" and not self.is_echo(span)]
        self.outer = self._outer()

    @cached_property
    def own(self) -> list[Span]:
        """Without side calls, such as one that sorts the request first, or one that writes a title after the
        agent's answer. They are known by having no tools, and another system prompt than calls that do."""
        prompts = {_prompt(span) for span in self.models if _has_tools(span)}
        if not prompts or "" in prompts:
            return self.models
        prompts.add("")
        places = [at for at, span in enumerate(self.models) if _prompt(span) in prompts]
        first, last = places[0], places[-1]
        told = set(steps_of(_messages(self.models[first].input)))
        before = [span for span in self.models[:first] if not told.isdisjoint(_said(span))]
        has_answered = (said := _said(self.models[last])) and not any(step.calls for step in said)
        return before + self.models[first : last + 1 if has_answered else None]

    def above(self, span: Span) -> list[Span]:
        """Its ancestors, the nearest first."""
        found: dict[str, Span] = {}
        while (parent := self.by_id.get(span.parent or "")) and parent.id not in found:
            found[parent.id] = span = parent
        return [*found.values()]

    def is_echo(self, span: Span) -> bool:
        """A framework and its client library often both record one call to a model."""
        for parent in self.above(span):
            if parent.kind != "model":
                return False
            if parent.input and parent.output:
                return True
        return False

    def _outer(self) -> list[Span]:
        """The spans that enclose the agent's work, the outermost first."""
        enclosing = [*self.roots, *(self.above(self.models[0])[::-1] if self.models else self.spans)]
        return [span for span in enclosing if span.kind == "other"]

    def request(self) -> str | None:
        given = next(filter(None, (_asked(span.input) for span in self.outer)), None)
        asked = [text for span in self.models if (text := _asked(span.input))]
        if given and not (asked and lacks_words(given, ASKED_FIELDS)):
            return given
        # A planner's prompt wraps the request, which a later call then gives alone.
        marked = (text for span in self.models for text in _marked(span.input))
        return next((text for text in marked if text in asked[0]), asked[0]) if asked else None

    def chat(self, request: str, steps: Sequence[ChatMessage]) -> Conversation:
        """What came before the request is what the first call to a model was given."""
        spans = self.own or self.outer
        given = steps_of(_messages(spans[0].input)) if spans else []
        asked = len(given) - len(since_user(given)) - 1
        before = [step for at, step in enumerate(given) if at < asked or step.role == "system"]
        setups = [setup_in(each) for span in self.own for each in (span.setup, span.input)]
        agents = [setup_in(span.setup) for span in self.outer[::-1]]
        if not any(step.role == "system" for step in before):
            before[:0] = next((prompt for prompt, _ in (*setups[:2], *agents) if prompt), [])
        listed = [each["content"] for span in spans[:1] for each in chat_in(span.input) if _is_offer(each)]
        tools = next((tools for _, tools in (*setups, *agents) if tools), listed)
        return Conversation([*before, ChatMessage("user", request)], steps, tools)

    def output(self, steps: Sequence[ChatMessage]) -> str | None:
        answers = (said_by(span.output, "assistant") for span in self.outer if self._encloses_all(span))
        given = next(filter(None, answers), None)
        if not given and any(span.is_cut for span in self.own[-1:]):
            raise InputError(CUT_SHORT)
        said = last_said(steps, "assistant")
        if steps[-1:] and steps[-1].tool == "final_answer":
            said = plain_words(
                steps[-1].calls[0].written if steps[-1].calls else steps[-1].text, ANSWER_FIELDS
            )
        return said if not given or (said and lacks_words(given, ANSWER_FIELDS)) else given

    def _encloses_all(self, span: Span) -> bool:
        return span in self.roots or not self.models or span in self.above(self.models[-1])

    def steps(self) -> list[ChatMessage]:
        models = {span.id for span in self.own}
        within: dict[str, list[Span]] = {}
        for span in self.spans:
            tools = [each.id for each in self.above(span) if each.kind == "tool"]
            within.setdefault(tools[-1] if tools else "", []).append(span)
        own = within.pop("", [])
        if models.isdisjoint(span.id for span in own):  # The agent may itself be served as a tool.
            own, within = self.spans, {}
        inner = {name: self._steps(spans, models, {}) for name, spans in within.items()}
        if steps := self._steps(own, models, inner):
            return steps
        # Only the root was exported, and its output may list the messages.
        chats = (
            [step for step in steps_of(chat_in(span.output)) if step.role != "system"] for span in self.outer
        )
        return since_user(next(filter(None, chats), []))

    def _steps(
        self, spans: Sequence[Span], models: set[str], inner: dict[str, list[ChatMessage]]
    ) -> list[ChatMessage]:
        """`inner` has what happened within each tool, such as a subagent's turns. Those become notes."""
        pairing = Pairing({span.name for span in spans if span.kind == "tool"})
        first = next((span for span in spans if span.id in models), None)
        before: Span | None = None
        for span in spans:
            if span.kind == "tool":
                before, reply = None, _reply(span)
                called = call(span.name, span.input, span.call_id or (reply and reply.call_id))
                pairing.add_run(called.calls[0], reply)
                pairing.steps += (
                    step if step.role == "error" else ChatMessage(NOTE, f"in {span.name}, {step.line}")
                    for step in inner.get(span.id, ())
                )
                continue
            if span.id in models:
                pairing.steps += _follow_up(before, span) if before else ()
                before = span
                (pairing.add_history if span is first else pairing.add_given)(_turns_in(span.input))
                pairing.add_said(_said(span))
            if span.error and span.parent in self.by_id and (span.kind == "model" or span.input):
                pairing.steps.append(ChatMessage("error", span.error, name=f"in {span.name}"))
        return pairing.steps


def _said(span: Span) -> list[ChatMessage]:
    return [step for step in steps_in(span.output, "assistant") if step.role not in ("user", "system")]


def _prompt(span: Span) -> str:
    given = (*setup_in(span.setup)[0], *setup_in(span.input)[0], *steps_of(_messages(span.input)))
    return next((step.text for step in given if step.role == "system"), "")


def _has_tools(span: Span) -> bool:
    return any(setup_in(each)[1] for each in (span.setup, span.input)) or any(s.calls for s in _said(span))


def _asked(value: Any) -> str | None:
    """The last thing that the user said: what came before belongs to earlier runs."""
    return next(reversed(_marked(value)), None) or said_by(value, "user")


def _follow_up(before: Span, span: Span) -> list[ChatMessage]:
    """What the user said between two calls to a model, if the second goes on from the first one's reply."""
    earlier, given = (
        [step for step in steps_of(_messages(each.input)) if step.role != "system"] for each in (before, span)
    )
    added = given[len(earlier) :] if earlier and given[: len(earlier)] == earlier else []
    if not (added and added[0].role == "assistant" and added[0].text):
        return []
    new = added[1:]
    return new if all(step.role == "user" and not step.text.startswith(OBSERVED) for step in new) else []


def _marked(value: Any) -> list[str]:
    said = (step.text for step in steps_in(value, "user") if step.role == "user")
    return [text.removeprefix(NEW_TASK) for text in said if text.startswith(NEW_TASK)]


def _is_offer(message: Fields) -> bool:
    """Langfuse lists the definitions of tools as messages from them."""
    return "function" in mapping(message.get("content"))


def _messages(prompt: Any) -> list[Fields]:
    return [each for each in request_in(prompt) if not _is_offer(each)]


def _turns_in(prompt: Any) -> list[ChatMessage]:
    """From the request to the last result."""
    steps = [
        result(None, step.text.removeprefix(OBSERVED)) if step.text.startswith(OBSERVED) else step
        for step in steps_of(_messages(prompt))
    ]
    steps = [step for step in since_user(steps) if step.role != "system"]
    return steps[: max((at + 1 for at, step in enumerate(steps) if step.role == "tool"), default=0)]


def _reply(span: Span) -> ChatMessage | None:
    if span.error:
        return result(span.name, span.error, failed=True)
    if replies := [step for step in steps_of(chat_in(span.output)) if step.role == "tool"]:
        return replies[0]
    fields = mapping(span.output)
    content = fields["content"] if "isError" in fields and "content" in fields else span.output  # MCP
    if fields.keys() == {"output"}:
        content = fields["output"]
    return None if content is None else result(span.name, unquoted(content), fields.get("isError"))
