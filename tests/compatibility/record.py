"""Writes the zip of a released version. Run it from this checkout, with that version's Python and package:

PYTHONPATH=OLD_CHECKOUT OLD_PYTHON -P tests/compatibility/record.py tests/compatibility/COMMIT.zip
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from apexflow import SelfImproveConfig, Spec, load, self_improve

sys.path += [str(Path(__file__).parent), str(Path(__file__).parents[1])]
import program
from commands import COMMANDS, VIEWS
from fake_ollama import FakeOllama

AGENT = '''"""Each of two words, and being shown examples, mends a further part of the tasks."""

import json
from pathlib import Path

HERE = Path(__file__).parent


def answer(request):
    split, _, number = request["task"]["id"].partition("-")
    if split == "exam" and int(number) % 2 and (HERE / "down").exists():
        raise ConnectionError("The agent is down.")
    with (HERE / "calls.log").open("a") as log:
        print(json.dumps([request["task"], request["seed"], request["system_prompt"],
                          len(request["messages"])]), file=log)
    prompt = request["system_prompt"]
    mended = ["GOOD" in prompt, len(request["messages"]) > 2, "BETTER" in prompt]
    return "right" if mended[int(number) % 3] else "wrong"
'''
SETTINGS = """[model]
name = "writer"

[agent]
run = "old_agent:answer"

[domains.main]
tasks = ["train.jsonl", "validation.jsonl", "exam.jsonl"]

[loop]
slots = ["harness"]
ticks = 1

[rings]
sample = 10
"""


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def command(*words):
    run = [sys.executable, "-P", "-c", "from apexflow.cli.main import main; main()", *words]
    return subprocess.run(run, check=True, stdout=subprocess.PIPE, text=True).stdout


def reply(request):
    return json.dumps(filled(schema := request.get("format") or {}, schema))


def filled(part, schema):
    """The least that keeps to a part of a JSON schema."""
    if "$ref" in part:
        return filled(schema["$defs"][part["$ref"].rpartition("/")[2]], schema)
    if part.get("type") == "object":
        return {key: filled(each, schema) for key, each in part["properties"].items()}
    if part.get("type") == "array":
        return [filled(each, schema) for each in part.get("prefixItems") or [part["items"]]]
    return "Never guess the date of a delivery."


def make_workspace():
    for name, text in {"apexflow.toml": SETTINGS, "prompt.md": "Answer.\n", "old_agent.py": AGENT}.items():
        Path(name).write_text(text)
    for split, numbers in {
        "train": range(24),
        "validation": range(100, 136),
        "exam": range(200, 260),
    }.items():
        rows = ({"id": f"{split}-{n}", "input": f"question {n}", "expected": "right"} for n in numbers)
        write_rows(f"{split}.jsonl", rows)
    logs = [{"id": f"complaint-{n}", "task": f"Where is parcel {n}?", "output": "Soon."} for n in range(40)]
    write_rows("logs.jsonl", [*(row | {"outcome": n % 2} for n, row in enumerate(logs[:6])), {"outcome": 1}])
    write_rows("more.jsonl", (row | {"stars": 1} for row in logs[6:]))
    command("init")
    command("ingest", "logs.jsonl")
    assert self_improve(".", propose=lambda request: ["Always be GOOD."]).releases == [1]
    assert self_improve(".", SelfImproveConfig(slots=["examples"])).releases == [2]
    spec = Spec({"passages": (2, 1, 20)}, whole=["passages"], propose=program.one_more)
    splits = [program.problems(split) for split in ("train", "validation", "exam")]
    self_improve(".", SelfImproveConfig(specs={"retrieval": spec}, domains={"manuals": splits}, rounds=1))
    for step in ("cycle", "approve", "rollback"):
        command(step)
    Path("down").touch()
    with suppress(Exception):
        self_improve(".", propose=lambda request: ["Always be BETTER."])
        sys.exit("The last tick was not cut off.")
    Path("down").unlink()
    live = load(".")
    live.record(live.render("Where is my bell?"), "In the post.", outcome=1)
    command("export", "old-release.json")
    for folder in ("data/prefect", "__pycache__"):
        shutil.rmtree(folder, ignore_errors=True)


def main(target):
    with tempfile.TemporaryDirectory() as temporary, FakeOllama(reply) as writer:
        os.environ["OLLAMA_HOST"] = writer.host
        folder, used = Path(temporary, "workspace"), Path(temporary, "used")
        folder.mkdir()
        os.chdir(folder)
        make_workspace()
        (folder / "prefect.yaml").write_text(Path("prefect.yaml").read_text().replace(str(folder), "."))
        os.chdir(shutil.copytree(folder, used))
        expected = {
            "request": load(".").render("Where is my bell?"),
            "prompts": [command("prompt", "--release", str(number)) for number in range(4)],
            "views": {view: json.loads(command("sql", f"FROM {view}", "--json")) for view in VIEWS},
            "commands": {each: json.loads(command(*each.split(), "--json")) for each in COMMANDS},
            "program": program.main(Path(temporary)),
        }
        (folder / "expected.json").write_text(json.dumps(expected).replace(temporary, "."))
        shutil.make_archive(str(target.with_suffix("")), "zip", folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
