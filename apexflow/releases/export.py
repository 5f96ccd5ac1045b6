"""A release as one file, for production that has no workspace, or no Python."""

from apexflow.core.records import Origin
from apexflow.releases.moves import check_text
from apexflow.releases.served import Served
from apexflow.releases.serving import serve_live, serve_release
from apexflow.store.store import Store


def exported(store: Store, which: str) -> Served:
    """For "live", what `load` would serve, a trial included. A number is that release alone."""
    live = store.state().live
    if which.lower() == "live" or (live is None and which.lower() in ("0", "latest")):
        return serve_live(store, live)
    if (release := store.release(which)).origin is Origin.CYCLE:  # No check has read what a cycle staged.
        check_text(store, release, "be exported")
    return serve_release(store, release.number)
