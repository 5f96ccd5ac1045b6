"""Runs the agent on tasks and scores it."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, SupportsFloat

from pydantic_core import to_jsonable_python

from apexflow.core.errors import ApexflowError, LimitReached, OutageError
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.redaction import redact
from apexflow.core.settings.credentials import SHORTEST_SECRET, hide
from apexflow.core.spend import Spend
from apexflow.core.task import Task
from apexflow.core.values import as_text, derive_seed, digest
from apexflow.evaluation.agents.agent import Agent, RunFailed
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result, Scored, Void
from apexflow.evaluation.scorers.judge import Judge
from apexflow.evaluation.scorers.scorer import Scorer

OUTAGES_IN_A_ROW = 3


class Job(NamedTuple):
    profile: Profile
    task: Task
    seed: int


@dataclass(frozen=True)
class Evaluation:
    profile: str
    task: Task
    seed: int
    score: float | None = None
    """None is a missing result, and `error` says why."""
    result: Result | None = None
    error: str | None = None

    @property
    def spent(self) -> Spend:
        """By the agent alone."""
        return self.result.spent if self.result else Spend()


@dataclass
class Evaluator:
    agent: Agent
    scorers: Mapping[str, Scorer]
    """By domain."""
    meter: Meter
    concurrency: int = 1
    at_once: AbstractContextManager[object] = field(default_factory=nullcontext)
    """Held for each run, and shared with the evaluators that work beside this one."""
    done: list[Evaluation] = field(default_factory=list)
    _outages: list[OutageError] = field(default_factory=list)
    _judge_outages: dict[str, dict[str, OutageError]] = field(default_factory=dict)
    """By scorer and task, until the judge answers. A run that needs no judge cannot show it is back."""
    _reserved: int = 0
    _told: bool = False

    def reserve(self, auditors: Iterable[Scorer]) -> None:
        """Counts in each run's cost the calls of the scorer that will give a second opinion on it."""
        self._reserved = max((scorer.calls for scorer in auditors), default=0)

    def cost(self, *profiles: Profile) -> int:
        """The most that one task can cost, run on each of these."""
        scoring = self._reserved + max((scorer.calls for scorer in self.scorers.values()), default=0)
        return sum(self.agent.most_calls(profile) + scoring for profile in profiles)

    @property
    def varies(self) -> bool:
        """Whether a profile has been seen to score differently on one task."""
        scores = {(each.profile, each.task.hash, each.score) for each in self.done if each.score is not None}
        return len(scores) > len({key[:2] for key in scores})

    def run(self, profile: Profile, tasks: Sequence[Task], seed: int) -> list[Evaluation]:
        return self.run_jobs([Job(profile, task, seed) for task in tasks])

    def run_jobs(self, jobs: Sequence[Job]) -> list[Evaluation]:
        """They begin in the order given. With one seed, two profiles get the same seed on each task."""
        results = self._side_by_side(jobs) if self.concurrency > 1 else self._in_turn(jobs)
        self.done += results
        return results

    def _in_turn(self, jobs: Sequence[Job]) -> list[Evaluation]:
        return [self._noticed(self._one(job)) for job in jobs]

    def _side_by_side(self, jobs: Sequence[Job]) -> list[Evaluation]:
        stops: list[Exception] = []

        def unless_stopped(job: Job) -> Evaluation:
            """The pool would begin its next task before this thread has seen the error."""
            if stops:
                raise stops[0]
            try:
                return self._one(job)
            except Exception as error:
                stops.append(error)
                raise

        pool = ThreadPoolExecutor(self.concurrency)
        try:
            return list(map(self._noticed, pool.map(unless_stopped, jobs)))
        except LimitReached:
            pool.shutdown(cancel_futures=True)  # It waits for the runs in flight, which are paid for.
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def run_twice_if_missing(self, jobs: Sequence[Job]) -> list[Evaluation]:
        """Gives each missing result a second chance, as far as the meter allows."""
        done, left, again = self.run_jobs(jobs), self.meter.left, []
        for at, each in enumerate(done):
            if each.score is None and (left := left - self.cost(jobs[at].profile)) >= 0:
                again.append(at)
        for at, each in zip(again, self.run_jobs([jobs[at] for at in again]), strict=True):
            done[at] = each
        return done

    def _one(self, job: Job) -> Evaluation:
        profile, task = job.profile, job.task
        seed = derive_seed(job.seed, task.hash)
        if len(outages := self._outages) >= OUTAGES_IN_A_ROW:
            raise outages[-1]
        if len(of_judge := self._judge_outages.get(self.scorers[task.domain].name, {})) >= OUTAGES_IN_A_ROW:
            raise [*of_judge.values()][-1]
        meter = self.meter.running(profile.id)
        try:
            with self.at_once:
                result = self.agent.run(profile, task, seed, meter)
            scored = self._scored(self.scorers[task.domain], task, result, meter)
        except RunFailed as error:
            return Evaluation(profile.id, task, seed, error=str(error))
        except OutageError as error:
            self._outages.append(error)
            return Evaluation(profile.id, task, seed, error=str(error))
        self._outages = []
        if scored.feedback:
            result = result.model_copy(
                update={"feedback": "\n".join(filter(None, (result.feedback, scored.feedback)))}
            )
        return Evaluation(profile.id, task, seed, scored.score, result)

    def _noticed(self, evaluation: Evaluation) -> Evaluation:
        """The first is told at once: an agent that hangs would otherwise be waited for in silence."""
        if evaluation.error and not self._told:
            self._told = True
            say(f"A run gave no result, which counts as missing and not as wrong: {redact(evaluation.error)}")
        return evaluation

    def score(self, scorer: Scorer, task: Task, result: Result) -> float:
        """For a second opinion, whose calls `cost` includes only after `reserve`."""
        if self.meter.left < scorer.calls:
            raise RunFailed("no calls were left for the judge: raise `budget`")
        return self._scored(scorer, task, result, self.meter).score

    def _scored(self, scorer: Scorer, task: Task, result: Result, meter: Meter) -> Scored:
        if isinstance(result, Void):
            return Scored(score=0)
        if isinstance(scorer.score, Judge):
            return self._judged(scorer.name, scorer.score.metered(meter), task, result)
        if not scorer.costly:
            return _checked(scorer, task, result)
        key = digest(scorer.name, task, result)
        return self.meter.cache.remember(key, Scored, lambda: _checked(scorer, task, result))

    def _judged(self, name: str, judge: Judge, task: Task, result: Result) -> Scored:
        try:
            scored = judge(task, result)
        except OutageError as error:
            self._judge_outages.setdefault(name, {})[task.hash] = error
            raise
        if judge.has_answered:
            self._judge_outages.pop(name, None)
        return scored


def _checked(scorer: Scorer, task: Task, result: Result) -> Scored:
    try:
        score: Any = scorer.score(task, result)
        feedback = None
        if isinstance(score, Mapping) and "score" in score:
            score, feedback = score["score"], score.get("feedback")
        if isinstance(score, float | SupportsFloat) and 0 <= float(score) <= 1:
            told = None if feedback is None else as_text(to_jsonable_python(feedback, fallback=str))
            return Scored(score=float(score), feedback=told and hide(told, shortest=SHORTEST_SECRET))
    except (ApexflowError, RunFailed):
        raise
    except (Exception, SystemExit) as error:
        raise RunFailed(f"the scorer raised {type(error).__name__}: {hide(str(error))[:200]}") from error
    given = hide(repr(score))[:80]
    raise RunFailed(f"the scorer {scorer.name.split()[0]!r} gave {given}, not a number from 0 to 1")
