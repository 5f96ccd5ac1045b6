"""Other tools' logs as runs. To add a format, write a module with an `IMPORTER`, and list it here."""

from apexflow.ingest.importers import (
    atif,
    claude_code,
    codex,
    langfuse,
    langsmith,
    messages,
    openhands,
    otel,
    pi,
    session_files,
)
from apexflow.ingest.importers.importer import Importer

IMPORTERS: dict[str, Importer] = {
    module.IMPORTER.name: module.IMPORTER
    for module in (
        langfuse,
        langsmith,
        otel,
        atif,
        claude_code,
        codex,
        pi,
        openhands,
        session_files,
        messages,
    )
}
"""The first that recognises a record reads its file."""
