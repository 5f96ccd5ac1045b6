"""The owner's Python function as the agent."""

import asyncio
import inspect
import pkgutil
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.settings.credentials import hide
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.agents.outside import Busy, OutsideAgent, Request

_starting = threading.Lock()


def find_function(workspace: Path, name: str) -> Callable[..., Any]:
    """Imports `module:name`, looking in the workspace first."""
    module = name.partition(":")[0]
    own = workspace / f"{module}.py"
    if own.is_file() and getattr(sys.modules.get(module), "__file__", None) != str(own):
        sys.modules.pop(module, None)  # Another workspace's module of the same name.
    sys.path[:] = [str(workspace), *(entry for entry in sys.path if entry != str(workspace))]
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import {name!r}: {type(error).__name__}: {hide(str(error))}. "
            'Give "module:name", with the module in the workspace or installed.'
        ) from None  # A traceback, as in Prefect's log, would show the cause unhidden.
    if not callable(function):
        raise InputError(f'{name!r} is not a function. Give "module:name".')
    return function


def function_name(function: Callable[..., Any]) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


@dataclass(frozen=True)
class FunctionAgent(OutsideAgent):
    function: Callable[[Request], Any]
    version: str
    timeout: float

    @property
    def identity(self) -> str:
        return function_name(self.function)

    def call(self, request: Request) -> object:
        outcome: Future[object] = Future()

        def work() -> None:
            try:
                outcome.set_result(awaited(self.function(request), self.timeout))
            except BaseException as error:
                outcome.set_exception(self._explain(error))

        # A daemon thread, because a function that hangs cannot be stopped, and must not hold up the exit.
        threading.Thread(target=work, daemon=True).start()
        if not wait([outcome], self.timeout).done:
            raise self.too_slow()
        return outcome.result()

    def _explain(self, error: BaseException) -> Exception:
        if isinstance(error, _Overdue):
            return self.too_slow()
        cause = f"{type(error).__name__}: {self.excerpt(str(error))}"
        # The clients of OpenAI and Anthropic put the status on the error; httpx and requests on its response.
        statuses = (getattr(each, "status_code", None) for each in (error, getattr(error, "response", None)))
        return Busy(cause) if 429 in statuses else RunFailed(f"the agent raised {cause}")


class _Overdue(TimeoutError):
    pass


def awaited(returned: Any, timeout: float | None = None) -> Any:
    """What a function returned or, if it is async, what that comes to. It is cancelled when it is overdue."""
    if not inspect.isawaitable(returned):
        return returned
    with _starting:
        outcome = asyncio.run_coroutine_threadsafe(_contained(returned), _event_loop())
    if not wait([outcome], timeout).done:
        outcome.cancel()
        raise _Overdue
    return outcome.result()


async def _contained(awaitable: Awaitable[Any]) -> Any:
    try:
        return await awaitable
    except SystemExit as error:  # It would stop the loop, for every later call too.
        raise RuntimeError(f"it called exit({error.code!r})") from None


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for all calls, since an async client that the owner's module holds is bound to its first loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
