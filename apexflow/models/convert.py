"""Writes a folder of safetensors weights, with its tokenizer, as one GGUF file at 8 bits."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Precision
from gguf import TokenType
from gguf.utility import LocalTensor, SafetensorsLocal

from apexflow.core.errors import InputError
from apexflow.models.architecture import USE_GGUF, Architecture, read_architecture

STORED = {"F32": Precision.F32, "F16": Precision.F16, "BF16": Precision.BF16}
ROWS_AT_ONCE = 1024
Change = tuple[np.ndarray, np.ndarray]
"""Two matrices, whose product is added to a tensor."""
Changes = Mapping[str, Change]
"""By the tensor's name on Hugging Face."""


def convert(folder: Path, target: Path, changes: Changes | None = None) -> None:
    """`folder` is laid out as on Hugging Face. One tensor is in memory at a time."""
    architecture = read_architecture(folder)
    out = gguf.GGUFWriter(target, architecture.name)
    try:
        out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        out.add_quantization_version(gguf.GGML_QUANT_VERSION)
        architecture.describe(out)
        add_vocabulary(out, folder, architecture.vocab_size)
        _write(out, _tensors(folder, architecture), architecture, changes or {})
    except InputError:
        raise
    except (ValueError, KeyError, FileNotFoundError) as error:
        raise InputError(f"A file in {folder} is missing or damaged: {error!r}. Fetch it again.") from error
    finally:
        out.close()


def _tensors(folder: Path, architecture: Architecture) -> dict[str, LocalTensor]:
    """By their names in GGUF."""
    index = folder / "model.safetensors.index.json"
    parts = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ["model.safetensors"]
    names = gguf.get_tensor_name_map(architecture.family, architecture.num_hidden_layers)
    tensors = {}
    for part in sorted(set(parts)):
        for name, tensor in SafetensorsLocal(folder / part).tensors.items():
            if name.endswith(".inv_freq"):  # Older checkpoints store what the runner works out itself.
                continue
            renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if renamed is None or tensor.dtype not in STORED:
                raise InputError(
                    f"{part} holds {name} as {tensor.dtype}, which is not a plain weight of a "
                    f"{architecture.model_type} model. Use the model's original weights, or a GGUF file."
                )
            tensors[renamed] = tensor
    return tensors


def _write(
    out: gguf.GGUFWriter, tensors: dict[str, LocalTensor], architecture: Architecture, changes: Changes
) -> None:
    names = gguf.get_tensor_name_map(architecture.family, architecture.num_hidden_layers)
    changed = {names.get_name(name, try_suffixes=(".weight",)): each for name, each in changes.items()}
    # The header lists every tensor before the first is written, and in the same order.
    computed = architecture.computed_tensors()
    for name, values in computed.items():
        out.add_tensor_info(name, values.shape, values.dtype, values.nbytes)
    for name, tensor in tensors.items():
        precision = _precision(tensor)
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, precision)
        out.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), precision)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_ti_data_to_file()
    for values in computed.values():
        out.write_tensor_data(values)
    for name, tensor in tensors.items():
        order = architecture.row_order(name, tensor.shape[0])
        out.write_tensor_data(_encode(tensor, order, changed.get(name)))


def _precision(tensor: LocalTensor) -> Precision:
    if len(tensor.shape) == 1:
        return Precision.F32
    block, _ = gguf.GGML_QUANT_SIZES[Precision.Q8_0]
    return Precision.F16 if tensor.shape[-1] % block else Precision.Q8_0


def _encode(tensor: LocalTensor, order: np.ndarray, change: Change | None) -> np.ndarray:
    rows = np.asarray(tensor.mmap_bytes()).reshape(len(order), -1)
    precision = _precision(tensor)
    pieces = []
    for start in range(0, len(order), ROWS_AT_ONCE):
        chosen = order[start : start + ROWS_AT_ONCE]
        values = gguf.dequantize(rows[chosen], STORED[tensor.dtype])
        if change:
            values = values + change[0][chosen] @ change[1]
        pieces.append(gguf.quantize(values, precision))
    return np.concatenate(pieces)


SPLITTERS = {
    '"Digits"': "smollm",
    "p{Lu}": "tekken",
    "p{N}{1,3}": "llama-bpe",
    "p{N}|": "qwen2",
    '"use_regex": true': "gpt-2",
}
"""GGUF only names the rule that splits text into words. The first mark found in the rule gives its name."""
BYTE = re.compile(r"<0x[0-9A-F]{2}>")


def add_vocabulary(out: gguf.GGUFWriter, folder: Path, size: int) -> None:
    """`size` is the number of rows in the embedding, which can have spare ones."""
    if not (folder / "tokenizer.json").exists():
        raise InputError(f"It has no tokenizer.json. {USE_GGUF}")
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    model = tokenizer["model"]
    if model.get("type", "BPE") != "BPE":
        raise InputError(f"Its tokenizer is {model['type']}, and apexflow converts BPE. {USE_GGUF}")
    sentencepiece = bool(model.get("byte_fallback"))
    texts, kinds = zip(*_tokens(tokenizer, size), strict=True)
    out.add_token_list(texts)
    out.add_token_types(kinds)
    if sentencepiece:
        out.add_tokenizer_model("llama")
        out.add_token_scores(_scores(texts, model["merges"]))
    else:
        rule = json.dumps(tokenizer.get("pre_tokenizer"))
        out.add_tokenizer_model("gpt2")
        out.add_tokenizer_pre(next((name for mark, name in SPLITTERS.items() if mark in rule), "default"))
    special = gguf.SpecialVocab(folder, load_merges=not sentencepiece, n_vocab=size)
    # Left unsaid, the runner goes by the splitter's name, and would start SmolLM3 as it starts Llama 3.
    special.add_special_token.setdefault("bos", sentencepiece)
    special.add_to_gguf(out, quiet=True)


def _tokens(tokenizer: dict[str, Any], size: int) -> list[tuple[str, TokenType]]:
    model = tokenizer["model"]
    known = {
        number: (text, TokenType.BYTE if BYTE.fullmatch(text) else TokenType.NORMAL)
        for text, number in model["vocab"].items()
    }
    for added in tokenizer.get("added_tokens", []):
        kind = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
        known[added["id"]] = added["content"], kind
    return [known.get(number, (f"[PAD{number}]", TokenType.UNUSED)) for number in range(size)]


def _scores(texts: tuple[str, ...], merges: list[str | list[str]]) -> list[float]:
    """SentencePiece joins the pair with the best score first, so an earlier merge scores higher."""
    ranks: dict[str, int] = {}
    for rank, pair in enumerate(merges):
        ranks.setdefault("".join(pair.split(" ") if isinstance(pair, str) else pair), rank)
    return [-float(ranks.get(text, len(merges))) for text in texts]
