"""The steps of the library as Prefect tasks, with their cache keys and retries."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, cast

from prefect import Task
from prefect.cache_policies import RUN_ID, CacheKeyFnPolicy
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.futures import wait
from prefect.utilities.annotations import opaque, quote
from pydantic import BaseModel

from apexflow.core.errors import OutageError
from apexflow.core.progress import say
from apexflow.core.records import Move, Plan, Recursion, Tick, TickRange
from apexflow.core.values import Section, digest
from apexflow.loop.cycle import CycleReport
from apexflow.loop.steps import Given, Returned, Steps
from apexflow.store.store import Store
from apexflow.tasks import artifacts
from apexflow.tasks.progress import stop_steps

RETRY_SECONDS = [60.0, 300.0, 900.0]


class Tasks(Steps):
    """Takes each step as a Prefect task, which a retry of its flow run skips if it has finished."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._last: object = None

    def run(
        self, label: str, step: Callable[Given, Returned], /, *given: Given.args, **named: Given.kwargs
    ) -> Returned:
        # A step that takes no earlier result is drawn after the one before it.
        after = None if any(map(_is_result, given)) else [opaque(self._last)]
        self._last = result = _task(label, step, given)(*_edges(given), wait_for=after, **named)
        return cast(Returned, result)

    def run_each(self, step: Callable[..., Returned], jobs: Mapping[str, tuple[Any, ...]]) -> list[Returned]:
        """Waits for all before raising any one's error, so that none is still at work when the run ends."""
        futures = [_task(label, step, given).submit(*_edges(given)) for label, given in jobs.items()]
        try:
            wait(futures)
        except BaseException:
            stop_steps()
            wait(futures)
            raise
        return [future.result() for future in futures]

    def publish(self, news: object) -> None:
        last = self._last
        if isinstance(news, Tick | CycleReport | Move | Recursion):
            self.run("artifacts", artifacts.publish, self.store, news)
        else:  # Even a run that did nothing else may have made a baseline, or rolled a release back.
            self.run("announce", artifacts.announce, self.store, news)
        self._last = last


def _task(label: str, step: Callable[..., Any], given: Sequence[object]) -> Task[..., Any]:
    """The agent, the models and the workspace make no key, and do not change within a flow run."""
    key = digest(label, [each for each in given if _is_result(each) or isinstance(each, str | int)])
    return Task(
        step,
        name=step.__name__,
        task_run_name=lambda: label,
        cache_policy=RUN_ID + CacheKeyFnPolicy(cache_key_fn=lambda context, parameters: key),
        persist_result=True,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_worth_retrying,
    )


def _is_result(given: object) -> bool:
    return isinstance(given, BaseModel | list) and not isinstance(given, Section)


def _edges(given: Sequence[object]) -> list[object]:
    """Marks the arguments that draw an edge in the graph, and keeps Prefect from searching inside any.

    It would walk every task of every domain, and take any `()` for an earlier result. Nearly every step
    takes the plan, so that draws an edge only where nothing else does.
    """
    earlier = list(filter(_is_result, given))
    drawn = {id(each) for each in earlier if len(earlier) == 1 or not isinstance(each, Plan | TickRange)}
    return [
        quote(each)
        if id(each) not in drawn
        else [*map(opaque, each)]
        if isinstance(each, list)
        else opaque(each)
        for each in given
    ]


def is_scheduled() -> bool:
    """Whether a schedule started this flow run, and nobody has yet retried it by hand."""
    run = context.flow_run if (context := FlowRunContext.get()) else None
    return bool(run and run.auto_scheduled and run.run_count <= 1)


def _worth_retrying(task: object, task_run: object, state: State[Any]) -> bool:
    """At night an outage is waited out. Someone who is watching would rather be told at once."""
    return is_scheduled() and isinstance(state.data, OutageError)


@contextmanager
def patiently(opening: Callable[[], AbstractContextManager[Returned]]) -> Iterator[Returned]:
    """A step's retries, for reaching the models: they stay open for the whole run, so no task can do it."""
    with ExitStack() as stack:
        for seconds in RETRY_SECONDS if is_scheduled() else ():
            try:
                opened = stack.enter_context(opening())
                break
            except OutageError as error:
                say(f"{error} Trying again in {seconds:g} seconds.")
                time.sleep(seconds)
        else:
            opened = stack.enter_context(opening())
        yield opened
