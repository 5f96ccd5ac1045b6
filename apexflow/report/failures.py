"""What `apexflow failures` shows, and keeps for the report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from apexflow.core.profile import Profile
from apexflow.core.settings import Settings, read_settings
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import count, digest
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.loading import own_domains
from apexflow.evaluation.run_traces import as_trace
from apexflow.releases.measure import run_training
from apexflow.report.page import Block, Code, Heading, Page, labelled
from apexflow.slots.failures.mistakes import Mistake, Mistakes, mistakes
from apexflow.store.files import write_text
from apexflow.store.store import Store

SHOWN_CAUSES, SHOWN_TASKS, SHOWN_DOUBTS = 12, 3, 10
Runs = dict[Task, Trace | None]
KEPT = TypeAdapter(dict[str, Trace | None])


def find_failures(store: Store, which: int | str) -> Mistakes:
    settings = read_settings(store.workspace)
    domains = own_domains(store, settings)
    number, profile, done = run_training(store, settings, domains, which)
    runs = {each.task: None if each.score == 1 else as_trace(each) for each in done if each.score is not None}
    kept = KEPT.dump_json({_key(task): run for task, run in runs.items()})
    write_text(_path(store, settings, profile), kept.decode(), durable=False)
    holdout = Holdout([each.for_holdout for each in domains])
    return mistakes(store, number, runs, [each.task for each in done], holdout)


def kept_runs(store: Store, settings: Settings, profile: Profile, train: Sequence[Task]) -> Runs:
    """The command's latest, without tasks that have been edited since."""
    try:
        kept = KEPT.validate_json(_path(store, settings, profile).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return {task: kept[key] for task in train if (key := _key(task)) in kept}


def _path(store: Store, settings: Settings, profile: Profile) -> Path:
    """In the cache, which `forget` empties, and where it ages with the runs."""
    scorers = {name: (each.scorer, each.rubric) for name, each in settings.domain_settings.items()}
    return store.cache.path(digest("failures", settings.agent_name, profile.id, scorers))


def _key(task: Task) -> str:
    return digest(task.hash, task.id, task.expected)


def headline(found: Mistakes) -> str:
    partly = f", and {found.partly_right:,} more only partly right" if found.partly_right else ""
    tasks = count(found.tasks, "training task")
    line = f"Release {found.release} gets {found.wrong:,} of {tasks} wrong{partly}."
    if found.withheld:
        line += f" Not shown: {count(found.withheld, 'run')} in which a held-out task is quoted."
    return line


def failures_page(found: Mistakes) -> Page:
    page: Page = [headline(found) + (f" {found.missing:,} more gave no result." if found.missing else "")]
    several, listed = len({group.domain for group in found.causes}) > 1, 0
    for group in found.causes[:SHOWN_CAUSES]:
        where = f" of {group.domain}" if several else ""
        if group.diagnosed:
            where += ", as the writer found"
        page += [Heading(f"{count(len(group.tasks), 'task')}{where}: {group.cause}")]
        page += map(_task, tasks := group.tasks[: SHOWN_DOUBTS if group.tasks[0].doubt else SHOWN_TASKS])
        listed += len(tasks)
    return [*page, *_advice(found, listed)]


def _task(task: Mistake) -> Block:
    lines = {"input": task.input, "answer": task.output or "(nothing)", "right": task.expected}
    title = task.id + (f" (score {task.score:.2f})" if task.score else "")
    return Code(labelled(title, lines | {"feedback": task.feedback, "doubt": task.doubt}))


def _advice(found: Mistakes, listed: int) -> Iterator[Block]:
    if found.causes:
        yield Heading("What next")
        if found.causes[0].tasks[0].doubt:
            yield "Check the labels that look wrong, and correct them in your file of tasks."
        if more := sum(len(group.tasks) for group in found.causes) - listed:
            yield f"{more:,} more are not listed here; --json has them all."
        yield "Run `apexflow improve`, or edit your prompt and test the edit with `apexflow compare`."
