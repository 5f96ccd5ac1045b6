"""A run as the writer reads it: whole, or as much as fits."""

from collections import Counter
from collections.abc import Sequence

from apexflow.core.chat import NOTE, ChatMessage, split
from apexflow.core.model import BYTES_PER_TOKEN
from apexflow.core.trace import Trace

RESULT_BYTES = (2000, 800, 300)
"""What the longest tool results are cut to, in turn, before any step is left out."""
LAST_STEPS = 4
SPEAKERS = {"user": "User", "assistant": "Agent"}
GAP = " [...] "


def shown_run(trace: Trace, tokens: int) -> str:
    """A run that cannot fit loses its longest tool results, and then its middle. It keeps some of its
    request, of its last steps and of the reason that it failed, however little room there is."""
    steps = [step for step in split(trace.conversation) if step.role != "system"]
    start = next((at + 1 for at, step in enumerate(steps) if step.role == "user"), 0)
    ends = {"Right answer": trace.expected != trace.output and trace.expected, "Feedback": trace.lesson}
    reasons = [f"{label}: {text}" for label, text in ends.items() if text]
    room = tokens * BYTES_PER_TOKEN
    for longest in (room, *RESULT_BYTES):
        lines = [_line(step, longest) for step in steps]
        if _size([*lines, *reasons]) <= room:
            return "\n".join([*lines, *reasons])
    request, later = lines[max(start - 1, 0) : start], lines[start:]
    last = later[-LAST_STEPS:]
    # A quarter each for the request and the reasons, if they need it, and the rest for the steps.
    reasons = fitted(reasons, max(room // 4, min(room // 2, room - _size([*request, *last]))))
    request = fitted(request, max(room // 4, room - _size([*reasons, *last]) - 40))
    room -= _size([*request, *reasons]) + 40
    last, first = fitted(last, room), list[str]()
    middle, room = later[:-LAST_STEPS], room - _size(last)
    while middle and (room := room - _size([middle[-1 if len(last) < 3 * (len(first) + 2) else 0]])) >= 0:
        last.insert(0, middle.pop()) if len(last) < 3 * (len(first) + 2) else first.append(middle.pop(0))
    return "\n".join(
        [*request, *first, *([f"[{len(middle)} steps left out]"] if middle else []), *last, *reasons]
    )


def logged_prompt(runs: Sequence[Trace]) -> str:
    """The lines of the logged system prompt that most tasks share. The rest were one customer's."""
    prompts = {
        run.task_id or run.input_hash: each.text.splitlines()
        for run in runs
        for each in run.messages[:1]
        if each.role == "system" and run.source != "self"
    }
    spread = Counter(line for lines in prompts.values() for line in set(lines))
    shared = ([line for line in lines if 2 * spread[line] > len(prompts)] for lines in prompts.values())
    return max(map("\n".join, shared), key=len, default="")


def ends_of(text: str, size: int) -> str:
    """The text in at most `size` bytes, without its middle."""
    data = text.encode(errors="replace")
    if len(data) <= size:
        return text
    kept = max(size - len(GAP), 0)
    start, end = data[: kept - kept // 3], data[len(data) - kept // 3 :]
    return start.decode(errors="ignore") + GAP * (size >= len(GAP)) + end.decode(errors="ignore")


def _line(step: ChatMessage, longest_result: int) -> str:
    if step.calls:
        return f"Agent calls {step.tool}({step.calls[0].written})"
    if step.role == "tool":
        return f"Result of {step.name or 'the call'}: {ends_of(step.text, longest_result)}"
    return step.text if step.role == NOTE else f"{SPEAKERS.get(step.role, step.role)}: {step.text}"


def fitted(lines: Sequence[str], room: int) -> list[str]:
    """Each has an equal share. What a short line does not need goes to the longer ones."""
    kept: dict[int, str] = {}
    for at in sorted(range(len(lines)), key=lambda at: len(lines[at])):
        kept[at] = ends_of(lines[at], room // (len(lines) - len(kept)) - 1)
        room -= _size([kept[at]])
    return [kept[at] for at in range(len(lines))]


def _size(lines: Sequence[str]) -> int:
    return sum(len(line.encode(errors="replace")) + 1 for line in lines)
