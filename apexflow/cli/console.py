"""The terminal. Results go to standard output; progress, and whatever the agent prints, to standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer
from pydantic_core import to_json

from apexflow.core.characters import printable
from apexflow.report.page import Page

Commands = dict[str, Callable[..., None]]
Json = Annotated[bool, typer.Option("--json", help="Write only JSON to standard output.")]
Release = Annotated[str, typer.Option(metavar="N|latest|live", help="Which release.")]


STDOUT, STDERR = 1, 2


def show_json(value: object) -> None:
    text = to_json(value, indent=2, inf_nan_mode="null", bytes_mode="hex", fallback=str).decode()
    print(printable(text, lambda character: json.dumps(character)[1:-1]))


def warn(text: str) -> None:
    print(f"Warning: {printable(text)}", file=sys.stderr)


def show(page: Page) -> None:
    from apexflow.cli.drawing import draw

    draw(page)


@contextmanager
def working() -> Iterator[None]:
    from apexflow.cli.drawing import progress_bars

    with _output_to_stderr(), progress_bars():
        yield


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """The descriptor too, since that is what an agent's subprocesses write to."""
    sys.stdout.flush()
    kept = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, STDOUT)
        os.close(kept)
