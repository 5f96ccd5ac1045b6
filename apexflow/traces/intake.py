"""Ingesting into a workspace: the logs are stored, and then heard as evidence on the live release."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from apexflow.progress import track
from apexflow.releases.production import review
from apexflow.settings import read_settings
from apexflow.store.store import Store
from apexflow.traces.ingest import Ingested, ingest


def take_in(
    store: Store, paths: Sequence[Path], mapping: Mapping[str, str], format: str | None = None
) -> Ingested:
    settings = read_settings(store.workspace)
    with track("Reading logs", None) as advance:
        ingested = ingest(store.traces, paths, mapping, format, advance)
    review(store, settings.production.traces)
    return ingested
