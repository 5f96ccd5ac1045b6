"""Imports a Hugging Face model into an Ollama server."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from apexflow.errors import InputError, OutageError
from apexflow.models.client import FAILURES, cause, connect, shown
from apexflow.models.install import cache_folder
from apexflow.values import digest

QUANTIZATION = "q8_0"
NEEDED = [
    "model*.safetensors",
    "model.safetensors.index.json",
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
]


def imported_name(repository: str) -> str:
    return f"{repository.lower()}:{QUANTIZATION}"


def import_model(host: str, repository: str, say: Callable[[str], None]) -> None:
    client, name = connect(host, None), imported_name(repository)
    with FileLock(cache_folder() / f"import-{digest(name)}.lock"):
        try:
            if name in client.digests():
                return
            say(
                f"Downloading {repository} from Hugging Face and importing it into Ollama. This happens once."
            )
            files = {path.name: client.create_blob(path) for path in _download(repository)}
            client.create(name, files=files, quantize=QUANTIZATION)
        except InputError:
            raise
        except FAILURES as error:
            raise OutageError(
                f"Ollama at {shown(host)} could not import hf:{repository}: {cause(error)}. "
                "Check the free disk space, and that Ollama supports the model's architecture."
            ) from error


def _download(repository: str) -> list[Path]:
    import huggingface_hub
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

    try:
        folder = Path(
            huggingface_hub.snapshot_download(repository, allow_patterns=NEEDED, ignore_patterns="*/*")
        )
    except (HFValidationError, RepositoryNotFoundError) as error:
        raise InputError(
            f"Hugging Face has no model {repository} that you can read. Write it as hf:OWNER/NAME; "
            "for a gated or private model, set HF_TOKEN."
        ) from error
    except Exception as error:  # the hub lets the errors of its HTTP library through
        raise OutageError(
            f"{repository} could not be downloaded from Hugging Face: {error}\n"
            "Check the name and the network, then run the command again."
        ) from error
    files = [path for pattern in NEEDED for path in sorted(folder.glob(pattern))]
    if not any(path.suffix == ".safetensors" for path in files):
        raise InputError(
            f"hf:{repository} has no safetensors weights. If it holds GGUF files, "
            f"run `ollama pull hf.co/{repository}` and name the model hf.co/{repository}."
        )
    return files
