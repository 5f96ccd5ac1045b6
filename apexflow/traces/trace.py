"""One recorded run of the agent."""

from datetime import datetime

from apexflow.values import Value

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
    task_id: str | None = None
    domain: str | None = None
    output: str | None = None
    expected: str | None = None
    release: int | None = None
    fingerprint: str | None = None
    """A hash of the logged record that this came from. It tells a run seen before from a reused id."""
