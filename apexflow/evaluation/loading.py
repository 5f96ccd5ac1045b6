"""Domains from the workspace's settings, or from Python values."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from apexflow.core.contract import Contract
from apexflow.core.errors import InputError
from apexflow.core.settings import Settings, read_text
from apexflow.core.settings.agent import DomainSettings
from apexflow.core.task import Task
from apexflow.core.values import digest
from apexflow.evaluation.agents.function import awaited, find_function, function_name
from apexflow.evaluation.contracts import check_answers, given_contract, infer_contract, infer_tool_contract
from apexflow.evaluation.domain import Domain, Split, check_sizes, split_tasks, too_few
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.judge import Judge
from apexflow.evaluation.scorers.scorer import SCORERS, Scorer
from apexflow.evaluation.task_file import distinct, read_task_file, to_task

ScoreFunction = Callable[[str, dict[str, Any]], float]


@dataclass(frozen=True)
class OwnScorer:
    function: ScoreFunction

    def __call__(self, task: Task, result: Result) -> Any:
        return awaited(self.function(result.output, task.model_dump(include={"id", "input", "expected"})))


def find_scorer(workspace: Path, given: str | ScoreFunction, rubric: str | None = None) -> Scorer:
    if given == "judge":
        return _judge(workspace, rubric)
    if isinstance(given, str) and ":" not in given:
        if given not in SCORERS:
            raise InputError(f'Unknown scorer {given!r}. Use {", ".join(SCORERS)}, judge or "module:name".')
        return SCORERS[given]
    function = find_function(workspace, given) if isinstance(given, str) else given
    try:
        code = inspect.getsource(function)
    except (OSError, TypeError):
        return Scorer(function_name(function), OwnScorer(function))
    return Scorer(f"{function_name(function)} {digest(code)}", OwnScorer(function), costly=True)


def _judge(workspace: Path, rubric: str | None) -> Scorer:
    if not rubric:
        raise InputError(
            "A judge needs a domain in apexflow.toml, with a `rubric`. Or give a function as scorer."
        )
    if not (text := read_text(workspace / rubric, "`rubric`, which names a file").strip()):
        raise InputError(f"{workspace / rubric} is empty. Write in it what a good answer must do.")
    return Scorer("judge", Judge(text), calls=1)


def read_splits(workspace: Path, name: str, settings: DomainSettings) -> list[list[Task]]:
    files = [read_task_file(workspace, workspace / file, name, settings) for file in settings.files]
    return split_tasks(files[0]) if len(files) == 1 else files


def read_domain(workspace: Path, name: str, settings: DomainSettings) -> Domain:
    splits, contract = read_splits(workspace, name, settings), given_contract(workspace, name, settings)
    domain = _domain(name, splits, find_scorer(workspace, settings.scorer, settings.rubric), contract)
    if not domain.exam:
        raise too_few(name, Split.EXAM, 0)
    audit = find_scorer(workspace, settings.audit, settings.rubric) if settings.audit else None
    if audit:
        audit.check(domain.train)
    if not settings.must_pass:
        return replace(domain, audit=audit)
    must_pass = read_task_file(workspace, workspace / settings.must_pass, name, settings)
    return replace(domain, audit=audit, must_pass=domain.scorer.prepare(must_pass))


def read_holdout(workspace: Path, settings: Settings) -> Holdout:
    """For work that needs no tasks: a domain whose file does not exist yet seals nothing."""
    return Holdout(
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
    train, validation, exam = map(scorer.prepare, splits)
    # One tool's arguments say nothing of another's, so no schema is drawn from calls.
    infer = infer_tool_contract if scorer.write else infer_contract
    domain = Domain(name, scorer, train, validation, exam, contract or infer(train))
    check_sizes(domain)
    if contract and scorer.name in ("exact", "json"):
        check_answers(name, contract, train)
    return domain
