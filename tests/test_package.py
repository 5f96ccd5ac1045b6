"""The wheel, installed outside the checkout. Its dependencies are borrowed from this environment."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from apexflow.core.settings import read_settings
from apexflow.models.hub import imported_name
from tests.fake_ollama import FakeOllama
from tests.slots.scripted import rules
from tests.world import make_tasks, toml, write_jsonl

ROOT = Path(__file__).parents[1]
AGENT = 'def answer(request):\n    return "right" if len(request["messages"]) > 2 else "wrong"\n'


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The new environment's site-packages, and its folder of commands."""
    home = tmp_path_factory.mktemp("installed")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(home), versions=["standard"])
    venv.create(home / "venv", symlinks=True)
    python = home / "venv" / "bin" / "python"
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel, cwd=home
    )
    (site,) = home.glob("venv/lib/*/site-packages")
    # A folder that a .pth file names is not searched for more of them, so the checkout stays out of reach.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return site, python.parent


def test_it_installs_one_package_and_no_top_level_flows_or_tasks(installed, tmp_path):
    site, commands = installed
    assert [path.name for path in site.iterdir() if not path.suffix] == ["apexflow"]
    script = """from importlib.util import find_spec
print(find_spec("flows"), find_spec("tasks"), find_spec("apexflow.flows").origin, sep="\\n")"""
    found = run(commands / "python", "-c", script, cwd=tmp_path).splitlines()
    assert found == ["None", "None", str(site / "apexflow" / "flows" / "__init__.py")]


def test_it_holds_every_module_every_template_and_the_demos_data(installed):
    def files(package):
        walked = os.walk(package, followlinks=True)
        paths = (Path(folder, name) for folder, _, names in walked for name in names)
        return {path.relative_to(package).as_posix() for path in paths if "__pycache__" not in path.parts}

    held = files(installed[0] / "apexflow")
    assert held == files(ROOT / "apexflow")
    assert {"data/traces.jsonl", "slots/writing/templates/rules.jinja", "tasks/step.py", "py.typed"} < held


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url_builds_the_whole_package(tmp_path):
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
    run(sys.executable, "-m", "pip", "wheel", *offline, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    folders = "apexflow", "flows", "tasks", "data"
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", *folders, cwd=ROOT).splitlines()
    links = {f"apexflow/{name}" for name in folders}
    assert held == {f"apexflow/{name.removeprefix('apexflow/')}" for name in committed if name not in links}


@pytest.fixture
def on_our_server(prefect_server):
    return "env", f"PREFECT_API_URL={prefect_server.api_url}"


@pytest.fixture
def with_the_samples_model(installed, tmp_path, on_our_server):
    data = installed[0] / "apexflow" / "data"
    lines = (
        line for name in ("tasks", "untouched") for line in (data / f"{name}.jsonl").read_text().splitlines()
    )
    answers = {row["input"]: row["expected"] for row in map(json.loads, lines)}

    def reply(request):
        """As a small model does, it answers in the right form only after examples."""
        form, messages = request.get("format") or {}, request["messages"]
        if "properties" in form:
            return json.dumps(
                rules("Name one queue.") if "rules" in form["properties"] else {"principles": []}
            )
        answer = answers.get(messages[-1]["content"], "unsure") if len(messages) > 2 else "unsure"
        return json.dumps(answer) if form else answer

    model = read_settings(data).model.name.removeprefix("hf:")
    with FakeOllama(reply, models=[imported_name(model)]) as server:
        yield *on_our_server, f"OLLAMA_HOST={server.host}", f"APEXFLOW_CACHE={tmp_path / 'cache'}"


def test_the_demo_reaches_a_release(installed, tmp_path, with_the_samples_model):
    shown = run(*with_the_samples_model, installed[1] / "apexflow", "demo", cwd=tmp_path)
    assert re.search(r"The gain is \+[1-9]\d", shown), shown


def test_the_manuals_first_walk_works_as_written(installed, tmp_path, with_the_samples_model):
    page = (ROOT / "docs/first-release.md").read_text()
    steps = re.findall(r"^\$ ([^\n]*)|^```python\n(.*?)```", page, re.M | re.S)
    script = "\n".join(command or f"python -c {shlex.quote(code)}" for command, code in steps)
    path = f"PATH={installed[1]}{os.pathsep}{os.environ['PATH']}"
    shown = run(*with_the_samples_model, path, "sh", "-ec", script, cwd=tmp_path)
    for line in (
        "Read 96 runs",
        "Release 1 is live",
        "B is better",
        "assistant: returns",
        "Release 0 is live",
    ):
        assert line in page and line in shown, shown


def test_a_tick_releases_and_the_release_is_reported_and_served(installed, tmp_path, on_our_server):
    settings = {"agent": {"run": "agent:answer"}, "loop": {"slots": ["examples"], "ticks": 1, "budget": 400}}
    (tmp_path / "apexflow.toml").write_text(toml(settings))
    (tmp_path / "prompt.md").write_text("Answer.")
    (tmp_path / "agent.py").write_text(AGENT)
    write_jsonl(tmp_path / "tasks.jsonl", make_tasks(120))
    apexflow, python = installed[1] / "apexflow", installed[1] / "python"
    assert json.loads(run(*on_our_server, apexflow, "improve", "--json", cwd=tmp_path))["live"] == 1
    run(apexflow, "report", cwd=tmp_path)
    assert "Release 1 is live" in (tmp_path / "report.html").read_text(encoding="utf-8")
    script = "import agent, apexflow; print(agent.answer(apexflow.load().render('hello')))"
    assert run(python, "-c", script, cwd=tmp_path) == "right\n"
