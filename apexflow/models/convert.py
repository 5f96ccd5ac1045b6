"""Writes a folder of safetensors weights as one GGUF file, at 8 bits."""

import json
import math
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Precision
from gguf.utility import LocalTensor, SafetensorsLocal

from apexflow.core.errors import InputError
from apexflow.models.architecture import Architecture, read_architecture
from apexflow.models.vocabulary import add_vocabulary

STORED = {"F32": Precision.F32, "F16": Precision.F16, "BF16": Precision.BF16}
ROWS_AT_ONCE = 1024


def convert(folder: Path, target: Path) -> None:
    """`folder` is laid out as on Hugging Face. One tensor is in memory at a time."""
    architecture = read_architecture(folder)
    out = gguf.GGUFWriter(target, architecture.name)
    try:
        out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        out.add_quantization_version(gguf.GGML_QUANT_VERSION)
        architecture.describe(out)
        add_vocabulary(out, folder, architecture.vocab_size)
        _write(out, _tensors(folder, architecture), architecture)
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


def _write(out: gguf.GGUFWriter, tensors: dict[str, LocalTensor], architecture: Architecture) -> None:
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
        out.write_tensor_data(_encode(tensor, architecture.row_order(name, tensor.shape[0])))


def _precision(tensor: LocalTensor) -> Precision:
    if len(tensor.shape) == 1:
        return Precision.F32
    block, _ = gguf.GGML_QUANT_SIZES[Precision.Q8_0]
    return Precision.F16 if tensor.shape[-1] % block else Precision.Q8_0


def _encode(tensor: LocalTensor, order: np.ndarray) -> np.ndarray:
    rows, precision = np.asarray(tensor.mmap_bytes()).reshape(len(order), -1), _precision(tensor)
    pieces = []
    for start in range(0, len(order), ROWS_AT_ONCE):
        values = gguf.dequantize(rows[order[start : start + ROWS_AT_ONCE]], STORED[tensor.dtype])
        pieces.append(gguf.quantize(values, precision))
    return np.concatenate(pieces)
