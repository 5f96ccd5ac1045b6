"""A tick's decisions, and a run's, in words."""

from collections.abc import Mapping, Sequence

import pandas as pd

from apexflow.core.policy import PolicyRound
from apexflow.core.records import NO_LOOK, Attempt, Check, Numbers, Status, Tick, Verdict
from apexflow.core.slot import slot_name
from apexflow.core.stats.gate import Decision
from apexflow.core.values import count
from apexflow.loop.trail import RecursiveReport, SelfImproveReport
from apexflow.report.page import Bullets, Heading, Page, Table
from apexflow.report.requests import spending
from apexflow.report.summary import in_words, summary_page
from apexflow.store.diagnoses import diagnosis_of
from apexflow.store.store import Store

VERDICTS = {Verdict.ADOPT: "adopted", Verdict.REJECT: "rejected", Verdict.INCONCLUSIVE: "inconclusive"}
STATUSES: dict[str, str] = {
    Status.UNEXAMINED: "no verdict",
    Status.FLAGGED: "unclear",
    Status.DEMOTED: "failed",
}
FATES: dict[str | None, str] = {
    Status.UNEXAMINED: " The exam has not judged it.",
    Status.PASSED: " It passed the exam.",
    Status.FLAGGED: " Not every check clearly passed it.",
    Status.DEMOTED: " It was dropped later, by a check or a rollback.",
}


def tick_page(tick: Tick) -> Page:
    heading = Heading(f"Tick {tick.number}: {outcome(tick)} ({spending(tick.cost, tick.spent)})")
    page: Page = [heading, _explanation(tick), *tick.notes]
    page += [block for attempt in tick.attempts for block in attempt_page(attempt)]
    if tick.checks:
        page += ["What the checks said:", Bullets([check_line(check) for check in tick.checks])]
    judged = [each for each in tick.judged if each.status is not Status.UNEXAMINED]
    page += [
        f"The value of {each.slot} from {each.attempt} is {each.status}: {each.reason}." for each in judged
    ]
    return page


def outcome(tick: Tick) -> str:
    if tick.release is not None:
        return f"release {tick.release} " + ("went live" if tick.live == tick.release else "was proved")
    return f"nothing was released, and release {tick.live} stayed live"


def _explanation(tick: Tick) -> str:
    """The gate also passes what no check has objected to, so its verdict alone would mislead."""
    if tick.release is not None:
        return "What was adopted passed the exam, and no other check objected."
    if tick.gate == Decision.DEMOTE:
        return "A check found harm, so what was adopted is dropped."
    if tick.gate == Decision.FLAG:
        return "What was adopted is kept for later ticks, but not every check gave it a clear pass."
    if tick.gate == Decision.PASS:
        return "What was adopted is kept for later ticks. It goes live only once the exam proves it."
    return "There was no change to the agent for the exam to judge."


def attempt_page(attempt: Attempt, status: str | None = None) -> Page:
    made = attempt.verdict is Verdict.ADOPT
    changes = attempt.changes if attempt.numbers else in_words(attempt.changes, made=made)
    return [attempt_line(attempt) + FATES.get(status, ""), *([Bullets(changes)] if changes else [])]


def attempt_line(attempt: Attempt) -> str:
    gain = f", {gain_text(attempt)}" if attempt.gain else ""
    tried = f"Tried {slot_name(attempt.slot)} on {attempt.domain}"
    return f"{tried}, {VERDICTS[attempt.verdict]}: {attempt.reason}{gain}."


def gain_text(attempt: Attempt) -> str:
    gain = attempt.gain
    return gain.in_words(attempt.estimate) if gain and attempt.numbers else str(gain or "")


def check_line(check: Check) -> str:
    return f"{check.name.replace('_', ' ')}, {check_status(check)}: {check_reason(check)}"


def check_reason(check: Check) -> str:
    where = " of validation" if check.is_exam_not_taken else ""
    return check.reason.removeprefix(f"{NO_LOOK}: ") + (f"; {check.gain}{where}" if check.gain else "")


def check_status(check: Check) -> str:
    return "not taken" if check.is_exam_not_taken else STATUSES.get(check.status, check.status)


def budget_table(tick: Tick) -> Table:
    """Where the calls went, and what the next tick's shares are."""
    rows = [
        {
            "slot": slot_name(slot),
            "chosen because": tick.why.get(slot, "not chosen"),
            "calls spent": f"{spent} of {tick.budgets[slot]}" if slot in tick.budgets else "",
            "next share": f"{budget / sum(tick.budget_after.values()):.0%} ({trend(tick.actions[slot])})",
        }
        for slot, budget in tick.budget_after.items()
        for spent in [sum(attempt.calls for attempt in tick.attempts if attempt.slot == slot)]
    ]
    return Table(pd.DataFrame(rows))


def trend(action: str) -> str:
    return {"grow": "growing", "shrink": "shrinking"}.get(action, "steady")


def numbers_text(numbers: Numbers) -> str:
    return ", ".join(f"{name} = {number:.3g}" for name, number in numbers.items())


def numbers_page(numbers: Mapping[str, Numbers]) -> Page:
    lines = [f"{slot}: {numbers_text(value)}" for slot, value in numbers.items()]
    return [Heading("The tuned numbers"), Bullets(lines)] if lines else []


def policy_page(rounds: Sequence[PolicyRound]) -> Page:
    if not rounds:
        return []
    policy = numbers_text(rounds[-1].policy.model_dump())
    closing = f"The configured rule stays in use: {policy}."
    if any(each.verdict is Verdict.ADOPT for each in rounds):
        closing = (
            f"A new run starts from the configured rule. To keep this one, set these under [loop]: {policy}."
        )
    return [
        Heading("The rule that shares the budget among slots"),
        Bullets([*map(_round_line, rounds)]),
        closing,
    ]


def _round_line(found: PolicyRound) -> str:
    tried = f" {numbers_text(found.candidate.model_dump())}" if found.candidate else ""
    gain = f", {found.gain.in_words(estimate=True)}" if found.gain else ""
    return f"After tick {found.after_tick}, {VERDICTS[found.verdict]}{tried}: {found.reason}{gain}."


def run_page(store: Store, report: SelfImproveReport) -> Page:
    made = " and ".join(map(str, report.releases))
    did = f"made release {made}" if made else "released no change of its own"
    news = [
        f"This run {did}, in {count(len(report.ticks), 'tick')} and {spending(report.cost, report.spent)}."
    ]
    page = summary_page(store, news if report.ticks else [], first=report.stopped)
    page += [block for tick in report.ticks for block in (*tick_page(tick), *_diagnoses(store, tick))]
    return page + (policy_page(report.rounds) if isinstance(report, RecursiveReport) else [])


def _diagnoses(store: Store, tick: Tick) -> Page:
    """Where the writer added nothing, the fault may lie in the owner's tasks or tools."""
    idle = (each for each in tick.attempts if not each.marks)
    said = ((each, diagnosis_of(store.cache, each)) for each in idle)
    return [
        f'On {slot_name(each.slot)} for {each.domain}, the writer said: "{text}"'
        for each, text in said
        if text
    ]
