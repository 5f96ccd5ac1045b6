"""One recorded run of the agent."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator

from apexflow.core.chat import ChatMessage, joined, last_said, split, steps_from_lines
from apexflow.core.values import Value

FAILURE_BELOW = 0.5
CHAT_FIELDS = ("messages", "tools", "steps_at")
USAGE_FIELDS = ("model", "input_tokens", "output_tokens", "cost", "duration")
"""These and `CHAT_FIELDS` came after the first releases, and are no part of any key."""


def _read_message(given: Any) -> ChatMessage:
    try:
        return given if isinstance(given, ChatMessage) else ChatMessage.from_openai(given)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("this is no message in OpenAI's form") from error


class Trace(Value):
    id: str
    task: str
    input_hash: str
    """`values.input_hash` of the task as it was logged, before any redaction."""
    timestamp: datetime | None = None
    actions: str | None = None
    lesson: str | None = None
    files: tuple[str, ...] = ()
    source: str | None = None
    outcome: float | None = None
    """As recorded. A guess is never put here."""
    task_id: str | None = None
    domain: str | None = None
    output: str | None = None
    expected: str | None = None
    release: int | None = None
    group: str | None = None
    messages: tuple[
        Annotated[ChatMessage, PlainValidator(_read_message), PlainSerializer(ChatMessage.to_openai)], ...
    ] = ()
    """Empty where the log had no chat. Read `conversation`, which every trace has."""
    tools: tuple[dict[str, Any], ...] = ()
    """Those on offer, in OpenAI's form."""
    steps_at: tuple[int, int] | None = None
    """Which steps of `messages` are those of `actions`. None if that is text of its own."""
    model: str | None = None
    input_tokens: int | None = None
    """Of all calls to a model, with those read from a cache."""
    output_tokens: int | None = None
    cost: float | None = None
    duration: float | None = None
    """In seconds."""

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def has_failed(self) -> bool:
        """By its recorded outcome."""
        return self.outcome is not None and self.outcome < FAILURE_BELOW

    @property
    def conversation(self) -> tuple[ChatMessage, ...]:
        """The whole run."""
        return self.messages or joined(self.whole((), self.steps))

    @property
    def has_follow_up(self) -> bool:
        """Whether the user spoke again. The last reply is then no answer to the request."""
        return any(step.role == "user" for step in self.steps)

    @property
    def user_turns(self) -> list[str]:
        return [each.text for each in self.conversation if each.role == "user"]

    @property
    def earlier_requests(self) -> list[str]:
        """The user's turns before the last. They may be a chat's, or examples that the agent was shown."""
        return self.user_turns[:-1]

    @property
    def step_group(self) -> str | None:
        """For the loop's own run of one step of a conversation: that step's group."""
        return self.group if self.source == "self" else None

    @property
    def steps(self) -> list[ChatMessage]:
        """The part of the conversation that `actions` shows, with a message for each call."""
        if self.steps_at and self.actions:
            return [step for step in split(self.messages)[slice(*self.steps_at)] if step.role != "system"]
        return steps_from_lines(self.actions or "")

    def whole(self, opening: Sequence[ChatMessage], steps: Sequence[ChatMessage]) -> list[ChatMessage]:
        """These steps with the task and the output, where they lack them."""
        first = next((step for step in steps if step.role == "user"), None)
        # Production's steps begin with the earlier turns of its chat.
        is_asked = any(step.role == "user" for step in opening) or (first and self.source == "production")
        whole = [*opening, *([] if is_asked else [ChatMessage("user", self.task)]), *steps]
        last, said = whole[-1], last_said(steps, "assistant") or ""
        is_answered = (self.output or "").endswith(last.line) if last.calls else last.role == "assistant"
        if self.output and not is_answered and said.split() != self.output.split():
            whole.append(ChatMessage("assistant", self.output))
        return whole

    def texts(self) -> Iterator[str]:
        """All that was said, called or noted in the run, but for its system prompt."""
        said = (each for each in self.messages if each.role != "system")
        told = (text for each in said for text in (each.text, *(call.written for call in each.calls)))
        own = (self.task, self.actions, self.lesson, self.output, self.expected, *self.files)
        return filter(None, dict.fromkeys((*own, *told)))


class Logged(NamedTuple):
    """A trace, with the keys by which it is known when it comes again."""

    trace: Trace
    record: int
    """Of all that was logged, however it was mapped."""
    run: int
    """Of what stays the same when a score arrives."""
    firm: bool
    """Whether an id or a time vouches for `run`. Without either, it may only fill in a missing outcome."""
    reading: int | None
    """Of the trace as it was mapped. None for a trace that is known by its id alone."""


class LateScore(NamedTuple):
    """What was said of a run after it was logged."""

    outcome: float | None = None
    lesson: str | None = None
    expected: str | None = None

    def then(self, later: "LateScore") -> "LateScore":
        outcome = self.outcome if later.outcome is None else later.outcome
        return LateScore(outcome, later.lesson or self.lesson, later.expected or self.expected)


def key_of(*parts: object) -> int:
    """63 bits. Keys are stored, so this may never change."""
    text = "\x1f".join(["" if part is None else str(part) for part in parts])
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8]) >> 1


def name_of(record: int) -> str:
    """The id of a run that was logged with none."""
    return f"{record:016x}"
