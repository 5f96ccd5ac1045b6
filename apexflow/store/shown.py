"""For each of the latest entries, the logged traces that the writer had before it as it wrote that."""

from collections.abc import Collection
from pathlib import Path

from apexflow.core.trace import Trace
from apexflow.core.values import Value
from apexflow.store.files import read_value, write_text

MOST_ENTRIES = 1000
"""Only those that are staged or adopted, and not yet live, are asked for."""
REMEDY = "Restore it, or delete it: then an unproved entry may rest on an exam task that you add later."


class ByEntry(Value):
    traces: dict[str, tuple[str, ...]] = {}  # noqa: RUF012


class Shown:
    def __init__(self, data: Path) -> None:
        self.path = data / "shown.json"

    def read(self) -> dict[str, tuple[str, ...]]:
        return (read_value(self.path, ByEntry, REMEDY) or ByEntry()).traces

    def add(self, entries: Collection[str], traces: Collection[Trace]) -> None:
        """An entry that is written again rests on the later reading alone."""
        logged = tuple(sorted(trace.id for trace in traces if trace.source != "self"))
        if not entries or not (logged or self.path.exists()):
            return
        from filelock import FileLock  # Readers in production do not pay for the import.

        with FileLock(self.path.with_name(".shown.lock")):
            rows = [row for row in self.read().items() if row[0] not in entries]
            rows += [(name, logged) for name in sorted(entries) if logged]
            write_text(self.path, ByEntry(traces=dict(rows[-MOST_ENTRIES:])).model_dump_json())
