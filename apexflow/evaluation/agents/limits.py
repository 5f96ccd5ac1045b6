"""Calls a function of the owner's, within limits of time and output."""

import asyncio
import ctypes
import inspect
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from typing import Any

from apexflow.evaluation.agents.children import Children, exiting, marking, watched
from apexflow.models.programs import MOST_BYTES, TooLong, TooSlow

LOOK_SECONDS = 0.1
_starting = threading.Lock()


class _Stop(BaseException):
    """Raised inside the function. It passes a retry loop's `except Exception`."""


class _Call:
    def __init__(self, timeout: float) -> None:
        self.deadline, self.written = time.monotonic() + timeout, 0
        self.children: Children | None = None
        self.is_awaiting, self.began_at_exit = False, exiting.is_set()

    def count(self, text: str) -> None:
        self.written += len(text) if text.isascii() else len(text.encode(errors="replace"))
        if self.written > MOST_BYTES:
            raise _Stop

    def broken(self) -> Exception | None:
        if self.written > MOST_BYTES:
            return TooLong()
        is_abandoned = exiting.is_set() and not self.began_at_exit
        return TooSlow() if time.monotonic() >= self.deadline or is_abandoned else None

    def wait_for(self, outcome: Future[Any]) -> bool:
        while not wait([outcome], min(LOOK_SECONDS, max(self.deadline - time.monotonic(), 0))).done:
            if self.children:
                self.children.look()
            if self.broken():
                return False
        return True


_call: ContextVar[_Call] = ContextVar("call")


def limited(function: Callable[[], Any], timeout: float, *, in_place: bool = False) -> Any:
    """What the function returns. Raises TooSlow or TooLong, and then ends the processes that it started.

    `in_place` keeps it in the main thread if this is that, where it may use signals, and connections that
    its module opened. There a timer also stops what holds Python's lock, such as a runaway regex.
    """
    call = _Call(timeout)
    is_main = threading.current_thread() is threading.main_thread()
    can_time = is_main and not any(signal.getitimer(signal.ITIMER_REAL))
    try:
        with marking(), _prints_counted():
            return (_timed if in_place and can_time else _in_thread)(call, function)
    except _Stop:
        if call.children:
            call.children.end()
        raise call.broken() or TooSlow() from None


def count_output(text: str) -> None:
    """Inside a limited call: adds to what it has written, and stops it if that is too much."""
    _call.get().count(text)


def _run(call: _Call, function: Callable[[], Any]) -> Any:
    _call.set(call)
    with watched() as call.children:
        return function()


def _timed(call: _Call, function: Callable[[], Any]) -> Any:
    def look(*_: object) -> None:
        if _call.get(None) is call:
            raise _Stop

    before = signal.signal(signal.SIGALRM, look)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(call.deadline - time.monotonic(), 0.001), LOOK_SECONDS)
        return copy_context().run(_run, call, function)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before or signal.SIG_DFL)


def _in_thread(call: _Call, function: Callable[[], Any]) -> Any:
    outcome: Future[Any] = Future()

    def work() -> None:
        with suppress(_Stop):
            try:
                outcome.set_result(_run(call, function))
            except BaseException as error:
                outcome.set_exception(error)

    # A daemon, because one that waits in the system stops only when it wakes, and must not hold up the exit.
    (thread := threading.Thread(target=work, daemon=True)).start()
    try:
        if not call.wait_for(outcome):
            raise _Stop
    except BaseException:
        if call.children:
            call.children.look()
        if thread.ident and not (outcome.done() or call.is_awaiting):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(_Stop))
        raise
    return outcome.result()


def awaited(returned: Any) -> Any:
    """Inside a limited call: the value or, if it is async, what it comes to. It is cancelled when overdue."""
    if not inspect.isawaitable(returned):
        return returned
    call = _call.get()
    call.is_awaiting = True
    with _starting:
        outcome = asyncio.run_coroutine_threadsafe(_contained(returned), _event_loop())
    try:
        if not call.wait_for(outcome):
            raise _Stop
        return outcome.result()
    finally:
        outcome.cancel()
        call.is_awaiting = False


async def _contained(awaitable: Awaitable[Any]) -> Any:
    try:
        with watched():
            return await awaitable
    except SystemExit as error:  # It would stop the loop, for every later call too.
        raise RuntimeError(f"it called exit({error.code!r})") from None


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for all calls, since an async client that the owner's module holds is bound to its first loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class _Counted:
    """Standard output or error. What a call prints counts against that call."""

    users = 0

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> Any:
        if (call := _call.get(None)) and isinstance(text, str):
            call.count(text)
        return self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@lru_cache(maxsize=8)
def _counted(stream: Any) -> _Counted:
    """Kept, because `print` in Python 3.11 crashes if another thread frees the stream that it writes to."""
    return _Counted(stream)


@contextmanager
def _prints_counted() -> Iterator[None]:
    with _starting:
        _Counted.users += 1
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) and not isinstance(stream, _Counted):
                setattr(sys, name, _counted(stream))
    try:
        yield
    finally:
        with _starting:
            _Counted.users -= 1
            for name in ("stdout", "stderr"):
                if not _Counted.users and isinstance(stream := getattr(sys, name), _Counted):
                    setattr(sys, name, stream.stream)
