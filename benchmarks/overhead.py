"""How much of a tick on a real model is not the model? The first two ticks on the demo's tasks.

python -m benchmarks.overhead
"""

import shutil
import tempfile
import time
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest.mock import patch

from apexflow import Store
from apexflow.cli.prefect_home import prefect_for
from apexflow.core.settings import read_settings
from apexflow.models.client import Client
from apexflow.models.models import Models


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
        with Models(read_settings(Path(folder))) as models:
            models.writer()
            launched = time.perf_counter()
            with prefect_for(Store(folder)):
                from apexflow.flows.tick import tick

                for _ in range(2):
                    start, before = time.perf_counter(), len(waits)
                    verdicts = tick(folder).ticks[0].verdicts
                    wall, model, calls = time.perf_counter() - start, sum(waits[before:]), len(waits) - before
                    print(f"{verdicts}: {calls} calls, {wall:.1f} s, {1 - model / wall:.1%} other")
            whole = time.perf_counter() - launched
    print(f"With a Prefect server started for them: {whole:.1f} s, {1 - sum(waits) / whole:.1%} other")


if __name__ == "__main__":
    main()
