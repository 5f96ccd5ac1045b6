"""What all of our tasks have in common."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import RUN_ID, CacheKeyFnPolicy, Inputs
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, wait
from prefect.utilities.annotations import opaque, quote
from pydantic import BaseModel

from apexflow.core.errors import OutageError
from apexflow.core.progress import say
from apexflow.core.records import Plan, TickRange
from apexflow.tasks.progress import stop_steps

Given = ParamSpec("Given")
Returned = TypeVar("Returned")

# These hold the agent, the models and the workspace, which make no key and do not change within a flow run.
UNKEYED = ["run", "cycle", "store"]
RETRY_SECONDS = [60.0, 300.0, 900.0]


@dataclass(frozen=True)
class Step(Generic[Given, Returned]):
    task: Task[..., Returned]

    def __call__(self, *arguments: Given.args, **named: Given.kwargs) -> Returned:
        return self.task(*_edges(arguments), **named)

    def submit(self, *arguments: Given.args, **named: Given.kwargs) -> PrefectFuture[Returned]:
        return self.task.submit(*_edges(arguments), **named)


def step(name: str, run_name: str) -> Callable[[Callable[Given, Returned]], Step[Given, Returned]]:
    """A task that a retry of its flow run skips if it has finished."""
    named = CacheKeyFnPolicy(cache_key_fn=lambda context, parameters: name)
    as_task = task(
        name=name,
        task_run_name=run_name,
        cache_policy=Inputs(exclude=UNKEYED) + RUN_ID + named,
        persist_result=True,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_worth_retrying,
    )
    return lambda function: Step(as_task(function))


def _edges(arguments: Sequence[object]) -> list[object]:
    """Marks the arguments that draw an edge in the graph, and keeps Prefect from searching inside any.

    It would walk every task of every domain, and take any `()` for an earlier result. Nearly every step
    takes the plan, so that draws an edge only where nothing else does.
    """
    earlier = [each for each in arguments if isinstance(each, BaseModel | list)]
    drawn = {id(each) for each in earlier if len(earlier) == 1 or not isinstance(each, Plan | TickRange)}
    return [_drawn(each) if id(each) in drawn else quote(each) for each in arguments]


def _drawn(argument: object) -> object:
    return list(map(opaque, argument)) if isinstance(argument, list) else opaque(argument)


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


def results(futures: Sequence[PrefectFuture[Any]]) -> list[Any]:
    """Waits for all before raising any one's error, so that none is still at work when the run ends."""
    try:
        wait(list(futures))
    except BaseException:
        stop_steps()
        wait(list(futures))
        raise
    return [future.result() for future in futures]
