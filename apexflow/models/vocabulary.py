"""A Hugging Face tokenizer.json, told in GGUF's terms."""

import json
import re
from pathlib import Path
from typing import Any

import gguf
from gguf import TokenType

from apexflow.core.errors import InputError
from apexflow.models.architecture import USE_GGUF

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
