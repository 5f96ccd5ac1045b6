"""What to expect of a tick: how long it takes, what it costs, and what its exam can prove."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from apexflow.core.settings import Settings
from apexflow.core.spend import Spend
from apexflow.core.stats.exam import look_level
from apexflow.core.stats.power import STEADY_VARIANCE, loop_detectable, most_repeats, tasks_to_detect
from apexflow.core.values import Value
from apexflow.evaluation.compare import PASSES
from apexflow.evaluation.domain import SHARE, Domain, Split
from apexflow.loop.checks.allowance import Exam
from apexflow.loop.entrants import WATCHED
from apexflow.store.store import Store

MODEST_POINTS, TOO_LARGE = 10, 30
SAMPLED_CHECKS = 2
"""The tournament and the red team."""
USED = 0.7
"""Comparisons stop once they are clear. Fitted by eye to simulated ticks with gains of 0 to 50 points."""


class Pace(Value):
    call: float
    """Seconds for a run of the agent with its scoring, divided by the calls that it costs."""
    calls_a_run: int
    writer: Spend = Spend()
    """For one question to each slot that has the writer."""
    questions: int = 1
    runs: Spend = Spend()
    """For the trial runs, with their scoring."""


class Outlook(Value):
    tick_calls: int
    tick_seconds: float
    tick_seconds_at_most: float
    tick_tokens: int | None
    tick_money: float | None
    tick_money_at_most: float | None
    unpriced: tuple[str, ...]
    """Whose calls `tick_money` leaves out."""
    exam_tasks: int
    detectable_points: float
    too_small: bool
    tasks_for_10_points: int


def outlook(store: Store, settings: Settings, domains: Sequence[Domain], pace: Pace) -> Outlook:
    state, loop = store.state(), settings.loop
    exam = Exam(store, domains).allowance(state, state.retired)
    calls = _likely_calls(settings, domains, pace.calls_a_run)
    each = pace.call / settings.agent.concurrency
    asked = min(loop.top_k, len(loop.slots)) * len(domains) / pace.questions
    writing = (pace.writer.seconds or 0) * asked

    def total(amount: Callable[[Spend], float | None], calls: int) -> float | None:
        parts = (amount(pace.runs), calls / max(pace.runs.calls, 1)), (amount(pace.writer), asked)
        known = [each * times for each, times in parts if each is not None]
        return round(sum(known), 6) if known else None

    tokens = total(attrgetter("tokens"), calls) if pace.runs.tokens is not None else None
    parts = {"the agent or its judge": pace.runs, "the writer": pace.writer}
    for_each = loop.budget // (4 * pace.calls_a_run * len(domains) * min(loop.top_k, len(loop.slots)))
    screened = min(for_each, *(PASSES * len({task.unit for task in d.validation}) for d in domains))
    repeats = most_repeats(loop.budget, 2 * exam.tasks * pace.calls_a_run)
    points = loop_detectable(exam.size, exam.level, repeats, screened)
    needed = tasks_to_detect(MODEST_POINTS, look_level(1), variance=STEADY_VARIANCE)
    return Outlook(
        tick_calls=calls,
        tick_seconds=round(calls * each + writing, 1),
        tick_seconds_at_most=round(loop.budget * each + writing, 1),
        tick_tokens=None if tokens is None else round(tokens),
        tick_money=total(attrgetter("money"), calls),
        tick_money_at_most=total(attrgetter("money"), loop.budget),
        unpriced=tuple(name for name, spend in parts.items() if spend.unpriced),
        exam_tasks=exam.size,
        detectable_points=round(points, 1),
        too_small=points > TOO_LARGE,
        tasks_for_10_points=int(round(needed / SHARE[Split.EXAM], -2)),
    )


def _likely_calls(settings: Settings, domains: Sequence[Domain], calls_a_run: int) -> int:
    """For a tick that finds something, so that the checks are consulted. A comparison runs two profiles."""
    loop = settings.loop
    targets = min(loop.top_k, len(loop.slots))
    sizes = ([len(tasks) for _, tasks in each.splits()] for each in domains)
    train, validation, exam = map(sum, zip(*sizes, strict=True))
    watched = min(WATCHED * len(domains), train)
    search = watched + targets * (2 * watched + validation)
    checks = 2 * (validation + SAMPLED_CHECKS * min(settings.rings.sample, train)) + exam
    scale = USED * calls_a_run
    return round(min(loop.budget, min(loop.budget / 2, scale * search) + scale * checks))
