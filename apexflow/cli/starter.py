"""The commands that a new user starts with: `init`, `doctor` and `demo`."""

import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.console import Commands, Json, show, show_json, working
from apexflow.core.errors import InputError
from apexflow.core.model import DEFAULT_MODEL
from apexflow.core.progress import say
from apexflow.core.settings import FILE, STARTER_PROMPT, read_settings
from apexflow.store.files import IGNORE_FILE, IGNORED
from apexflow.store.store import Store

SETTINGS = """\
# Every key has a default. All of them are in docs/reference/configuration.md.

[model]                    # writes the proposals: by default, on Ollama
name = "{model}"   # or "hf:OWNER/NAME", imported from Hugging Face
# url = "https://api.openai.com/v1"      # a hosted model: its address, its key, and its `name` above
# api_key = "${{OPENAI_API_KEY}}"
# command = ["llm", "-m", "NAME"]        # or any program that answers on standard output

[agent]                    # the built-in agent on the model above, unless you name your own
prompt = "prompt.md"       # yours: apexflow adds to it, and never edits it
version = "1"              # change it when the agent's code changes
# Your own agent is run hundreds of times, so it must leave out real side effects. One of:
# run = "agent:answer"
# command = ["node", "agent.js"]
# url = "http://127.0.0.1:8080/agent"

[domains.main]
tasks = "tasks.jsonl"      # id, input, expected; or .json, .csv, .parquet
scorer = "exact"           # or contains, number, json, tool_call, step, score, judge, "module:name"
# map = {{ input = "ticket.body", expected = "queue" }}   # if your columns have other names

[loop]
slots = ["topology", "examples", "rules", "principles"]   # add "edits" to have the prompt corrected
ticks = 3
budget = 1500              # agent runs and model calls in one tick
auto_release = true        # false: a release that has passed waits for `apexflow approve`
# embedder = "hf:Xenova/all-MiniLM-L6-v2"   # finds examples by their meaning

# [schedule]               # for `apexflow serve`
# watch = ["logs"]         # ingested every 15 minutes
# improve = "0 2 * * *"    # every night
"""
AFTER_BLANK = (
    "Put your agent's prompt in prompt.md, and your tasks in place of the samples in tasks.jsonl.",
    "If you have logs and no tasks, run `apexflow ingest PATH` and `apexflow tasks --from-traces`.",
    "For an agent that holds conversations or calls tools, add --steps to that.",
    "Then run `apexflow doctor` there, and `apexflow improve`.",
)
AFTER_SAMPLE = (
    "The sample agent routes a bicycle shop's support messages. Its data is model-written.",
    "Run `apexflow ingest traces.jsonl` there, then `apexflow doctor` and `apexflow improve`.",
)


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path(),
    from_traces: Annotated[
        bool, typer.Option("--from-traces", help="Take the prompt and tools that the stored traces record.")
    ] = False,
    as_json: Json = False,
    sample: Annotated[
        bool, typer.Option("--sample", help="Fill it with the prompt, logs and tasks of a sample agent.")
    ] = False,
) -> None:
    """Make a workspace. A file that is already there is left as it is."""
    if from_traces and sample:
        raise InputError("--sample brings its own prompt. Give either --sample or --from-traces.")
    _check_data_is_ours(folder)
    if from_traces:
        _take_recorded(Store(folder), as_json)
        return
    written = _write_sample(folder) if sample else _write_blank(folder)
    if as_json:
        show_json({"workspace": str(folder.resolve()), "written": written})
        return
    wrote = f"Wrote {', '.join(written) or 'nothing new'} in {folder.resolve()}."
    show([wrote, *(AFTER_SAMPLE if sample else AFTER_BLANK)])


def _write_blank(folder: Path) -> list[str]:
    from apexflow.runtime.deployments import prefect_yaml

    blank = {
        "apexflow.toml": SETTINGS.format(model=DEFAULT_MODEL),
        "prompt.md": STARTER_PROMPT,
        "tasks.jsonl": _sample_tasks(),
        "prefect.yaml": prefect_yaml(folder),
        IGNORE_FILE: IGNORED,
    }
    return _write_missing(folder, blank)


