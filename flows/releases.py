"""The owner's own moves of the live pointer."""

from prefect import flow

from apexflow.settings import read_settings
from apexflow.store.records import Move
from apexflow.store.store import Store
from apexflow.tasks import releases as steps
from apexflow.tasks.artifacts import publish


@flow(name="approve", persist_result=True)
def approve(workspace: str, release: int | None = None) -> Move:
    """Puts a release live by hand: by default, the latest."""
    store = Store(workspace)
    share = read_settings(store.workspace).production.share
    move = steps.approve(store, "latest" if release is None else release, share)
    publish(store, move)
    return move


@flow(name="rollback", persist_result=True)
def rollback(workspace: str, release: int | None = None) -> Move:
    """Goes back to a release: by default, the one that was live before."""
    move = steps.rollback(store := Store(workspace), release)
    publish(store, move)
    return move
