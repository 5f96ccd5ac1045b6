"""The `tool_call` scorer: are these the calls that were expected, in any order?"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import JsonValue

from apexflow.core.task import Task, accepted_in
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.replies import (
    Found,
    is_cut_off,
    said,
    same,
    tagged,
    unfenced,
    values_in,
)
from apexflow.files.json_values import parse_whole
from apexflow.files.response import response_steps

ARGUMENTS = ("arguments", "args", "input", "parameters")
NAMES = re.compile(r"name|toolName|type|index|status|description|server.*|namespace|id|.*_id|.*Id")
"""The keys that a call with no arguments can have."""
A_CALL = 'a call such as {"name": "refund", "arguments": {"order": 7}}, or a list of calls'
OPTIONAL = ""
"""Among an argument's allowed values, in the form of the Berkeley Function Calling Leaderboard (BFCL)."""
TAGGED = re.compile(r"<tool_calls?>((?>(?:[^<]++|(?!</?tool_calls?>)<)*))", re.S)
CALL_KEYS = [re.compile(rf'"(?:{"|".join(keys)})"\s*+:') for keys in (("name", "toolName"), ARGUMENTS)]
SET_APART = re.compile(r"(?:\A|\n|```\w*|\[TOOL_CALLS\]|<\|python_tag\|>|[}\]][,;]?)[ \t]*\Z")
"""What comes before a call. JSON in the middle of a sentence is only talk of one."""


class ToolCall(NamedTuple):
    name: str
    arguments: Any
    keyed: bool = False
    """Written as {name: arguments}. Where that is expected, each argument lists its allowed values."""
    unread: bool = False
    """Its arguments may stand under a key that is not known."""


def tool_call(task: Task, result: Result) -> float:
    made = calls_in(result.output)
    accepted = map(_expected, accepted_in(task.expected))
    return float(any(wanted is not None and same_calls(wanted, made) for wanted in accepted))


def same_calls(wanted: Sequence[ToolCall], made: Sequence[ToolCall]) -> bool:
    return len(made) == len(wanted) and _paired_off([[_fits(a, b) for b in made] for a in wanted])


def right_calls(expected: JsonValue) -> str | None:
    """The expected calls as an agent would write them, with one of the allowed values for each argument."""
    if not (wanted := _expected(expected)):
        return None
    calls = [{"name": c.name, "arguments": _first(c.arguments) if c.keyed else c.arguments} for c in wanted]
    return json.dumps(calls[0] if len(calls) == 1 else calls, ensure_ascii=False)


def calls_in(output: str) -> list[ToolCall]:
    """A reply in prose makes no call."""
    if native := [call for step in response_steps(output) or () for call in step.calls]:
        return [ToolCall(call.name, call.arguments) for call in native]
    text = tagged(said(output))
    if parse_whole(text) is None and (inside := TAGGED.findall(text)):
        tags = [tag for tag in inside if tag.strip()] or inside
        values = [value for tag in tags for value in [each.value for each in values_in(tag)] or [None]]
    else:
        found = (each for each in values_in(text) if each.value is not None or _is_broken_call(text, each))
        values = [
            each.value for each in found if SET_APART.search(text[max(each.start - 40, 0) : each.start])
        ]
    calls = [call for value in values for item in _items(value) if (call := _call(item))]
    # A tag that holds no JSON, or an object that is broken, was still an attempt at a call.
    return calls + [ToolCall("", None) for value in values if value is None]


def _is_broken_call(text: str, found: Found) -> bool:
    return is_cut_off(text, found) or all(key.search(text, found.start, found.end) for key in CALL_KEYS)


def _expected(expected: JsonValue) -> list[ToolCall] | None:
    """None if it is not a call, or a list of them."""
    given = parse_whole(unfenced(expected)) if isinstance(expected, str) else expected
    items = _items(given)
    calls = [_filled(call) for call in map(_call, items) if call and _is_read(call)]
    lists_values = all(_is_choice(call.arguments) for call in calls if call.keyed)
    return calls if len(calls) == len(items) and lists_values else None


def _is_read(call: ToolCall) -> bool:
    return isinstance(call.arguments, dict) and not call.unread


def _filled(call: ToolCall) -> ToolCall:
    """An argument that lists no allowed value may be left out, or be an empty list."""
    filled = {name: [OPTIONAL, []] if values == [] else values for name, values in call.arguments.items()}
    return call._replace(arguments=filled) if call.keyed else call


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"] or []
    return value if isinstance(value, list) else [value]


def _call(item: Any) -> ToolCall | None:
    """As OpenAI, Anthropic, Gemini, Ollama, LangChain, Vercel or BFCL writes it."""
    if not isinstance(item, dict):
        return None
    for key in ("function", "functionCall", "function_call"):
        if isinstance(item.get(key), dict) and "name" in item[key]:
            item = item[key]
    if isinstance(name := item.get("name", item.get("toolName")), str):
        if item.keys().isdisjoint(ARGUMENTS):
            return ToolCall(name, {}, unread=any(item[key] and not NAMES.fullmatch(key) for key in item))
        arguments = next(item[key] for key in ARGUMENTS if key in item) or {}
        return ToolCall(name, parse_whole(unfenced(arguments)) if isinstance(arguments, str) else arguments)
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
