"""Whether an answer repeats a variable's value, such as one customer's name."""

import re
from collections.abc import Iterable

from apexflow.core.evidence import Evidence
from apexflow.core.task import Task
from apexflow.core.texts import PLACEHOLDER
from apexflow.core.trace import Trace
from apexflow.core.values import as_text, normalise
from apexflow.evaluation.logged_variables import prompt_variables, tool_variables
from apexflow.evaluation.recorded import system_prompt_of


def tells_a_value(task: Task) -> bool:
    return _tells(map(as_text, task.variables.values()), "\n".join(task.answers), task.text)


def may_tell_a_value(trace: Trace, evidence: Evidence) -> bool:
    """Of a logged run. A word of a value is enough, since a reply may use only a first name. Where the values
    cannot be read from the log, only a label is safe."""
    own, setup = evidence.parent.own, evidence.parent.setup
    contract = evidence.contracts.get(evidence.domain)
    if not own.variables or trace.source == "self" or (contract and contract.choices):
        return False
    values = tool_variables(trace, [*own.tools, *setup.texts.tools])
    values |= prompt_variables(system_prompt_of(trace), own.prompt, [setup]) or {}
    if values.keys() != set(own.variables) and (own.needs_values(3) or trace.source == "production"):
        return True
    words = (word for value in values.values() for word in re.findall(r"\w+", PLACEHOLDER.sub("", value)))
    return _tells(words, trace.expected or trace.output or "", trace.task)


def _tells(values: Iterable[str], answer: str, asked: str) -> bool:
    answer, asked = normalise(answer), normalise(asked)
    said = {value for value in map(normalise, values) if value and value in answer}
    patterns = (re.compile(rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])") for value in said)
    return any(each.search(answer) and not each.search(asked) for each in patterns)
