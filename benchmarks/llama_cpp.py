"""Serves a model at 4 bits with llama.cpp, which on a processor is faster than Ollama at 8."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from filelock import FileLock

from apexflow.models.convert import convert
from apexflow.models.download import download_safetensors, list_files
from apexflow.models.install import cache_folder
from apexflow.models.programs import run_server

PORT = 18500
"""It is fixed, since a model's address is part of the key of its cached replies."""
START_SECONDS = 120


@contextmanager
def served(repository: str, context: int, port: int) -> Iterator[dict[str, Any]]:
    """The model's table for apexflow.toml. `LLAMA_ARG_THREADS` sets how many cores it takes."""
    if not (shutil.which("llama-server") and shutil.which("llama-quantize")):
        raise SystemExit("This needs llama.cpp's `llama-server` and `llama-quantize` on your PATH.")
    url, log = f"http://127.0.0.1:{port}", cache_folder() / f"llama-{port}.log"
    if _answers(url):
        raise SystemExit(f"Another server answers at {url}. Stop it, or give another `--port`.")
    command = ["llama-server", "--model", str(_at_four_bits(repository)), "--port", str(port)]
    command += ["--ctx-size", str(context), "--parallel", "1", "--cache-ram", "1024", "--reasoning", "off"]
    failure = f"llama-server did not start. Read {log} for the cause."
    with run_server(
        command, os.environ, log, ready=lambda: _answers(url), seconds=START_SECONDS, failure=failure
    ):
        yield {"url": f"{url}/v1", "name": repository, "context": context}


def _at_four_bits(repository: str) -> Path:
    path = cache_folder() / f"{repository.replace('/', '--')}.q4_0.gguf"
    with FileLock(path.with_suffix(".lock")), TemporaryDirectory(dir=cache_folder()) as scratch:
        if not path.exists():
            eight, four = Path(scratch, "8.gguf"), Path(scratch, "4.gguf")
            convert(download_safetensors(repository, list_files(repository)), eight)
            command = ["llama-quantize", "--allow-requantize", str(eight), str(four), "Q4_0"]
            subprocess.run(command, check=True, capture_output=True)
            four.replace(path)
    return path


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
