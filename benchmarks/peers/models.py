"""The agent and the writer of the comparison."""

import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from apexflow.core.settings import Settings
from apexflow.models.models import Models
from benchmarks.llama_cpp import served

AGENT, WRITER = "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@contextmanager
def models_in(file: Path | None, port: int) -> Iterator[Models]:
    """`file` has the tables [model] and [agent.model]. With none, ours are served at `port` and the next."""
    with ExitStack() as stack:
        if file:
            tables = tomllib.loads(file.read_text())
        else:
            agent = stack.enter_context(served(AGENT, 8192, port))
            tables = {"agent": {"model": agent}, "model": stack.enter_context(served(WRITER, 4096, port + 1))}
        yield stack.enter_context(Models(Settings.model_validate(tables)))
