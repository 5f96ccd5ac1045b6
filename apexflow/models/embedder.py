"""An embedding model from Hugging Face, run in this process. Production imports this, so it starts light."""

import os
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from apexflow.core.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

PACKAGES = ("onnxruntime", "tokenizers")
TOKENIZER, WEIGHTS = FILES = ("tokenizer.json", "onnx/model.onnx")
MOST_TOKENS, MOST_CHARACTERS = 256, 4000
REMEMBERED = 4096
"""Texts whose vectors are kept, since the candidates of a search share their examples and tasks."""


def pinned(name: str) -> str:
    """`hf:OWNER/NAME@COMMIT`, for a model that is downloaded now if it is not here. A copy that is here is
    never updated, so a later release needs nothing that production does not have."""
    from apexflow.models.download import download_files

    _check_packages(name)
    repository, revision = _parts(name)
    folder = _downloaded(name) or download_files(repository, list(FILES), revision)
    if not _is_whole(folder):
        raise InputError(
            f"`embedder` needs a model with the files {' and '.join(FILES)}, and {repository} lacks one. "
            "Name another, such as hf:Xenova/all-MiniLM-L6-v2."
        )
    return f"hf:{repository}@{folder.name}"


def how_to_fetch(name: str) -> str:
    repository, revision = _parts(name)
    return f"Fetch it with `hf download {repository} {' '.join(FILES)} --revision {revision or 'main'}`."


def embed(name: str, text: str) -> "ArrayLike":
    """It never uses the network, since a request in production may be waiting."""
    return _vector(name, text[:MOST_CHARACTERS].encode(errors="replace").decode())


@lru_cache(REMEMBERED)
def _vector(name: str, text: str) -> "ArrayLike":
    return _opened(name)(text)


@cache
def _opened(name: str) -> Callable[[str], "ArrayLike"]:
    _check_packages(name)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reports its use by default.
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    if not (folder := _downloaded(name)):
        raise InputError(f"The embedder that finds the examples is not on this machine. {how_to_fetch(name)}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # A pool of threads would not outlive a fork.
    try:
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        session = onnxruntime.InferenceSession(folder / WEIGHTS, options)
    except Exception as error:  # Neither library has a narrower class.
        raise InputError(f"The embedding model in {folder} cannot be loaded: {error}") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    wanted = [each.name for each in session.get_inputs()]

    def vector(text: str) -> "ArrayLike":
        """The mean over its tokens, at length 1, as sentence-transformers has it."""
        ids = np.array([tokenizer.encode(text).ids or [0]], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, {key: given[key] for key in given if key in wanted})[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean))

    return vector


def _parts(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.removeprefix("hf:").partition("@")
    return repository, revision or None


def _downloaded(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    repository, revision = _parts(name)
    try:
        found = try_to_load_from_cache(repository, TOKENIZER, revision=revision)
    except ValueError as error:
        raise InputError(f"{name} is no name of the form hf:OWNER/NAME. {error}") from error
    return Path(found).parent if isinstance(found, str) and _is_whole(Path(found).parent) else None


def _is_whole(folder: Path) -> bool:
    return all((folder / each).is_file() for each in FILES)


def _check_packages(name: str) -> None:
    if missing := [each for each in PACKAGES if not find_spec(each)]:
        raise InputError(
            f"Choosing examples with {name} needs {missing[0]}, which comes with the embedder extra. "
            'Run `pip install ".[embedder]"` in apexflow\'s folder.'
        )
