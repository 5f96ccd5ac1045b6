"""The `step` scorer: did the agent do what it did at this point of a good conversation?"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from apexflow.core.chat import joined, lines_of
from apexflow.core.render import input_turns
from apexflow.core.task import Task, accepted_in
from apexflow.core.values import as_text, clip, normalise
from apexflow.evaluation.conversations import is_telling
from apexflow.evaluation.result import Result, Scored
from apexflow.evaluation.scorers.judge import Judge
from apexflow.evaluation.scorers.replies import said
from apexflow.evaluation.scorers.tool_calls import ToolCall, calls_in, right_calls, same_calls
from apexflow.files.transcript import steps_of

RUBRIC = """\
The task is the end of a conversation, and the reference is the assistant's next turn in a good run. \
The answer takes the same step as the reference: it asks for the same things, states the same facts and \
amounts, and agrees to or refuses the same request. Wording, order and courtesies do not matter."""
LIMITS = (
    "The score is step agreement: how often the agent does what it did at that point of a good conversation. "
    "It cannot show that a conversation ends well, it does not read words that come with a call, "
    "and it counts any other step as wrong, even a better one."
)
TURNS_SHOWN, TURN_BYTES = 4, 1200
RIGHT = Scored(score=1)


@dataclass(frozen=True)
class StepJudge(Judge):
    """Code compares tools and arguments. The model is asked only about words."""

    def __call__(self, task: Task, result: Result) -> Scored:
        output, accepted = step_taken(task, result), accepted_in(task.expected)
        found = [_by_code(expected, output) for expected in accepted]
        if RIGHT in found:
            return RIGHT
        return next(filter(None, found)) if all(found) else self.on_words(task, output)

    def on_words(self, task: Task, output: str) -> Scored:
        ending = steps_of(input_turns(task.input))[-TURNS_SHOWN:]
        shown = "\n".join(clip(lines_of([step]), TURN_BYTES) for step in ending)
        return super().__call__(task.model_copy(update={"input": shown}), Result(output=output))


def _by_code(expected: JsonValue, output: str) -> Scored | None:
    """None where it is a matter of words."""
    made, right = calls_in(output), right_step(expected)
    if right is None:
        if normalise(output) == normalise(said(answer := as_text(expected))):
            return RIGHT
        if not output.strip():
            return Scored(score=0, feedback="It said nothing, where the good run replied.")
        if made and not calls_in(answer):  # A reply in JSON can look like a call.
            return Scored(score=0, feedback=f"It called {_names(made)}, where the good run replied in words.")
        return None
    if same_calls(wanted := calls_in(right), made):
        return RIGHT
    prose = {
        (call.name, key)
        for call in wanted
        for key, value in call.arguments.items()
        if isinstance(value, str) and is_telling(value)
    }
    if same_calls(_without(wanted, prose), _without(made, prose)):
        return None
    return Scored(score=0, feedback=_difference(wanted, made))


def step_taken(task: Task, result: Result) -> str:
    """An agent that returns `messages` may have gone on to run its tools. Its first turn is what counts."""
    added = joined(result.added_to(steps_of(input_turns(task.input))))
    if not (turn := next((each for each in added if each.role == "assistant"), None)):
        return said(result.output)
    calls = [call.as_json() for call in turn.calls]
    return json.dumps(calls, ensure_ascii=False) if calls else said(turn.text)


def right_step(expected: JsonValue) -> str | None:
    """None for a reply in words, which is its own answer."""
    return None if isinstance(expected, str) else right_calls(expected)


def _without(calls: list[ToolCall], prose: Collection[tuple[str, str]]) -> list[ToolCall]:
    def kept(call: ToolCall) -> Any:
        if not isinstance(call.arguments, dict):
            return call.arguments
        return {key: "" if (call.name, key) in prose else value for key, value in call.arguments.items()}

    return [call._replace(arguments=kept(call)) for call in calls]


def _names(calls: list[ToolCall]) -> str:
    return ", ".join(sorted(call.name or "a tool" for call in calls))


def _difference(wanted: list[ToolCall], made: list[ToolCall]) -> str:
    if _names(made) == _names(wanted):
        return f"It called {_names(made)} with other arguments than the good run."
    did = f"called {_names(made)}" if made else "called no tool"
    return f"It {did}, where the good run called {_names(wanted)}."
