"""Runs the agent outside a tick, at the owner's wish. It decides nothing."""

import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from apexflow.core.errors import InputError, OutageError
from apexflow.core.profile import Profile
from apexflow.core.progress import say, track
from apexflow.core.settings import Settings, read_settings
from apexflow.core.stats.pairs import MOST_MISSING, score_interval
from apexflow.core.task import Task
from apexflow.core.values import Value
from apexflow.evaluation.agents.agent import check_variables
from apexflow.evaluation.agents.choose import builtin_agent, outside_agent
from apexflow.evaluation.agents.tuned import tuned_models, with_weights
from apexflow.evaluation.compare import missing_note, run_checked
from apexflow.evaluation.contracts import infer_contract
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.limit import within_max_cost
from apexflow.evaluation.loading import domain_scorer, read_splits
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.scorers.agreement import agreement, described, with_judge
from apexflow.evaluation.splits import record_splits
from apexflow.evaluation.task_file import read_task_file
from apexflow.models.models import Models
from apexflow.releases.baseline import edit_note, release_profile
from apexflow.store.store import Store


class Score(Value):
    release: int
    score: float
    interval: tuple[float, float]
    tasks: int
    missing: int

    def __str__(self) -> str:
        low, high = self.interval
        gaps = f"; {self.missing} more gave no result" if self.missing else ""
        return f"{self.score:.2f} (95% interval {low:.2f} to {high:.2f}) on {self.tasks} tasks{gaps}"


def measure(
    store: Store, path: Path, which: int | str = "live", domain: str | None = None
) -> tuple[Score, list[Evaluation]]:
    settings = read_settings(store.workspace)
    number, profile = noted_release(store, which)
    given = file_domain(store, settings, path, domain)
    if profile.learned() and (seen := searched_among(store, settings, given.train)):
        say(f"{seen:,} of these are training or validation tasks, so the score is probably too high.")
    with evaluating(store, settings, [given], [profile], f"Release {number} on {path.name}") as evaluator:
        done = run_checked(evaluator, profile, given.train, settings.loop.seed)
    return _score(number, done), done


def searched_among(store: Store, settings: Settings, tasks: Iterable[Task]) -> int:
    """How many of the tasks the search has trained or validated on."""
    with suppress(InputError):  # A file can be scored while the workspace's own tasks are broken.
        splits = read_splits(store, settings).values()
        known = {task.trace_hash for train, validation, _ in splits for task in (*train, *validation)}
        return sum(task.trace_hash in known for task in tasks)
    return 0


def run_training(
    store: Store, settings: Settings, domains: Sequence[Domain], which: int | str
) -> tuple[int, Profile, list[Evaluation]]:
    number, profile = noted_release(store, which)
    domains = [replace(each, validation=(), exam=()) for each in domains]
    if not (tasks := [task for each in domains for task in each.train]):
        raise InputError("No task is a training task. About three in ten become one, so add more tasks.")
    with evaluating(store, settings, domains, [profile], f"Release {number} on training tasks") as evaluator:
        record_splits(store, domains)
        done = run_checked(evaluator, profile, tasks, settings.loop.seed)
    check_results(done, "There is no list of failures")
    return number, profile, done


def noted_release(store: Store, which: int | str) -> tuple[int, Profile]:
    """Says so if the owner's files differ from it."""
    number, profile = release_profile(store, which)
    if note := edit_note(store, number, profile):
        say(note)
    return number, profile


@contextmanager
def evaluating(
    store: Store,
    settings: Settings,
    domains: Sequence[Domain],
    profiles: Sequence[Profile],
    label: str,
) -> Iterator[Evaluator]:
    """Outside a tick, for running each of the profiles on the training and validation tasks."""
    tasks = [task for each in domains for task in (*each.train, *each.validation)]
    for profile in profiles:
        check_variables(profile.own, tasks, store.format_version(settings.production.format))
    with Models(settings) as models, within_max_cost(settings):
        outside = outside_agent(store.workspace, settings)
        agent = outside or builtin_agent(models.agent(*(p.setup.model for p in profiles)), settings, domains)
        agent = with_weights(agent, tuned_models(store, settings, models))
        scorers = {}
        for domain in (with_judge(settings, models, each) for each in domains):
            scorers[domain.name] = domain.scorer
            if found := agreement(store, settings, domain):
                say(described(domain.name, found))
        calls = sum(
            agent.most_calls(each) + scorers[task.domain].calls for each in profiles for task in tasks
        )
        with track(label, calls) as advance:
            meter = Meter(store.cache, f"eval {uuid.uuid4()}", sys.maxsize, advance)
            yield Evaluator(agent, scorers, meter, settings.agent.concurrency)


def check_results(done: Sequence[Evaluation], lack: str) -> None:
    if sum(each.score is None for each in done) > MOST_MISSING * len(done):
        raise OutageError(f"{lack}, because {missing_note(done).rstrip('.')}.")


def file_domain(store: Store, settings: Settings, path: Path, name: str | None) -> Domain:
    known = settings.domain_settings
    if name is None and len(known) == 1:
        (name,) = known
    if name not in known:
        raise InputError(f"Say which domain's scorer to use, with --domain: {', '.join(known)}.")
    scorer = domain_scorer(store.workspace, settings, name)
    tasks = scorer.prepare(read_task_file(store.workspace, path, name, known[name]))
    scorer = scorer.knowing(known[name].choices)  # A short file may not show all of the labels.
    return Domain(name, scorer, tasks, (), (), infer_contract(tasks))


def _score(number: int, done: list[Evaluation]) -> Score:
    """Tasks of one group count as one in the interval."""
    check_results(done, "There is no score")
    scores = [each.score for each in done if each.score is not None]
    mean = fmean(scores)
    units = len({each.task.unit for each in done if each.score is not None})
    interval, missing = score_interval(mean, units), len(done) - len(scores)
    return Score(release=number, score=round(mean, 4), interval=interval, tasks=len(scores), missing=missing)
