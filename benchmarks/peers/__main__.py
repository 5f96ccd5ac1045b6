"""apexflow beside GEPA and DSPy, on one model and with the same number of calls.

    APEXFLOW_SHARED=... python -m benchmarks.peers FOLDER [--set NAME]... [--system NAME]... [--seeds N]

Run it again to go on after an interruption. After a change to a system, delete its files in FOLDER/trials:
the model's replies are kept, so only new requests take time.
"""

import itertools
import os
from pathlib import Path
from typing import Annotated

import typer

from apexflow.core.settings import Settings
from apexflow.models.models import Models
from apexflow.store.cache import Cache
from apexflow.store.files import write_text
from benchmarks.peers.results import grouped, plot, table
from benchmarks.peers.sets import SOURCES, load
from benchmarks.peers.trial import SYSTEMS, Trial, is_planned, trial


def main(
    folder: Path,
    sets: Annotated[list[str] | None, typer.Option("--set", help=", ".join(SOURCES))] = None,
    systems: Annotated[list[str] | None, typer.Option("--system", help=", ".join(SYSTEMS))] = None,
    seeds: int = 1,
    model: Annotated[str | None, typer.Option(help="Agent and writer, in place of each set's own")] = None,
) -> None:
    def path(seed: int, name: str, system: str) -> Path:
        return folder / "trials" / (model or "").rpartition("/")[2] / f"{name}-{system}-{seed}.json"

    with Models(Settings()) as models:
        for seed, name, system in itertools.product(range(seeds), sets or SOURCES, systems or SYSTEMS):
            if path(seed, name, system).exists() or not (systems or is_planned(name, system)):
                continue
            print(f"Seed {seed}, {name}, {system}", flush=True)
            tasks = load(name, Path(os.environ["APEXFLOW_SHARED"]), seed)
            done = trial(tasks, system, models.model(model or tasks.source.model), Cache(folder / "replies"))
            write_text(path(seed, name, system), done.model_dump_json())
    paths = itertools.starmap(path, itertools.product(range(seeds), SOURCES, SYSTEMS))
    found = grouped([Trial.model_validate_json(each.read_bytes()) for each in paths if each.exists()])
    plot(found, folder / "peers.png")
    print(table(found))


if __name__ == "__main__":
    typer.run(main)
