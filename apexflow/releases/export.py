"""A release as one file, for production that has no workspace, or no Python."""

from apexflow.core.errors import InputError
from apexflow.core.records import Origin
from apexflow.core.scan import scan
from apexflow.loop.checks.chain import cited_traces
from apexflow.releases.served import Served
from apexflow.releases.serving import serve_live, serve_release
from apexflow.store.store import Store


def exported(store: Store, which: str) -> Served:
    """For "live", what `load` would serve, a trial included. A number is that release alone."""
    live = store.journal.state().live
    if which.lower() == "live" or (live is None and which.lower() in ("0", "latest")):
        return serve_live(store, live)
    release = store.release(which)
    # A file is a route to production too, and no ring has read what a cycle staged.
    if release.origin is Origin.CYCLE:
        profile = store.profile(release.profile)
        if findings := scan(profile, cited_traces(store, profile)):
            raise InputError(
                f"Release {release.number} cannot be exported: {'; '.join(findings[:3])}. "
                "Remove the traces behind it with `apexflow forget`, and run the cycle again."
            )
    return serve_release(store, release.number)
