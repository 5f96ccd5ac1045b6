"""How long work tells whoever is listening where it has got to."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Protocol

Advance = Callable[[int], None]


class Listener(Protocol):
    def say(self, text: str) -> None: ...

    def track(self, label: str, total: int | None) -> AbstractContextManager[Advance]: ...


_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def say(text: str) -> None:
    logging.getLogger("apexflow").info(text)
    for listener in _listeners.get():
        listener.say(text)


@contextmanager
def track(label: str, total: int | None) -> Iterator[Advance]:
    """Yields a function to call with each amount of work done. `total` is an upper bound."""
    with ExitStack() as stack:
        bars = [stack.enter_context(listener.track(label, total)) for listener in _listeners.get()]

        def advance(amount: int) -> None:
            for bar in bars:
                bar(amount)

        yield advance
