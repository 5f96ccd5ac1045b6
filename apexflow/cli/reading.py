"""The commands that only look. None waits for a run."""

from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.console import Commands, Json, Release, show, show_json, warn, working
from apexflow.core.settings import read_settings, settings_path
from apexflow.report.page import Table
from apexflow.store.store import Store

SHOWN_ROWS = 200


def workspace() -> Store:
    """A damaged apexflow.toml does not stand in the way of reading the record, or of a rollback."""
    store = Store()
    if store.is_empty:
        settings_path(store.workspace)
    return store


def released() -> Store:
    """For a command that gives the prompt alone as release 0, which is wrong if `data` was left behind."""
    from apexflow.releases.serving import no_release

    if (store := workspace()).is_empty:
        warn(no_release(store.workspace))
    return store


def status(as_json: Json = False) -> None:
    """Show what is live, what changed, how sure that is, and what to do next."""
    from apexflow.report.status import standing, status_page
    from apexflow.store.inbox import drain_if_free

    read_settings((store := workspace()).workspace)
    drain_if_free(store)
    show_json(standing(store)) if as_json else show(status_page(store))


def sql(query: str, as_json: Json = False) -> None:
    """Query the views traces, attempts, evaluations, releases, health, apex_harness and apex_principles."""
    from apexflow.report.views import query_rows
    from apexflow.store.inbox import drain_if_free

    drain_if_free(store := workspace())
    frame = query_rows(store, query)
    if as_json:
        show_json(frame.to_pylist())
        return
    import pandas as pd

    more = [f"{len(frame):,} rows in all; --json gives every one."] if len(frame) > SHOWN_ROWS else []
    show(
        [Table(pd.DataFrame(frame[:SHOWN_ROWS].to_pylist(), columns=frame.column_names, dtype=object)), *more]
    )


def evaluate(
    tasks: Path,
    release: Release = "live",
    domain: Annotated[str | None, typer.Option(help="Whose scorer to use, if there are several.")] = None,
    as_json: Json = False,
) -> None:
    """Score a release on a file of tasks."""
    from apexflow.releases.measure import measure

    with working():
        score, _ = measure(released(), tasks, release, domain)
    show_json(score) if as_json else show([f"Release {score.release} scores {score}."])


COMMANDS: Commands = {"status": status, "sql": sql, "eval": evaluate}
