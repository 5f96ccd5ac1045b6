"""What people read, before it is drawn in a terminal or as Markdown. All text in a block is plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    frame: "pd.DataFrame"

    @property
    def rows(self) -> list[list[str]]:
        filled = self.frame.astype(object).where(self.frame.notna(), "")
        return [list(map(str, row)) for row in filled.itertuples(index=False)]


@dataclass(frozen=True)
class Code:
    text: str
    language: str = "text"


Block = str | Heading | Bullets | Table | Code
Page = list[Block]


def excerpt(text: str, size: int = 300) -> str:
    """On one line. A long text loses its middle, since a conversation has its request at the end."""
    line = " ".join(text.split())
    return line if len(line) <= size else f"{line[: size // 2]} … {line[-size // 2 :]}"


def labelled(title: str, lines: Mapping[str, str | None]) -> str:
    """A task with its texts, for a block of code. Those that it lacks are left out."""
    return "\n".join(
        [excerpt(title), *(f"  {name:9}{excerpt(text)}" for name, text in lines.items() if text)]
    )
