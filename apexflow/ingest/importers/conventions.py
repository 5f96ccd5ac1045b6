"""What a span's attributes mean, in the GenAI and OpenInference conventions and their common forerunners."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from apexflow.core.values import as_text
from apexflow.files.json_values import unpack
from apexflow.files.transcript import Fields, first_of, mapping, objects
from apexflow.ingest.importers.importer import Rating
from apexflow.ingest.importers.spans import Kind
from apexflow.ingest.payloads import chat_in
from apexflow.ingest.usage import read_usage, usage_of

KIND_FIELDS = (
    *("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type"),
    *("langfuse.observation.type", "mlflow.spanType", "ai.operationId"),
)
MODEL = re.compile(
    r"(call_)?llm|chat(_model)?|(text_)?completion|generate_content|generation|.*\.do(generate|stream)"
)
TOOL = re.compile(r"(execute_)?tool|ai\.toolcall|retriever|retrieval")
SUPPORT = re.compile(r"(ai\.)?embed.*|rerank(er)?|guardrail")

TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
CALL_IDS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
CONVERSATIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages")
TOOL_INPUTS = (
    *(
        "gen_ai.tool.call.arguments",
        "gen_ai.tool.args",
        "gcp.vertex.agent.tool_call_args",
        "ai.toolCall.input",
    ),
)
TOOL_OUTPUTS = (
    *(
        "gen_ai.tool.call.result",
        "gcp.vertex.agent.tool_response",
        "ai.toolCall.result",
        "ai.toolCall.output",
    ),
)
INPUTS = (
    *("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "gcp.vertex.agent.llm_request"),
    *("ai.prompt.messages", "ai.prompt", "input.value", "traceloop.entity.input", "mlflow.spanInputs"),
    *("langfuse.observation.input", "langfuse.trace.input", "tool_arguments", "ai.toolCall.args"),
)
OUTPUTS = (
    *("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion", "gcp.vertex.agent.llm_response"),
    *("ai.response.text", "output.value", "traceloop.entity.output", "mlflow.spanOutputs", "final_result"),
    *("langfuse.observation.output", "langfuse.trace.output", "tool_response"),
)
USAGE = {
    "model": (
        *("gen_ai.response.model", "ai.response.model", "llm.model_name", "gen_ai.request.model"),
        *("ai.model.id", "mlflow.llm.model", "langfuse.observation.model.name"),
    ),
    "input_tokens": (
        *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens"),
    ),
    "output_tokens": (
        *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens"),
    ),
    "cost": ("gen_ai.usage.cost", "gen_ai.usage.total_cost", "llm.cost.total", "operation.cost"),
}
COSTS = ("gen_ai.usage.input_cost", "gen_ai.usage.output_cost", "llm.cost.prompt", "llm.cost.completion")
WHOLE = (
    *("input.value", "output.value", "tool.parameters", *TOOL_INPUTS, *TOOL_OUTPUTS),
    *("ai.response.object", "mlflow.span", "mlflow.chat.tokenUsage", "mlflow.llm.cost"),
)
WRAPPERS = re.compile(r"(?<=\d\.)(message|message_content|tool_call)\.")
TOOL_SCHEMA = re.compile(r"llm\.tools\.\d+\.tool\.json_schema")
MESSAGE_EVENT = re.compile(r"gen_ai\.(user|assistant|tool|system)\.message")

Event = tuple[str, Fields]


def flattened(value: Any, key: str = "") -> Fields:
    """Attributes under dotted names, as OpenTelemetry has them. Phoenix exports them nested."""
    items: list[tuple[Any, Any]]
    if isinstance(value, dict) and not key.startswith(WHOLE):
        items = [*value.items()]
    elif isinstance(value, list) and key.startswith("llm."):
        items = [*enumerate(value)]
    else:
        return {key.removesuffix("."): value}
    return {name: leaf for step, item in items for name, leaf in flattened(item, f"{key}{step}.").items()}


def kind_of(attributes: Fields) -> Kind:
    named = str(first_of(attributes, *KIND_FIELDS) or "").strip('"').lower()
    if TOOL.fullmatch(named) or (not named and "gen_ai.tool.name" in attributes):
        return "tool"
    if named == "evaluator":
        return "evaluator"
    if SUPPORT.fullmatch(named):
        return "support"
    signs = (
        "gen_ai.request.model",
        "gcp.vertex.agent.llm_request",
        "gen_ai.prompt.0.content",
        "llm.model_name",
    )
    is_model = not named and first_of(attributes, *signs, "gen_ai.input.messages", "gen_ai.system")
    return "model" if MODEL.fullmatch(named) or is_model else "other"


def tool_name(attributes: Fields, span_name: str) -> str:
    bare = re.sub(r"^execute_tool |^tool\.|\.tool$|\.(start|success|finish|error)-\d+$", "", span_name)
    return str(first_of(attributes, *TOOL_NAMES) or bare)


def exchange(attributes: Fields, events: Sequence[Event], kind: Kind) -> tuple[Any, Any]:
    """The span's input and output. `attributes` are as `with_events` gives them."""
    attributes = attributes | {name: None for name in MESSAGES if _is_cut_short(attributes.get(name))}
    given = _first(attributes, (*TOOL_INPUTS, *INPUTS) if kind == "tool" else INPUTS)
    # On a chain, OpenInference lists only the first of the messages.
    if kind == "other" and "llm.input_messages.0.message.role" in attributes:
        given = chat_in(attributes.get("input.value")) or given
    if kind == "tool" and "properties" not in mapping(attributes.get("tool.parameters")):
        given = given or attributes.get("tool.parameters")
    attributes = attributes | {"ai.response.text": _vercel_reply(attributes)}
    returned = _first(attributes, (*TOOL_OUTPUTS, *OUTPUTS) if kind == "tool" else OUTPUTS)
    asked = [_said(fields, match[1]) for name, fields in events if (match := MESSAGE_EVENT.fullmatch(name))]
    chosen = [_said(fields, "assistant") for name, fields in events if name == "gen_ai.choice"]
    told, answered = (said[0].get("content") if said and kind == "tool" else said for said in (asked, chosen))
    return given or told or None, returned or attributes.get("gen_ai.output") or answered or None


