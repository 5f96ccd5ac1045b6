import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from apexflow.core.settings import Settings
from apexflow.releases.client import load
from apexflow.store.inbox import drain
from tests.releases.shipping import BUILT_IN, BY_ANSWER, INPUTS, POOL, RICH, ship, with_rule
from tests.world import World

DOCS = Path(__file__).parents[2] / "docs"
JAPANESE = (*POOL[:-1], POOL[-1].model_copy(update={"input": "私の自転車はどこですか"}))
BY_PAIRS = RICH.with_value("examples", RICH.setup.examples.but(pool=JAPANESE, by_answer=True, by_pairs=True))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)


def test_the_examples_of_production_run(world, monkeypatch):
    ship(world.store, RICH)
    monkeypatch.chdir(world.folder.parent)
    names = {"my_model": lambda messages, schema=None: json.dumps("delivery") if schema else "delivery"}
    for page in ("guides/production.md", "reference/production.md"):
        exec("\n".join(blocks(page, "python")), names)
    assert names["answer"] == "delivery"
    assert names["request"]["messages"][0]["content"].startswith("You answer questions about bicycles.")
    assert drain(world.store) == 2
    assert world.store.traces.fetch([names["trace_id"]])[0].expected == "billing"
    settings, proving = blocks("guides/production.md", "toml")
    assert Settings.model_validate(tomllib.loads(proving)).production.share == 0.5
    assert Settings.model_validate(tomllib.loads(settings)).production.share == 0.1


def test_the_readmes_example_runs(tmp_path, monkeypatch):
    world = World(tmp_path / "my-agent", tasks=10)
    ship(world.store, RICH)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("../README.md", "python")), {"my_model": lambda messages: "delivery"})
    assert drain(world.store) == 1
    assert world.rows("SELECT release, outcome FROM traces") == [{"release": 1, "outcome": 1}]


def test_the_python_example_of_export_runs(world, apexflow):
    ship(world.store, RICH)
    apexflow(world.folder, "export")
    exec("\n".join(blocks("reference/export.md", "python")), names := {})
    assert names["request"]["release"] == 1


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize("profile", [RICH, BY_ANSWER, BY_PAIRS])
def test_the_javascript_renders_what_python_does(world, apexflow, profile):
    ship(world.store, with_rule("Old."))
    ship(world.store, profile, share=0.8, agent=BUILT_IN)
    apexflow(world.folder, "export")
    (renderer,) = blocks("reference/export.md", "js")
    (world.folder / "render.mjs").write_text(
        f"""{renderer}
        import {{ readFileSync }} from "node:fs";
        const render = renderer(JSON.parse(readFileSync("release.json")));
        const inputs = {json.dumps(INPUTS)};
        console.log(JSON.stringify(inputs.flatMap((text, n) => [render(text), render(text, n)])));""",
        encoding="utf-8",
    )
    ran = subprocess.run(["node", "render.mjs"], cwd=world.folder, capture_output=True, check=True)
    live = load(world.folder)
    requests = [live.render(text, key=key) for n, text in enumerate(INPUTS) for key in (None, n)]
    keys = "release", "messages", "output_schema"
    assert json.loads(ran.stdout) == [{key: request[key] for key in keys} for request in requests]
    assert {request["release"] for request in requests} == {1, 2}
