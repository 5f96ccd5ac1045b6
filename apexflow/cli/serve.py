"""`apexflow serve`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from apexflow.cli.console import Commands, show, working
from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.core.settings import read_settings
from apexflow.report.page import Page
from apexflow.store.store import Store

if TYPE_CHECKING:
    from apexflow.runtime.runner import DeploymentResponse

PASSWORD = "APEXFLOW_PASSWORD"
SHORTEST_PASSWORD = 12


def serve(
    host: Annotated[str, typer.Option(help=f"Any but a loopback address needs {PASSWORD}.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 4200,
    as_yaml: Annotated[
        bool, typer.Option("--yaml", help="Start nothing: print a prefect.yaml for a server of your own.")
    ] = False,
) -> None:
    """Run the workspace from Prefect's UI, and on the schedules in apexflow.toml, until Ctrl-C."""
    import asyncio
    import contextlib
    import signal

    from apexflow.cli.prefect_home import serving
    from apexflow.runtime.deployments import prefect_yaml
    from apexflow.runtime.server import Address

    store = Store()
    settings = read_settings(store.workspace)
    if as_yaml:
        print(prefect_yaml(store.workspace), end="")
        return
    address = Address(host=host, port=port, password=os.environ.get(PASSWORD) or None)
    if not address.is_loopback and len(address.password or "") < SHORTEST_PASSWORD:
        raise InputError(
            f"Whoever reaches {host!r} could read your traces and run code here. Set {PASSWORD} to a "
            f"password of at least {SHORTEST_PASSWORD} characters, or leave out --host."
        )
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        with working():
            say("Starting the workspace's Prefect server.")
            stack.enter_context(serving(store, address))
        from apexflow.runtime import runner

        asyncio.run(runner.serve(store.workspace, settings, lambda made: show(links(address.url, made))))


def links(url: str, deployments: "list[DeploymentResponse]") -> Page:
    from apexflow.runtime.runner import schedule_lines

    page: Page = [
        f"{'Runs':<10} {url}/v2/runs",
        f"{'Artifacts':<10} {url}/v2/artifacts",
        "",
        "To start a run:",
    ]
    page += [f"{each.name:<10} {url}/v2/deployments/deployment/{each.id}/run" for each in deployments]
    timed = [line for each in deployments for line in schedule_lines(each)]
    page += ["", *(timed or ["Nothing runs by itself: apexflow.toml has no [schedule]."])]
    return [*page, "Serving. Ctrl-C stops the server and its runs; a run that is cut off can be retried."]


COMMANDS: Commands = {"serve": serve}
