"""Which releases `apply` has written into the owner's files. It decides nothing, so it is no commit."""

from pathlib import Path

from apexflow.core.values import Value
from apexflow.store.files import note_written, read_value, was_written, write_text


class Application(Value):
    release: int
    block: str
    """The key of its block."""
    releases: int
    """How many there were at the time."""
    to: str | None = None
    """The file that took the block in the prompt's place, from the workspace."""


class Applications(Value):
    format: int = 1
    latest_first: tuple[Application, ...] = ()


def read_applied(folder: Path) -> tuple[Application, ...]:
    path = folder / "applied.json"
    exists = was_written(path, "what `apply` wrote into your files counts as your own words")
    return found.latest_first if exists and (found := read_value(path, Applications)) else ()


def note_applied(folder: Path, new: Application) -> None:
    earlier = read_applied(folder)
    others = (each for each in earlier if (each.release, each.block) != (new.release, new.block))
    if earlier[:1] != (new,):
        write_text(folder / "applied.json", Applications(latest_first=(new, *others)).model_dump_json())
    note_written(folder / "applied.json")
