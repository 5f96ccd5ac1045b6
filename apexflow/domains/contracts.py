"""A domain's contract: the one that the owner gave, or one inferred from the training answers."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import genson
import jsonschema

from apexflow.domains.task import Task
from apexflow.errors import InputError
from apexflow.profiles.contract import Contract
from apexflow.settings import read_text
from apexflow.settings.agent import DomainSettings

MOST_CHOICES = 200
MOST_UNSEEN = 0.1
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
        if task.answer and (breach := contract.breach(task.answer)):
            raise InputError(
                f"Task {task.id!r} expects {task.answer[:60]!r}, which breaks the contract of domain "
                f"{name!r}. {breach} Correct the task or the contract."
            )


def infer_contract(train: Sequence[Task]) -> Contract | None:
    answers = [task.answer.strip() for task in train if task.answer]
    if not answers:
        return None
    if all(answer.startswith("{") for answer in answers):
        return _schema_contract(answers)
    counts = Counter(answers)
    # Good-Turing: the share of answers seen once estimates the chance that the next one is new.
    if len(counts) <= MOST_CHOICES and list(counts.values()).count(1) <= MOST_UNSEEN * len(answers):
        return Contract(choices=tuple(sorted(counts)))
    return Contract(pattern=DECIMAL) if all(re.fullmatch(DECIMAL, answer) for answer in answers) else None


def _schema_contract(answers: Sequence[str]) -> Contract | None:
    builder = genson.SchemaBuilder(schema_uri=None)
    try:
        for answer in answers:
            builder.add_object(json.loads(answer))
    except ValueError:
        return None
    return Contract(json_schema=builder.to_schema())
