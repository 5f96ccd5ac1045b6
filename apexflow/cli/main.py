"""The `apexflow` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from apexflow.cli import ingest, loop, questions, reading, releases, serve, starter
from apexflow.core.characters import printable
from apexflow.core.errors import ApexflowError
from apexflow.store.store import Store

app = typer.Typer(
    help="Keeps an AI agent improving from its own traces, and releases only what it can prove. "
    "Commands work on the workspace in the current folder.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (starter, ingest, loop, serve, reading, questions, releases):
    for name, command in module.COMMANDS.items():
        app.command(name)(command)


@app.callback()
def check_record(context: typer.Context) -> None:
    if context.invoked_subcommand not in ("init", "demo"):
        Store().journal.check()


def main() -> None:
    try:
        app()
    except ApexflowError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except OSError as error:
        advice = "Nothing that was finished is lost: put that right, and run the same command again."
        sys.exit(f"Error: {printable(str(error))}. {advice}")
