"""A trace cut down to what matters, for a writer that can read only a little of it."""

import re
from collections.abc import Mapping

from apexflow.core.chat import ChatMessage
from apexflow.core.trace import Trace
from apexflow.core.values import clip
from apexflow.store.inference import PARTIES, is_correction, is_error

BYTES_PER_TOKEN = 3
"""The ratio by which `models.model.count_tokens` estimates."""
STEP_BYTES = 130
SHARES = {"Task": 2, "Steps": 5, "Answer": 1, "Right answer": 1, "Feedback": 4}

REFUSAL = re.compile(r"\b(cannot|can't|unable to|not (allowed|permitted|eligible|possible))\b", re.I)
READING = re.compile(
    r"(^|[_.-])(get|list|search|find|read|fetch|look|query|view|show|check|calculate|think|grep|glob)", re.I
)


def excerpt(trace: Trace, tokens: int, beside: Trace | None = None) -> str:
    """The trace in at most `tokens`. With another run `beside` it, the steps where they differ are kept."""
    fields = {
        "Task": trace.task,
        "Steps": trace.actions,
        "Answer": None if _is_said(trace) and not trace.expected else trace.output,
        "Right answer": trace.expected,
        "Feedback": trace.lesson,
    }
    texts = {label: text for label, text in fields.items() if text and text.strip()}
    room = _share(tokens * BYTES_PER_TOKEN - sum(len(label) + 3 for label in texts), texts)
    return "\n".join(
        f"{label}:\n{_key_steps(trace, room[label], beside)}"
        if label == "Steps"
        else f"{label}: {clip(text, room[label])}"
        for label, text in texts.items()
    )


def symptoms(trace: Trace) -> str:
    """What tells one kind of run from another: errors, corrections and the tools that changed things."""
    signs = [step.line[:STEP_BYTES] for step in trace.steps if is_error(step) or is_correction(step)]
    return " ".join(
        dict.fromkeys([*signs, *changing_tools(trace), trace.lesson or "", trace.expected or ""])
    ).strip()


def changing_tools(trace: Trace) -> list[str]:
    """The tools that it called, less those whose names say that they only read."""
    return [tool for tool in _called(trace) if not READING.search(tool)]


def tools_only_in(trace: Trace, other: Trace) -> list[str]:
    """The tools that one run called and the other did not, those that change things first."""
    others = _called(other)
    tools = (tool for tool in _called(trace) if tool not in others)
    return sorted(tools, key=lambda tool: bool(READING.search(tool)))


def _share(size: int, texts: Mapping[str, str]) -> dict[str, int]:
    """Bytes for each field, by its share. What a short field does not need goes to the longer ones."""
    room: dict[str, int] = {}
    for label in sorted(texts, key=lambda label: _size(texts[label]) / SHARES[label]):
        shares_left = sum(SHARES[other] for other in texts if other not in room)
        room[label] = min(_size(texts[label]), max(size, 0) * SHARES[label] // shares_left)
        size -= room[label]
    return room


def _key_steps(trace: Trace, size: int, beside: Trace | None) -> str:
    steps = trace.steps
    lines = [*map(_shown, steps)]
    if _size(whole := "\n".join(lines)) <= size:
        return whole
    weights = _weights(steps, beside.steps if beside else [])
    step_size = min(max(STEP_BYTES, size // min(len(steps), 8)), size)
    kept: dict[int, str] = {}
    # Among equals the later step wins, since a run is decided near its end.
    for index in sorted(range(len(steps)), key=lambda index: (-weights[index], -index)):
        refusal = _refusal(steps[index])
        step = clip(refusal or lines[index], min(2 * step_size if refusal else step_size, size))
        if step not in kept.values():
            kept[index] = step
            size -= _size(step) + 1
        if size < STEP_BYTES // 3:
            break
    return "\n".join(kept[index] for index in sorted(kept))


def _weights(steps: list[ChatMessage], other_run: list[ChatMessage]) -> list[float]:
    calls = [step for step in other_run if step.calls]
    other_steps, other_tools = {*map(_shown, calls)}, {step.tool for step in calls}
    weights: list[float] = []
    for at, step in enumerate(steps):
        if step.calls:
            tool, has_failed = step.tool, any(map(is_error, steps[at + 1 : at + 2]))
            changes_state = not READING.search(tool)
            differences = (_shown(step) not in other_steps) + (tool not in other_tools) if other_run else 0
            weights.append(1 + 2 * changes_state + (0.5 + changes_state) * differences + has_failed)
        elif is_error(step) or is_correction(step):
            weights.append(5)
        elif _refusal(step):
            weights.append(2.5)
        elif step.role in PARTIES:
            # Greetings and thanks are short; a request, a refusal or a reason is not.
            weights.append(1.2 * min(len(step.line) / (2 * STEP_BYTES), 1))
        else:
            weights.append(0)
    return weights


def _shown(step: ChatMessage) -> str:
    """Calls lose their JSON punctuation, which takes many tokens and tells nothing."""
    return re.sub(r'["{}]', "", step.line) if step.calls else step.line


def _refusal(step: ChatMessage) -> str | None:
    """The sentence in which the agent declines. It gives the reason, and seldom comes first."""
    sentences = re.split(r"(?<=[.!?]) ", " ".join(step.text.split())) if step.role == "assistant" else []
    return next((f"assistant: {sentence}" for sentence in sentences if REFUSAL.search(sentence)), None)


def _is_said(trace: Trace) -> bool:
    """Whether the output is only the last thing said in a chat, and so one step like any other."""
    start = ChatMessage("assistant", " ".join((trace.output or "").split())[:40]).line
    return any(step.line.startswith(start) for step in trace.steps if step.role == "assistant")


def _called(trace: Trace) -> list[str]:
    return [*dict.fromkeys(step.tool for step in trace.steps if step.calls)]


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
