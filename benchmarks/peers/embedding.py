"""all-MiniLM-L6-v2, the embedder that DSPy's docs give to KNNFewShot. As ONNX, it needs no PyTorch."""

from functools import cache

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256


def embed(texts: list[str]) -> np.ndarray:
    return np.stack([_vector(text) for text in texts])


@cache
def _vector(text: str) -> np.ndarray:
    """The mean over its tokens, at length 1, as sentence-transformers has it."""
    tokenizer, session = _model()
    ids = np.array([tokenizer.encode(text).ids])
    given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, given)[0][0].mean(axis=0)
    return mean / np.linalg.norm(mean)


@cache
def _model() -> tuple[Tokenizer, onnxruntime.InferenceSession]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The model server has the other cores.
    return tokenizer, onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"), options)
