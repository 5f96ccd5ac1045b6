"""A domain's contract: the one that the owner gave, or one inferred from the training answers."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import genson
import jsonschema

from apexflow.core.contract import Contract
from apexflow.core.errors import InputError
from apexflow.core.redaction import redact
from apexflow.core.scan import is_clean
from apexflow.core.settings import read_text
from apexflow.core.settings.agent import DomainSettings
from apexflow.core.task import Task
from apexflow.core.values import clip, count

MOST_CHOICES = 200
MOST_UNSEEN = 0.1
FEWEST_FOR_CHOICES = 20
LONGEST_LABEL = 60
MOST_CHECKED = 100
ANY_PLAIN = ["string", "number", "boolean", "null"]
DECIMAL = r"-?[0-9]+(\.[0-9]+)?"


def given_contract(workspace: Path, name: str, settings: DomainSettings) -> Contract | None:
    schema = settings.json_schema
    try:
        parsed = json.loads(read_text(workspace / schema, "`schema`")) if isinstance(schema, str) else schema
        jsonschema.Draft202012Validator.check_schema(parsed or {})
        re.compile(settings.pattern or "")
    except (json.JSONDecodeError, jsonschema.SchemaError, re.error) as error:
        problem = str(error).splitlines()[0]
        raise InputError(f"The contract of domain {name!r} is not valid: {problem}. Correct it.") from error
    if not (settings.choices or parsed or settings.pattern):
        return None
    return Contract(choices=settings.choices, json_schema=parsed, pattern=settings.pattern)


def check_answers(name: str, contract: Contract, train: Sequence[Task]) -> None:
    """An agent that is held to the contract could never give an answer that breaks it."""
    for task, answer in ruled_out(contract, train):
        raise InputError(
            f"Task {task.id!r} expects {answer[:60]!r}, which breaks the contract of domain "
            f"{name!r}. {contract.breach(answer)} Correct the task or the contract."
        )


def narrowness_notes(name: str, inferred: Contract, validation: Sequence[Task]) -> list[str]:
    """No validation answer may shape a contract, but the owner can be told of those that it rules out."""
    if inferred.tool_call or not (barred := list(ruled_out(inferred, validation))):
        return []
    task, answer = barred[0]
    return [
        f"The form that the training answers of {name} have rules out the answer to "
        f"{count(len(barred), 'validation task')}, such as {clip(task.id, 40)}. "
        f"{clip(inferred.breach(answer) or '', 200)} A release that holds replies to that form could never "
        "give such an answer. To allow it, give `choices`, `schema` or `pattern` under the domain."
    ]


def ruled_out(contract: Contract, tasks: Sequence[Task]) -> Iterator[tuple[Task, str]]:
    return ((task, task.answer) for task in tasks if task.answer and all(map(contract.breach, task.answers)))


def infer_contract(train: Sequence[Task]) -> Contract | None:
    answers = [answer.strip() for task in train for answer in task.answers if answer]
    if not answers:
        return None
    if all(answer.startswith("{") for answer in answers):
        return _schema_contract(answers)
    if choices := choices_among(answers):
        return Contract(choices=choices)
    return Contract(pattern=DECIMAL) if all(re.fullmatch(DECIMAL, answer) for answer in answers) else None


def infer_tool_contract(train: Sequence[Task]) -> Contract | None:
    """For tasks that offer their tools, and whose answer is nearly always one call that fits them."""
    contract, sample = Contract(tool_call=True), train[:MOST_CHECKED]
    fitted = ((contract.for_input(task.input), task.answer or "") for task in sample)
    misfits = sum(own is None or own.breach(answer) is not None for own, answer in fitted)
    return contract if sample and misfits <= MOST_UNSEEN * len(sample) else None


def choices_among(values: Sequence[str]) -> tuple[str, ...]:
    """Good-Turing: the share of values seen once estimates the chance that the next one is new."""
    counts = Counter(values)
    closed = len(counts) <= MOST_CHOICES and list(counts.values()).count(1) <= MOST_UNSEEN * len(values)
    return tuple(sorted(counts)) if closed else ()


def _schema_contract(answers: Sequence[str]) -> Contract | None:
    """The answers are only a sample, so a whole number may be followed by one with cents."""
    builder = genson.SchemaBuilder(schema_uri=None)
    try:
        values = [json.loads(answer, parse_int=float) for answer in answers]
    except ValueError:
        return None
    for value in values:
        builder.add_object(value)
    return Contract(json_schema=_adjusted(builder.to_schema(), values))


def _adjusted(schema: dict[str, Any], values: Sequence[Any]) -> dict[str, Any]:
    """A text that repeats is held to its labels, and a field that was never filled may be."""
    if schema.get("type") == "null":
        return {"type": ANY_PLAIN}
    if schema.get("type") == "string" and _are_labels(values):
        return schema | {"enum": sorted(set(values))}
    if "anyOf" in schema:
        options = schema["anyOf"]
        return {"anyOf": [each if each.keys() == {"type"} else _adjusted(each, values) for each in options]}
    if "items" in schema:
        items = [item for value in values if isinstance(value, list) for item in value]
        return schema | {"items": _adjusted(schema["items"], items)}
    if "properties" in schema:
        objects = [value for value in values if isinstance(value, dict)]
        fields = {
            name: _adjusted(field, [each[name] for each in objects if name in each])
            for name, field in schema["properties"].items()
        }
        return schema | {"properties": fields}
    return schema


def _are_labels(values: Sequence[str]) -> bool:
    """The commonest is left out of the count, or a note that is mostly empty would pass.
    Labels go into a release as they are, so none may hold what an example would be cleaned of."""
    ((commonest, _),) = Counter(values).most_common(1)
    others = choices_among([value for value in values if value != commonest])
    return (
        len(values) >= FEWEST_FOR_CHOICES
        and bool(others)
        and all(len(v) <= LONGEST_LABEL and redact(v) == v and is_clean(v) for v in (commonest, *others))
    )
