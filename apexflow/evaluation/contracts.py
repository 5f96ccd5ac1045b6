"""A domain's contract: the one that the owner gave, or one inferred from the training answers."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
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

MOST_CHOICES = 200
MOST_UNSEEN = 0.1
FEWEST_FOR_CHOICES = 20
LONGEST_LABEL = 60
MOST_CHECKED = 100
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
    for task in train:
        if task.answer and all(map(contract.breach, task.answers)):
            raise InputError(
                f"Task {task.id!r} expects {task.answer[:60]!r}, which breaks the contract of domain "
                f"{name!r}. {contract.breach(task.answer)} Correct the task or the contract."
            )


def infer_contract(train: Sequence[Task]) -> Contract | None:
    answers = [answer.strip() for task in train for answer in task.answers if answer]
    if not answers:
        return None
    if all(answer.startswith("{") for answer in answers):
        return _schema_contract(answers)
    if choices := _choices(answers):
        return Contract(choices=choices)
    return Contract(pattern=DECIMAL) if all(re.fullmatch(DECIMAL, answer) for answer in answers) else None


def infer_tool_contract(train: Sequence[Task]) -> Contract | None:
    """For tasks that offer their tools, and whose answer is nearly always one call that fits them."""
    contract, sample = Contract(tool_call=True), train[:MOST_CHECKED]
    fitted = ((contract.for_input(task.input), task.answer or "") for task in sample)
    misfits = sum(own is None or own.breach(answer) is not None for own, answer in fitted)
    return contract if sample and misfits <= MOST_UNSEEN * len(sample) else None


def _choices(values: Sequence[str]) -> tuple[str, ...]:
    """Good-Turing: the share of values seen once estimates the chance that the next one is new."""
    counts = Counter(values)
    closed = len(counts) <= MOST_CHOICES and list(counts.values()).count(1) <= MOST_UNSEEN * len(values)
    return tuple(sorted(counts)) if closed else ()


def _schema_contract(answers: Sequence[str]) -> Contract | None:
    builder = genson.SchemaBuilder(schema_uri=None)
    try:
        values = list(map(json.loads, answers))
    except ValueError:
        return None
    for value in values:
        builder.add_object(value)
    return Contract(json_schema=_with_choices(builder.to_schema(), values))


def _with_choices(schema: dict[str, Any], values: Sequence[Any]) -> dict[str, Any]:
    if schema.get("type") == "string" and _are_labels(values):
        return schema | {"enum": sorted(set(values))}
    if schema.get("type") == "array" and "items" in schema:
        return schema | {"items": _with_choices(schema["items"], list(chain.from_iterable(values)))}
    if schema.get("type") == "object" and "properties" in schema:
        fields = {
            name: _with_choices(field, [value[name] for value in values if name in value])
            for name, field in schema["properties"].items()
        }
        return schema | {"properties": fields}
    return schema


def _are_labels(values: Sequence[str]) -> bool:
    """The commonest is left out of the count, or a note that is mostly empty would pass.
    Labels go into a release as they are, so none may hold what an example would be cleaned of."""
    ((commonest, _),) = Counter(values).most_common(1)
    others = _choices([value for value in values if value != commonest])
    return (
        len(values) >= FEWEST_FOR_CHOICES
        and bool(others)
        and all(len(v) <= LONGEST_LABEL and redact(v) == v and is_clean(v) for v in (commonest, *others))
    )
