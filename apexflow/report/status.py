"""Where a workspace stands, and what to do next."""

from contextlib import suppress

import pandas as pd

from apexflow.core.errors import InputError
from apexflow.core.policy import PolicyRound
from apexflow.core.profile import describe
from apexflow.core.proof import Proof
from apexflow.core.records import Adoption, Attempt, Status, Tick, Trial, Verdict
from apexflow.core.settings import read_settings
from apexflow.core.slot import slot_name
from apexflow.core.values import Value, count
from apexflow.loop.checks.allowance import why_search_stops
from apexflow.loop.snapshot import Recent, Snapshot, recent, snapshot
from apexflow.releases.history import histories, measured
from apexflow.report.archive import releases_page
from apexflow.report.page import Bullets, Heading, Page, Table
from apexflow.report.summary import in_words, summary_page
from apexflow.report.ticks import budget_table, gain_text, numbers_page, outcome, policy_page
from apexflow.slots.health import health_of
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
    """At the exam, since the last proved gain."""
    unfinished_tick: int | None
    last_tick: Tick | None
    evidence: Snapshot
    policy_rounds: tuple[PolicyRound, ...] = ()
    """Of the last run, if it was recursive."""


def standing(store: Store) -> Standing:
    store = store.so_far()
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
    score = measured(histories(store), live.release)
    health = health_of(store.profile(live.profile))
    return found.model_copy(
        update={"live": live.release, "trial": live.trial, "score": score, "health": health}
    )


def _changes(store: Store, adoption: Adoption) -> list[str]:
    try:
        parent = store.profile(adoption.parent)
        candidate = store.profile(adoption.candidate)
    except AlteredError as error:
        return [f"~ {error}"]
    return describe(parent, parent.with_value(adoption.slot, candidate.value(adoption.slot)))


def status_page(store: Store) -> Page:
    store = store.so_far()
    state = store.state()
    all_of = histories(store)
    traces = store.traces.count()
    stops = None
    with suppress(InputError):  # `doctor` says what is wrong with the tasks.
        stops = why_search_stops(store, read_settings(store.workspace))
    page = summary_page(store, first=stops, all_of=all_of)
    own = traces.traces - store.traces.count(logged=True).traces
    ours = f" That includes {own:,} from apexflow's own runs of your agent." if own else ""
    page.append(f"Traces: {traces.traces:,}, with {count(traces.failures, 'recorded failure')}.{ours}")
    if state.live is None:
        return page
    page += releases_page(store, all_of, 5)
    if held := [line for each in state.adoptions for line in in_words(_changes(store, each))]:
        page += [Heading("Adopted on validation, and not live"), Bullets(held)]
    if tick := next(store.ticks(), None):
        page += [Heading(f"Tick {tick.number}: {outcome(tick)}"), budget_table(tick)]
        if state.looks:
            tries = count(len(state.looks), "time")
            page.append(f"The exam was taken {tries} with no gain proved. It gets stricter each time.")
        page += [*_lately(recent(store)), *numbers_page(tick.numbers)]
    return page + policy_page(state.recursion.rounds if state.recursion else ())


def _lately(seen: Recent) -> Page:
    """A gain is never shown without its interval and its number of tasks."""
    by_slot: dict[str, list[Attempt]] = {}
    for attempt in seen.attempts:
        by_slot.setdefault(slot_name(attempt.slot), []).append(attempt)
    rows = [
        {
            "slot": slot,
            "tried": len(attempts),
            "kept": len(kept),
            "calls": sum(each.calls for each in attempts),
            "the last that was kept, on validation": gain_text(kept[-1]) if kept else "",
        }
        for slot, attempts in by_slot.items()
        for adopted in [[each for each in attempts if each.verdict is Verdict.ADOPT]]
        for kept in [[each for each in adopted if seen.statuses.get(each.id) is not Status.DEMOTED]]
    ]
    note = "These gains tend to be too high, since only winners are kept. Trust the exam's result instead."
    return [Heading("What was tried lately"), Table(pd.DataFrame(rows)), note] if rows else []
