"""store → artifacts and events."""

from typing import Annotated

from apexflow.flows.workflow import Workspace, labelled, workflow
from apexflow.store.store import Store
from apexflow.tasks.artifacts import rebuild
from apexflow.tasks.step import Tasks

Ticks = Annotated[int, labelled("Ticks", "How many of the latest ticks get a version of their own.", ge=0)]


@workflow("artifacts")
def artifacts(workspace: Workspace, ticks: Ticks = 10) -> None:
    """Builds the artifacts again from the store, for a new or emptied Prefect server."""
    Tasks(store := Store(workspace)).run("rebuild artifacts", rebuild, store, ticks)


@workflow("announce")
def announce(workspace: Workspace) -> None:
    """Shows what a command has approved or rolled back."""
    Tasks(Store(workspace)).publish(None)
