"""Ticks and policy rounds in turn. `flows/recursive.py` takes the same steps as Prefect tasks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.evidence import Propose
from apexflow.core.progress import say
from apexflow.core.records import Recursion
from apexflow.core.settings import parse
from apexflow.core.state import Events
from apexflow.loop.run import Run, Statuses
from apexflow.loop.trail import RecursiveReport, SelfImproveReport, ticks_between
from apexflow.runtime.api import Workspace, as_store, run_ticks
from apexflow.runtime.opening import SelfImproveConfig, open_run
from apexflow.store.store import Store
from apexflow.tuning.policy import evolve_policy, read_archive
from apexflow.tuning.problems import Effort


def recursive_self_improve(
    store: Workspace,
    config: SelfImproveConfig | None = None,
    *,
    propose: Propose | None = None,
    policy_propose: Propose | None = None,
    outer_rounds: int = 2,
    policy_kwargs: Mapping[str, Any] | None = None,
    statuses: Statuses | None = None,
) -> RecursiveReport:
    """Each outer round runs `config.ticks` ticks, then searches the archive for a better rule to move the
    budget by. `policy_kwargs` may hold that search's `seeds`, `val_seeds` and `rounds`."""
    if outer_rounds < 1:
        raise InputError(f"`outer_rounds` is {outer_rounds}. Give 1 or more.")
    if unknown := [key for key in policy_kwargs or {} if key not in Effort.model_fields]:
        raise InputError(f"`policy_kwargs` holds {unknown[0]!r}. Use: {', '.join(Effort.model_fields)}.")
    effort = parse(Effort, dict(policy_kwargs or {}), "policy_kwargs")
    effort.check()
    with open_run(as_store(store), config, propose, statuses) as run:
        recursion = open_recursion(run, outer_rounds)
        while not recursion.finished:
            inner = run_ticks(under(run, recursion), recursion.span)
            if inner.out_of_time:
                break
            recursion = policy_round(run, recursion, inner.stopped, effort, policy_propose)
        return recursive_report(run.store, recursion, inner)


def open_recursion(run: Run, outer_rounds: int) -> Recursion:
    """That of a like run that was cut off, with the rule that it had reached, or else a new one."""
    loop = run.settings.loop
    with run.store.journal.writing() as state:
        new = Recursion(
            setting=run.setting,
            outer_rounds=outer_rounds,
            ticks=loop.ticks,
            first=state.ticks + 1,
            start=loop.policy,
        )
        if (old := state.recursion) and not old.finished and old.is_like(new):
            say(f"Going on with the run that was cut off, in outer round {len(old.rounds) + 1}.")
            return old
        run.store.journal.append(Events(recursion=new))
    return new


def under(run: Run, recursion: Recursion) -> Run:
    loop = run.settings.loop.under(recursion.policy)
    return replace(run, settings=run.settings.model_copy(update={"loop": loop}))


def policy_round(
    run: Run, recursion: Recursion, stopped: str | None, effort: Effort, propose: Propose | None = None
) -> Recursion:
    """Ends an outer round. One whose ticks `stopped` early is the last: more would gain nothing."""
    found = evolve_policy(read_archive(run.store, run.settings.loop.under(recursion.policy)), effort, propose)
    with run.store.journal.writing() as state:
        found = found.model_copy(update={"after_tick": state.ticks})
        ended = recursion.model_copy(update={"rounds": (*recursion.rounds, found), "stopped": bool(stopped)})
        if state.recursion != ended:
            run.store.journal.append(Events(recursion=ended))
    return ended


def recursive_report(store: Store, recursion: Recursion, last: SelfImproveReport) -> RecursiveReport:
    return RecursiveReport(
        ticks=ticks_between(store, recursion.first, store.journal.state().ticks),
        live=last.live,
        stopped=last.stopped,
        out_of_time=last.out_of_time,
        rounds=list(recursion.rounds),
        policy=recursion.policy,
    )
