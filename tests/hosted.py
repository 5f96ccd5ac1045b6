"""Stand-ins for hosted services, each with a model that reasons for 2,000 tokens before it answers.

    with FakeService(OpenAI(lambda request: "text")) as service: ...

They refuse and answer as each service's documentation, or its users' reports, say. None was compared with
the service itself. `write` returns a text, or an `Instead`.
"""

import json
from enum import Enum

from tests.fake_service import Response, completion

REASONING = 2000
BOUNDS = {"minLength", "maxLength", "minimum", "maximum", "minItems", "maxItems"}


class Instead(Enum):
    ERROR = "error"
    REFUSAL = "refusal"
    EMPTY = "empty"


def error(message, status=400, **more):
    body = {"error": {"message": message, "type": "invalid_request_error", **more}}
    return Response(status, json.dumps(body), {"Retry-After": "0.001"})


def parts_of(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    inner += [*schema.get("anyOf", ()), *schema.get("prefixItems", ()), *filter(None, [schema.get("items")])]
    for part in inner:
        yield from parts_of(part)


def strict_flaw(schema, banned):
    if schema.get("type") != "object":
        return "the root must be an object"
    for part in parts_of(schema):
        if found := banned & part.keys():
            return f"{min(found)!r} is not permitted"
        if part.get("type") == "array" and "items" not in part:
            return "array schema missing items"
        if part.get("type") == "object" and part.get("additionalProperties") is not False:
            return "'additionalProperties' is required to be supplied and to be false"
        if set(part.get("required", ())) != set(part.get("properties", ())):
            return "'required' must include every key in properties"
    return None


def held(request):
    return request.get("response_format", {}).get("json_schema", {})


class Service:
    banned = frozenset({"oneOf", "not", "uniqueItems"})

    def __init__(self, write):
        self.write, self.answered = write, []

    def __call__(self, request):
        if refusal := self.refuse(request):
            return refusal
        limit = request.get("max_completion_tokens") or request.get("max_tokens") or 10**5
        if limit <= REASONING:
            return self.out_of_tokens(limit)
        match text := self.write(request):
            case Instead.ERROR:
                return self.failure()
            case Instead.REFUSAL:
                return self.declined()
            case Instead.EMPTY:
                return completion(None) | self.usage(REASONING, 0)
        self.answered.append(request)
        if text.startswith("{") and not self.enforces(request):
            asked = "JSON schema" in json.dumps(request["messages"])
            text = f"Here it is:\n```json\n{text}\n```" if asked else "Here is what I would do."
        return completion(text) | self.usage(REASONING, 10)

    def refuse(self, request):
        if held(request).get("strict") and (flaw := strict_flaw(held(request)["schema"], self.banned)):
            return error(f"Invalid schema for response_format 'reply': {flaw}.", param="response_format")
        return None

    def enforces(self, request):
        return held(request).get("strict")

    def usage(self, reasoning, answer):
        counts = {"prompt_tokens": 100, "completion_tokens": reasoning + answer}
        details = {"completion_tokens_details": {"reasoning_tokens": reasoning}}
        return {"usage": counts | details | {"total_tokens": 100 + reasoning + answer}}

    def out_of_tokens(self, limit):
        return completion("", "length") | self.usage(limit, 0)

    def failure(self):
        return error("The server is overloaded.", 503)

    def declined(self):
        return completion(None, refusal="I cannot help with that.") | self.usage(REASONING, 10)


class OpenAI(Service):
    def refuse(self, request):
        if "max_tokens" in request:
            return error(
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead.",
                param="max_tokens",
            )
        if request.get("temperature", 1) != 1:
            return error("Unsupported value: 'temperature' takes only the default (1).", param="temperature")
        return super().refuse(request)

    def out_of_tokens(self, limit):
        if limit < 100:
            return error("Could not finish the message because max_tokens or model output limit was reached.")
        return super().out_of_tokens(limit)


class Azure(OpenAI):
    banned = Service.banned | BOUNDS | {"pattern", "format"}

    def declined(self):
        return error("The prompt triggered the content management policy.", code="content_filter")


class Anthropic(Service):
    """As its page on compatibility has it: `response_format` is ignored, and reasoning is not itemised."""

    def refuse(self, request):
        return error("`temperature` is deprecated for this model.") if "temperature" in request else None

    def enforces(self, request):
        return False

    def usage(self, reasoning, answer):
        counts = super().usage(reasoning, answer)
        counts["usage"]["completion_tokens_details"] = None
        return counts

    def failure(self):
        return error("Overloaded", 529)

    def declined(self):
        return completion("", "content_filter") | self.usage(0, 0)


class AnthropicStrict(Anthropic):
    """As its users find it: a schema must be strict, and keep to the rules of its structured outputs."""

    banned = Service.banned | BOUNDS | {"prefixItems"}
    enforces = Service.enforces

    def refuse(self, request):
        if held(request) and not held(request).get("strict"):
            return error("response_format.json_schema.strict: Field required")
        return super().refuse(request) or Service.refuse(self, request)


class Gemini(Service):
    def refuse(self, request):
        if "seed" not in request:
            return None
        message = 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'
        return Response(400, json.dumps([{"error": {"code": 400, "message": message}}]))

    def usage(self, reasoning, answer):
        total = 100 + reasoning + answer
        return {"usage": {"prompt_tokens": 100, "completion_tokens": answer, "total_tokens": total}}

    def out_of_tokens(self, limit):
        choice = {"index": 0, "finish_reason": "length", "message": {"role": "assistant"}}
        return {"choices": [choice]} | self.usage(limit, 0)

    def declined(self):
        return {"choices": [{"index": 0, "finish_reason": "content_filter"}]} | self.usage(0, 0)


class OpenRouter(Service):
    """Its errors come with status 200, in two forms by turns."""

    failures = 0

    def failure(self):
        self.failures += 1
        if self.failures % 2:
            return completion("Half an ans", "error") | self.usage(REASONING, 3)
        return {"error": {"code": 502, "message": "The provider is overloaded."}}

    def declined(self):
        return error("Your input was flagged.", 403, metadata={"reasons": ["x"], "flagged_input": "..."})


SERVICES = [OpenAI, Azure, Anthropic, AnthropicStrict, Gemini, OpenRouter]
