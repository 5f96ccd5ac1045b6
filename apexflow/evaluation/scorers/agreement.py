"""Gives each judge its model, once it is known how far the judge agrees with recorded outcomes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from pydantic import JsonValue

from apexflow.core.errors import InputError
from apexflow.core.progress import say, track
from apexflow.core.settings import Settings
from apexflow.core.stats.pairs import score_interval
from apexflow.core.task import Task
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.core.values import Value, digest
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.domain import Domain, units
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result, Scored
from apexflow.evaluation.scorers.judge import Judge
from apexflow.evaluation.scorers.scorer import Scorer
from apexflow.evaluation.scorers.step import LIMITS, StepJudge
from apexflow.models.models import Models
from apexflow.store.store import Store

Questions = Sequence[Callable[[], Scored]]
FEWEST, MOST = 10, 20
"""Runs of each kind: as many that succeeded as failed, so that a judge who passes everything gets half."""
# Runs of the loop's own are left out: their outcomes are the scorer's, which may be this judge.
SAMPLE = """
SELECT min(id) FROM traces
WHERE output IS NOT NULL AND source IS DISTINCT FROM 'self' AND (outcome < $below) = $failed
    AND (domain = $domain OR domain IS NULL OR NOT list_contains($domains, domain))
GROUP BY input_hash ORDER BY input_hash LIMIT $most
"""


class Agreement(Value):
    each: int
    """The runs judged of each kind. 0 if too few are recorded."""
    on_successes: int = 0
    on_failures: int = 0
    of_steps: bool = False
    """Whether the runs are logged replies, each put in its own place and in that of another."""
    errors: tuple[str, ...] = ()
    """One for each run on which the judge gave no verdict."""

    @property
    def share(self) -> float:
        return (self.on_successes + self.on_failures) / (2 * self.each)

    @property
    def beats_chance(self) -> bool:
        return self.each > 0 and score_interval(self.share, 2 * self.each)[0] > 0.5

    def __str__(self) -> str:
        if self.of_steps and not self.each:
            return f"is not tested: that takes {FEWEST} training steps in words"
        if self.of_steps:
            return (
                f"passes {self.on_successes} of {self.each} logged replies in their own place, "
                f"and fails {self.on_failures} of {self.each} in another conversation"
            )
        if not self.each:
            return f"is not measured: that takes {FEWEST} good and {FEWEST} failed runs, with their outputs"
        low, high = score_interval(self.share, 2 * self.each)
        return (
            f"is {self.share:.0%} (95% interval {low:.0%} to {high:.0%}; chance is 50%): it passes "
            f"{self.on_successes} of {self.each} good runs, "
            f"and fails {self.on_failures} of {self.each} failed ones"
        )


def ready_judges(store: Store, settings: Settings, models: Models, domains: Sequence[Domain]) -> list[Domain]:
    """Refuses a judge that is not shown to beat chance, unless the owner vouches for it."""
    ready = [with_judge(settings, models, domain) for domain in domains]
    for domain in ready:
        if found := agreement(store, settings, domain):
            say(vetted(settings, domain.name, found))
    return ready


def with_judge(settings: Settings, models: Models, domain: Domain) -> Domain:
    def ready(scorer: Scorer) -> Scorer:
        if not isinstance(judge := scorer.score, Judge):
            return scorer
        given = settings.domain_settings.get(domain.name)
        model = models.model(given.judge_model if given else None)
        return Scorer(
            f"{scorer.name} {digest(judge.rubric, model.digest)}", replace(judge, model=model), calls=1
        )

    return replace(domain, scorer=ready(domain.scorer), audit=domain.audit and ready(domain.audit))


def described(domain: str, found: Agreement) -> str:
    if found.of_steps:
        return f"{LIMITS} The judge of {domain!r}, which compares words, {found}."
    return f"The agreement of the judge of {domain!r} with recorded outcomes {found}."


def vetted(settings: Settings, domain: str, found: Agreement) -> str:
    if found.beats_chance or (found.of_steps and not found.each):
        return described(domain, found)
    if (given := settings.domain_settings.get(domain)) and given.trust_judge:
        return f"{described(domain, found)} It is used because `trust_judge` is set."
    if len(found.errors) > found.each / 2:
        raise InputError(f"{described(domain, found)} On {len(found.errors)} of them, {found.errors[-1]}")
    remedy = (
        "That is not clearly above chance. Sharpen the rubric or name a stronger `judge_model`"
        if found.each
        else "Add such runs with `apexflow ingest PATH`"
    )
    raise InputError(
        f"{described(domain, found)} {remedy}, or set `trust_judge = true` under [domains.{domain}] "
        "to use it all the same."
    )


def agreement(store: Store, settings: Settings, domain: Domain) -> Agreement | None:
    """None if the domain has no judge. The calls are cached, so only a new rubric, model or run costs one."""
    scorers = filter(None, (domain.scorer, domain.audit))
    if not (judge := next((each.score for each in scorers if isinstance(each.score, Judge)), None)):
        return None
    if isinstance(judge, StepJudge):
        return _on_steps(store, judge, domain)
    good, failed = (_sample(store, settings, domain.name, failed) for failed in (False, True))
    if (each := min(len(good), len(failed))) < FEWEST:
        return Agreement(each=0)
    good, failed = good[:each], failed[:each]
    # If only the failed runs had a correction, showing it would give them away.
    referenced = all(trace.expected for trace in (*good, *failed))
    with track(f"The judge of {domain.name} on recorded runs", 2 * each) as advance:
        judge = judge.metered(Meter(store.cache, "agreement", sys.maxsize, advance))
        return _counted(*([partial(_judged, judge, t, referenced) for t in runs] for runs in (good, failed)))


def _on_steps(store: Store, judge: StepJudge, domain: Domain) -> Agreement:
    """Outcomes say nothing of single steps. This finds only a judge that ignores what it reads."""
    worded = [task for task in domain.train if isinstance(task.expected, str)]
    turns = zip_longest(*units(worded, seed=0))
    steps = list({task.answer: task for tasks in turns for task in tasks if task}.values())[:FEWEST]
    if len(steps) < FEWEST:
        return Agreement(each=0, of_steps=True)
    with track(f"The judge of {domain.name} on logged replies", 2 * FEWEST) as advance:
        judge = judge.metered(Meter(store.cache, "agreement", sys.maxsize, advance))
        own, others = (
            [partial(judge.on_words, task, steps[at - shift].answer or "") for at, task in enumerate(steps)]
            for shift in (0, 1)
        )
        return _counted(own, others, of_steps=True)


def _counted(good: Questions, failed: Questions, *, of_steps: bool = False) -> Agreement:
    errors: list[str] = []

    def scores(questions: Questions) -> Iterator[float]:
        for question in questions:
            try:
                yield question().score
            except RunFailed as error:
                errors.append(str(error))

    passes, fails = list(scores(good)).count(1), list(scores(failed)).count(0)
    return Agreement(
        each=len(good), on_successes=passes, on_failures=fails, of_steps=of_steps, errors=tuple(errors)
    )


def _sample(store: Store, settings: Settings, domain: str, failed: bool) -> list[Trace]:
    given = {
        "domain": domain,
        "domains": list(settings.domain_settings),
        "below": FAILURE_BELOW,
        "most": MOST,
    }
    with store.traces.opened() as connection:
        rows = connection.execute(SAMPLE, {**given, "failed": failed}).fetchall()
    return store.traces.fetch([trace for (trace,) in rows])


def _judged(judge: Judge, trace: Trace, referenced: bool) -> Scored:
    task = Task(id=trace.id, input=_asked(trace), expected=trace.expected if referenced else None)
    return judge(task, Result(output=trace.output or ""))


def _asked(trace: Trace) -> JsonValue:
    """The output of a chat answers the user's last turn, and not the first."""
    if not trace.earlier_requests:
        return trace.task
    said = [each for each in trace.conversation if each.role in ("user", "assistant") and each.text]
    last = max((at for at, each in enumerate(said) if each.role == "assistant"), default=len(said))
    return [{"role": each.role, "content": each.text} for each in said[:last]]
