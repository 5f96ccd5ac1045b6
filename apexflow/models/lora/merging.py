"""Adds a base model to Ollama with an adapter merged into it, since newer versions refuse adapters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock
from gguf.utility import SafetensorsLocal

from apexflow.core.errors import InputError, OutageError
from apexflow.core.progress import say
from apexflow.core.values import digest
from apexflow.models.client import FAILURES, Client, cause, connect, shown
from apexflow.models.convert import Changes, convert
from apexflow.models.download import download_safetensors, list_files
from apexflow.models.install import cache_folder
from apexflow.models.lora import SCALE
from apexflow.models.server import LOOKUP_SECONDS
from apexflow.models.upload import upload


def fetch_base(base: str, revision: str | None = None) -> Path:
    """The folder is named after its revision."""
    repository = base.removeprefix("hf:")
    try:
        return download_safetensors(repository, list_files(repository, revision), revision)
    except InputError as error:
        raise InputError(f"{base} cannot be trained, which takes its safetensors weights. {error}") from error


def add_merged(hosts: Sequence[str], name: str, base: Path, adapter: Path | None) -> None:
    """One tensor is in memory at a time, and PyTorch is not needed."""
    scratch = cache_folder() / f"merge-{digest(name)}.gguf"
    with FileLock(cache_folder() / "merge.lock"):
        try:
            convert(base, scratch, read_changes(adapter) if adapter else {})
            for host in hosts:
                with reaching(host, f"take the model {name}"):
                    # By default Ollama shuns words that the prompt has used, such as the right label.
                    upload(connect(host, None), name, [scratch], say, repeat_penalty=1)
        finally:
            scratch.unlink(missing_ok=True)


def remove_model(host: str, name: str) -> None:
    with reaching(host, f"remove {name}") as client:
        if name in client.digests():
            client.delete(name)


@contextmanager
def reaching(host: str, work: str) -> Iterator[Client]:
    try:
        yield connect(host, LOOKUP_SECONDS)
    except InputError:
        raise
    except FAILURES as error:
        raise OutageError(
            f"Ollama at {shown(host)} could not {work}: {cause(error)}. "
            "Check that it is running and has room on its disk, then run the command again."
        ) from error


def read_changes(adapter: Path) -> Changes:
    tensors = {
        name.removeprefix("base_model.model."): np.asarray(each.mmap_bytes())
        .view(np.float32)
        .reshape(each.shape)
        for name, each in SafetensorsLocal(adapter).tensors.items()
    }
    return {
        name.replace(".lora_A.", "."): (SCALE * tensors[name.replace(".lora_A.", ".lora_B.")], down)
        for name, down in tensors.items()
        if ".lora_A." in name
    }