def _take_recorded(store: Store, as_json: bool) -> None:
    from apexflow.evaluation.recorded import take_recorded

    if not (store.workspace / FILE).exists():
        raise InputError(
            "There are no traces here yet. Run `apexflow init` and `apexflow ingest PATH` first."
        )
    with working():
        taken = take_recorded(store)
    show_json({"workspace": str(store.workspace), **taken._asdict()}) if as_json else show([*taken.notes])


def doctor(as_json: Json = False) -> None:
    """Check the settings, model, agent, scorer and tasks with a few calls, and say what a tick can do."""
    from apexflow.runtime.doctor.checks import diagnose, doctor_page

    with working():
        diagnosis = diagnose(Store())
    show_json(diagnosis) if as_json else show(doctor_page(diagnosis))
    if any(check.failed for check in diagnosis.checks):
        raise typer.Exit(1)


def _write_missing(folder: Path, files: Mapping[str, str]) -> list[str]:
    missing = [name for name in files if not (folder / name).exists()]
    for name in missing:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(files[name], encoding="utf-8")
    return missing


def _check_data_is_ours(folder: Path) -> None:
    """apexflow deletes files under `data`, so it must not move in with a project's own."""
    store, ignore = Store(folder), folder / IGNORE_FILE
    is_free = not store.folder.exists() or (store.folder.is_dir() and not any(store.folder.iterdir()))
    is_marked = ignore.is_file() and ignore.read_bytes() == IGNORED.encode()
    if not (is_free or is_marked or (folder / FILE).exists() or not store.is_empty):
        raise InputError(
            f"{store.folder} is already in use, and a workspace needs `data` to itself. "
            "Give the workspace a folder of its own, as in `apexflow init my-agent`."
        )


def _sample_tasks() -> str:
    sums = [(a, b) for a in range(11, 21) for b in range(2, 12)]
    rows = (
        {"id": f"sample-{n}", "input": f"What is {a} + {b}?", "expected": str(a + b)}
        for n, (a, b) in enumerate(sums, 1)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


MOST_TICKS = 4
INPUTS = ("apexflow.toml", "prompt.md", "tasks.jsonl", "untouched.jsonl", "traces.jsonl")


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("apexflow-demo"), as_json: Json = False
) -> None:
    """Improve a support router on a small local model, and show the evidence."""
    from apexflow.cli.prefect_home import prefect_for
    from apexflow.models.models import Models
    from apexflow.releases.measure import measure
    from apexflow.report.demo import demo_page

    _write_sample(folder)
    store = Store(folder)
    home, untouched = str(store.workspace), store.workspace / "untouched.jsonl"
    with working(), Models(read_settings(store.workspace)) as models:
        say(
            f"The demo routes a bicycle shop's support messages. Its data is model-written, and is in {home}."
        )
        models.writer()
        with prefect_for(store):
            from apexflow.flows import cycle, ingest, tick

            ingest.ingest(home, ["traces.jsonl"])
            say("1 of 3: a cycle draws rules, principles and examples from the traces.")
            staged = cycle.cycle(home)
            say("2 of 3: ticks test changes on held-out tasks, until one is proved.")
            report = tick.tick(home)
            while not report.releases and not report.stopped and len(report.ticks) < MOST_TICKS:
                later = tick.tick(home)
                report = later.model_copy(update={"ticks": [*report.ticks, *later.ticks]})
        say("3 of 3: the score before and after, on tasks that the loop never saw.")
        before, after = (measure(store, untouched, which) for which in (0, "live"))
    if as_json:
        show_json(
            {"workspace": home, "cycle": staged, "improve": report, "before": before[0], "after": after[0]}
        )
    else:
        show(demo_page(store, staged, report, before, after))


def _write_sample(folder: Path) -> list[str]:
    inputs = {name: (files("apexflow") / "data" / name).read_text(encoding="utf-8") for name in INPUTS}
    for name in ("prompt.md", "tasks.jsonl", "traces.jsonl"):
        if (folder / name).exists() and (folder / name).read_bytes() != inputs[name].encode():
            raise InputError(f"{folder / name} is not the sample's. Name a new folder.")
    if (folder / "data").exists() and not (folder / "untouched.jsonl").exists():
        raise InputError(f"{folder} already has a `data` folder. Name a new folder.")
    return _write_missing(folder, inputs | {IGNORE_FILE: IGNORED})


COMMANDS: Commands = {"init": init, "doctor": doctor, "demo": demo}
