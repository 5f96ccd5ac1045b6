"""A provider's response, as the steps of a chat."""

from typing import Any

from apexflow.core.chat import ChatMessage
from apexflow.files.json_values import parse_whole
from apexflow.files.transcript import objects, role_of, steps_of

ENVELOPES = ("choices", "candidates", "message", "output", "content")
"""Where OpenAI, Gemini, Ollama and Bedrock put the message in their response."""
BLOCKS = ("text", "output_text", "thinking", "redacted_thinking", "reasoning", "function_call", "tool_use")
KEYED_BLOCKS = {"text", "functionCall", "function_call", "toolUse", "reasoningContent"}


def response_steps(output: str) -> list[ChatMessage] | None:
    """What follows the user's last turn. None if the output is no provider's response, message or content."""
    if not (messages := _messages(parse_whole(output))):
        return None
    steps = steps_of(messages)
    return steps[max((at + 1 for at, step in enumerate(steps) if step.role == "user"), default=0) :]


def _messages(value: Any) -> list[dict[str, Any]]:
    items = objects(value)
    if any(
        role_of(each) == "assistant" and each.keys() & {"content", "parts", "tool_calls"} for each in items
    ):
        return items
    if any(map(_is_block, items)) and isinstance(value, list):
        is_responses_api = any(each.get("type") in ("function_call", "reasoning") for each in items)
        has_words = any(each.get("type") == "text" for each in items)
        return items if is_responses_api and not has_words else [{"role": "assistant", "content": items}]
    if isinstance(value, dict) and value.get("type") in ("text", "output_text") and "text" in value:
        return _messages([value])
    inner = (value.get(name) for name in ENVELOPES) if isinstance(value, dict) else ()
    for each in inner:
        first = each[0] if isinstance(each, list) and each else None
        if found := _messages(each) or _messages(first):
            return found
    return []


def _is_block(item: dict[str, Any]) -> bool:
    """Gemini and Bedrock give a block no type."""
    keys = item.keys() - {"thought", "thoughtSignature"}
    return item.get("type") in BLOCKS or (len(keys) == 1 and keys <= KEYED_BLOCKS)
