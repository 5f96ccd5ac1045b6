"""The commands that work on traces."""

from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.options import Commands, Json
from apexflow.errors import InputError


def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Log files, or folders of them.")],
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, known from each file.")
    ] = None,
    maps: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="COLUMN=FIELD", help="FIELD may be a.dotted.path. For a chat: messages=FIELD."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Store the runs in log files as traces. A run that is already held is not added again."""
    from apexflow.cli.console import show, show_json, working
    from apexflow.report.ingest import ingest_page
    from apexflow.store.store import Store
    from apexflow.traces.intake import take_in

    with working():
        ingested = take_in(Store(), paths, _mapping(maps or []), format)
    show_json(ingested) if as_json else show(ingest_page(ingested))


def _mapping(given: list[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for each in given:
        column, equals, field = (part.strip() for part in each.partition("="))
        if not equals or mapping.setdefault(column, field) != field:
            raise InputError(f"Cannot use --map {each}. Give each column once, as in --map outcome=reward.")
    return mapping


COMMANDS: Commands = {"ingest": ingest}
