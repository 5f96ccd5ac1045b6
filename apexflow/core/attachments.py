"""The parts of an input that are not words: images, files and sound. In text, a label stands for each."""

import hashlib
import re
from typing import Any

from pydantic import JsonValue

from apexflow.core.model import Message
from apexflow.core.render import input_turns, turn_text
from apexflow.core.values import as_text

BESIDE_CONTENT = ("images", "attachments", "files", "audio")
"""Fields of a turn, as Ollama and others have them."""
ENCODED = re.compile(
    r"data:[\w/+.;=-]{0,100}?base64,[\w+/=-]*+|(?<![A-Za-z0-9+/])(?=[A-Za-z+/]{0,100}\d)[A-Za-z0-9+/]{200,}+={0,2}"
)
LABEL = re.compile(r"\[attached [\w-]+ [a-p]{10}\]")
ENDING = re.compile(
    r"\.(?:png|jpe?g|gif|webp|heic|avif|bmp|tiff?|svg|dcm|pdf|docx?|xlsx?|pptx?|csv|txt|eml|zip"
    r"|wav|mp3|m4a|ogg|opus|flac|mp4|mov|webm)\b",
    re.I,
)
ADDRESS = re.compile(r'(?:"|!\[[^\[\]]{0,200}\]\()((?:https?|s3|gs|file)://[^\s")]++)[")]')
"""One that is a field's whole value, or an image in Markdown."""
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def _label(kind: object, content: JsonValue) -> str:
    """The hash is in letters, so that nothing takes it for a number or a secret."""
    mark = hashlib.sha256(as_text(content).encode(errors="replace")).hexdigest()[:10].translate(_LETTERS)
    return f"[attached {re.sub(r'[^a-zA-Z_]', '-', str(kind))[:20] or 'file'} {mark}]"


def labelled(text: str) -> str:
    """With a label in place of each file that is written out in base64."""
    return ENCODED.sub(lambda found: _label("file", found[0]), text)


def labelled_turns(given: JsonValue) -> list[Message]:
    """The input's turns, with a label in place of each attachment."""

    def part_of(part: dict[str, Any]) -> dict[str, Any]:
        if isinstance(part.get("text"), str):
            return part | {"text": labelled(part["text"])}
        is_act = "tool" in str(part.get("type"))
        return part if is_act else {"type": "text", "text": _label(part.get("type"), part)}

    def turn_of(turn: Message) -> Message:
        content = turn["content"]
        beside = [{"type": name, "content": turn[name]} for name in BESIDE_CONTENT if turn.get(name)]
        if isinstance(content, str) and not beside:
            return {**turn, "content": labelled(content)}
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return {**turn, "content": list(map(part_of, [*parts, *beside]))}

    return list(map(turn_of, input_turns(given)))


def labelled_text(given: JsonValue) -> str:
    return "\n".join(turn_text(turn) for turn in labelled_turns(given) if turn["role"] == "user")


def attachments_in(text: str) -> tuple[str, ...]:
    """What a text holds or names: labels, names of files, and addresses."""
    names = (word for word in re.split(r"""[\s"'()<>,]""", text) if ENDING.search(word))
    files = [name.rstrip(".?!:;").lower() for name in names] if ENDING.search(text) else []
    return tuple(sorted({*LABEL.findall(text), *files, *ADDRESS.findall(text)}))


def names_a_file(value: JsonValue) -> bool:
    """Whether a field is, or holds, a file or nothing but its name."""
    if isinstance(value, dict | list):
        return any(map(names_a_file, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(
        ENCODED.match(value) or (" " not in value and ENDING.search(value))
    )
