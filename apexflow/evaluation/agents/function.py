"""The owner's Python function as the agent."""

import pkgutil
import sys
from collections.abc import AsyncIterable, Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.settings.agent import TIMEOUT
from apexflow.core.settings.credentials import hide
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.agents.limits import awaited, count_output, limited
from apexflow.evaluation.agents.outside import Busy, OutsideAgent, Request
from apexflow.models.programs import MOST_BYTES, TooLong, TooSlow

IMPORT_SECONDS = 600
"""The least time that an import gets. It may load a model, and so take far longer than a run."""


def find_function(workspace: Path, name: str, timeout: float = TIMEOUT) -> Callable[..., Any]:
    """Imports `module:name`, looking in the workspace first."""
    module = name.partition(":")[0]
    own = workspace / f"{module}.py"
    if own.is_file() and getattr(sys.modules.get(module), "__file__", None) != str(own):
        sys.modules.pop(module, None)  # Another workspace's module of the same name.
    sys.path[:] = [str(workspace), *(entry for entry in sys.path if entry != str(workspace))]
    seconds = max(timeout, IMPORT_SECONDS)
    try:
        function: Callable[..., Any] = limited(lambda: pkgutil.resolve_name(name), seconds, in_place=True)
    except TooSlow:
        raise InputError(
            f"Importing {name!r} did not end in {seconds:g} s. Check what the module waits for as it loads, "
            "or raise `timeout` under [agent] beyond that."
        ) from None
    except TooLong:
        raise InputError(
            f"Importing {name!r} printed more than {MOST_BYTES // 10**6} MB. Have the module print less."
        ) from None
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
    name: str | None = None
    """As the settings give it. Functions that one factory has made have no names of their own."""

    @property
    def identity(self) -> str:
        return self.name or function_name(self.function)

    @property
    def title(self) -> str:
        return f"the agent {self.identity}"

    def call(self, request: Request) -> object:
        try:
            return limited(lambda: _whole(awaited(self.function(request))), self.timeout)
        except TooSlow:
            raise self.too_slow() from None
        except TooLong:
            raise self.too_long() from None
        except (RunFailed, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise self._explain(error) from None

    def _explain(self, error: BaseException) -> Exception:
        cause = f"{type(error).__name__}: {self.excerpt(str(error))}"
        # The clients of OpenAI and Anthropic put the status on the error; httpx and requests on its response.
        statuses = (getattr(each, "status_code", None) for each in (error, getattr(error, "response", None)))
        return Busy(cause) if 429 in statuses else RunFailed(f"the agent raised {cause}")


def _whole(returned: Any) -> Any:
    """With each stream read to its end, while the limits still hold."""
    if not isinstance(returned, Mapping):
        return _joined(_drained(returned)) if _is_stream(returned) else returned
    fields = {name: awaited(value) for name, value in returned.items()}
    streams = {name: _drained(value) for name, value in fields.items() if _is_stream(value)}
    return fields | streams | ({"output": _joined(streams["output"])} if "output" in streams else {})


def _is_stream(value: object) -> bool:
    return isinstance(value, Iterator | AsyncIterable)


def _drained(stream: Any) -> list[Any]:
    def counted(piece: Any) -> Any:
        count_output(piece if isinstance(piece, str) and piece else repr(piece))
        return piece

    async def pieces() -> list[Any]:
        return [counted(piece) async for piece in stream]

    found: list[Any] = list(map(counted, stream)) if isinstance(stream, Iterator) else awaited(pieces())
    return found


def _joined(pieces: list[Any]) -> str:
    """A provider's chunk with no text gives None."""
    if not (pieces := [piece for piece in pieces if piece is not None]):
        raise RunFailed("the agent's output is a stream that is empty, or has been read already")
    if all(isinstance(piece, bytes) for piece in pieces):
        return b"".join(pieces).decode(errors="replace")
    if odd := [type(piece).__name__ for piece in pieces if not isinstance(piece, str)]:
        raise RunFailed(f"the agent's output is a stream of {odd[0]}: yield the text of each piece")
    return "".join(pieces)
