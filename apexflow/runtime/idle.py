"""Whether a run would have anything to do, found without reaching a model.

A run's `setting` is known only once it is open, since a judge's weights are part of it. So each run notes
its setting beside a hash of the files that gave it, and the note holds for as long as they are the same.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from apexflow.core.progress import say
from apexflow.core.records import Plan, TickRange
from apexflow.core.settings import read_settings
from apexflow.core.values import digest
from apexflow.evaluation.agents.agent import NoAgent
from apexflow.evaluation.loading import read_domains
from apexflow.evaluation.scorers.judge import Judge
from apexflow.loop.plan import Planner
from apexflow.loop.run import Run
from apexflow.releases.own_texts import read_own
from apexflow.runtime.home import home
from apexflow.runtime.opening import SelfImproveConfig, prepare_run
from apexflow.store.calls import Ending, Role
from apexflow.store.files import write_text
from apexflow.store.inbox import drain
from apexflow.store.store import Store
from apexflow.tuning.slots import NumberSlots


@contextmanager
def open_and_note(store: Store, ticks: int | None, *, again: bool = False) -> Iterator[Run]:
    @contextmanager
    def opening() -> Iterator[tuple[str, Run]]:
        files = _fingerprint(_unopened(store))
        config = None if ticks is None else SelfImproveConfig(ticks=ticks)
        with prepare_run(store, config, searches=not again) as run:
            yield files, run

    with store.in_turn(opening) as (files, run):
        write_text(_note(store), f"{files} {run.setting}", durable=False)
        yield run


def is_known_idle(store: Store, *, again: bool = False) -> bool:
    """False also where only opening the run can tell."""
    if not _note(store).exists():
        return False
    files, _, setting = _note(store).read_text().partition(" ")
    if files != _fingerprint(run := _unopened(store)):
        return False
    return nothing_new(replace(run.planner, setting=setting), again=again)


def _unopened(store: Store) -> Run:
    settings = read_settings(store.workspace)
    domains = read_domains(store, settings)
    own, slots = read_own(store, settings), settings.loop.slots
    return Run(store, settings, own, domains, slots, NoAgent(), NumberSlots(store))


def _fingerprint(run: Run) -> str:
    scorers = (scorer for domain in run.domains for scorer in (domain.scorer, domain.audit) if scorer)
    rubrics = [scorer.score.rubric for scorer in scorers if isinstance(scorer.score, Judge)]
    return digest(run.setting, run.settings, rubrics)


def _note(store: Store) -> Path:
    return home(store) / "setting"


def begin(planner: Planner, ticks: int, again: bool) -> TickRange:
    """A run that was cut off after its last commit, before it could report, is not taken for finished."""
    marker = _marker(planner.store)
    last = _settled(planner, next(planner.store.plans(), None))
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
    if not again:
        offers = planner.sharing.waiting(store.state())
        for note in offers.notes:
            say(note)
        if offers.entries:
            return False
    last = _settled(planner, next((p for p in store.plans() if again or p.targets), None))
    look = store.state().last_look
    if not last or (look and look.status is None):
        return False
    return last.span.again if again else not _writer_was_silent(store, last)


def _writer_was_silent(store: Store, plan: Plan) -> bool:
    """Such a tick has not shown that there is nothing to learn."""
    began = next(commit.time for commit in reversed(store.journal) if commit.events.plan == plan)
    endings = {call.ending for call in store.calls.of_tick(plan.tick, began) if call.role is Role.WRITER}
    return endings == {Ending.NO_ANSWER}


def _settled(planner: Planner, plan: Plan | None) -> Plan | None:
    """The plan, if no run is under way and nothing has changed since it was made."""
    state = planner.store.state()
    return plan if plan and not state.span and plan.news == planner.news(state) else None


def _marker(store: Store) -> Path:
    return home(store) / "unreported"
