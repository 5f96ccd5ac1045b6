"""Scores a release on tasks of the owner's choosing. It decides nothing."""

import sys
import uuid
from pathlib import Path
from statistics import fmean

from apexflow.core.errors import InputError, OutageError
from apexflow.core.progress import say, track
from apexflow.core.settings import Settings, read_settings
from apexflow.core.stats.pairs import MOST_MISSING, score_interval
from apexflow.core.values import Value
from apexflow.evaluation.agents.agent import check_variables
from apexflow.evaluation.agents.choose import builtin_agent, outside_agent
from apexflow.evaluation.compare import missing_note, run_checked
from apexflow.evaluation.contracts import infer_contract
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.loading import find_scorer
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.scorers.agreement import agreement, described, with_judge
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
    number, profile = release_profile(store, which)
    if note := edit_note(store, number, profile):
        say(note)
    given = _domain(store, settings, path, domain)
    check_variables(profile.own, given.train, store.format_version(settings.production.format))
    with Models(settings) as models:
        agent = outside_agent(store.workspace, settings) or builtin_agent(
            models.agent(profile.setup.model), settings, [given]
        )
        given = with_judge(settings, models, given)
        if found := agreement(store, settings, given):
            say(described(given.name, found))
        calls = len(given.train) * (agent.most_calls(profile) + given.scorer.calls)
        with track(f"Release {number} on {path.name}", calls) as advance:
            meter = Meter(store.cache, f"eval {uuid.uuid4()}", sys.maxsize, advance)
            evaluator = Evaluator(agent, {given.name: given.scorer}, meter, settings.agent.concurrency)
            done = run_checked(evaluator, profile, given.train, settings.loop.seed)
    return _score(number, done), done


def _domain(store: Store, settings: Settings, path: Path, name: str | None) -> Domain:
    known = settings.domain_settings
    if name is None and len(known) == 1:
        (name,) = known
    if name not in known:
        raise InputError(f"Say which domain's scorer to use, with --domain: {', '.join(known)}.")
    scorer = find_scorer(store.workspace, known[name].scorer, known[name].rubric, settings.agent.timeout)
    tasks = scorer.prepare(read_task_file(store.workspace, path, name, known[name]))
    return Domain(name, scorer, tasks, (), (), infer_contract(tasks))


def _score(number: int, done: list[Evaluation]) -> Score:
    """Tasks of one group count as one in the interval."""
    scores = [each.score for each in done if each.score is not None]
    if len(done) - len(scores) > MOST_MISSING * len(done):
        raise OutageError(f"There is no score, because {missing_note(done).rstrip('.')}.")
    mean, units = fmean(scores), len({each.task.unit for each in done if each.score is not None})
    interval, missing = score_interval(mean, units), len(done) - len(scores)
    return Score(release=number, score=round(mean, 4), interval=interval, tasks=len(scores), missing=missing)
