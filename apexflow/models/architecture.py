"""The shape of a model, read from Hugging Face's config.json and told in GGUF's terms."""

import json
from pathlib import Path
from typing import Literal

import gguf
import numpy as np
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from apexflow.core.errors import InputError

FAMILIES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
}
USE_GGUF = "Name a repository that holds the model as a GGUF file, or a model from Ollama's library."


class Rope(BaseModel):
    """Rotary position embedding, and how it is stretched to a longer context than the first training's."""

    kind: Literal["default", "linear", "yarn", "llama3"] = Field(
        default="default", validation_alias=AliasChoices("rope_type", "type")
    )
    rope_theta: float = 10_000
    factor: float = 1
    low_freq_factor: float = 1
    high_freq_factor: float = 4
    original_max_position_embeddings: int | None = None


class Architecture(BaseModel):
    model_type: str
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    max_position_embeddings: int
    rms_norm_eps: float
    rope: Rope

    @property
    def family(self) -> gguf.MODEL_ARCH:
        return FAMILIES[self.model_type]

    @property
    def name(self) -> str:
        return gguf.MODEL_ARCH_NAMES[self.family]

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def first_context(self) -> int:
        return self.rope.original_max_position_embeddings or self.max_position_embeddings

    def describe(self, out: gguf.GGUFWriter) -> None:
        out.add_vocab_size(self.vocab_size)
        out.add_block_count(self.num_hidden_layers)
        out.add_context_length(self.max_position_embeddings)
        out.add_embedding_length(self.hidden_size)
        out.add_feed_forward_length(self.intermediate_size)
        out.add_head_count(self.num_attention_heads)
        out.add_head_count_kv(self.num_key_value_heads or self.num_attention_heads)
        out.add_key_length(self.head_size)
        out.add_value_length(self.head_size)
        out.add_layer_norm_rms_eps(self.rms_norm_eps)
        out.add_rope_dimension_count(self.head_size)
        out.add_rope_freq_base(self.rope.rope_theta)
        if self.rope.kind in ("linear", "yarn"):
            out.add_rope_scaling_type(gguf.RopeScalingType(self.rope.kind))
            out.add_rope_scaling_factor(self.rope.factor)
            out.add_rope_scaling_orig_ctx_len(self.first_context)

    def computed_tensors(self) -> dict[str, np.ndarray]:
        """Llama 3 slows its slow rotations by `factor`, keeps its fast ones, and blends those between."""
        rope = self.rope
        if rope.kind != "llama3":
            return {}
        frequencies = rope.rope_theta ** -(np.arange(0, self.head_size, 2) / self.head_size)
        turns = self.first_context * frequencies / (2 * np.pi)
        speeds = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [1 / rope.factor, 1])
        return {"rope_freqs.weight": (1 / speeds).astype(np.float32)}

    def row_order(self, tensor: str, rows: int) -> np.ndarray:
        """Hugging Face rotates a head's first half against its second. Except for Qwen, the runner
        rotates neighbouring rows, so the halves of the queries and keys are dealt together."""
        order = np.arange(rows)
        if self.name in ("llama", "smollm3") and tensor.split(".")[-2] in ("attn_q", "attn_k"):
            return order.reshape(-1, 2, self.head_size // 2).transpose(0, 2, 1).ravel()
        return order


def read_architecture(folder: Path) -> Architecture:
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Its config.json cannot be read: {error}. {USE_GGUF}") from error
    if (kind := config.get("model_type")) not in FAMILIES:
        raise InputError(
            f"Its architecture is {kind}, and apexflow converts {', '.join(FAMILIES)}. {USE_GGUF}"
        )
    if config.get("quantization_config"):
        raise InputError(f"Its weights are already quantised for another runner. {USE_GGUF}")
    # Version 5 of transformers moved rope_theta and rope_scaling into rope_parameters.
    rope = config | (config.get("rope_parameters") or config.get("rope_scaling") or {})
    try:
        return Architecture.model_validate(config | {"rope": rope})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(
            f"Its config.json cannot be converted, at {key}: {first['msg']}. {USE_GGUF}"
        ) from error
