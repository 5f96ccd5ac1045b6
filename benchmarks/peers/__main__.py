"""apexflow beside GEPA and DSPy, with the same agent, writer, tasks and budget.

    APEXFLOW_SHARED=... python -m benchmarks.peers FOLDER [--set NAME]... [--system NAME]... [--seeds N]

Run it again to go on after an interruption: finished trials and the models' replies are kept in FOLDER.
"""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from apexflow.store.cache import Cache
from apexflow.store.files import write_text
from benchmarks.llama_cpp import PORT
from benchmarks.peers.models import models_in
from benchmarks.peers.results import table
from benchmarks.peers.sets import SOURCES, load
from benchmarks.peers.trial import SYSTEMS, Trial, trial


def main(
    folder: Path,
    sets: Annotated[list[str] | None, typer.Option("--set", help=", ".join(SOURCES))] = None,
    systems: Annotated[list[str] | None, typer.Option("--system", help=", ".join(SYSTEMS))] = None,
    seeds: int = 1,
    models: Annotated[Path | None, typer.Option(help="Other models need another FOLDER.")] = None,
    port: int = PORT,
) -> None:
    def path(name: str, system: str, seed: int) -> Path:
        return folder / "trials" / f"{name}-{system}-{seed}.json"

    with models_in(models, port) as opened:
        for seed, name, system in itertools.product(range(seeds), sets or SOURCES, systems or SYSTEMS):
            if path(name, system, seed).exists():
                continue
            print(f"Seed {seed}, {name}, {system}", flush=True)
            done = trial(load(name, seed), system, opened.agent(), opened.writer(), Cache(folder / "replies"))
            write_text(path(name, system, seed), done.model_dump_json())
    paths = itertools.starmap(path, itertools.product(SOURCES, SYSTEMS, range(seeds)))
    print(table([Trial.model_validate_json(each.read_bytes()) for each in paths if each.exists()]))


if __name__ == "__main__":
    typer.run(main)
