"""Counts calls against a limit, and pays for none twice."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

from pydantic import model_validator

from apexflow.core.errors import ApexflowError
from apexflow.core.model import (
    ChatRequest,
    Model,
    NoAnswer,
    Reply,
    Usage,
    Wrapper,
    paid_for,
    usage_of,
)
from apexflow.core.progress import Advance
from apexflow.core.spend import Spend
from apexflow.evaluation.limit import cost_limit
from apexflow.store.cache import Cache, Kept
from apexflow.store.calls import Call, Ending, Role

_in_flight: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()
_in_flight_guard = threading.Lock()


@contextmanager
def alone(key: Hashable) -> Iterator[None]:
    """Threads that want the same call take turns, so that the later ones find it in the cache."""
    with _in_flight_guard:
        turn = _in_flight.setdefault(key, threading.Semaphore())
    with turn:
        yield


class Charges(NamedTuple):
    paid: Sequence[str] = ()
    failed: Sequence[str] = ()
    made: Sequence[tuple[Spend, Ending]] = ()


class Purpose(NamedTuple):
    """What a call is recorded as being for."""

    tick: int | None = None
    attempt: str | None = None
    profile: str | None = None


class Meter:
    """A call that an earlier stage paid for is free. One that this stage paid for is charged even when it
    comes from the cache, so a step that is run again, or beside another of its stage, decides the same way.
    """

    def __init__(self, cache: Cache, stage: str, limit: int, advance: Advance = lambda calls: None) -> None:
        self.cache, self.stage, self.limit = cache, stage, limit
        self._advance = advance
        self._paid: set[str] = set()
        self._failed: list[str] = []
        self._made: list[tuple[Spend, Ending]] = []
        self._cost_limit = cost_limit()
        self._before = 0
        self.purpose = Purpose()

    def running(self, profile: str) -> Self:
        """The same meter, for the calls of one run."""
        view = copy(self)
        view.purpose = self.purpose._replace(profile=profile)
        return view

    def part(self, limit: int) -> Self:
        """For work that has a limit of its own, and is charged to this meter too."""
        view = copy(self)
        view.limit, view._before = limit, self._before + self.spent
        return view

    @property
    def made(self) -> Spend:
        """The calls that were really made through this meter, and not those that the cache answered."""
        return sum((spend for spend, _ in self._made), Spend())

    @property
    def spent(self) -> int:
        return len(self._paid) + len(self._failed) - self._before

    @property
    def left(self) -> int:
        return self.limit - self.spent

    def call(self, key: str, kind: type[Kept], make: Callable[[], Kept]) -> Kept:
        def if_affordable() -> Kept:
            self.check_cost()
            return make()

        try:
            with alone(key):
                value, payer = self.cache.fetch(key, kind, if_affordable, self.stage)
        except Exception:
            self.charge(Charges(failed=[key]))
            raise
        if payer == self.stage:
            self.charge(Charges(paid=[key]))
        return value

    def check_cost(self) -> None:
        if self._cost_limit:
            self._cost_limit.check()

    def record(self, role: Role, model: str | None, ending: Ending, spend: Spend, **more: Any) -> None:
        """Of a call that was made, however it ended."""
        if log := self.cache.calls:
            took = spend.model_dump(include={"input_tokens", "output_tokens", "money"}) | more
            who = {"stage": self.stage, "role": role, "model": model, **self.purpose._asdict()}
            log.add(Call(time=datetime.now(UTC), ending=ending, seconds=spend.seconds, **who, **took))
        self.charge(Charges(made=[(spend, ending)]))

    @property
    def charges(self) -> Charges:
        return Charges(sorted(self._paid), list(self._failed), list(self._made))

    def charge(self, charges: Charges) -> None:
        """Also takes what a meter of the same stage counted in another process."""
        new = set(charges.paid) - self._paid
        self._paid |= new
        self._failed += charges.failed
        self._made += charges.made
        for spend, ending in charges.made:
            # That a failed call told no cost is no fault of the settings.
            if self._cost_limit and (ending is not Ending.FAILED or spend.money):
                self._cost_limit.add(spend)
        if calls := len(new) + len(charges.failed):
            self._advance(calls)


class Begun(Reply):
    """What the cache may hold. An entry that was cut off before its answer is asked for again."""

    @model_validator(mode="after")
    def _has_begun(self) -> Self:
        if self.is_blank:
            raise ValueError("the answer had not begun")
        return self


class MeteredModel(Wrapper):
    """Each call that reaches the model is recorded, however it ends."""

    def __init__(
        self, model: Model, meter: Meter, role: Role = Role.WRITER, kept: type[Begun] = Begun
    ) -> None:
        super().__init__(model)
        self.meter, self.role, self.kept = meter, role, kept
        self.spent = Spend()
        """By the replies that it gave, cached ones too, at today's price."""

    def answer(self, request: ChatRequest) -> Reply:
        reply = self.meter.call(request.key(self), self.kept, lambda: self._send(request))
        self.spent += reply.usage.at(self.price)
        return reply

    def _send(self, request: ChatRequest) -> Begun:
        began = time.perf_counter()
        try:
            reply = self.model.answer(request)
            if reply.is_blank:
                raise paid_for(self._never_began(), reply.usage)
        except ApexflowError as error:
            ending = Ending.NO_ANSWER if isinstance(error, NoAnswer) else Ending.FAILED
            self._record(ending, usage_of(error), began)
            raise
        usage = self._record(Ending.ANSWERED if reply.complete else Ending.CUT_OFF, reply.usage, began)
        return Begun(**dict(reply) | {"usage": usage})

    def _never_began(self) -> NoAnswer:
        return NoAnswer(
            f"Model {self.name} used its tokens before it began to answer. "
            "Raise `context` under [model], or turn its reasoning down."
        )

    def _record(self, ending: Ending, usage: Usage, began: float) -> Usage:
        usage = usage.model_copy(update={"seconds": time.perf_counter() - began})
        more = usage.model_dump(include={"reasoning_tokens", "estimated"})
        self.meter.record(self.role, self.name, ending, usage.at(self.price), **more)
        return usage
