"""logs → traces."""

from typing import Annotated

from apexflow.flows.forms import Workspace, labelled
from apexflow.flows.workflow import workflow
from apexflow.store.store import Store
from apexflow.tasks import ingest as steps
from apexflow.tasks.artifacts import announce
from apexflow.traces.ingest import Ingested

Paths = Annotated[
    list[str] | None,
    labelled(
        "Logs", "Files or folders, relative to the workspace. By default, what is new in the watched ones."
    ),
]
Mapping = Annotated[
    dict[str, str] | None,
    labelled("Columns", 'For each column that is not found by itself, its field: {"outcome": "reward"}.'),
]
Format = Annotated[str | None, labelled("Format", "By default, known from each file.")]


@workflow("ingest")
def ingest(
    workspace: Workspace, paths: Paths = None, mapping: Mapping = None, format: Format = None
) -> Ingested:
    """Stores the runs in log files as traces. A live release that they show to be worse is rolled back."""
    store = Store(workspace)
    if paths:
        ingested = steps.take_in(store, [store.workspace / path for path in paths], mapping or {}, format)
    else:
        ingested = steps.take_in_watched(store, mapping, format)
    announce(store, ingested)
    return ingested
