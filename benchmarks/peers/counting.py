"""One count of calls for every system, and what a system hands in."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from apexflow.core.errors import LimitReached
from apexflow.core.model import ChatRequest, Model, Reply, chat_tokens
from apexflow.core.task import Task
from apexflow.core.values import Value
from apexflow.store.cache import Cache


class Timed(Value):
    reply: Reply
    seconds: float


class OutOfCalls(LimitReached):
    """The loop takes this for neither a missing result nor a check's crash."""


@dataclass
class Counted(Model):
    """A system pays once for each distinct request. Replies are kept, so a broken run can be replayed."""

    model: Model
    cache: Cache
    limit: float = math.inf
    seconds: dict[str, float] = field(default_factory=dict)
    tokens: int = 0

    def __post_init__(self) -> None:
        self.name, self.digest, self.context = self.model.name, self.model.digest, self.model.context

    @property
    def calls(self) -> int:
        return len(self.seconds)

    def answer(self, request: ChatRequest) -> Reply:
        def send() -> Timed:
            start = time.perf_counter()
            reply = self.model.answer(request)
            return Timed(reply=reply, seconds=time.perf_counter() - start)

        key = request.key(self)
        if key not in self.seconds and self.calls >= self.limit:
            raise OutOfCalls("The calls are spent.")
        timed = self.cache.remember(key, Timed, send)
        self.seconds[key] = timed.seconds
        self.tokens += chat_tokens(request.messages)
        return timed.reply


Answer = Callable[[Task, Counted], str]


@dataclass(frozen=True)
class Guess:
    """A system's best so far."""

    answer: Answer
    calls: int = 0
    claim: float | None = None
    """The points by which the system's own figures put it above its start. None if it claims nothing."""
    change: str = "none"
    health: float | None = None
