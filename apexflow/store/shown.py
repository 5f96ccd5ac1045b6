"""For each of the latest entries, the logged traces that the writer had before it as it wrote that."""

from collections.abc import Callable, Collection, Container, Mapping
from pathlib import Path

from apexflow.core.trace import Trace
from apexflow.core.values import Value
from apexflow.store.files import read_value, write_text

MOST_ENTRIES = 1000
REMEDY = "Restore it, or delete it: then an unproved entry may rest on an exam task that you add later."
Readings = dict[str, tuple[str, ...]]


class ByEntry(Value):
    traces: Readings = {}  # noqa: RUF012
    """The id of each or, if it is forgotten, the hash of its input."""


class Shown:
    def __init__(self, data: Path) -> None:
        self.path = data / "shown.json"

    def read(self) -> Readings:
        return (read_value(self.path, ByEntry, REMEDY) or ByEntry()).traces

    def add(self, readings: Mapping[str, Collection[str]], keep: Container[str]) -> None:
        """The oldest entries go, but for those to `keep`."""

        def added(held: Readings) -> Readings:
            rows = [row for row in held.items() if row[0] not in readings]
            rows += [(name, tuple(sorted(runs))) for name, runs in sorted(readings.items()) if runs]
            return dict([*(row for row in rows[:-MOST_ENTRIES] if row[0] in keep), *rows[-MOST_ENTRIES:]])

        if any(readings.values()) or self.path.exists():
            self._change(added)

    def forget(self, traces: Collection[Trace]) -> None:
        hashes = {trace.id: trace.input_hash for trace in traces}
        if self.path.exists():
            self._change(lambda held: {name: tuple(hashes.get(n, n) for n in held[name]) for name in held})

    def _change(self, change: Callable[[Readings], Readings]) -> None:
        from filelock import FileLock  # Readers in production do not pay for the import.

        with FileLock(self.path.with_name(".shown.lock")):
            write_text(self.path, ByEntry(traces=change(self.read())).model_dump_json())
