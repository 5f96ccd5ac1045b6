"""What a reading of logs finds beside traces: late scores, and rows that cannot be used."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count
from tempfile import TemporaryFile
from typing import Any

from apexflow.core.chat import NOTE
from apexflow.core.redaction import redact, redact_cells
from apexflow.core.trace import LateScore, Trace
from apexflow.files.reading import Bad
from apexflow.files.transcript import UNKNOWN
from apexflow.store.aside import SetAside

LONGEST_KEPT = 20_000
"""Characters of a row that is set aside."""
SHOWN = 3


class ReadCounts:
    def __init__(self) -> None:
        self.read = self.failures = self.unscored = self.set_aside = self.not_runs = self.barred = 0
        self.examples: list[Trace] = []
        self.unknown_parts: Counter[str] = Counter()
        self.problems: list[str] = []
        self.scores: dict[str, list[tuple[LateScore, SetAside]]] = {}
        """By the trace's id, in the order read. Each has what to set aside if there is no such trace."""
        self._aside = TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115

    def count(self, trace: Trace) -> None:
        self.read += 1
        self.unscored += trace.outcome is None
        self.failures += trace.has_failed
        for each in trace.messages:
            if each.role == NOTE and each.text.startswith(UNKNOWN):
                self.unknown_parts[each.text.removeprefix(UNKNOWN).partition(": ")[0][:60]] += 1
        if len(self.examples) < SHOWN:
            self.examples.append(trace)

    def add_score(self, name: str, score: LateScore, row: SetAside) -> None:
        self.scores.setdefault(name, []).append((score, row))

    def put_aside(self, row: SetAside) -> None:
        self.set_aside += 1
        if len(self.problems) < SHOWN:
            self.problems.append(problem(row))
        self._aside.write(json.dumps(row) + "\n")

    def mark(self) -> tuple[int, int]:
        return self.set_aside, self._aside.tell()

    def take_back(self, mark: tuple[int, int]) -> None:
        """Drops the rows that were put aside since `mark`."""
        self.set_aside, position = mark
        del self.problems[self.set_aside :]
        self._aside.truncate(self._aside.seek(position))

    def rows_aside(self) -> Iterator[SetAside]:
        self._aside.seek(0)
        return (SetAside(*json.loads(line)) for line in self._aside)

    def close(self) -> None:
        self._aside.close()


def bad_row(where: str, reason: str, record: Any) -> SetAside:
    text = record if isinstance(record, str) else json.dumps(record, ensure_ascii=False, default=str)
    # Cut after redaction, which half of a secret would escape.
    place, why, kept = (redact(each[: 2 * LONGEST_KEPT])[:LONGEST_KEPT] for each in (where, reason, text))
    return SetAside(*(each.encode(errors="replace").decode() for each in (place, why, kept)))


def unreadable_row(where: str, bad: Bad) -> SetAside:
    if not bad.columns:
        return bad_row(where, bad.reason, bad.content)
    names = chain(bad.columns, (f"column {number}" for number in count(len(bad.columns) + 1)))
    return bad_row(where, bad.reason, dict(zip(names, redact_cells(bad.columns, bad.content), strict=False)))


def problem(row: SetAside) -> str:
    return f"{row.place}{',' if row.reason.startswith('field ') else ':'} {row.reason}"
