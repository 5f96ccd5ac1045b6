"""The commands that run the cycle and the loop, as Prefect flows."""

from pkgutil import resolve_name
from typing import Annotated

import typer

from apexflow.cli.console import Commands, Json, show, show_json, working
from apexflow.core.evidence import Method
from apexflow.store.store import Store


def cycle(
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="`paper` follows the APEX paper to the letter.")
    ] = Method.DEFAULT,
    as_json: Json = False,
) -> None:
    """Draw rules, principles and examples from the traces, and stage them."""
    from apexflow.cli.prefect_home import prefect_for
    from apexflow.loop.cycle import prepare_cycle
    from apexflow.report.cycle import cycle_page
    from apexflow.report.summary import summary_page

    store = Store()
    # Bad input is refused before Prefect starts, so it leaves the workspace as it was.
    with working(), prepare_cycle(store, method), prefect_for(store):
        from apexflow.flows.cycle import cycle as flow

        report = flow(str(store.workspace), method)
    show_json(report) if as_json else show([*summary_page(store), *cycle_page(report)])


def improve(
    ticks: Annotated[int | None, typer.Option(min=1, help="By default, `ticks` under [loop].")] = None,
    outer_rounds: Annotated[
        int | None,
        typer.Option(min=1, help="Run the ticks this many times, and evolve the budget's rule after each."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Search for changes, prove them on held-out tasks, and release what helps."""
    if outer_rounds:
        _run("recursive", as_json, outer_rounds=outer_rounds, ticks=ticks)
    else:
        _run("improve", as_json, ticks=ticks)


def exam(as_json: Json = False) -> None:
    """Examine again all that was adopted and is not live."""
    _run("exam", as_json)


def _run(name: str, as_json: bool, **parameters: object) -> None:
    from apexflow.cli.prefect_home import prefect_for
    from apexflow.report.ticks import run_page
    from apexflow.runtime.deployments import ENTRYPOINTS
    from apexflow.runtime.opening import prepare_run

    store = Store()
    with working(), prepare_run(store, searches=name != "exam"), prefect_for(store):
        report = resolve_name(ENTRYPOINTS[name])(str(store.workspace), **parameters)
    show_json(report) if as_json else show(run_page(store, report))


COMMANDS: Commands = {"cycle": cycle, "improve": improve, "exam": exam}
