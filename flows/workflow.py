"""What all of our flows have in common."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, flow
from prefect.context import FlowRunContext
from prefect.filesystems import LocalFileSystem
from prefect.states import Completed

from apexflow.core.settings import settings_path
from apexflow.runtime.conclusion import conclusion
from apexflow.runtime.home import results_folder
from apexflow.store.store import Store
from apexflow.tasks.progress import shown_in_prefect

Given = ParamSpec("Given")
Returned = TypeVar("Returned")


def workflow(name: str) -> Callable[[Callable[Given, Returned]], Flow[Given, Returned]]:
    """A flow of a `workspace`, which keeps its results there, shows progress, and ends with one line."""

    def decorate(graph: Callable[Given, Returned]) -> Flow[Given, Returned]:
        @functools.wraps(graph)
        def in_workspace(*arguments: Given.args, **named: Given.kwargs) -> Any:
            store = _keep_results_in_workspace()
            before = store.state()
            with shown_in_prefect():
                result = graph(*arguments, **named)
            idle, message = conclusion(result, before, store.state())
            return Completed(name="Idle" if idle else "Completed", message=message, data=result)

        return flow(name=name, persist_result=True)(in_workspace)

    return decorate


def _keep_results_in_workspace() -> Store:
    """Prefect takes a place for results only where a flow is defined, before its workspace is known."""
    context = FlowRunContext.get()
    assert context and context.flow_run and context.parameters
    store = Store(context.parameters["workspace"])
    settings_path(store.workspace)
    folder = results_folder(store, str(context.flow_run.id))
    context.result_store.result_storage = LocalFileSystem(basepath=str(folder))
    return store
