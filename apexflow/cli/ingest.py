"""The commands that work on traces."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.console import Commands, Json, show, show_json, working
from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.core.settings import parse, read_settings, settings_path
from apexflow.core.settings.traces import TraceSettings
from apexflow.store.store import Store

Preview = Annotated[
    bool, typer.Option("--preview", "--dry-run", help="Show what would happen, and change nothing.")
]


def ingest(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Log files, folders or patterns. With none, only the inbox is read."),
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, known from each file.")
    ] = None,
    maps: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="COLUMN=FIELD", help="FIELD may be a.dotted.path. For a chat: messages=FIELD."
        ),
    ] = None,
    scale: Annotated[str | None, typer.Option(metavar="WORST..BEST", help="The range of the scores.")] = None,
    pass_at: Annotated[float | None, typer.Option(help="The worst score that is a success.")] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet or the SQLite table.")] = None,
    preview: Preview = False,
    as_json: Json = False,
) -> None:
    """Store the runs in log files as traces. A run that is already stored is updated, and not added again."""
    from apexflow.cli.prefect_home import announce
    from apexflow.evaluation.recorded import offer
    from apexflow.loop.intake import take_in
    from apexflow.report.ingest import ingest_page

    store, mapping = Store(), _mapping(maps or [])
    scoring = _scoring(read_settings(store.workspace).traces, mapping, scale, pass_at)
    with working():
        ingested = take_in(store, paths or [], mapping, format, scoring, table, preview)
        if as_json and ingested.set_aside:
            say(f"Warning: {ingested.set_aside:,} of the rows could not be read. {ingested.problems[0]}")
        if as_json and ingested.refused:
            say(f"Warning: {len(ingested.refused):,} of the files could not be read. {ingested.refused[0]}")
    show_json(ingested) if as_json else show([*ingest_page(ingested), *filter(None, [offer(store)])])
    announce(store)


def forget(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="The traces' ids.")] = None,
    containing: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Every trace that holds this, in any letter case.")
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="A condition on the view `traces`.")
    ] = None,
    preview: Preview = False,
    as_json: Json = False,
) -> None:
    """Remove traces from the store and the caches for good, and name the releases that drew on them."""
    from apexflow.ingest import forgetting
    from apexflow.report.ingest import forgotten_page

    settings_path((store := Store()).workspace)
    with working():
        gone = forgetting.forget(store, ids or [], where, containing, preview)
    show_json(gone) if as_json else show(forgotten_page(gone))


def tasks(
    from_traces: Annotated[
        bool, typer.Option("--from-traces", help="Draw them from the stored traces.")
    ] = False,
    steps: Annotated[
        bool, typer.Option("--steps", help="A task for each of the agent's turns in good conversations.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most to draw.")] = 1000,
    domain: Annotated[
        str | None, typer.Option(metavar="NAME", help="Leave out other domains' traces.")
    ] = None,
    answered: Annotated[bool, typer.Option("--answered", help="Only inputs whose answer is known.")] = False,
    since: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Only runs from this day on, in UTC."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a file of tasks for you to read and edit. Your own tasks are never overwritten."""
    from apexflow.evaluation.drawing import Logs, draw_tasks
    from apexflow.evaluation.step_tasks import draw_steps
    from apexflow.report.ingest import drawn_page, steps_page

    if not from_traces:
        raise InputError("Say where the tasks come from: `apexflow tasks --from-traces`.")
    logs = Logs(domain=domain, answered=answered, since=since and since.replace(tzinfo=UTC))
    if steps:
        with working():
            found = draw_steps(Store(), limit, logs)
        show_json(found) if as_json else show(steps_page(found))
        return
    with working():
        drawn = draw_tasks(Store(), limit, logs)
    show_json(drawn) if as_json else show(drawn_page(drawn))


def _mapping(given: list[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for each in given:
        column, equals, field = (part.strip() for part in each.partition("="))
        if not equals or mapping.setdefault(column, field) != field:
            raise InputError(f"Cannot use --map {each}. Give each column once, as in --map outcome=reward.")
    return mapping


def _scoring(
    configured: TraceSettings, mapping: dict[str, str], scale: str | None, pass_at: float | None
) -> TraceSettings:
    if scale is None and pass_at is None:
        return configured
    if scale is not None and scale.count("..") != 1:
        raise InputError(
            f"Cannot use --scale {scale}. Give the worst score and the best, as in --scale 1..5."
        )
    given = {"outcome": None if "outcome" in mapping else configured.outcome, "pass_at": pass_at}
    return parse(
        TraceSettings,
        given | {"scale": scale.split("..") if scale else configured.scale},
        "--scale and --pass-at",
    )


COMMANDS: Commands = {"ingest": ingest, "forget": forget, "tasks": tasks}
