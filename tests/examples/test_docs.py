"""Runs the examples in the pages on agents, tasks, scorers and models."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from apexflow import Store
from apexflow.core.profile import Profile
from apexflow.core.settings import Settings
from apexflow.core.task import Task
from apexflow.evaluation.agents.outside import request_for
from apexflow.evaluation.loading import find_scorer, read_splits
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.scorer import SCORERS
from apexflow.releases.measure import measure
from tests.world import read_domain, write_jsonl

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [
    *(f"guides/{name}.md" for name in ("agent", "tasks", "texts", "models")),
    *(f"reference/{name}.md" for name in ("tasks", "scorers", "models")),
]
TASKS = [
    {"input": "My parcel is late.", "expected": "delivery"},
    {"input": "Paid twice", "expected": "billing"},
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def block(page, language, holding=""):
    return next(text for text in blocks(page, language) if holding in text)


def settings(page, holding):
    return Settings.model_validate(tomllib.loads(block(page, "toml", holding)))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for text in (
        block("guides/agent.md", "python"),
        block("guides/agent.md", "sh"),
        block("guides/tasks.md", "python"),
    ):
        (tmp_path / text.split()[1]).write_text(text)
    (tmp_path / "prompt.md").write_text("You sort the support inbox.")
    return tmp_path


@pytest.mark.parametrize("page", PAGES)
def test_every_table_of_settings_is_valid(page):
    assert [Settings.model_validate(tomllib.loads(text)) for text in blocks(page, "toml")]


def test_the_request_is_the_one_shown():
    shown = json.loads(block("guides/agent.md", "json"))
    assert request_for(Profile(prompt=shown["system_prompt"]), Task(**shown["task"]), shown["seed"]) == shown


@pytest.mark.parametrize("agent", ["agent:answer", "agent.sh"])
def test_the_agents_pass_with_the_scoring_function(workspace, agent):
    tables = block("guides/agent.md", "toml", agent), block("guides/tasks.md", "toml", "scoring:")
    (workspace / "apexflow.toml").write_text("\n".join(tables))
    score, _ = measure(Store(workspace), write_jsonl(workspace / "tasks.jsonl", TASKS))
    assert (score.score, score.tasks) == (1, 2)


def test_the_map_reads_its_file(tmp_path):
    (tmp_path / "tickets.jsonl").write_text(block("reference/tasks.md", "jsonl"))
    splits = read_splits(Store(tmp_path), settings("reference/tasks.md", "tickets"))["support"]
    [task] = (task for split in splits for task in split)
    assert (task.input, task.expected) == ({"subject": "Late", "body": "My parcel is late."}, "delivery")


def test_each_scorer_gives_the_score_in_the_table(tmp_path):
    rows = re.findall(
        r"^\| `(\w+)` \|.*\| `(.*)` \| `(.*)` \| ([\d.]+) \|$", (DOCS / "guides/tasks.md").read_text(), re.M
    )
    rows.append(
        ("tool_call", block("reference/scorers.md", "json"), '{"name": "refund", "args": {"order": 7}}', 1)
    )
    assert {row[0] for row in rows} == SCORERS.keys() - {"score"}
    for name, expected, output, score in rows:
        task = Task(id="t", input="x", expected=expected)
        assert find_scorer(tmp_path, name).score(task, Result(output=output)) == float(score)


def test_bfcl_loads_as_shown(shared):
    shown = settings("reference/scorers.md", "BFCL").domains["calls"]
    domain = read_domain(shared / "data/tasks/bfcl", "calls", shown)
    assert sum(len(tasks) for _, tasks in domain.splits()) == 400
