"""Takes in what is new. Traces are stored, and then weighed as evidence on the live release."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.progress import say, track
from apexflow.core.settings import Settings, read_settings
from apexflow.core.settings.traces import TraceSettings
from apexflow.core.state import State
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.holdout import Holdout, sealed_note
from apexflow.evaluation.splits import record_splits
from apexflow.ingest.ingest import Ingested, ingest
from apexflow.releases.proving import review_production
from apexflow.store.evaluations import merge_evaluations
from apexflow.store.inbox import drain
from apexflow.store.store import Store


def refresh(store: Store, domains: Sequence[Domain], holdout: Holdout, settings: Settings) -> State:
    """Brings the record up to date with production, and with the tasks. Of new tasks, it says what
    was merged, moved or sealed."""
    drain(store)
    tidy(store, settings)
    for warning in (warning for domain in domains for warning in domain.warnings):
        say(f"Warning: {warning}")
    if domains:
        if record_splits(store, domains):
            for note in filter(
                None, [*(n for each in domains for n in each.notes), sealed_note(store.traces, holdout)]
            ):
                say(note)
        review_production(store, settings)
    return store.state()


def tidy(store: Store, settings: Settings) -> None:
    """Only inside `one_run`. A tick that was cut off keeps all that it has paid for."""
    if not store.state().plan:
        store.cache.trim(int(settings.storage.cache_mb * 1_000_000))
    store.calls.pack()
    try:
        merge_evaluations(store)
    except InputError as error:  # No decision reads them, bar the chain check, which looks for itself.
        say(f"Warning: {error}")


def take_in(
    store: Store,
    paths: Sequence[Path],
    mapping: Mapping[str, str],
    format: str | None = None,
    scoring: TraceSettings | None = None,
    sheet: str | None = None,
    preview: bool = False,
) -> Ingested:
    """Also takes in what production has recorded. `scoring` is by default the workspace's."""
    settings = read_settings(store.workspace)
    ingested = Ingested(preview=() if preview else None)
    recorded = 0 if preview else drain(store)  # First, since the logs may hold outcomes for these.
    if paths:
        with track("Reading logs", None) as advance:
            ingested = ingest(
                store.traces, paths, mapping, format, advance,
                scoring=scoring or settings.traces, sheet=sheet, preview=preview,
            )  # fmt: skip
    if preview:
        return ingested
    review_production(store, settings)
    return ingested.model_copy(update={"from_inbox": recorded})
