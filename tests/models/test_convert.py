import json

import gguf
import numpy as np
import pytest

from apexflow.core.errors import InputError
from apexflow.models.convert import convert
from apexflow.models.lora.merging import read_changes
from apexflow.models.upload import chat_format
from tests.models.tiny_model import CHATML, write_model, write_safetensors


def converted(folder):
    convert(folder, folder / "out.gguf")
    reader = gguf.GGUFReader(folder / "out.gguf")
    facts = {key: field.contents() for key, field in reader.fields.items()}
    return facts, {tensor.name: tensor for tensor in reader.tensors}


def values(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
def test_matrices_take_8_bits_where_their_rows_allow_and_keep_their_values(tmp_path, dtype):
    weights = write_model(tmp_path, dtype=dtype)
    _, tensors = converted(tmp_path)
    for name, source, precision in [
        ("token_embd", "embed_tokens", "Q8_0"),
        ("output_norm", "norm", "F32"),
        ("blk.0.attn_v", "layers.0.self_attn.v_proj", "Q8_0"),
        ("blk.0.ffn_down", "layers.0.mlp.down_proj", "F16"),
    ]:
        tensor = tensors[f"{name}.weight"]
        assert tensor.tensor_type.name == precision
        assert values(tensor) == pytest.approx(weights[f"model.{source}.weight"], abs=0.01)


@pytest.mark.parametrize(
    ("kind", "name", "dealt"),
    [
        ("llama", "llama", True),
        ("mistral", "llama", True),
        ("smollm3", "smollm3", True),
        ("qwen2", "qwen2", False),
        ("qwen3", "qwen3", False),
    ],
)
def test_keys_are_ordered_as_the_runner_rotates_them(tmp_path, kind, name, dealt):
    weights = write_model(tmp_path, model_type=kind)
    facts, tensors = converted(tmp_path)
    order = [0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15] if dealt else list(range(16))
    assert (facts["general.architecture"], facts[f"{name}.attention.key_length"]) == (name, 8)
    for part in ("weight", "bias"):
        expected = weights[f"model.layers.0.self_attn.k_proj.{part}"][order]
        assert values(tensors[f"blk.0.attn_k.{part}"]) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_llama_3_slows_only_its_slow_rotations(tmp_path, key):
    rope = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 8192}
    theta = {"rope_theta": 500_000}
    write_model(tmp_path, **({key: rope} | theta if key == "rope_scaling" else {key: rope | theta}))
    facts, tensors = converted(tmp_path)
    assert facts["llama.rope.freq_base"] == 500_000
    # The wavelengths are 6, 167, 4,443 and 118,143 tokens. The third lies between 8192 / 4 and 8192.
    assert values(tensors["rope_freqs.weight"]) == pytest.approx([1, 1, 2.6945, 8], abs=0.001)


def test_the_parts_that_the_index_names_are_joined(tmp_path):
    weights = write_model(tmp_path)
    parts = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(weights)}
    for part in set(parts.values()):
        write_safetensors(tmp_path / part, {n: w for n, w in weights.items() if parts[n] == part}, "F16")
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": parts}))
    assert len(converted(tmp_path)[1]) == len(weights)


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ({"type": "Digits"}, "smollm"),
        ({"pattern": {"Regex": r"\p{L}+|\p{N}{1,3}| ?"}}, "llama-bpe"),
        ({"pattern": {"Regex": r"\p{L}+|\p{N}| ?"}}, "qwen2"),
    ],
)
def test_the_vocabulary_fills_the_embedding_and_a_tool_tag_stays_visible(tmp_path, rule, name):
    write_model(tmp_path, tokenizer={"pre_tokenizer": {"pretokenizers": [rule]}})
    facts = {key.removeprefix("tokenizer.ggml."): fact for key, fact in converted(tmp_path)[0].items()}
    assert facts["tokens"] == ["a", "b", "ab", "<|im_end|>", "<tool_call>", "[PAD5]"]
    assert [gguf.TokenType(n).name for n in facts["token_type"][3:]] == ["CONTROL", "USER_DEFINED", "UNUSED"]
    assert (facts["pre"], facts["merges"], facts["eos_token_id"]) == (name, ["a b"], 3)
    assert not facts["add_bos_token"]


def test_a_sentencepiece_vocabulary_is_scored_by_the_order_of_its_merges(tmp_path):
    vocabulary = {"<0x0A>": 0, "ba": 1, "ab": 2}
    write_model(
        tmp_path, tokenizer={"model": {"byte_fallback": True, "vocab": vocabulary, "merges": ["a b", "b a"]}}
    )
    facts, _ = converted(tmp_path)
    assert (facts["tokenizer.ggml.model"], facts["tokenizer.ggml.token_type"][0]) == (
        "llama",
        gguf.TokenType.BYTE,
    )
    assert facts["tokenizer.ggml.scores"][2] > facts["tokenizer.ggml.scores"][1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gemma3"}, "architecture is gemma3"),
        ({"quantization_config": {"bits": 4}}, "already quantised"),
        ({"rope_scaling": {"type": "longrope"}}, "at rope.type"),
        ({"dtype": "F8_E4M3"}, "as F8_E4M3"),
        ({"tokenizer": {"model": {"type": "Unigram"}}}, "tokenizer is Unigram"),
    ],
)
def test_what_cannot_be_converted_is_named(tmp_path, change, cause):
    write_model(tmp_path, **change)
    with pytest.raises(InputError, match=cause):
        converted(tmp_path)


def test_weights_that_end_early_are_bad_input(tmp_path):
    write_model(tmp_path)
    path = tmp_path / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="missing or damaged"):
        converted(tmp_path)


def test_the_chat_format_follows_the_models_own_template():
    assert "<think>" not in chat_format("llama", CHATML).template
    assert "<think>" in chat_format("qwen3", CHATML + "{{ enable_thinking }}").template
    assert "/no_think" in chat_format("smollm3", CHATML).template
    assert "<|eot_id|>" in chat_format("llama", "<|start_header_id|>").stop
    assert chat_format("llama", "[INST]") is chat_format("qwen35", CHATML) is None


def test_an_adapter_is_merged_as_if_the_weights_had_held_it(tmp_path):
    weights, layer = write_model(tmp_path, dtype="F32"), "model.layers.0.self_attn.k_proj"
    down, up = (np.random.default_rng(0).integers(-2, 3, n).astype(np.float32) for n in ((1, 32), (16, 1)))
    parts = {f"base_model.model.{layer}.lora_{name}.weight": each for name, each in (("A", down), ("B", up))}
    write_safetensors(tmp_path / "adapter", parts, "F32")
    convert(tmp_path, tmp_path / "merged", read_changes(tmp_path / "adapter"))
    weights[f"{layer}.weight"] += 2 * up @ down
    write_safetensors(tmp_path / "model.safetensors", weights, "F32")
    convert(tmp_path, tmp_path / "whole")
    assert (tmp_path / "merged").read_bytes() == (tmp_path / "whole").read_bytes()
