"""The task sets. Test rows are set aside before any system gets the rest."""

import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from apexflow.core.task import Task
from apexflow.evaluation.domain import Domain, Split, split_of
from apexflow.evaluation.loading import find_scorer, given_domains
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.own import ScoreFunction
from apexflow.evaluation.task_file import distinct, to_task

Row = dict[str, Any]
MOST_TASKS = 600
MOST_VALIDATED, FEWEST_CANDIDATES = 40, 6
"""The peers score every candidate on all of their validation tasks, so few calls mean few of those."""
SMALL, TINY = "hf:HuggingFaceTB/SmolLM2-360M-Instruct", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Source:
    prompt: str
    rows: list[Row]
    scorer: str | ScoreFunction
    max_tokens: int
    calls: int
    tests: int
    model: str = SMALL


@dataclass(frozen=True)
class TaskSet:
    source: Source
    domain: Domain
    test: list[Task]
    seed: int

    def score(self, task: Task, output: str) -> float:
        return float(self.domain.scorer.score(task, Result(output=output)))

    def known(self) -> list[Task]:
        """All that the systems get: every task but the test rows."""
        return [task for _, split in self.domain.splits() for task in split]

    def for_peers(self) -> tuple[list[Task], list[Task]]:
        """Train and validation. A peer keeps no exam, so it has more to train on."""
        tasks = self.known()
        random.Random(self.seed).shuffle(tasks)
        validated = min(MOST_VALIDATED, self.source.calls // FEWEST_CANDIDATES)
        return tasks[validated:], tasks[:validated]


def load(name: str, shared: Path, seed: int) -> TaskSet:
    """The seed moves no task between the test rows and the rest."""
    source = SOURCES[name](shared / "data" / "tasks")
    tasks = distinct(to_task(row, name, name) for row in source.rows)
    random.Random(0).shuffle(tasks)
    test, rest = tasks[: source.tests], tasks[source.tests :][:MOST_TASKS]
    parts = [[task for task in rest if split_of(task) is split] for split in Split]
    splits = [[t.model_dump(include={"id", "input", "expected"}) for t in each] for each in parts]
    (domain,) = given_domains(None, {name: splits}, find_scorer(shared, source.scorer))
    return TaskSet(source, domain, domain.scorer.prepare(test), seed)


def _clinc(folder: Path) -> Source:
    rows = list(_lines(folder / "clinc150/banking.jsonl"))
    labels = ", ".join(sorted({row["expected"] for row in rows}))
    prompt = f"Classify the bank customer's message as one of: {labels}.\nReply with the label only."
    return Source(prompt, rows, "exact", max_tokens=16, calls=240, tests=100)


def _bfcl(folder: Path) -> Source:
    name = "BFCL_v4_simple_python.json"
    answers = {row["id"]: row["ground_truth"] for row in _lines(folder / "bfcl/possible_answer" / name)}
    rows = [
        {
            "input": {"tools": row["function"], "request": row["question"][0][0]["content"]},
            "expected": answers[row["id"]],
        }
        for row in _lines(folder / "bfcl" / name)
    ]
    prompt = 'Call the tool that serves the request. Reply with JSON only: {"name": ..., "arguments": {...}}.'
    return Source(prompt, rows, "tool_call", max_tokens=80, calls=120, tests=40)


def _facility(folder: Path) -> Source:
    folder /= "facility-support"
    given = json.loads((folder / "dataset.json").read_bytes())
    rows = [{"input": row["fields"]["input"], "expected": row["answer"]} for row in given]
    prompt = (folder / "facility_prompt_sys.txt").read_text()
    return Source(prompt, rows, "json", max_tokens=200, calls=120, tests=20, model=TINY)


def _bbh(folder: Path) -> Source:
    rows = json.loads((folder / "bbh/boolean_expressions.json").read_bytes())["examples"]
    prompt = "Work out the value of the Boolean expression. Reply with True or False only."
    return Source(prompt, rows, last_verdict, max_tokens=24, calls=240, tests=80, model=TINY)


def _shuffled(folder: Path) -> Source:
    source = _bbh(folder)
    answers = random.Random(0).sample([row["target"] for row in source.rows], len(source.rows))
    rows = [row | {"target": answer} for row, answer in zip(source.rows, answers, strict=True)]
    return replace(source, rows=rows)


def last_verdict(output: str, task: Row) -> float:
    """A reply with no verdict says False, so that nothing is gained by the form of the answer."""
    verdicts = ["false", *re.findall(r"\b(true|false)\b", output.lower())]
    return float(verdicts[-1] == task["expected"].lower())


def _lines(path: Path) -> Iterator[Row]:
    return map(json.loads, path.read_text().splitlines())


SOURCES: dict[str, Callable[[Path], Source]] = {
    "clinc": _clinc,
    "bbh": _bbh,
    "shuffled": _shuffled,
    "bfcl": _bfcl,
    "facility": _facility,
}
