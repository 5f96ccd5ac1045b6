"""Adds a GGUF model to an Ollama server. No other format works on every version of Ollama."""

from collections.abc import Callable, Sequence
from pathlib import Path

import gguf

from apexflow.core.errors import InputError
from apexflow.models.chat_format import ChatFormat, chat_format
from apexflow.models.client import Client

RUNS_JINJA_SINCE = (0, 30)


def upload(client: Client, name: str, parts: Sequence[Path], say: Callable[[str], None]) -> None:
    """`parts` is one file, or the pieces of a split one in their order."""
    layout = _layout(parts[0])
    files = {path.name: client.create_blob(path) for path in parts}
    if layout:
        client.create(name, files=files, template=layout.template, parameters={"stop": list(layout.stop)})
        return
    client.create(name, files=files)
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
