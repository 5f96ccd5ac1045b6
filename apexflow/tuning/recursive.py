"""Ticks and policy rounds in turn, with an adopted policy carried forward."""

from apexflow.core.evidence import Propose
from apexflow.core.policy import Recursion
from apexflow.core.progress import say
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.state import Events
from apexflow.loop.run import Run
from apexflow.loop.steps import Steps
from apexflow.loop.tick import run_ticks
from apexflow.loop.trail import RecursiveReport, ticks_between
from apexflow.store.store import Store
from apexflow.tuning.policy import evolve_policy, read_archive
from apexflow.tuning.problems import Effort


def run_rounds(
    run: Run, outer_rounds: int, steps: Steps, effort: Effort, propose: Propose | None = None
) -> RecursiveReport:
    store, loop = run.store, run.settings.loop
    recursion = steps.run("begin", begin_rounds, store, loop, run.setting, outer_rounds)
    while not recursion.finished:
        if (inner := run_ticks(run.under(recursion.policy), recursion.span, steps)).out_of_time:
            break
        label = f"{recursion.span.last} policy"
        recursion = steps.run(label, policy_round, store, loop, recursion, inner.stopped, effort, propose)
        steps.publish(recursion)
    ticks = ticks_between(store, recursion.first, store.state().ticks)
    return RecursiveReport(
        **dict(inner) | {"ticks": ticks}, rounds=list(recursion.rounds), policy=recursion.policy
    )


def begin_rounds(store: Store, loop: LoopSettings, setting: str, outer_rounds: int) -> Recursion:
    """Those of a like run that was cut off, with the rule that it had reached, or else new ones."""
    with store.writing() as state:
        new = Recursion(
            setting=setting,
            outer_rounds=outer_rounds,
            ticks=loop.ticks,
            first=state.ticks + 1,
            start=loop.policy,
        )
        if (old := state.recursion) and not old.finished and old.is_like(new):
            say(f"Going on with the run that was cut off, in outer round {len(old.rounds) + 1}.")
            return old
        store.commit(Events(recursion=new))
    return new


def policy_round(
    store: Store,
    loop: LoopSettings,
    recursion: Recursion,
    stopped: str | None,
    effort: Effort,
    propose: Propose | None,
) -> Recursion:
    """Ends an outer round. One whose ticks `stopped` early is the last: more would gain nothing."""
    found = evolve_policy(read_archive(store, loop.under(recursion.policy)), effort, propose)
    with store.writing() as state:
        found = found.model_copy(update={"after_tick": state.ticks})
        ended = recursion.model_copy(update={"rounds": (*recursion.rounds, found), "stopped": bool(stopped)})
        if state.recursion != ended:
            store.commit(Events(recursion=ended))
    return ended
