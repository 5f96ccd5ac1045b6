"""Domains from the workspace's settings, or from Python values."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from apexflow.core.contract import Contract
from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.core.redaction import marks_in
from apexflow.core.render import OTHER_CHAT, is_other_chat
from apexflow.core.settings import Settings, read_text
from apexflow.core.settings.agent import TIMEOUT, DomainSettings
from apexflow.core.task import Task
from apexflow.core.values import as_text, clip, digest
from apexflow.evaluation.agents.function import find_function, function_name
from apexflow.evaluation.contracts import (
    check_answers,
    given_contract,
    infer_contract,
    infer_tool_contract,
    narrowness_notes,
)
from apexflow.evaluation.domain import Domain, Split, check_sizes
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.outdated import without_outdated
from apexflow.evaluation.scorers.judge import Judge
from apexflow.evaluation.scorers.own import OwnScorer, ScoreFunction
from apexflow.evaluation.scorers.scorer import SCORERS, Scorer
from apexflow.evaluation.scorers.step import RUBRIC, StepJudge, right_step
from apexflow.evaluation.splits import Files, Splits, split_domains
from apexflow.evaluation.task_file import distinct, read_task_file, to_task
from apexflow.store.store import Store

Rows = Sequence[Mapping[str, Any]]
SEEMS_SEVERAL = re.compile(r"\A(?:[^|;\n]{1,40}(?:[|;\n][^|;\n]{1,40})+|\[[^,]*,.*\])\Z")


def find_scorer(
    workspace: Path, given: str | ScoreFunction, rubric: str | None = None, timeout: float = TIMEOUT
) -> Scorer:
    if given == "judge":
        return Scorer("judge", Judge(_rubric(workspace, rubric)), calls=1)
    if given == "step":
        judge = StepJudge(_rubric(workspace, rubric) if rubric else RUBRIC)
        return Scorer("step", judge, needs_expected=True, calls=1, write=right_step)
    if isinstance(given, str) and ":" not in given:
        if given not in SCORERS:
            raise InputError(
                f'Unknown scorer {given!r}. Use {", ".join(SCORERS)}, step, judge or "module:name".'
            )
        return SCORERS[given]
    function = find_function(workspace, given, timeout) if isinstance(given, str) else given
    name = given if isinstance(given, str) else function_name(function)
    try:
        code = digest(inspect.getsource(function), *_enclosed(function))
    except (OSError, TypeError):
        return Scorer(name, OwnScorer(function, timeout))
    return Scorer(f"{name} {code}", OwnScorer(function, timeout), costly=True)


def _enclosed(function: ScoreFunction) -> list[object]:
    """The plain values that a factory gave it, which tell it from others with the same code."""
    with suppress(TypeError, ValueError):  # It is no plain function, or lacks a value.
        values = inspect.getclosurevars(inspect.unwrap(function)).nonlocals.values()
        return [repr(each) for each in values if isinstance(each, str | int | float)]
    return []


def domain_scorer(workspace: Path, settings: Settings, name: str) -> Scorer:
    given = settings.domain_settings[name]
    return find_scorer(workspace, given.scorer, given.rubric, settings.agent.timeout)


def _rubric(workspace: Path, rubric: str | None) -> str:
    if not rubric:
        raise InputError(
            "A judge needs a domain in apexflow.toml, with a `rubric`. Or give a function as scorer."
        )
    if not (text := read_text(workspace / rubric, "`rubric`, which names a file").strip()):
        raise InputError(f"{workspace / rubric} is empty. Write in it what a good answer must do.")
    return text


def read_domains(store: Store, settings: Settings) -> list[Domain]:
    workspace, domains, timeout = store.workspace, [], settings.agent.timeout
    found = split_domains(_read_files(workspace, settings.domain_settings), store)
    for name, splits in without_outdated(store, settings, found).items():
        given = settings.domain_settings[name]
        scorer = domain_scorer(workspace, settings, name)
        domain = _domain(name, splits, scorer, given_contract(workspace, name, given), needs_exam=True)
        if audit := find_scorer(workspace, given.audit, given.rubric, timeout) if given.audit else None:
            audit.check(domain.train)
        domains.append(with_must_pass(workspace, settings, replace(domain, audit=audit)))
    return domains


def with_must_pass(workspace: Path, settings: Settings, domain: Domain) -> Domain:
    given = settings.domain_settings[domain.name]
    tasks = (
        read_task_file(workspace, workspace / given.must_pass, domain.name, given) if given.must_pass else ()
    )
    return replace(domain, must_pass=domain.scorer.prepare(tasks))


def own_domains(store: Store, settings: Settings) -> list[Domain]:
    """Outside a tick, however few their tasks. The exam's are not checked: an error would quote them."""
    domains, splits = [], current_splits(store, settings)
    for name, given in settings.domain_settings.items():
        if name not in splits:
            raise InputError(
                f"{store.workspace / given.files[0]} does not exist. Put tasks in it, correct `tasks` under "
                f"[domains.{name}], or draw some from your logs with `apexflow tasks --from-traces`."
            )
        scorer = domain_scorer(store.workspace, settings, name)
        for warning in splits[name].warnings:
            say(f"Warning: {warning}")
        *seen, exam = splits[name].tasks.values()
        train, validation = map(scorer.prepare, seen)
        contract = given_contract(store.workspace, name, given) or _inferred_contract(scorer, train)
        domains.append(
            Domain(name, scorer, train, validation, exam, contract, outdated=splits[name].outdated)
        )
    return domains


