"""One recorded run of the agent."""

import hashlib
from datetime import datetime
from typing import NamedTuple

from apexflow.core.values import Value

FAILURE_BELOW = 0.5


class Trace(Value):
    id: str
    task: str
    input_hash: str
    """`values.input_hash` of the task as it was logged, before any redaction."""
    timestamp: datetime | None = None
    actions: str | None = None
    lesson: str | None = None
    files: tuple[str, ...] = ()
    source: str | None = None
    outcome: float | None = None
    """As recorded. A guess is never put here."""
    task_id: str | None = None
    domain: str | None = None
    output: str | None = None
    expected: str | None = None
    release: int | None = None


class Logged(NamedTuple):
    """A trace, with the keys by which it is known when it comes again."""

    trace: Trace
    record: int
    """Of all that was logged, however it was mapped."""
    run: int
    """Of what stays the same when a score arrives."""
    firm: bool
    """Whether an id or a time vouches for `run`. Without either, it may only fill in a missing outcome."""
    reading: int | None
    """Of the trace as it was mapped. None for a trace that is known by its id alone."""


class LateScore(NamedTuple):
    """What was said of a run after it was logged."""

    outcome: float | None = None
    lesson: str | None = None
    expected: str | None = None

    def then(self, later: "LateScore") -> "LateScore":
        outcome = self.outcome if later.outcome is None else later.outcome
        return LateScore(outcome, later.lesson or self.lesson, later.expected or self.expected)


def key_of(*parts: object) -> int:
    """63 bits. Keys are stored, so this may never change."""
    text = "\x1f".join(["" if part is None else str(part) for part in parts])
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8]) >> 1


def name_of(record: int) -> str:
    """The id of a run that was logged with none."""
    return f"{record:016x}"