def with_events(attributes: Fields, events: Sequence[Event]) -> Fields:
    for _, fields in events:
        attributes = fields | attributes
    return attributes


def lost_its_reply(attributes: Fields) -> bool:
    return _is_cut_short(attributes.get("gen_ai.output.messages"))


def _is_cut_short(messages: Any) -> bool:
    return (
        isinstance(messages, str)
        and bool(re.match(r'\[\s*\{\s*"', messages))
        and unpack(messages) == messages
    )


def _vercel_reply(attributes: Fields) -> Any:
    """Its words, its object and its calls each have an attribute, which was `ai.result` before version 4."""
    text, made, calls = (
        first_of(attributes, f"ai.response.{name}", f"ai.result.{name}")
        for name in ("text", "object", "toolCalls")
    )
    if made is None and not objects(unpack(calls)):
        return text
    return [{"role": "assistant", "content": text if made is None else as_text(made), "tool_calls": calls}]


def usage(attributes: Fields) -> Fields:
    counts = first_of(attributes, "mlflow.chat.tokenUsage", "langfuse.observation.usage_details")
    costs = mapping(first_of(attributes, "mlflow.llm.cost", "langfuse.observation.cost_details"))
    found = {column: first_of(attributes, *names) for column, names in USAGE.items()}
    summands = [cost for name in COSTS if (cost := read_usage("cost", attributes.get(name))) is not None]
    total = first_of(costs, "total_cost", "total") or (sum(summands) if summands else None)
    return usage_of(found | {"usage": counts, "total_cost": total})


def setup(attributes: Fields) -> Fields:
    """The system prompt and the tools, where they have attributes of their own."""
    schemas = [value for key, value in attributes.items() if TOOL_SCHEMA.fullmatch(key)]
    tools = _first(attributes, ("gen_ai.tool.definitions", "ai.prompt.tools", "llm.request.functions"))
    return {
        "system": first_of(attributes, "gen_ai.system_instructions", "system_prompt"),
        "tools": tools or schemas,
    }


def ratings(attributes: Fields, events: Sequence[Event]) -> Iterator[Rating]:
    for fields in (attributes, *(fields for _, fields in events)):
        if name := fields.get("gen_ai.evaluation.name"):
            value = first_of(fields, "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
            yield Rating(str(name), value, fields.get("gen_ai.evaluation.explanation"))
    for key, value in attributes.items():
        if match := re.fullmatch(r"((?:eval|annotation)\.(.+))\.(score|label)", key):
            if match[3] == "label" and f"{match[1]}.score" in attributes:
                continue
            yield Rating(match[2], value, attributes.get(f"{match[1]}.explanation"))


def _said(fields: Fields, role: str) -> Fields:
    """The message in an event, whose content may be JSON text."""
    body = mapping(fields.get("gen_ai.event.content")) or fields
    message = mapping(body.get("message")) or body | {"content": first_of(body, "content", "message")}
    parts = unpack(message.get("content"))
    return {"role": role} | message | ({"content": parts} if isinstance(parts, list) else {})


def _first(attributes: Fields, keys: Sequence[str]) -> Any:
    found = (attributes.get(key) or _listed(attributes, key) for key in keys)
    return next((value for value in found if value and value != "{}"), None)


def _listed(attributes: Fields, prefix: str) -> list[Fields]:
    """The messages in attributes such as "llm.input_messages.0.message.role"."""
    tree: Fields = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}.") and key[len(prefix) + 1 :][:1].isdecimal():
            *path, leaf = WRAPPERS.sub("", key[len(prefix) + 1 :]).replace("contents.", "parts.").split(".")
            branch = tree
            for step in path:
                branch = branch.setdefault(step, {})
            branch[leaf] = value
    role = "user" if prefix in INPUTS else "assistant"
    return [{"role": role} | message for message in _with_lists(tree)]


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(map(str.isdecimal, tree)):
        return [_with_lists(tree[number]) for number in sorted(tree, key=int)]
    return {name: _with_lists(value) for name, value in tree.items()}
