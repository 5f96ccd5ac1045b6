"""Options that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Write only JSON to standard output.")]
Release = Annotated[str, typer.Option(metavar="N|latest|live", help="Which release.")]
