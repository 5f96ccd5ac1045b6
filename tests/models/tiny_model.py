"""A folder laid out as a Hugging Face model, with one layer of random weights."""

import json

import numpy as np

CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
CONFIG = {
    "model_type": "llama",
    "vocab_size": 6,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
}
SHAPES = {
    "model.embed_tokens.weight": (6, 32),
    "model.norm.weight": (32,),
    "model.layers.0.self_attn.q_proj.weight": (32, 32),
    "model.layers.0.self_attn.k_proj.weight": (16, 32),
    "model.layers.0.self_attn.k_proj.bias": (16,),
    "model.layers.0.self_attn.v_proj.weight": (16, 32),
    "model.layers.0.mlp.down_proj.weight": (32, 40),
}
TOKENIZER = {
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
    "added_tokens": [
        {"id": 3, "content": "<|im_end|>", "special": True},
        {"id": 4, "content": "<tool_call>", "special": False},
    ],
}


def write_model(folder, *, dtype="BF16", tokenizer=None, **config):
    """Returns the weights."""
    random = np.random.default_rng(0)
    weights = {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in SHAPES.items()}
    folder.mkdir(exist_ok=True)
    write_safetensors(folder / "model.safetensors", weights, dtype)
    for name, content in {
        "config": CONFIG | config,
        "tokenizer": TOKENIZER | (tokenizer or {}),
        "tokenizer_config": {"eos_token": "<|im_end|>", "chat_template": CHATML},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return weights


def write_safetensors(path, weights, dtype):
    header, data = {}, b""
    for name, values in weights.items():
        halved = {"BF16": (values.view(np.uint32) >> 16).astype(np.uint16), "F16": values.astype(np.float16)}
        raw = halved.get(dtype, values).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data + raw)]}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
