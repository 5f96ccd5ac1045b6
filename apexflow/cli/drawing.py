"""Pages and progress bars in a terminal. Rich is slow to import, so only this file does."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box, progress, table
from rich.console import Console, RenderableType
from rich.text import Text

from apexflow.core.characters import printable
from apexflow.core.progress import Advance, listen
from apexflow.report.page import Block, Bullets, Code, Heading, Page, Table

PLAIN_EVERY = 30
"""Seconds between lines of progress, where there is no terminal to draw bars in."""


def draw(page: Page) -> None:
    console = Console(width=None if sys.stdout.isatty() else 160)
    for at, block in enumerate(page):
        if at and isinstance(block, Heading):
            console.print()
        console.print(_drawn(block), soft_wrap=not console.is_terminal and not isinstance(block, Table))


def _drawn(block: Block) -> RenderableType:
    match block:
        case Heading(text):
            return Text(printable(text), style="bold")
        case Bullets(lines):
            return Text("\n".join(f"  • {printable(' '.join(line.split()))}" for line in lines))
        case Code(text):
            return Text("\n".join(f"  {line}" for line in printable(text).splitlines()))
        case Table(frame):
            columns = (table.Column(Text(printable(str(name))), overflow="fold") for name in frame.columns)
            drawn = table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
            for row in block.rows:
                drawn.add_row(*(Text(printable(cell)) for cell in row))
            return drawn
    return Text(printable(block))


@contextmanager
def progress_bars() -> Iterator[None]:
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("at most"),
        progress.TimeRemainingColumn(),
    )
    bars = progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bars, listen(Bars(bars)):
        yield


class Bars:
    def __init__(self, bars: progress.Progress) -> None:
        self.bars = bars

    def say(self, text: str) -> None:
        self.bars.console.print(Text(printable(text)), soft_wrap=True)

    @contextmanager
    def track(self, label: str, total: int | None) -> Iterator[Advance]:
        bar = self.bars.add_task(printable(label), total=total)
        told = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal told
            self.bars.advance(bar, amount)
            if self.bars.disable and time.monotonic() - told > PLAIN_EVERY:
                told = time.monotonic()
                self.say(_plain(next(task for task in self.bars.tasks if task.id == bar)))

        try:
            yield advance
        finally:
            self.bars.remove_task(bar)


def _plain(task: progress.Task) -> str:
    if not task.total or not task.elapsed or not task.completed:
        return f"{task.description}: {task.completed:,.0f} so far"
    minutes = task.elapsed * max(task.total / task.completed - 1, 0) / 60
    done = f"{task.completed:,.0f} of at most {task.total:,.0f} calls"
    return f"{task.description}: {done}; up to {minutes:.1f} min left"
