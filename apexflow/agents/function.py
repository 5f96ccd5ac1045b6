"""The owner's Python function as the agent."""

import pkgutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from apexflow.agents.agent import RunFailed
from apexflow.agents.meter import Meter
from apexflow.agents.result import Result
from apexflow.domains.task import Task
from apexflow.errors import InputError
from apexflow.profiles.profile import Profile
from apexflow.profiles.render import chat, system_prompt
from apexflow.values import digest


def find_function(workspace: Path, name: str) -> Callable[..., Any]:
    """Imports `module:name`, looking in the workspace first."""
    module = name.partition(":")[0]
    own = workspace / f"{module}.py"
    if own.is_file() and getattr(sys.modules.get(module), "__file__", None) != str(own):
        sys.modules.pop(module, None)  # Another workspace's module of the same name.
    sys.path[:] = [str(workspace), *(entry for entry in sys.path if entry != str(workspace))]
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(
            f"Cannot import {name!r}: {type(error).__name__}: {error}. "
            'Give "module:name", with the module in the workspace or installed.'
        ) from error
    if not callable(function):
        raise InputError(f'{name!r} is not a function. Give "module:name".')
    return function


def function_name(function: Callable[..., Any]) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def request_for(profile: Profile, task: Task, seed: int) -> dict[str, Any]:
    """What an outside agent is given. It never holds `expected`."""
    examples = profile.examples.choose(task.text, held_out=True)
    return {
        "task": task.model_dump(include={"id", "input"}),
        "system_prompt": system_prompt(profile),
        "messages": chat(profile, examples, task.input),
        "topology": profile.topology.model_dump(mode="json", include={"stages", "loops", "contracts"}),
        "seed": seed,
        "evaluation": True,
    }


@dataclass(frozen=True)
class FunctionAgent:
    function: Callable[[dict[str, Any]], Any]
    version: str
    timeout: float

    def most_calls(self, profile: Profile) -> int:
        return 1

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result:
        request = request_for(profile, task, seed)
        key = digest(function_name(self.function), self.version, request)
        return meter.call(key, Result, lambda: _to_result(self._call(request)))

    def _call(self, request: dict[str, Any]) -> object:
        outcome: Future[object] = Future()

        def work() -> None:
            try:
                outcome.set_result(self.function(request))
            except BaseException as error:
                outcome.set_exception(RunFailed(f"the agent raised {type(error).__name__}: {error}"))

        # A daemon thread, because a function that hangs cannot be stopped, and must not hold up the exit.
        threading.Thread(target=work, daemon=True).start()
        if not wait([outcome], self.timeout).done:
            raise RunFailed(f"the agent gave no answer in {self.timeout:g} s (`timeout` under [agent])")
        return outcome.result()


def _to_result(returned: object) -> Result:
    try:
        return Result.model_validate({"output": returned} if isinstance(returned, str) else returned)
    except ValidationError as error:
        first = error.errors()[0]
        raise RunFailed(
            f'the agent must return {{"output": ...}}, but returned {repr(returned)[:80]} '
            f"({' '.join([*map(str, first['loc']), first['msg']])})"
        ) from error
