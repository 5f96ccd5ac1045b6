"""Where a workspace stands, and what to do next."""

import pandas as pd

from apexflow.core.policy import PolicyRound
from apexflow.core.profile import describe
from apexflow.core.proof import Proof
from apexflow.core.records import Adoption, Tick, Trial
from apexflow.core.slot import slot_name
from apexflow.core.values import Value
from apexflow.loop.snapshot import Snapshot, snapshot
from apexflow.releases.baseline import edit_note, release_profile
from apexflow.releases.history import histories, measured
from apexflow.releases.proving import on_trial
from apexflow.report.archive import releases_table
from apexflow.report.page import Bullets, Heading, Page, Table, count
from apexflow.report.ticks import budget_table, numbers_page, outcome, policy_page
from apexflow.slots.health import health_of
from apexflow.store.applied import read_applied
from apexflow.store.files import AlteredError
from apexflow.store.store import Store


class Standing(Value):
    traces: int
    failures: int
    live: int | None = None
    trial: Trial | None = None
    proof: Proof | None = None
    """The trial in which production is the exam, while one runs."""
    score: float | None = None
    health: float | None = None
    held: list[str]
    """Changes that were adopted and are not live. The name is a key of `status --json`."""
    looks: int
    """At the exam, since the last pass."""
    unfinished_tick: int | None
    last_tick: Tick | None
    evidence: Snapshot
    policy_rounds: tuple[PolicyRound, ...] = ()
    """Of the last run, if it was recursive."""


def standing(store: Store) -> Standing:
    state = store.state()
    found = Standing(
        **store.traces.count().model_dump(),
        held=[f"{change} ({each.status})" for each in state.adoptions for change in _changes(store, each)],
        looks=len(state.looks),
        proof=state.open_proof,
        unfinished_tick=state.plan.tick if state.plan else None,
        last_tick=next(store.ticks(), None),
        evidence=snapshot(store),
        policy_rounds=state.recursion.rounds if state.recursion else (),
    )
    if (live := state.live) is None:
        return found
    score, health = measured(histories(store), live.release), health_of(store.profile(live.profile))
    return found.model_copy(
        update={"live": live.release, "trial": live.trial, "score": score, "health": health}
    )


def _changes(store: Store, adoption: Adoption) -> list[str]:
    try:
        parent, candidate = store.profile(adoption.parent), store.profile(adoption.candidate)
    except AlteredError as error:
        return [str(error)]
    return describe(parent, parent.with_value(adoption.slot, candidate.value(adoption.slot)))


def status_page(store: Store, found: Standing) -> Page:
    page: Page = [f"{count(found.traces, 'trace')}, with {count(found.failures, 'recorded failure')}."]
    if found.live is None:
        return [
            *page,
            "There is no release yet. Run `apexflow improve`, or `apexflow cycle` on traces alone.",
        ]
    page += [Heading(f"Release {found.live} is live"), Table(releases_table(store, 5))]
    if trial := found.trial:
        page.append(f"It has {trial.share:.0%} of the traffic, and release {trial.release} has the rest.")
    if found.proof:
        page.append(on_trial(store, found.proof))
    if note := edit_note(store, *release_profile(store, "live")):
        page.append(note)
    page += _not_applied(store, found.live)
    if found.held:
        page += [Heading("Adopted, and not live"), Bullets(found.held)]
    if tick := found.last_tick:
        page += [Heading(f"Tick {tick.number}: {outcome(tick)}"), budget_table(tick)]
        page.append(f"The exam has had {count(found.looks, 'look')} since its last pass.")
        page += numbers_page(tick.numbers)
    page += [*_evidence(found.evidence), *policy_page(found.policy_rounds)]
    if found.unfinished_tick:
        page.append(
            f"Tick {found.unfinished_tick} is running, or was cut off: `apexflow improve` finishes it."
        )
    return page


def _not_applied(store: Store, live: int) -> list[str]:
    """For an owner whose production reads the files: a release or a rollback has not reached it."""
    last = next((each.release for each in read_applied(store.folder)), live)
    return [f"Release {last} was the last to be applied. `apexflow apply` writes release {live}."] * (
        last != live
    )


def _evidence(evidence: Snapshot) -> Page:
    returns = [
        {
            "slot": slot_name(slot),
            "points for 100 calls": f"{row.return_per_cost:.1f}",
            "attempts": row.samples,
            "demoted": row.demoted,
        }
        for slot, row in evidence.slots.items()
    ]
    leaders = [
        {"domain": name, "attempt": row.attempt, "score": f"{row.score:.2f}", "tasks": row.tasks}
        for name, board in evidence.leaderboard.items()
        for row in board[:3]
    ]
    page: Page = (
        [Heading("What each slot has returned lately"), Table(pd.DataFrame(returns))] if returns else []
    )
    return (
        [*page, Heading("Best candidates on validation"), Table(pd.DataFrame(leaders))] if leaders else page
    )
