"""Chooses and fetches a model's files from Hugging Face."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

from apexflow.core.errors import InputError, OutageError
from apexflow.models.architecture import read_architecture

BESIDE_WEIGHTS = [
    "config.json",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
]
PREFERRED = ("q8_0", "q6_k", "q5_k_m", "q4_k_m", "mxfp4", "q4_k_s", "q4_0", "f16", "fp16", "bf16")
PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
COMPANION = re.compile(r"mmproj|imatrix|(^|/)(mtp|draft)[-_./]", re.IGNORECASE)
"""GGUF files that are no model by themselves."""


def list_files(repository: str, revision: str | None = None) -> list[str]:
    with _explained(repository):
        try:
            return huggingface_hub.list_repo_files(repository, revision=revision)
        except Exception:
            with suppress(OSError):  # With no network, an earlier download will do.
                folder = Path(
                    huggingface_hub.snapshot_download(repository, revision=revision, local_files_only=True)
                )
                return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
            raise


def choose_gguf(files: list[str], quantization: str) -> list[str]:
    """One model's file, or all its parts. It is empty if there is none, or none of a named quantization."""
    models: dict[str, list[str]] = {}
    for name in sorted(files):
        if name.endswith(".gguf") and not COMPANION.search(name):
            models.setdefault(PART.sub("", name), []).append(name)
    ranked = sorted(models, key=lambda name: (len(models[name]), len(name)))
    for wanted in [quantization] if quantization else PREFERRED:
        for name in ranked:
            if re.search(rf"(^|[-_./]){re.escape(wanted)}[-./]", name, re.IGNORECASE):
                return models[name]
    return models[ranked[0]] if ranked and not quantization else []


def download_gguf(repository: str, names: list[str]) -> list[Path]:
    folder = download_files(repository, names)
    return [folder / name for name in names]


def download_safetensors(repository: str, files: list[str], revision: str | None = None) -> Path:
    weights = [name for name in files if re.fullmatch(r"model[^/]*\.safetensors", name)]
    if not weights:
        raise InputError("It has neither a GGUF file nor safetensors weights. Name a repository that has.")
    # A model that cannot be converted is refused before gigabytes are fetched.
    read_architecture(download_files(repository, BESIDE_WEIGHTS, revision))
    return download_files(repository, BESIDE_WEIGHTS + weights, revision)


def download_files(repository: str, names: list[str], revision: str | None = None) -> Path:
    with _explained(repository):
        return Path(huggingface_hub.snapshot_download(repository, revision=revision, allow_patterns=names))


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except (HFValidationError, RepositoryNotFoundError) as error:
        raise InputError(
            f"Hugging Face has no model {repository} that you can read. Write it as hf:OWNER/NAME; "
            "for a gated or private model, set HF_TOKEN."
        ) from error
    except Exception as error:  # the hub lets the errors of its HTTP library through
        raise OutageError(
            f"{repository} could not be downloaded from Hugging Face: {error}\n"
            "Check the name, the network and the free disk space, then run the command again."
        ) from error
