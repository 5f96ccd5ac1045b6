"""A tick's decisions, and a run's, in words."""

from collections.abc import Mapping, Sequence

import pandas as pd

from apexflow.core.policy import PolicyRound
from apexflow.core.records import NO_LOOK, Attempt, Check, Numbers, Status, Tick, Verdict
from apexflow.core.slot import slot_name
from apexflow.loop.trail import RecursiveReport, SelfImproveReport
from apexflow.releases.proving import on_trial
from apexflow.report.page import Bullets, Heading, Page, Table, count
from apexflow.store.store import Store

VERDICTS = {Verdict.ADOPT: "adopted", Verdict.REJECT: "rejected", Verdict.INCONCLUSIVE: "inconclusive"}


def tick_page(tick: Tick) -> Page:
    page: Page = [Heading(f"Tick {tick.number}: {outcome(tick)} ({count(tick.cost, 'call')})"), *tick.notes]
    for attempt in tick.attempts:
        page += [attempt_line(attempt), *([Bullets(attempt.changes)] if attempt.changes else [])]
    if tick.checks:
        page += [f"Gate: {tick.gate}", Bullets([check_line(check) for check in tick.checks])]
    judged = [each for each in tick.judged if each.status is not Status.UNEXAMINED]
    page += [
        f"The value of {each.slot} from {each.attempt} is {each.status}: {each.reason}." for each in judged
    ]
    return page


def outcome(tick: Tick) -> str:
    if tick.release is not None:
        return f"release {tick.release} " + ("is live" if tick.live == tick.release else "waits for approval")
    return "the working profile was demoted" if tick.gate == "demote" else "no release"


def attempt_line(attempt: Attempt) -> str:
    gain = ""
    if attempt.gain:
        gain = f", {attempt.gain.in_words(attempt.estimate) if attempt.numbers else attempt.gain}"
    return (
        f"{slot_name(attempt.slot)} on {attempt.domain}, {VERDICTS[attempt.verdict]}: {attempt.reason}{gain}."
    )


def check_line(check: Check) -> str:
    where = " of validation" if check.reason.startswith(NO_LOOK) else ""
    gain = f"; {check.gain}{where}" if check.gain else ""
    return f"{check.name.replace('_', ' ')}, {check.status}: {check.reason}{gain}"


def budget_table(tick: Tick) -> Table:
    """Where the calls went, what they returned, and what the next tick's shares are."""
    rows = [
        {
            "slot": slot_name(slot),
            "chosen because": tick.why.get(slot, "not chosen"),
            "allowed": tick.budgets.get(slot, 0),
            "spent": sum(attempt.calls for attempt in tick.attempts if attempt.slot == slot),
            "points": _points([a for a in tick.attempts if a.slot == slot and a.id not in tick.demoted]),
            "next weight": f"{budget:.0f} ({tick.actions[slot].split('_')[0]})",
        }
        for slot, budget in tick.budget_after.items()
    ]
    return Table(pd.DataFrame(rows))


def _points(attempts: Sequence[Attempt]) -> str:
    points = sum(a.gain.points for a in attempts if a.gain and a.verdict is Verdict.ADOPT)
    return f"{points:+.2f} (estimate)" if any(a.estimate for a in attempts) else f"{points:+.0f}"


def numbers_text(numbers: Numbers) -> str:
    return ", ".join(f"{name} = {number:.3g}" for name, number in numbers.items())


def numbers_page(numbers: Mapping[str, Numbers]) -> Page:
    lines = [f"{slot}: {numbers_text(value)}" for slot, value in numbers.items()]
    return [Heading("What the slots of numbers hold"), Bullets(lines)] if lines else []


def policy_page(rounds: Sequence[PolicyRound]) -> Page:
    if not rounds:
        return []
    policy = numbers_text(rounds[-1].policy.model_dump())
    closing = f"The configured rule stands: {policy}."
    if any(each.verdict is Verdict.ADOPT for each in rounds):
        closing = (
            f"A new run starts from the configured rule. To keep this one, set these under [loop]: {policy}."
        )
    return [Heading("The rule that moves the budget"), Bullets([*map(_round_line, rounds)]), closing]


def _round_line(found: PolicyRound) -> str:
    tried = f" {numbers_text(found.candidate.model_dump())}" if found.candidate else ""
    gain = f", {found.gain.in_words(estimate=True)}" if found.gain else ""
    return f"After tick {found.after_tick}, {VERDICTS[found.verdict]}{tried}: {found.reason}{gain}."


def _staged(store: Store, number: int) -> Page:
    release, proof = store.release(number), store.state().open_proof
    then = f"`apexflow approve {number}` sends it to production with no exam."
    return [
        f"What was adopted is not proved. It is staged as release {number}. {' '.join(release.notes)}",
        f"`apexflow diff {number}` shows it, and `apexflow log {number}` its evidence.",
        on_trial(store, proof) if proof and proof.release == number else then,
    ]


def run_page(store: Store, report: SelfImproveReport) -> Page:
    page = [block for tick in report.ticks for block in tick_page(tick)]
    page += policy_page(report.rounds) if isinstance(report, RecursiveReport) else []
    page += [Heading("Result"), *([report.stopped] if report.stopped else [])]
    for release in map(store.release, report.releases):
        page.append(f"Release {release.number} beat release {release.base} in the exam by {release.gain}.")
    page += [] if report.staged is None else _staged(store, report.staged)
    if not report.releases:
        return [*page, f"Nothing was released, and release {report.live} stays live."]
    if report.live != report.releases[-1]:
        approve = f"`apexflow approve {report.releases[-1]}`"
        return [*page, f"Release {report.live} is live. {approve} puts the new one live."]
    return [
        *page,
        f"Release {report.live} is live. `apexflow log` has its evidence, and `apexflow rollback` undoes it.",
    ]
