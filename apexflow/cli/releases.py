"""The commands that show releases, and move the live pointer."""

import sys
from typing import Annotated

import typer

from apexflow.cli.options import Commands, Json, Release
from apexflow.cli.reading import workspace

Which = Annotated[str | None, typer.Argument(metavar="[N]", show_default=False)]


def log(release: Which = None, as_json: Json = False) -> None:
    """Explain release N, or every release: what changed, from which traces, and what each ring said."""
    from apexflow.cli.console import show, show_json
    from apexflow.report.releases import log_page, log_records

    store = workspace()
    numbers = [store.release(release).number] if release else range(store.journal.state().releases)[::-1]
    show_json(log_records(store, numbers)) if as_json else show(
        log_page(store, numbers) or ["There is no release yet."]
    )


def diff(
    first: Annotated[str | None, typer.Argument(metavar="[A]", show_default=False)] = None,
    second: Annotated[str | None, typer.Argument(metavar="[B]", show_default=False)] = None,
    as_json: Json = False,
) -> None:
    """Show what changed from release A to B. With one release, or none for the latest: what it changed."""
    from apexflow.cli.console import show, show_json
    from apexflow.report import releases

    found = releases.diff(workspace(), first if second else None, second or first or "latest")
    show_json(found) if as_json else show(releases.diff_page(found))


def prompt(release: Release = "live", as_json: Json = False) -> None:
    """Print a release's system prompt. With --json, its examples and graph too."""
    from apexflow.cli.console import printable, show_json
    from apexflow.core.changes import describe_examples
    from apexflow.core.render import system_prompt
    from apexflow.releases.baseline import release_profile

    number, profile = release_profile(workspace(), release)
    text = system_prompt(profile)
    if as_json:
        show_json(
            {
                "release": number,
                "system_prompt": text,
                "examples": profile.examples,
                "topology": profile.topology,
            }
        )
        return
    print(printable(text) if sys.stdout.isatty() else text, end="" if text.endswith("\n") else "\n")
    if profile.examples.fixed or profile.examples.pool:
        print(f"Examples follow as earlier turns: {describe_examples(profile.examples)}.", file=sys.stderr)


def approve(release: Which = None, as_json: Json = False) -> None:
    """Put release N live by hand: by default, the latest. Its text is scanned first."""
    from apexflow.cli.console import show, show_json
    from apexflow.cli.prefect_home import announce
    from apexflow.core.settings import read_settings
    from apexflow.releases import moves

    store = workspace()
    move = moves.approve(store, release or "latest", read_settings(store.workspace).production.share)
    share = f" for {move.trial.share:.0%} of the traffic; approve it again for all" if move.trial else ""
    show_json(move) if as_json else show([f"Release {move.release} is live{share}."])
    announce(store)


def rollback(release: Which = None, as_json: Json = False) -> None:
    """Go back to release N: by default, the one that was live before."""
    from apexflow.cli.console import show, show_json
    from apexflow.cli.prefect_home import announce
    from apexflow.releases import moves

    move = moves.rollback(store := workspace(), release)
    undone = " and ".join(map(str, move.rolled_back))
    news = f"Release {move.release} is live. Release {undone} is rolled back, and will not go live by itself."
    show_json(move) if as_json else show([news])
    announce(store)


COMMANDS: Commands = {"log": log, "diff": diff, "prompt": prompt, "approve": approve, "rollback": rollback}
