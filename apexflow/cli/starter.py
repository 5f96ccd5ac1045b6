"""`apexflow init`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.options import Commands, Json

SETTINGS = """\
# Every key has a default. All of them are in docs/configuration.md.

[model]                    # writes the proposals, through Ollama
name = "{model}"   # or "hf:OWNER/NAME", imported from Hugging Face

[agent]                    # with no `run`: the built-in agent, on the model above
prompt = "prompt.md"       # yours: apexflow adds to it, and never edits it
# run = "agent:answer"     # a Python function; it is called hundreds of times
version = "1"              # change it when the agent's code changes

[domains.main]
tasks = "tasks.jsonl"      # id, input, expected
scorer = "exact"

[loop]
ticks = 3
budget = 1500              # agent runs and model calls in one tick
auto_release = true        # false: a release that has passed waits for `apexflow approve`
"""
PROMPT = "You are a careful assistant. Do what the user asks.\n"


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path(), as_json: Json = False) -> None:
    """Make a workspace. A file that is already there is left as it is."""
    from apexflow.cli.console import show, show_json
    from apexflow.models.model import DEFAULT_MODEL

    files = {
        "apexflow.toml": SETTINGS.format(model=DEFAULT_MODEL),
        "prompt.md": PROMPT,
        "tasks.jsonl": _sample_tasks(),
    }
    written = write_missing(folder, files)
    if as_json:
        show_json({"workspace": str(folder.resolve()), "written": written})
        return
    show(
        [
            f"Wrote {', '.join(written) or 'nothing new'} in {folder.resolve()}.",
            "Put your agent's prompt in prompt.md, and your tasks in place of the samples in tasks.jsonl.",
            "Then run `apexflow improve` there. If you have logs, run `apexflow ingest PATH` first.",
        ]
    )


def write_missing(folder: Path, files: Mapping[str, str]) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in files if not (folder / name).exists()]
    for name in missing:
        (folder / name).write_text(files[name], encoding="utf-8")
    return missing


def _sample_tasks() -> str:
    sums = [(a, b) for a in range(11, 21) for b in range(2, 12)]
    rows = (
        {"id": f"sample-{n}", "input": f"What is {a} + {b}?", "expected": str(a + b)}
        for n, (a, b) in enumerate(sums, 1)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


COMMANDS: Commands = {"init": init}
