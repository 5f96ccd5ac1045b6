"""A chat transcript as a task, the steps that followed, and an output.

Reads the messages of OpenAI (chat and responses), Anthropic, LangChain and ShareGPT.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from apexflow.files.json_rows import unpack
from apexflow.values import as_text

ROLES = {"human": "user", "customer": "user", "ai": "assistant", "gpt": "assistant", "model": "assistant"}
ROLES |= {"agent": "assistant", "bot": "assistant", "function": "tool", "developer": "system"}
CALLS = ("tool_use", "function_call")
RESULTS = ("tool_result", "function_call_output")


class Step(NamedTuple):
    speaker: str
    text: str

    def line(self) -> str:
        text = f"call {self.text}" if self.speaker == "call" else f"{self.speaker}: {self.text}"
        return " ".join(text.split())


def read_transcript(value: Any) -> dict[str, str | None]:
    """The columns `task`, `actions` and `output`. Raises ValueError if `value` is no transcript."""
    messages = unpack(value)
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise ValueError('is not a chat: a list of messages such as {"role": "user", "content": "..."}')
    tools: dict[str, str] = {}
    steps = [step for message in messages for step in _steps(message, tools)]
    first = next((index for index, step in enumerate(steps) if step.speaker == "user"), None)
    later = steps if first is None else steps[first + 1 :]
    return {
        "task": None if first is None else steps[first].text,
        "actions": "\n".join(step.line() for step in later) or None,
        "output": next((step.text for step in reversed(later) if step.speaker == "assistant"), None),
    }


def _steps(message: dict[str, Any], tools: dict[str, str]) -> Iterator[Step]:
    """`tools` gathers the name of each call by its id, since a result often gives only the id."""
    if isinstance(message.get("data"), dict):  # LangChain's messages_to_dict
        message = message["data"] | message
    role = str(_first(message, "role", "from", "type") or "unknown").strip().lower()
    role = ROLES.get(role, role)
    if role == "system":
        return
    if role == "tool":
        yield _result(message, tools)
        return
    content = _first(message, "content", "value", "text", "parts")
    if text := _text(content):
        yield Step(role, text)
    for part in (message, *_objects(content)):
        if part.get("type") in CALLS:
            yield _call(part, tools)
        elif part.get("type") in RESULTS:
            yield _result(part, tools)
    for call in _objects(_first(message, "tool_calls", "function_call")):
        yield _call(call, tools)


def _call(call: dict[str, Any], tools: dict[str, str]) -> Step:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    name = str(function.get("name") or "tool")
    tools[str(_first(call, "call_id", "id"))] = name
    arguments = _first(function, "arguments", "input", "args")
    return Step("call", f"{name}({as_text(arguments or '')})")


def _result(result: dict[str, Any], tools: dict[str, str]) -> Step:
    call_id = str(_first(result, "tool_call_id", "tool_use_id", "call_id"))
    content = _first(result, "content", "output", "value")
    text = _text(content) or ("" if content is None else as_text(content))
    name = result.get("name") or tools.get(call_id, "tool")
    return Step(f"result {name}", f"error: {text}" if result.get("is_error") else text)


def _text(content: Any) -> str:
    """The words of a message, without its images, calls and hidden reasoning."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str)).strip()
    return "" if content is None else as_text(content).strip()


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _first(fields: dict[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
