"""What a function, a command and a URL have in common: the request, the reply, and backing off."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from copy import copy
from typing import Any, Self

from pydantic import ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_random

from apexflow.core.errors import OutageError
from apexflow.core.profile import Profile
from apexflow.core.render import chat
from apexflow.core.settings.credentials import SHORTEST_SECRET, hide
from apexflow.core.spend import Price, Spend, amount
from apexflow.core.task import Task
from apexflow.core.values import digest
from apexflow.evaluation.agents.agent import RunFailed, setup_for
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result
from apexflow.models.embedder import embed
from apexflow.models.programs import MOST_BYTES
from apexflow.store.calls import Ending, Role

Request = dict[str, Any]
ATTEMPTS = 6
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 120


class Busy(OutageError):
    """The agent did not take the call, and asks for it again later."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


def request_for(profile: Profile, task: Task, seed: int) -> Request:
    """What an outside agent is given. It never holds `expected`."""
    setup = setup_for(profile, task)
    examples = setup.examples.choose(task.text, embed, held_out=True)
    return {
        "task": task.model_dump(include={"id", "input"}),
        "system_prompt": setup.system_prompt,
        "messages": chat(setup.system_prompt, examples, task.input),
        "topology": setup.topology.for_agent(task.input),
        "seed": seed,
        "evaluation": True,
        **setup.texts.for_request(),
    }


class Reported(Result):
    """As it is cached. A price is applied when it is read, so that a new price holds for old results."""

    spent: Spend = Spend.of_call()


class OutsideAgent(ABC):
    version: str
    timeout: float
    model: str | None = None
    """What its request names, unless the profile has chosen another."""
    prices: Mapping[str | None, Price | None] = {}
    """By the request's model."""

    def on(self, model: str | None, prices: Mapping[str | None, Price | None]) -> Self:
        vars(agent := copy(self)).update(model=model, prices=prices)
        return agent

    @property
    @abstractmethod
    def identity(self) -> object:
        """With the version, what its results are cached under."""

    @abstractmethod
    def call(self, request: Request) -> object: ...

    @property
    def credentials(self) -> Collection[str]:
        """Settings that name variables whose values must not be shown or stored."""
        return ()

    @property
    def title(self) -> str:
        return "the agent"

    def most_calls(self, profile: Profile) -> int:
        return 1

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result:
        model = profile.setup.model or self.model
        request = request_for(profile, task, seed) | ({"model": model} if model else {})
        key = digest(self.identity, self.version, request)
        kept = meter.call(key, Reported, lambda: self._recorded(request, model, meter))
        return Result(**dict(kept) | {"spent": kept.spent.at(self.prices.get(model))})

    def _recorded(self, request: Request, model: str | None, meter: Meter) -> Reported:
        """A reply that cannot be used is paid for all the same. Waiting for a busy agent is not timed."""
        began, returned, ending = 0.0, None, Ending.FAILED

        def timed() -> object:
            nonlocal began
            began = time.perf_counter()
            return self.call(request)

        try:
            returned = self._patiently(timed)
            result, ending = self._result(returned), Ending.ANSWERED
        finally:
            spend = _reported(returned, time.perf_counter() - began)
            meter.record(Role.AGENT, model, ending, spend.at(self.prices.get(model)))
        return Reported(**dict(result) | {"spent": spend})

    def _patiently(self, call: Callable[[], object]) -> object:
        retrying = Retrying(
            retry=retry_if_exception_type(Busy),
            stop=stop_after_attempt(ATTEMPTS),
            wait=_backoff,
            reraise=True,
        )
        try:
            return retrying(call)
        except Busy as error:
            raise OutageError(
                f"The agent was busy {ATTEMPTS} times in a row: {error}. "
                "Lower `concurrency` under [agent], or run the same command later."
            ) from None

    def _result(self, returned: object) -> Result:
        given = {"output": returned} if isinstance(returned, str) else returned
        try:
            result = Result.model_validate({**given, "spent": {}} if isinstance(given, Mapping) else given)
        except ValidationError as error:
            first = error.errors()[0]
            raise RunFailed(
                f'the agent must return {{"output": ...}}, but returned {self.excerpt(repr(returned))} '
                f"({' '.join([*map(str, first['loc']), first['msg']])})"
            ) from None
        if len(result.model_dump_json().encode()) > MOST_BYTES:
            raise self.too_long()
        texts = {name: self._hidden(text) for name, text in result if isinstance(text, str)}
        messages = tuple(json.loads(self._hidden(json.dumps(result.messages))))
        return result.model_copy(
            update={**texts, "messages": messages, "files": tuple(map(self._hidden, result.files))}
        )

    def _hidden(self, text: str) -> str:
        return hide(text, self.credentials, SHORTEST_SECRET)

    def excerpt(self, text: str) -> str:
        """Of what the agent said, for a message. A traceback has its cause at one end or the other."""
        line = " ".join(hide(text, self.credentials).encode(errors="replace").decode().split())
        return line if len(line) <= 180 else f"{line[:60]} … {line[-115:]}"

    def too_slow(self) -> RunFailed:
        return RunFailed(f"{self.title} gave no answer in {self.timeout:g} s (`timeout` under [agent])")

    def too_long(self) -> RunFailed:
        return RunFailed(f"{self.title} wrote more than {MOST_BYTES // 10**6} MB in one run")

    def read_reply(self, *candidates: str) -> dict[str, Any]:
        """The first of these texts that is a JSON object."""
        for text in candidates:
            try:
                if isinstance(reply := json.loads(text), dict):
                    return reply
            except (ValueError, RecursionError):
                continue
        wrote = repr(self.excerpt(candidates[0])) if candidates[0].strip() else "nothing"
        raise RunFailed(f'the agent must write JSON such as {{"output": "..."}}, but wrote {wrote}')


def _reported(returned: object, seconds: float) -> Spend:
    """`usage` may be what a client of OpenAI or Anthropic returned, as it is. The second counts apart the
    input that it read from or wrote to its cache. LiteLLM has those counts too, within `prompt_tokens`."""

    def field(given: object, name: str) -> object:
        return given.get(name) if isinstance(given, Mapping) else getattr(given, name, None)

    def tokens(*names: str) -> int | None:
        counts = (amount(field(field(returned, "usage"), f"{name}_tokens")) for name in names)
        return next((round(count) for count in counts if count is not None), None)

    read, written = tokens("prompt", "input"), tokens("output", "completion")
    if read is not None and tokens("prompt") is None:
        read += (tokens("cache_read_input") or 0) + (tokens("cache_creation_input") or 0)
    if read is not None and written is not None:  # Gemini counts reasoning in the total alone.
        written = max(written, (tokens("total") or 0) - read)
    return Spend.of_call(read, written, amount(field(returned, "cost")), seconds)


def _backoff(state: RetryCallState) -> float:
    """The jitter keeps calls that were turned away together from coming back together."""
    asked = getattr(state.outcome and state.outcome.exception(), "seconds", None) or 0
    doubled: float = FIRST_WAIT_SECONDS * 2 ** (state.attempt_number - 1)
    return min(max(asked, doubled), LONGEST_WAIT_SECONDS) + wait_random(0, doubled / 2)(state)
