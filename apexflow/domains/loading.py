"""Domains from the workspace's settings, or from Python values."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from apexflow.agents.function import find_function, function_name
from apexflow.agents.result import Result
from apexflow.domains.contracts import given_contract, infer_contract
from apexflow.domains.domain import Domain, Split, check_sizes, split_tasks, too_few
from apexflow.domains.scorers import SCORERS, Scorer
from apexflow.domains.seal import Seal
from apexflow.domains.task import Task, distinct, read_tasks, to_task
from apexflow.errors import InputError
from apexflow.profiles.contract import Contract
from apexflow.settings import Settings
from apexflow.settings.agent import DomainSettings
from apexflow.values import digest

ScoreFunction = Callable[[str, dict[str, Any]], float]


def find_scorer(workspace: Path, given: str | ScoreFunction) -> Scorer:
    if isinstance(given, str) and ":" not in given:
        if given not in SCORERS:
            raise InputError(f'Unknown scorer {given!r}. Use {", ".join(SCORERS)} or "module:name".')
        return SCORERS[given]
    function = find_function(workspace, given) if isinstance(given, str) else given

    def score(task: Task, result: Result) -> float | None:
        return function(result.output, task.model_dump(include={"id", "input", "expected"}))

    try:
        code = inspect.getsource(function)
    except (OSError, TypeError):
        return Scorer(function_name(function), score)
    return Scorer(f"{function_name(function)} {digest(code)}", score, costly=True)


def read_splits(workspace: Path, name: str, settings: DomainSettings) -> list[list[Task]]:
    files = [read_tasks(workspace / file, name) for file in settings.files]
    return split_tasks(files[0]) if len(files) == 1 else files


def read_domain(workspace: Path, name: str, settings: DomainSettings) -> Domain:
    splits, contract = read_splits(workspace, name, settings), given_contract(workspace, name, settings)
    domain = _domain(name, splits, find_scorer(workspace, settings.scorer), contract)
    if not domain.exam:
        raise too_few(name, Split.EXAM, 0)
    audit = find_scorer(workspace, settings.audit) if settings.audit else None
    must_pass = read_tasks(workspace / settings.must_pass, name) if settings.must_pass else []
    domain.scorer.check(must_pass)
    if audit:
        audit.check(domain.train)
    return replace(domain, audit=audit, must_pass=must_pass)


def read_seal(workspace: Path, settings: Settings) -> Seal:
    """For work that needs no tasks: a domain whose file does not exist yet seals nothing."""
    return Seal(
        [
            read_splits(workspace, name, domain)
            for name, domain in settings.domain_settings.items()
            if any((workspace / file).exists() for file in domain.files)
        ]
    )


def given_domain(name: str, splits: Sequence[Sequence[Mapping[str, Any]]], scorer: Scorer) -> Domain:
    """From a pair of lists of tasks, or a triple with the exam last."""
    if len(splits) not in (2, 3):
        raise InputError(f"Domain {name!r} must be (train, validation) or (train, validation, exam).")
    tasks = [
        distinct(
            to_task(fields, f"Domain {name!r}, {split} task {n}", name) for n, fields in enumerate(rows, 1)
        )
        for split, rows in zip(Split, (*splits, ()), strict=False)
    ]
    return _domain(name, tasks, scorer, None)


def _domain(name: str, splits: Sequence[Sequence[Task]], scorer: Scorer, contract: Contract | None) -> Domain:
    train, validation, exam = splits
    scorer.check([*train, *validation, *exam])
    domain = Domain(name, scorer, train, validation, exam, contract or infer_contract(train))
    check_sizes(domain)
    return domain
