"""What all of our flows have in common: their results, their last line, and the fields of their forms."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any, ParamSpec, TypeVar

from prefect import Flow, flow
from prefect.context import FlowRunContext
from prefect.filesystems import LocalFileSystem
from prefect.states import Completed
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from apexflow.core.settings import settings_path
from apexflow.core.state import State
from apexflow.runtime.home import needs_rebuilding, results_folder
from apexflow.runtime.notices import conclusion, failure
from apexflow.store.store import Store
from apexflow.tasks.artifacts import emit, rebuild
from apexflow.tasks.progress import Stopped, advised, advising, shown_in_prefect
from apexflow.tasks.step import Tasks

Given = ParamSpec("Given")
Returned = TypeVar("Returned")


def workflow(name: str) -> Callable[[Callable[Given, Returned]], Flow[Given, Returned]]:
    """A flow of a `workspace`, which keeps its results there, shows progress, and ends with one line."""

    def decorate(graph: Callable[Given, Returned]) -> Flow[Given, Returned]:
        @functools.wraps(graph)
        def in_workspace(*arguments: Given.args, **named: Given.kwargs) -> Any:
            context = FlowRunContext.get()
            assert context and context.parameters
            store = Store(context.parameters["workspace"])
            with _failure_told(store, name) as before, shown_in_prefect(), advising():
                _keep_results_in(store, context)
                result = graph(*arguments, **named)
                if needs_rebuilding(store):
                    Tasks(store).run("renew artifacts", rebuild, store, 1)
            idle, message = conclusion(result, before, store.state())
            return Completed(
                name="Idle" if idle else "Completed", message=message and advised(message), data=result
            )

        made = flow(name=name, persist_result=True)(in_workspace)
        made.__signature__ = _form(graph)  # type: ignore[attr-defined]
        return made

    return decorate


@contextmanager
def _failure_told(store: Store, name: str) -> Iterator[State]:
    """Otherwise a broken night would look like a quiet one. Gives the state before the run."""
    state = State()
    try:
        yield (state := store.state())
    except Exception as error:
        if not isinstance(error, Stopped):
            emit(store, failure(name, state), datetime.now(UTC))
        raise


def _form(graph: Callable[..., Any]) -> inspect.Signature:
    """What a deployment's form is made from. It would submit a default of None and then refuse it, so a
    factory keeps that out of the schema. Runs go by the function's own signature."""
    signature = inspect.signature(graph)
    empty = Field(default_factory=lambda: None)
    parameters = [
        each.replace(annotation=Annotated[each.annotation, empty], default=empty)
        if each.default is None
        else each
        for each in signature.parameters.values()
    ]
    return signature.replace(parameters=parameters)


def _keep_results_in(store: Store, context: FlowRunContext) -> None:
    """Prefect takes a place for results only where a flow is defined, before its workspace is known."""
    assert context.flow_run
    settings_path(store.workspace)
    folder = results_folder(store, str(context.flow_run.id))
    context.result_store.result_storage = LocalFileSystem(basepath=str(folder))


def labelled(title: str, description: str, **checks: Any) -> Any:
    """Prefect overwrites a field's `title` with the parameter's name, but leaves the extra keys alone."""
    return Field(description=description, json_schema_extra={"title": title}, **checks)


Default = SkipJsonSchema[None]
"""A field that may be left empty. A plain None would get a tab in the form, with a note on types."""
Workspace = Annotated[
    str, labelled("Workspace", "The full path of the folder that holds apexflow.toml, as the worker sees it.")
]
OnlyIfNew = Annotated[
    bool,
    labelled(
        "Only if something is new",
        "End at once if no trace, task or setting has changed. A scheduled run always does.",
    ),
]
