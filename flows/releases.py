"""The owner's own moves of the live pointer."""

from typing import Annotated

from apexflow.core.records import Move
from apexflow.core.settings import read_settings
from apexflow.flows.workflow import Default, Workspace, labelled, workflow
from apexflow.releases import moves, proving, weights
from apexflow.store.store import Store
from apexflow.tasks.step import Tasks

Approved = Annotated[
    int | Default, labelled("Release", "Its number, from the health artifact. By default, the latest.")
]
Earlier = Annotated[
    int | Default,
    labelled("Back to release", "Its number. By default, the last earlier one with all traffic."),
]


@workflow("approve")
def approve(workspace: Workspace, release: Approved = None) -> Move:
    """Puts a release live by hand: by default, the latest."""
    tasks = Tasks(store := Store(workspace))
    production = read_settings(store.workspace).production
    move = tasks.run("approve", proving.approve, store, "latest" if release is None else release, production)
    weights.restore(store)
    tasks.publish(move)
    return move


@workflow("rollback")
def rollback(workspace: Workspace, release: Earlier = None) -> Move:
    """Goes back to a release: by default, the last earlier one that had all of the traffic."""
    tasks = Tasks(store := Store(workspace))
    move = tasks.run("roll back", moves.rollback, store, release)
    weights.restore(store)
    tasks.publish(move)
    return move