def read_splits(store: Store, settings: Settings) -> dict[str, list[list[Task]]]:
    """With the outdated tasks, which stay sealed."""
    return {name: list(splits.tasks.values()) for name, splits in _split_present(store, settings).items()}


def current_splits(store: Store, settings: Settings) -> dict[str, Splits]:
    return without_outdated(store, settings, _split_present(store, settings))


def _split_present(store: Store, settings: Settings) -> dict[str, Splits]:
    """For work that needs no tasks: a domain whose file does not exist yet is left out."""
    domains = settings.domain_settings.items()
    present = {
        name: each for name, each in domains if any((store.workspace / file).exists() for file in each.files)
    }
    return split_domains(_read_files(store.workspace, present), store)


def read_holdout(store: Store, settings: Settings) -> Holdout:
    return Holdout(list(read_splits(store, settings).values()))


def given_domains(store: Store | None, given: Mapping[str, Sequence[Rows]], scorer: Scorer) -> list[Domain]:
    """Each from a pair of lists of tasks, or a triple with the exam last."""
    files = {}
    for name, splits in given.items():
        if len(splits) not in (2, 3):
            raise InputError(f"Domain {name!r} must be (train, validation) or (train, validation, exam).")
        files[name] = [
            distinct(
                to_task(fields, f"Domain {name!r}, {split} task {n}", name)
                for n, fields in enumerate(rows, 1)
            )
            for split, rows in zip(Split, (*splits, ()), strict=False)
        ]
    return [
        _domain(name, each, scorer, None, needs_exam=False)
        for name, each in split_domains(files, store).items()
    ]


def _read_files(workspace: Path, domains: Mapping[str, DomainSettings]) -> Files:
    return {
        name: [read_task_file(workspace, workspace / file, name, each) for file in each.files]
        for name, each in domains.items()
    }


def _domain(
    name: str, splits: Splits, scorer: Scorer, contract: Contract | None, *, needs_exam: bool
) -> Domain:
    train, validation, exam = map(scorer.prepare, splits.tasks.values())
    notes = [*splits.notes, *_answer_notes(name, scorer, train), *islice(_mark_notes(name, train), 1)]
    notes += [f"Task {clip(t.id, 40)} of {name} {OTHER_CHAT}" for t in train if is_other_chat(t.input)][:1]
    if inferred := None if contract else _inferred_contract(scorer, train):
        notes += narrowness_notes(name, inferred, validation)
    domain = Domain(
        name, scorer, train, validation, exam, contract or inferred,
        notes=notes, warnings=splits.warnings, outdated=splits.outdated,
    )  # fmt: skip
    check_sizes(domain, needs_exam)
    if contract and scorer.name in ("exact", "json"):
        check_answers(name, contract, train)
    return domain


def _inferred_contract(scorer: Scorer, train: Sequence[Task]) -> Contract | None:
    """One tool's arguments say nothing of another's, so no schema is drawn from calls."""
    return infer_tool_contract(train) if scorer.write else infer_contract(train)


def _mark_notes(name: str, train: Sequence[Task]) -> Iterator[str]:
    for task in train:
        if marks := marks_in(task.answer or "", beyond=as_text([task.input, task.variables])):
            yield (
                f"Task {clip(task.id, 40)} of {name} expects {marks[0]}, a mark of redaction, so a right "
                "reply may score 0. Put back what belongs there, or remove such tasks."
            )


def _answer_notes(domain: str, scorer: Scorer, train: Sequence[Task]) -> Iterator[str]:
    """Where an owner may have meant one answer and is given several, or the other way round."""
    if listed := [task for task in train if task.accepted and isinstance(task.expected, list)]:
        yield (
            f"Tasks of {domain} such as {clip(listed[0].id, 40)} expect a list, and any one of its items is "
            'accepted. If the whole list is the answer, set scorer = "json".'
        )
    texts = (task for task in train if isinstance(task.expected, str) and not task.accepted)
    if scorer.name in ("exact", "contains") and (
        joined := [task for task in texts if SEEMS_SEVERAL.search(str(task.expected))]
    ):
        yield (
            f"Task {clip(joined[0].id, 40)} of {domain} expects {clip(str(joined[0].expected), 60)!r} as one "
            "answer. If it is several, write a JSON list, or set `separator` under the domain."
        )
