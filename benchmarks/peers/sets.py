"""The task sets. Test rows are set aside before any system gets the rest."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from apexflow.core.task import Task
from apexflow.evaluation.domain import Domain, Split, split_of
from apexflow.evaluation.loading import find_scorer, given_domains
from apexflow.evaluation.result import Result
from apexflow.evaluation.task_file import distinct, to_task
from benchmarks import public_tasks as public
from benchmarks.public_tasks import Row

TESTS, MOST_TASKS = 150, 600
MOST_VALIDATED, FEWEST_CANDIDATES = 40, 6
"""The peers score every candidate on all of their validation tasks, so few calls mean few of those."""
SEEDS_OF_WORDS = range(3)
EMBEDDER = "hf:Xenova/all-MiniLM-L6-v2"
"""The one that DSPy's docs give to KNNFewShot. Every system that finds examples gets it."""


@dataclass(frozen=True)
class Source:
    prompt: str
    rows: list[Row]
    tests: list[Row]
    """The rows that the test is drawn from. They may be among `rows` too."""
    scorer: str = "exact"
    max_tokens: int = 20
    calls: int = 240
    later_draws: tuple[int, ...] = ()
    """Their sizes. Each is from the rows that the earlier ones left, and the last is the test."""
    more_tests: Sequence[Row] = ()
    """Rows that only a later draw may take."""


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

    def resplit(self) -> "TaskSet":
        """As an owner would split them for so few calls: no more for validation than a peer ever has, and no
        more of an exam than the calls could run, at two for a task. All else is for training."""
        train, validation, exam = (list(split) for _, split in self.domain.splits())
        kept, examined = MOST_VALIDATED, self.source.calls // 2
        train += [*validation[kept:], *exam[examined:]]
        return self._split_into([train, validation[:kept], exam[:examined]])

    def as_for_peers(self) -> "TaskSet":
        return self._split_into([*self.for_peers(), []])

    def _split_into(self, parts: list[list[Task]]) -> "TaskSet":
        return replace(self, domain=_domain(self.domain.name, parts, self.source.scorer))


def load(name: str, seed: int) -> TaskSet:
    """The seed moves no task between the test rows and the rest."""
    source = SOURCES[name]()
    rows, tests, later = (
        distinct(to_task(row, name, name) for row in part)
        for part in (source.rows, source.tests, [*source.tests, *source.more_tests])
    )
    test = random.Random(0).sample(tests, TESTS)
    held = {task.hash for task in test}
    used = held | {task.hash for task in rows}
    for size in source.later_draws:
        test = random.Random(0).sample([task for task in later if task.hash not in used], size)
        used |= {task.hash for task in test}
    test.sort(key=lambda task: task.text)  # A model server can then reuse what one row shares with the last.
    rest = [task for task in random.Random(0).sample(rows, len(rows)) if task.hash not in held][:MOST_TASKS]
    parts = [[task for task in rest if split_of(task) is split] for split in Split]
    domain = _domain(name, parts, source.scorer)
    return TaskSet(source, domain, domain.scorer.prepare(test), seed)


def _domain(name: str, parts: list[list[Task]], scorer: str) -> Domain:
    splits = [[t.model_dump(include={"id", "input", "expected"}) for t in each] for each in parts]
    (domain,) = given_domains(None, {name: splits}, find_scorer(Path(), scorer))
    return domain


def _clinc() -> Source:
    rows, tests = public.clinc("home")
    rows = list({row["input"]: row for row in rows}.values())  # One message is there with two labels.
    labels = ", ".join(sorted({row["expected"] for row in rows}))
    prompt = f"Classify the user's message as one of: {labels}.\nReply with the label only."
    return Source(prompt, rows, tests, later_draws=(300,))


def _house_rules() -> Source:
    rows, tests = public.house_rules()
    return Source(public.ROUTE, *_unscored(rows, tests), later_draws=(210,), more_tests=tests)


def _metatool() -> Source:
    return Source(public.tool_choice_prompt(), *_unscored(*public.tool_choice()), later_draws=(150, 600, 574))


def _unscored(rows: list[Row], tests: list[Row]) -> tuple[list[Row], list[Row]]:
    """Without the test rows of benchmarks.words."""
    scored = [row for seed in SEEDS_OF_WORDS for row in public.drawn_for_words(rows, tests, seed)[1]]
    return rows, [row for row in tests if row not in scored]


def _bbh() -> Source:
    rows = json.loads((public.data() / "bbh/sports_understanding.json").read_bytes())["examples"]
    return Source("Answer the question about sports. Reply with yes or no only.", rows, rows)


def _bfcl() -> Source:
    name = "BFCL_v4_live_simple.json"
    answers = {row["id"]: row["ground_truth"] for row in public.rows_of(f"bfcl/possible_answer/{name}")}
    rows = [
        {
            "input": {
                "tools": row["function"],
                "request": "\n".join(turn["content"] for turn in row["question"][0]),
            },
            "expected": answers[row["id"]],
        }
        for row in public.rows_of(f"bfcl/{name}")
    ]
    prompt = 'Call the tool that serves the request. Reply with JSON only: {"name": ..., "arguments": {...}}.'
    return Source(prompt, rows, rows, "tool_call", max_tokens=100, calls=120)


SOURCES: dict[str, Callable[[], Source]] = {
    "clinc": _clinc,
    "house-rules": _house_rules,
    "metatool": _metatool,
    "bbh": _bbh,
    "bfcl": _bfcl,
}
