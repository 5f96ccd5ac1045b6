"""The steps of the library as Prefect tasks, with their cache keys and retries."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

from prefect import Task
from prefect.cache_policies import RUN_ID, CacheKeyFnPolicy
from prefect.client.schemas.objects import State
from prefect.futures import wait
from prefect.utilities.annotations import opaque, quote
from pydantic import BaseModel

from apexflow.core.errors import OutageError
from apexflow.core.policy import Recursion
from apexflow.core.progress import say
from apexflow.core.records import Move, Tick
from apexflow.core.values import Section, digest
from apexflow.loop.cycle import CycleReport
from apexflow.loop.steps import Given, Returned, Steps
from apexflow.store.store import Store
from apexflow.tasks import artifacts
from apexflow.tasks.progress import advising, stop_steps, this_flow_run

RETRY_SECONDS = [60.0, 300.0, 900.0]


class Tasks(Steps):
    """Takes each step as a Prefect task, which a retry of its flow run skips if it has finished.

    The graph draws the order of the steps. Prefect is kept from searching inside arguments and results: it
    would walk every task of every domain, and draw an edge for any `()` that an earlier result also holds.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._last: list[Any] = []

    @property
    def remembers(self) -> bool:
        run = this_flow_run()
        return bool(run and run.run_count > 1)

    def run(
        self, label: str, step: Callable[Given, Returned], /, *given: Given.args, **named: Given.kwargs
    ) -> Returned:
        task = _task(label, step, [*given, *named.values()])
        quoted = {k: quote(v) for k, v in named.items()}
        [result] = self._results([task(*map(quote, given), wait_for=self._last, return_state=True, **quoted)])
        return cast(Returned, result)

    def run_each(self, step: Callable[..., Returned], jobs: Mapping[str, tuple[Any, ...]]) -> list[Returned]:
        """Waits for all before raising any one's error, so that none is still at work when the run ends."""
        futures = [
            _task(label, step, given).submit(*map(quote, given), wait_for=self._last)
            for label, given in jobs.items()
        ]
        try:
            wait(futures)
        except BaseException:
            stop_steps()
            wait(futures)
            raise
        return self._results([future.state for future in futures])

    def publish(self, news: object) -> None:
        last = self._last
        if isinstance(news, Tick | CycleReport | Move | Recursion):
            self.run("artifacts", artifacts.publish, self.store, news)
        else:  # Even a run that did nothing else may have made a baseline, or rolled a release back.
            self.run("announce", artifacts.announce, self.store, news)
        self._last = last

    def _results(self, states: list[State[Any]]) -> list[Any]:
        results = [state.result() for state in states]
        self._last = list(map(opaque, states)) or self._last
        return results


def _task(label: str, step: Callable[..., Any], given: Sequence[object]) -> Task[..., Any]:
    key = digest(label, list(filter(_is_keyed, given)))
    return Task(
        advising()(step),
        name=step.__name__,
        task_run_name=lambda: label,
        cache_policy=RUN_ID + CacheKeyFnPolicy(cache_key_fn=lambda context, parameters: key),
        persist_result=True,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_worth_retrying,
    )


def _is_keyed(given: object) -> bool:
    """The agent, the models, the settings and the workspace make no key: a retry goes on as the run began."""
    if isinstance(given, list):
        return all(map(_is_keyed, given))
    return isinstance(given, BaseModel | Path | str | int) and not isinstance(given, Section)


def is_scheduled() -> bool:
    """Whether a schedule started this flow run, and nobody has yet retried it by hand."""
    run = this_flow_run()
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
