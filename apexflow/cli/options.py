"""Options that several commands share."""

from collections.abc import Callable
from typing import Annotated

import typer

Commands = dict[str, Callable[..., None]]
Json = Annotated[bool, typer.Option("--json", help="Write only JSON to standard output.")]
Release = Annotated[str, typer.Option(metavar="N|latest|live", help="Which release.")]
