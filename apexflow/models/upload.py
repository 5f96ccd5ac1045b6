"""Adds a GGUF model, with its chat template, to Ollama. No other format works on every version."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import gguf

from apexflow.core.errors import InputError
from apexflow.models.client import Client

KNOWN_ARCHITECTURES = ("llama", "qwen2", "qwen3", "smollm3")
SMOLLM3_PREFACE = "## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"


@dataclass(frozen=True)
class ChatFormat:
    """How a chat is laid out for a model, as the Go template that every version of Ollama runs.

    A model has its own layout in Jinja. Before 0.30 Ollama cannot run that, and guesses one with no tools.
    """

    template: str
    stop: tuple[str, ...]


def chat_format(architecture: str, jinja: str) -> ChatFormat | None:
    """None leaves the choice to Ollama. Reasoning that has a switch is turned off, by an empty thought."""
    if architecture not in KNOWN_ARCHITECTURES:
        return None
    if "<|start_header_id|>" in jinja:
        return ChatFormat(_read("llama3"), ("<|eot_id|>", "<|eom_id|>", "<|start_header_id|>"))
    if "<|im_start|>" not in jinja or "<|im_sep|>" in jinja:  # The second is Phi-4's own dialect.
        return None
    if architecture == "smollm3":
        thought = "<think>\n\n</think>\n"
        return _chatml(preface=SMOLLM3_PREFACE, past_thought=thought, thought=thought)
    return _chatml(thought="<think>\n\n</think>\n\n" if "enable_thinking" in jinja else "")


def _chatml(*, preface: str = "", past_thought: str = "", thought: str) -> ChatFormat:
    texts = {"preface": preface, "past_thought": past_thought, "thought": thought}
    variables = "".join(f"{{{{ ${name} := {json.dumps(text)} }}}}" for name, text in texts.items())
    return ChatFormat(variables + _read("chatml"), ("<|im_start|>", "<|im_end|>"))


def _read(name: str) -> str:
    return (files(__package__) / "formats" / f"{name}.gotmpl").read_text(encoding="utf-8")


RUNS_JINJA_SINCE = (0, 30)


def upload(
    client: Client, name: str, parts: Sequence[Path], say: Callable[[str], None], **options: float
) -> None:
    """`parts` is one file, or the pieces of a split one in their order. `options` become its defaults."""
    layout = _layout(parts[0])
    files = {path.name: client.create_blob(path) for path in parts}
    if layout:
        parameters = {"stop": list(layout.stop), **options}
        client.create(name, files=files, template=layout.template, parameters=parameters)
        return
    client.create(name, files=files, parameters=options or None)
    if client.version() < RUNS_JINJA_SINCE:
        say(f"This Ollama has to guess the chat format of {name}. If the replies are poor, update Ollama.")


def _layout(path: Path) -> ChatFormat | None:
    try:
        fields = gguf.GGUFReader(path).fields
    except (ValueError, IndexError) as error:
        if "GGMLQuantizationType" in str(error):  # Newer than the package, but Ollama may know it.
            return None
        raise InputError(f"{path} is not a sound GGUF file: {error}. Delete it to fetch it again.") from error
    architecture, jinja = (
        fields[key].contents() if key in fields else ""
        for key in (gguf.Keys.General.ARCHITECTURE, gguf.Keys.Tokenizer.CHAT_TEMPLATE)
    )
    return chat_format(architecture, jinja)
