"""The commands that run the agent to answer a question: did my change help, and what fails?"""

from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.console import Commands, Json, Release, show, show_json, working
from apexflow.cli.reading import workspace
from apexflow.core.characters import printable
from apexflow.core.errors import InputError

WORSE = 3


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="Before the change.")],
    second: Annotated[str, typer.Argument(metavar="B", help="After it.")],
    tasks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of the training and validation tasks.")
    ] = None,
    domain: Annotated[str | None, typer.Option(help="Only this domain, or its scorer for --tasks.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each task, if the agent's answers vary.")] = 1,
    markdown: Annotated[bool, typer.Option("--markdown", help="Write Markdown, for a pull request.")] = False,
    as_json: Json = False,
) -> None:
    """Say whether B is better than A, and exit with 3 if it is shown worse. It never runs the exam.

    Each is a release (N, live or latest), a prompt's FILE, git:REV or model:NAME.
    """
    from apexflow.core.stats.difference import Difference
    from apexflow.releases import comparing
    from apexflow.report.comparison import comparison_page
    from apexflow.report.markdown import to_markdown

    if markdown and as_json:
        raise InputError("Give --markdown or --json, not both. A second run comes from the cache.")
    store = workspace()
    with working():
        found = comparing.compare(store, first, second, tasks, domain, repeats)
    if markdown:
        print(printable(to_markdown(comparison_page(found))))
    else:
        show_json(found) if as_json else show(comparison_page(found))
    if found.verdict is Difference.WORSE:
        raise typer.Exit(WORSE)


def failures(release: Release = "live", as_json: Json = False) -> None:
    """Run a release on the training tasks, and show by cause those that it gets wrong."""
    from apexflow.report.failures import failures_page, find_failures

    store = workspace()
    with working():
        found = find_failures(store, release)
    show_json(found) if as_json else show(failures_page(found))


COMMANDS: Commands = {"compare": compare, "failures": failures}
