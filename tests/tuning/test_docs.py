import re
from pathlib import Path

from apexflow.tuning.spec import SEARCH_SPECS

PAGE = (Path(__file__).parents[2] / "docs/reference/loop.md").read_text()


def test_the_examples_run_and_their_assertions_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), {}
    assert len(examples) == 3
    for example in examples:
        exec(example, names)


def test_the_table_gives_each_search_number_as_it_is():
    for spec in SEARCH_SPECS.values():
        for name, (start, low, high) in spec.numbers.items():
            assert f"| `{name}` | {start} ({low} to {high}) |" in PAGE
