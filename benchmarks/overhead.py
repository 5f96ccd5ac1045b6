"""How much of a tick on a real model is not the model? One short tick of the demo.

python -m benchmarks.overhead
"""

import os
import shutil
import tempfile
import time
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest.mock import patch

from apexflow.cli.prefect_home import prefect_for
from apexflow.models.client import Client
from apexflow.models.shelf import Shelf
from apexflow.settings import read_settings
from apexflow.store.store import Store


def main() -> None:
    waits: list[float] = []
    chat = Client.chat_uncut

    def timed(client: Client, request: dict[str, Any]) -> object:
        start = time.perf_counter()
        reply = chat(client, request)
        waits.append(time.perf_counter() - start)
        return reply

    with tempfile.TemporaryDirectory() as folder, patch.object(Client, "chat_uncut", timed):
        for name in ("apexflow.toml", "prompt.md", "tasks.jsonl"):
            shutil.copy(str(files("apexflow") / "data" / name), folder)
        with Shelf(read_settings(Path(folder))) as shelf:
            shelf.writer()
            launched = time.perf_counter()
            with prefect_for(Store(folder)):
                from apexflow.flows.tick import tick

                start = time.perf_counter()
                report = tick(folder)
                wall = time.perf_counter() - start
            whole = time.perf_counter() - launched
    model = sum(waits)
    print(
        f"{report.ticks[0].verdicts}; {len(waits)} calls; model {model:.1f} s; load {os.getloadavg()[0]:.1f}"
    )
    print(f"The tick: {wall:.1f} s, of which {1 - model / wall:.1%} is not the model.")
    print(f"With a new Prefect server started and stopped for it: {whole:.1f} s, {1 - model / whole:.1%}.")


if __name__ == "__main__":
    main()
