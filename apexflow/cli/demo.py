"""`apexflow demo`: the whole path, on a small real model."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.console import show, show_json, working
from apexflow.cli.options import Commands, Json
from apexflow.cli.starter import IGNORE_FILE, IGNORED, write_missing
from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.core.settings import read_settings
from apexflow.store.store import Store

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

    store = Store(_lay_out(folder))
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


def _lay_out(folder: Path) -> Path:
    inputs = {name: (files("apexflow") / "data" / name).read_text(encoding="utf-8") for name in INPUTS}
    for name in ("prompt.md", "tasks.jsonl", "traces.jsonl"):
        if (folder / name).exists() and (folder / name).read_bytes() != inputs[name].encode():
            raise InputError(f"{folder / name} is not the demo's. Give the demo a new folder.")
    if (folder / "data").exists() and not (folder / "untouched.jsonl").exists():
        raise InputError(f"{folder} already has a `data` folder. Give the demo a new folder.")
    write_missing(folder, inputs | {IGNORE_FILE: IGNORED})
    return folder


COMMANDS: Commands = {"demo": demo}
