"""A scored run of the agent as a trace."""

from typing import Any

from apexflow.core.chat import NOTE, ChatMessage
from apexflow.core.redaction import redact
from apexflow.core.render import input_turns
from apexflow.core.trace import Trace
from apexflow.core.values import as_text, digest, input_hash
from apexflow.evaluation.evaluator import Evaluation
from apexflow.files.conversation import Conversation, with_chat
from apexflow.files.transcript import steps_of


def as_trace(evaluation: Evaluation) -> Trace:
    task, result = evaluation.task, evaluation.result
    assert result
    texts = {
        "actions": result.actions,
        "lesson": "\n".join(filter(None, (result.lesson, result.feedback))),
        "output": result.output,
        "expected": task.answer,
    }
    redacted: dict[str, Any] = {name: redact(text) for name, text in texts.items() if text}
    trace = Trace(
        id=f"self-{digest(evaluation.profile, task.hash, result)[:12]}",
        task=redact(task.text),
        input_hash=input_hash(task.text),
        files=tuple(map(redact, result.files)),
        source="self",
        outcome=evaluation.score,
        task_id=task.id,
        domain=task.domain,
        **redacted,
    )
    asked, told = steps_of(input_turns(task.input)), steps_of(result.messages)
    values = [
        ChatMessage(NOTE, f"{{{{{name}}}}} is: {as_text(each)}") for name, each in task.variables.items()
    ]
    if not (told or asked[1:] or values):
        return trace
    # An agent may return all of its chat, with the prompt and examples that it got, or only what it added.
    opening = next((each for each in asked if each.role == "user"), None)
    start = max((at for at, each in enumerate(told) if each == opening), default=None)
    return with_chat(
        trace,
        Conversation([*values, *asked], told)
        if start is None
        else Conversation([*values, told[start]], told[start + 1 :]),
    )
