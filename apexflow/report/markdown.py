"""A page as Markdown in which no text can become a link, an image or HTML."""

import re

from apexflow.report.page import Block, Bullets, Code, Heading, Page, Table


def to_markdown(page: Page) -> str:
    return "\n\n".join(map(_block, page))


def escape(text: str) -> str:
    return re.sub(r"[^\s`|\\]+|[`|\\]", lambda word: _word(word[0]), " ".join(text.split()))


def _word(word: str) -> str:
    """A backslash escapes any punctuation, but the UI links an address even so, unless it is code."""
    if re.search(r"://|www\.|@", word, re.IGNORECASE):
        return f"`{word}`"
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", word)


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {escape(text)}"
        case Bullets(lines):
            return "\n".join(f"- {escape(line)}" for line in lines)
        case Table(frame):
            header, *rows = (list(map(escape, row)) for row in (list(map(str, frame.columns)), *block.rows))
            return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        case Code(text, language):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}{language}\n{text}\n{fence}"
    return escape(block)
