"""logs → traces."""

from typing import Annotated

from pydantic import Field

from apexflow.core.errors import InputError
from apexflow.files.rows import READERS
from apexflow.flows.workflow import Default, Workspace, labelled, workflow
from apexflow.ingest.importers import IMPORTERS
from apexflow.ingest.ingest import Ingested
from apexflow.loop.intake import take_in
from apexflow.runtime.watch import take_in_watched
from apexflow.store.store import Store
from apexflow.tasks.step import Tasks

Paths = Annotated[
    list[str] | Default,
    labelled(
        "Logs", "Files or folders, relative to the workspace. By default, what is new in the watched ones."
    ),
]
Mapping = Annotated[
    dict[str, str] | Default,
    labelled("Columns", 'For each column that is not found by itself, its field: {"outcome": "reward"}.'),
]
Named = Annotated[str, Field(json_schema_extra={"enum": [*READERS, *IMPORTERS]})]
Format = Annotated[Named | Default, labelled("Format", "By default, known from each file.")]


@workflow("ingest")
def ingest(
    workspace: Workspace, paths: Paths = None, mapping: Mapping = None, format: Format = None
) -> Ingested:
    """Stores the runs in log files as traces. A live release that they show to be worse is rolled back."""
    tasks = Tasks(store := Store(workspace))
    try:
        if paths:
            ingested = tasks.run(
                "ingest", take_in, store, [store.workspace / path for path in paths], mapping or {}, format
            )
        else:
            ingested = tasks.run("ingest watched folders", take_in_watched, store, mapping, format)
    except InputError:
        tasks.publish(None)  # What could be read may have rolled a release back.
        raise
    tasks.publish(ingested)
    return ingested
