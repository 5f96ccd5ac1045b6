"""The `tool_call` scorer: are these the calls that were expected, in any order?"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from apexflow.core.task import Task
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.replies import parse_reply, same

ARGUMENTS = ("arguments", "args", "input", "parameters")
OPTIONAL = ""
"""Among an argument's allowed values, in the form of the Berkeley Function Calling Leaderboard (BFCL)."""
TAG = re.compile(r"</?tool_call>")


class ToolCall(NamedTuple):
    name: str
    arguments: Any
    keyed: bool = False
    """Written as {name: arguments}. Where that is expected, each argument lists its allowed values."""


def tool_call(task: Task, result: Result) -> float:
    if (wanted := _expected(task)) is None:
        return 0.0
    return float(same_calls(wanted, calls_in(result.output)))


def same_calls(wanted: Sequence[ToolCall], made: Sequence[ToolCall]) -> bool:
    return len(made) == len(wanted) and _paired_off([[_fits(a, b) for b in made] for a in wanted])


def right_calls(task: Task) -> str | None:
    """The expected calls as an agent would write them, with one of the allowed values for each argument."""
    if not (wanted := _expected(task)):
        return None
    calls = [{"name": c.name, "arguments": _first(c.arguments) if c.keyed else c.arguments} for c in wanted]
    return json.dumps(calls[0] if len(calls) == 1 else calls, ensure_ascii=False)


def calls_in(output: str) -> list[ToolCall]:
    """A reply in prose makes no call."""
    whole = parse_reply(output)
    values = [parse_reply(part) for part in TAG.split(output)[1::2]] if whole is None else [whole]
    calls = [call for value in values for item in _items(value) if (call := _call(item))]
    # A tag that holds no JSON was still an attempt at a call.
    return calls + [ToolCall("", None) for value in values if value is None]


def _expected(task: Task) -> list[ToolCall] | None:
    """None if it is not a call, or a list of them."""
    given = parse_reply(task.expected) if isinstance(task.expected, str) else task.expected
    items = _items(given)
    calls = [call for call in map(_call, items) if call and isinstance(call.arguments, dict)]
    lists_values = all(_is_choice(call.arguments) for call in calls if call.keyed)
    return calls if len(calls) == len(items) and lists_values else None


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"] or []
    return value if isinstance(value, list) else [value]


def _call(item: Any) -> ToolCall | None:
    """As OpenAI, Anthropic, Ollama, LangChain or BFCL writes it."""
    if not isinstance(item, dict):
        return None
    if isinstance(item.get("function"), dict) and "name" in item["function"]:
        item = item["function"]
    if isinstance(name := item.get("name"), str):
        arguments = next((item[key] for key in ARGUMENTS if key in item), None) or {}
        return ToolCall(name, parse_reply(arguments) if isinstance(arguments, str) else arguments)
    name, arguments = next(iter(item.items()), ("", None))
    return ToolCall(name, arguments, keyed=True) if len(item) == 1 and isinstance(arguments, dict) else None


def _fits(wanted: ToolCall, made: ToolCall) -> bool:
    # OpenAI allows no dot in a function's name, so agents offer math.factorial as math_factorial.
    if made.name not in (wanted.name, wanted.name.replace(".", "_")):
        return False
    return (_allowed if wanted.keyed else same)(wanted.arguments, made.arguments)


def _is_choice(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(each, list) and each for each in value.values())


def _allowed(wanted: Any, given: Any) -> bool:
    if _is_choice(wanted) and isinstance(given, dict):
        return given.keys() <= wanted.keys() and all(
            any(_allowed(value, given[name]) for value in values) if name in given else OPTIONAL in values
            for name, values in wanted.items()
        )
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_allowed, wanted, given))
    return same(wanted, given)


def _first(wanted: Any) -> Any:
    if _is_choice(wanted):
        return {name: _first(values[0]) for name, values in wanted.items() if OPTIONAL not in values}
    return list(map(_first, wanted)) if isinstance(wanted, list) else wanted


def _paired_off(fits: Sequence[Sequence[bool]]) -> bool:
    """Whether each expected call can have a made one of its own. Taking the first that fits may not do."""
    if len(fits) < 2:
        return all(map(all, fits))
    from scipy.optimize import linear_sum_assignment

    return all(
        fits[row][column] for row, column in zip(*linear_sum_assignment(fits, maximize=True), strict=True)
    )
