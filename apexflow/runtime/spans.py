"""Which ticks a flow run takes, if any."""

from pathlib import Path

from apexflow.core.progress import say
from apexflow.core.records import Plan, TickRange
from apexflow.core.values import digest
from apexflow.loop.plan import Planner
from apexflow.runtime.home import home
from apexflow.store.files import write_text
from apexflow.store.inbox import drain
from apexflow.store.store import Store


def begin(planner: Planner, ticks: int, again: bool) -> TickRange:
    """A run that was cut off after its last commit, before it could report, is not taken for finished."""
    marker, last = _marker(planner.store), _settled(planner, next(planner.store.plans(), None))
    if last and marker.exists() and marker.read_text() == digest(ticks, again, last.span):
        say("The run that was cut off had finished its ticks. Here is its report.")
        return last.span
    write_text(marker, digest(ticks, again, span := planner.open_range(ticks, again)))
    return span


def mark_reported(store: Store) -> None:
    _marker(store).unlink(missing_ok=True)


def nothing_new(planner: Planner, *, again: bool = False) -> bool:
    """Whether the last run of this kind finished all that it began, and nothing has changed since."""
    drain(store := planner.store)
    last, look = (
        _settled(planner, next((p for p in store.plans() if again or p.targets), None)),
        store.state().last_look,
    )
    return bool(last and (last.span.again or not again) and not (look and look.status is None))


def _settled(planner: Planner, plan: Plan | None) -> Plan | None:
    """The plan, if no run is under way and nothing has changed since it was made."""
    state = planner.store.state()
    return plan if plan and not state.span and plan.news == planner.news(state) else None


def _marker(store: Store) -> Path:
    return home(store) / "unreported"
