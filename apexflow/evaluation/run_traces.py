"""A scored run of the agent as a trace."""

from typing import Any

from apexflow.core.attachments import labelled, labelled_turns
from apexflow.core.chat import NOTE, ChatMessage, lines_of, split
from apexflow.core.redaction import redact
from apexflow.core.render import input_turns
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import as_text, digest, normalise
from apexflow.evaluation.evaluator import Evaluation
from apexflow.files.conversation import Conversation, with_chat
from apexflow.files.transcript import steps_of


def as_trace(evaluation: Evaluation) -> Trace:
    task, result = evaluation.task, evaluation.result
    assert result
    added = result.added_to(steps_of(input_turns(task.input)))
    asked = steps_of(labelled_turns(task.input))
    expected, others = _answers(task, result.output, is_right=evaluation.score == 1)
    texts = {
        "actions": result.actions,
        "lesson": "\n".join(filter(None, (result.lesson, result.feedback, others))),
        "output": result.output,
        "expected": expected,
    }
    redacted: dict[str, Any] = {name: redact(text) for name, text in texts.items() if text}
    trace = Trace(
        id=f"self-{digest(evaluation.profile, task.hash, result)[:12]}",
        task=redact(task.shown),
        input_hash=task.trace_hash,
        files=tuple(map(redact, result.files)),
        source="self",
        outcome=evaluation.score,
        task_id=task.id,
        domain=task.domain,
        group=task.group if task.from_trace else None,
        **redacted,
    )
    values = [
        ChatMessage(NOTE, f"{{{{{name}}}}} is: {labelled(as_text(each))}")
        for name, each in task.variables.items()
    ]
    if not (added or asked[1:] or values):
        return trace
    asked = [*values, *asked]
    start = next((at + 1 for at, step in enumerate(asked) if step.role == "user"), 0)
    chat = with_chat(trace, Conversation(asked[:start], [*asked[start:], *added]))
    if trace.actions or not any(step.role in ("tool", "user") for step in added):
        return chat
    # Failures are grouped, and examples chosen, by a trace's steps.
    steps = split(chat.messages)
    return chat.model_copy(update={"actions": lines_of(steps[start:]), "steps_at": (start, len(steps))})


def _answers(task: Task, output: str, *, is_right: bool) -> tuple[str | None, str | None]:
    """One right answer, which is the run's own if it gave one, and for a failed run a line with the rest."""
    if is_right:
        given = [each for each in task.accepted if normalise(each) in normalise(output)]
        return max(given, key=len, default=task.answer), None
    others = as_text(list(task.accepted[1:]))
    return task.answer, f"These answers are just as right: {others}" if task.accepted[1:] else None
