import itertools
import json

import pytest

from apexflow.core.settings.agent import DomainSettings
from apexflow.evaluation.result import Result
from tests.world import read_domain

SIMPLE = "BFCL_v4_simple_python.json"
CALLS = {"scorer": "tool_call", "map": {"input": {"request": "question.0.0.content", "tools": "function"}}}
SETS = {
    "bbh/boolean_expressions.json": (250, {}),
    "bbh/hyperbaton.json": (250, {}),
    "bbh/sports_understanding.json": (248, {}),
    "bbh/word_sorting.json": (250, {}),
    "clinc150/banking.jsonl": (1500, {}),
    "clinc150/travel.jsonl": (1500, {}),
    "facility-support/dataset.json": (200, {"scorer": "json", "map": {"input": "fields.input"}}),
    f"bfcl/{SIMPLE}": (400, {**CALLS, "answers": f"bfcl/possible_answer/{SIMPLE}"}),
    "bfcl/BFCL_v4_irrelevance.json": (240, {**CALLS, "default_expected": []}),
}


def load(shared, file):
    domain = read_domain(shared / "data/tasks", "d", DomainSettings(tasks=file, **SETS[file][1]))
    assert not {task.unit for task in domain.exam} & {
        task.unit for task in (*domain.train, *domain.validation)
    }
    return domain, [task for _, tasks in domain.splits() for task in tasks]


@pytest.mark.parametrize("file", SETS)
def test_a_public_set_loads_as_it_is_published(shared, file):
    assert len(load(shared, file)[1]) == SETS[file][0]


def spellings(value):
    """Every value that a BFCL answer allows, by plain enumeration."""
    if isinstance(value, dict):
        options = [[each for given in values for each in spellings(given)] for values in value.values()]
        chosen = (zip(value, picks, strict=True) for picks in itertools.product(*options))
        return [{name: pick for name, pick in picks if pick != ""} for picks in chosen]
    if isinstance(value, list):
        return [list(picks) for picks in itertools.product(*map(spellings, value))]
    return [value]


def test_every_call_that_bfcl_allows_passes_and_no_damaged_one_does(shared):
    domain, tasks = load(shared, f"bfcl/{SIMPLE}")
    right, wrong = [], []
    for task in tasks:
        [(name, allowed)] = task.expected[0].items()
        required = [key for key, values in allowed.items() if "" not in values]
        first = spellings(allowed)[0]
        damaged = [
            (f"{name}2", first),
            (name, first | {"unheard_of": 1}),
            *((name, first | {key: "nonsense"}) for key in allowed),
            *((name, {other: first[other] for other in first if other != key}) for key in required),
        ]
        for scores, calls in ((right, [(name, each) for each in spellings(allowed)]), (wrong, damaged)):
            outputs = (json.dumps({"name": called, "arguments": given}) for called, given in calls)
            scores += [domain.scorer.score(task, Result(output=output)) for output in outputs]
        assert json.loads(task.answer)["arguments"] in spellings(allowed)
    print(len(right), len(wrong))
    assert (set(right), set(wrong)) == ({1}, {0})
