"""How a chat is laid out for a model, as the Go template that every version of Ollama runs.

A model carries its own layout in Jinja. Before 0.30 Ollama cannot run that, and guesses one without tools.
"""

import json
from dataclasses import dataclass
from importlib.resources import files

KNOWN_ARCHITECTURES = ("llama", "qwen2", "qwen3", "smollm3")
SMOLLM3_PREFACE = "## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"


@dataclass(frozen=True)
class ChatFormat:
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
