"""A tick's decisions, and a run's, in words."""

import pandas as pd

from apexflow.loop.trail import SelfImproveReport
from apexflow.report.page import Bullets, Heading, Page, Table, count
from apexflow.store.records import Attempt, Ring, Tick, Verdict
from apexflow.store.store import Store

VERDICTS = {Verdict.ADOPT: "adopted", Verdict.REJECT: "rejected", Verdict.INCONCLUSIVE: "inconclusive"}


def tick_page(tick: Tick) -> Page:
    page: Page = [Heading(f"Tick {tick.number}: {outcome(tick)} ({count(tick.cost, 'call')})"), *tick.notes]
    for attempt in tick.attempts:
        page += [attempt_line(attempt), *([Bullets(attempt.changes)] if attempt.changes else [])]
    if tick.rings:
        page += [f"Gate: {tick.gate}", Bullets([ring_line(ring) for ring in tick.rings])]
    return page


def outcome(tick: Tick) -> str:
    if tick.release is not None:
        return f"release {tick.release} " + ("is live" if tick.live == tick.release else "waits for approval")
    return "the working profile was demoted" if tick.gate == "demote" else "no release"


def attempt_line(attempt: Attempt) -> str:
    gain = f", {attempt.gain}" if attempt.gain else ""
    return f"{attempt.slot} on {attempt.domain}, {VERDICTS[attempt.verdict]}: {attempt.reason}{gain}."


def ring_line(ring: Ring) -> str:
    where = " of validation" if ring.status == "unexamined" else ""
    gain = f"; {ring.gain}{where}" if ring.gain else ""
    return f"{ring.name.replace('_', ' ')}, {ring.status}: {ring.reason}{gain}"


def budget_table(tick: Tick) -> Table:
    """Where the calls went, what they returned, and what the next tick's shares are."""
    rows = [
        {
            "slot": slot,
            "chosen because": tick.why.get(slot, "not chosen"),
            "allowed": tick.budgets.get(slot, 0),
            "spent": sum(attempt.cost for attempt in tick.attempts if attempt.slot == slot),
            "points": f"{sum(a.gain.points for a in tick.attempts if _paid(a, slot) and a.gain):+.0f}",
            "next budget": f"{budget:.0f} ({tick.actions[slot].split('_')[0]})",
        }
        for slot, budget in tick.budget_after.items()
    ]
    return Table(pd.DataFrame(rows))


def _paid(attempt: Attempt, slot: str) -> bool:
    return attempt.slot == slot and attempt.verdict is Verdict.ADOPT


def run_page(store: Store, report: SelfImproveReport) -> Page:
    page = [block for tick in report.ticks for block in tick_page(tick)]
    page += [Heading("Result"), *([report.stopped] if report.stopped else [])]
    for release in map(store.release, report.releases):
        page.append(f"Release {release.number} beat release {release.base} in the exam by {release.gain}.")
    if not report.releases:
        return [*page, f"Nothing was released, and release {report.live} stays live."]
    if report.live != report.releases[-1]:
        return [*page, f"Release {report.live} is live. `apexflow approve` puts the new one live."]
    return [
        *page,
        f"Release {report.live} is live. `apexflow log` has its evidence, and `apexflow rollback` undoes it.",
    ]
