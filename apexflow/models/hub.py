"""Imports a Hugging Face model into an Ollama server."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from apexflow.core.errors import InputError, OutageError
from apexflow.core.values import digest
from apexflow.models.client import FAILURES, Client, cause, connect, shown
from apexflow.models.install import cache_folder

CONVERTED = "q8_0"
AS_PUBLISHED = "gguf"
READS_SPLIT_FILES_SINCE = (0, 35)


def imported_name(repository: str, tag: str = CONVERTED) -> str:
    return f"{repository}:{tag}".lower()


def import_model(host: str, source: str, say: Callable[[str], None]) -> str:
    """The model's name in Ollama. `source` is OWNER/NAME, or OWNER/NAME:QUANTIZATION.

    A model that is already there is left as it is, since its digest is the key of its cached replies.
    """
    client = connect(host, None)
    repository, _, quantization = source.partition(":")
    tags = [quantization] if quantization else [CONVERTED, AS_PUBLISHED]
    scratch = cache_folder() / f"import-{digest(imported_name(repository))}"
    with FileLock(scratch.with_suffix(".lock")):
        try:
            present = {name.lower() for name in client.digests()}
            for tag in tags:
                if imported_name(repository, tag) in present:
                    return imported_name(repository, tag)
            say(f"Downloading {source} from Hugging Face and importing it into Ollama. This happens once.")
            return _import(client, repository, quantization.lower(), scratch.with_suffix(".gguf"), say)
        except InputError as error:
            raise InputError(f"hf:{source} cannot be imported. {error}") from error
        except FAILURES as error:
            raise OutageError(
                f"Ollama at {shown(host)} could not import hf:{source}: {cause(error)}."
            ) from error
        except OSError as error:
            raise OutageError(
                f"hf:{source} could not be converted: {error}. Check the free space in {cache_folder()}, "
                "or set APEXFLOW_CACHE to another folder."
            ) from error
        finally:
            scratch.with_suffix(".gguf").unlink(missing_ok=True)


def _import(
    client: Client, repository: str, quantization: str, scratch: Path, say: Callable[[str], None]
) -> str:
    # These are slow to load, and most runs import nothing.
    from apexflow.models.convert import convert
    from apexflow.models.download import choose_gguf, download_gguf, download_safetensors, list_files
    from apexflow.models.upload import upload

    files = list_files(repository)
    if chosen := choose_gguf(files, quantization):
        if len(chosen) > 1 and client.version() < READS_SPLIT_FILES_SINCE:
            raise InputError(
                f"{chosen[0]} is one of {len(chosen)} parts, which Ollama reads from version 0.35. "
                f"Update Ollama, or name a quantisation that is one file, as in hf:{repository}:Q4_K_M."
            )
        say(f"Using its file {chosen[0]}")
        name = imported_name(repository, quantization or AS_PUBLISHED)
        parts = download_gguf(repository, chosen)
    elif quantization in ("", CONVERTED):
        convert(download_safetensors(repository, files), scratch)
        name, parts = imported_name(repository), [scratch]
    else:
        offered = ", ".join(file for file in files if file.endswith(".gguf")) or "none"
        raise InputError(f"It has no GGUF file in {quantization.upper()}. Its GGUF files are: {offered}.")
    upload(client, name, parts, say)
    return name
