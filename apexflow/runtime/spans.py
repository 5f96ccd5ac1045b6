"""Which ticks a flow run takes, if any."""

from pathlib import Path

from apexflow.core.progress import say
from apexflow.core.records import Plan, TickRange
from apexflow.core.values import digest
from apexflow.loop.plan import is_idle, news, open_span
from apexflow.loop.run import Run
from apexflow.runtime.home import home
from apexflow.store.files import write_text
from apexflow.store.store import Store


def begin(run: Run, ticks: int, *, again: bool = False) -> TickRange:
    """A run that was cut off after its last commit, before it could report, is not taken for finished."""
    marker, last = _marker(run.store), _settled_plan(run)
    if last and marker.exists() and marker.read_text() == digest(ticks, again, last.span):
        say("The run that was cut off had finished its ticks. Here is its report.")
        return last.span
    span = open_span(run, ticks, again=again)
    write_text(marker, digest(ticks, again, span))
    return span


def mark_reported(store: Store) -> None:
    _marker(store).unlink(missing_ok=True)


def nothing_new(run: Run, *, again: bool = False) -> bool:
    """For the exam: it has looked again already, and no tick, task or trace has come since."""
    if not again:
        return is_idle(run)
    last, look = _settled_plan(run), run.store.journal.state().last_look
    return bool(last and last.span.again and not (look and look.status is None))


def _settled_plan(run: Run) -> Plan | None:
    """The last tick's, if its run took all of its ticks and nothing has changed since."""
    state = run.store.journal.state()
    plan = next((each.events.plan for each in reversed(run.store.journal) if each.events.plan), None)
    return plan if plan and not state.span and plan.news == news(run, state) else None


def _marker(store: Store) -> Path:
    return home(store) / "unreported"
