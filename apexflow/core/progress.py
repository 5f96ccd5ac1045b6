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


_listeners: ContextVar[tuple[tuple[Listener, set[str]], ...]] = ContextVar("listeners", default=())
"""Each with what it has been told."""


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), (listener, set())))
    try:
        yield
    finally:
        _listeners.reset(token)


def say(text: str) -> None:
    """A listener hears a line once, though a command checks its input before its flow does the same."""
    logging.getLogger("apexflow").info(text)
    for listener, told in _listeners.get():
        if text not in told:
            told.add(text)
            listener.say(text)


@contextmanager
def track(label: str, total: int | None) -> Iterator[Advance]:
    """Yields a function to call with each amount of work done. `total` is an upper bound."""
    with ExitStack() as stack:
        bars = [stack.enter_context(listener.track(label, total)) for listener, _ in _listeners.get()]

        def advance(amount: int) -> None:
            for bar in bars:
                bar(amount)

        yield advance
