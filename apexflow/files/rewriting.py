"""Changes to a file of the owner's that leave all its other bytes as they are."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.texts import Texts

BOM = "\ufeff"
NEWLINE = re.compile(r"\r\n?|\n")
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def read_exactly(path: Path) -> str:
    """Empty if there is no such file. Encoding it with `surrogateescape` gives its bytes back."""
    data = path.read_bytes() if path.exists() else b""
    if b"\0" in data:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return data.decode(errors="surrogateescape")


def plain(written: str) -> str:
    """As the file reads in text mode."""
    return NEWLINE.sub("\n", written.removeprefix(BOM))


def respelled(written: str, text: str) -> str:
    """The plain `text`. A line that `written` has too keeps its ending, and others get the usual one."""
    old, new = LINE.findall(written.removeprefix(BOM)), LINE.findall(text)
    ((usual, _),) = Counter(NEWLINE.findall(written) or ["\n"]).most_common(1)
    lines = [BOM] if written.startswith(BOM) else []
    matcher = difflib.SequenceMatcher(None, [NEWLINE.sub("\n", line) for line in old], new, autojunk=False)
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        others = (line.replace("\n", usual) for line in new[new_start:new_end])
        lines += old[start:end] if kind == "equal" else others
    return "".join(lines)


def with_descriptions(written: str, texts: Texts, new: Mapping[str, str]) -> str:
    """`written` is the JSON of the tools in `texts`. Only the strings of these descriptions change."""
    escapes = written.isascii() and "\\u" in written
    for name, text in new.items():
        if (old := texts.by_name[name]) == text:
            continue
        texts = texts.changed({name: text})
        string = json.dumps(text, ensure_ascii=escapes)
        # The same words may describe a parameter, or another tool.
        places = (found.span() for found in JSON_STRING.finditer(written) if json.loads(found[0]) == old)
        tries = (written[:start] + string + written[end:] for start, end in places)
        written = next(each for each in tries if tuple(json.loads(each.removeprefix(BOM))) == texts.tools)
    return written
