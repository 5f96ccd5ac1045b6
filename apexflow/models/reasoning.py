"""Models that reason before they answer. The reasoning gets room of its own, and is no part of the reply."""

import time
from collections.abc import Callable

from apexflow.core.model import ChatRequest, Model, Reply, Usage, count_tokens

REASONING_TOKENS = 25_000
"""The most room that reasoning gets, where the context has that much."""

_reasoners: set[str] = set()
"""The digests of the models that were seen to reason. It only saves them a first, short try."""


def with_room_to_reason(model: Model, request: ChatRequest, send: Callable[[int], Reply]) -> Reply:
    """Calls `send` with the server's limit, which counts reasoning and answer together, and times it.

    The limit is `max_tokens`, so that a model that rambles is not waited for, until the model is seen to
    reason. A reply that was cut off for that reason is asked for again. The usage covers both tries.
    """
    began, max_tokens = time.perf_counter(), request.max_tokens
    roomy = max(max_tokens, min(max_tokens + REASONING_TOKENS, model.context - request.tokens))
    limit = roomy if model.digest in _reasoners else max_tokens
    reply = send(limit)
    usage = reply.usage
    # Some servers hide the reasoning and its count. All that shows is a reply cut off before it began.
    if not reply.complete and limit < roomy and (usage.reasoning_tokens or not reply.text):
        reply = send(roomy)
        usage += reply.usage
    if usage.reasoning_tokens:
        _reasoners.add(model.digest)
    timed = usage.model_copy(update={"seconds": time.perf_counter() - began})
    return reply.model_copy(update={"usage": timed})


def without_reasoning(
    text: str, *, finished: bool, reasoned: str | bool | None = None, usage: Usage | None = None
) -> Reply:
    """`reasoned` is the reasoning that the server gave apart from the text, or just whether there was any.

    Where the server does not count the reasoning's tokens, they are its share of the output by length.
    """
    usage = usage or Usage()
    reasoning = reasoned if isinstance(reasoned, str) else (" " if reasoned else "")
    # Some chat templates open the tag themselves, so the reply holds only its end, on a line of its own.
    if text.lstrip().startswith("<think>") or "\n</think>" in text:
        inline, _, text = text.partition("</think>")
        reasoning = reasoning + inline.replace("<think>", "").strip()
        text = text.lstrip()
        reasoned = True
    if reasoning and not usage.reasoning_tokens:
        share = len(reasoning) / (len(reasoning) + len(text))
        tokens = (
            max(round(usage.output_tokens * share), 1) if usage.output_tokens else count_tokens(reasoning)
        )
        usage = usage.model_copy(update={"reasoning_tokens": tokens})
    return Reply(text=text, complete=finished and (bool(text.strip()) or not reasoned), usage=usage)
