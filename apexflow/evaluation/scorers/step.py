"""The `step` scorer: did the agent do what it did at this point of a good conversation?"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from apexflow.core.chat import joined, lines_of
from apexflow.core.render import input_turns
from apexflow.core.task import Task
from apexflow.core.values import clip, normalise
from apexflow.evaluation.conversations import is_telling
from apexflow.evaluation.result import Result, Scored
from apexflow.evaluation.scorers.judge import Judge
from apexflow.evaluation.scorers.tool_calls import ToolCall, calls_in, right_calls, same_calls
from apexflow.files.transcript import steps_of

RUBRIC = """\
The task is the end of a conversation, and the reference is the assistant's next turn in a good run. \
The answer takes the same step as the reference: it asks for the same things, states the same facts and \
amounts, and agrees to or refuses the same request. Wording, order and courtesies do not matter."""
LIMITS = (
    "The score is step agreement: how often the agent does what it did at that point of a good conversation. "
    "It cannot show that a conversation ends well, "
    "and it counts any other step as wrong, even a better one."
)
TURNS_SHOWN, TURN_BYTES = 4, 1200


@dataclass(frozen=True)
class StepJudge(Judge):
    """Code compares tools and arguments. The model is asked only about words."""

    def __call__(self, task: Task, result: Result) -> Scored:
        output = step_taken(task, result)
        made, right = calls_in(output), right_step(task)
        if right is None:
            if normalise(output) == normalise(task.answer or ""):
                return Scored(score=1)
            if not output.strip():
                return Scored(score=0, feedback="It said nothing, where the good run replied.")
            if made and not calls_in(task.answer or ""):  # A reply in JSON can look like a call.
                return Scored(
                    score=0, feedback=f"It called {_names(made)}, where the good run replied in words."
                )
        else:
            wanted = calls_in(right)
            if same_calls(wanted, made):
                return Scored(score=1)
            prose = {
                (call.name, key)
                for call in wanted
                for key, value in call.arguments.items()
                if isinstance(value, str) and is_telling(value)
            }
            if not same_calls(_without(wanted, prose), _without(made, prose)):
                return Scored(score=0, feedback=_difference(wanted, made))
        return self.on_words(task, output)

    def on_words(self, task: Task, output: str) -> Scored:
        ending = steps_of(input_turns(task.input))[-TURNS_SHOWN:]
        shown = "\n".join(clip(lines_of([step]), TURN_BYTES) for step in ending)
        return super().__call__(Task(id=task.id, input=shown, expected=task.answer), Result(output=output))


def step_taken(task: Task, result: Result) -> str:
    """An agent that returns `messages` may have gone on to run its tools. Its first turn is what counts."""
    added = joined(result.added_to(steps_of(input_turns(task.input))))
    if not (turn := next((each for each in added if each.role == "assistant"), None)):
        return result.output
    calls = [{"name": call.name, "arguments": call.arguments} for call in turn.calls]
    return json.dumps(calls, ensure_ascii=False) if calls else turn.text


def right_step(task: Task) -> str | None:
    """None for a reply in words, which is its own answer."""
    return None if isinstance(task.expected, str) else right_calls(task)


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
