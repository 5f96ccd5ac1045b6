"""What all of our tasks have in common."""

from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import RUN_ID, CacheKeyFnPolicy, Inputs
from prefect.futures import PrefectFuture, wait

Given = ParamSpec("Given")
Returned = TypeVar("Returned")

# These hold the agent, the models and the workspace, which make no key and do not change within a flow run.
UNKEYED = ["run", "cycle", "store"]


def step(name: str, run_name: str) -> Callable[[Callable[Given, Returned]], Task[Given, Returned]]:
    """A task that a retry of its flow run skips if it has finished."""
    named = CacheKeyFnPolicy(cache_key_fn=lambda context, parameters: name)
    policy = Inputs(exclude=UNKEYED) + RUN_ID + named
    return task(name=name, task_run_name=run_name, cache_policy=policy, persist_result=True)


def results(futures: Sequence[PrefectFuture[Any]]) -> list[Any]:
    """Waits for all before raising any one's error, so that none is still at work when the run ends."""
    wait(list(futures))
    return [future.result() for future in futures]
