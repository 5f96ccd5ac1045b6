"""What the library says goes to the run's log, and its progress to a bar in the UI."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import cast
from uuid import UUID

import httpx
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.logging import get_run_logger

from apexflow.core.errors import ApexflowError
from apexflow.core.progress import Advance, listen
from apexflow.report.markdown import escape
from apexflow.runtime.advice import in_ui

EVERY_SECONDS = 3.0

_stopping: ContextVar[threading.Event] = ContextVar("stopping")


class Stopped(ApexflowError, InterruptedError):
    """The flow run is ending, so this step ends too. As an OSError it is not taken for a check's crash."""


@contextmanager
def shown_in_prefect() -> Iterator[None]:
    token = _stopping.set(stopping := threading.Event())
    try:
        with listen(InPrefect(stopping)):
            yield
    finally:
        _stopping.reset(token)


def this_flow_run() -> FlowRun | None:
    return context.flow_run if (context := FlowRunContext.get()) else None


def advised(text: str, *, failed: bool = False) -> str:
    """A run that a command started has no Retry, and its owner is at a terminal."""
    run = this_flow_run()
    return in_ui(text, failed=failed) if run and run.deployment_id else text


@contextmanager
def advising() -> Iterator[None]:
    try:
        yield
    except ApexflowError as error:
        error.args = (advised(str(error), failed=True),)
        raise


def stop_steps() -> None:
    """A thread cannot be interrupted, so each step is stopped when it next reports progress."""
    _stopping.get(threading.Event()).set()


@dataclass
class Bar:
    label: str
    total: int | None
    done: int = 0
    finished: bool = False

    def follow(self, ended: threading.Event) -> None:
        """On its own thread, so that a slow or absent server holds up no work. Short work gets no bar."""
        if ended.wait(EVERY_SECONDS):
            return
        with suppress(httpx.HTTPError, RuntimeError):
            artifact = cast(UUID, create_progress_artifact(self.percent, description=self.description))
            while not ended.wait(EVERY_SECONDS):
                update_progress_artifact(artifact, self.percent, self.description)
            update_progress_artifact(artifact, self.percent, self.description)

    @property
    def percent(self) -> float:
        return 100.0 if self.finished else min(100.0, 100 * self.done / self.total) if self.total else 0.0

    @property
    def description(self) -> str:
        bound = f" of at most {self.total:,} calls" if self.total else ""
        return escape(f"{self.label}: {self.done:,}{bound}")


@dataclass(frozen=True)
class InPrefect:
    stopping: threading.Event

    def say(self, text: str) -> None:
        if FlowRunContext.get():
            get_run_logger().info("%s", advised(text))

    @contextmanager
    def track(self, label: str, total: int | None) -> Iterator[Advance]:
        bar, ended = Bar(label, total), threading.Event()

        def advance(amount: int) -> None:
            bar.done += amount
            if self.stopping.is_set():
                raise Stopped("The run was stopped. Run the same command to go on.")

        advance(0)
        follower = threading.Thread(target=copy_context().run, args=(bar.follow, ended), daemon=True)
        follower.start()
        try:
            yield advance
            bar.finished = True
        finally:
            ended.set()
            follower.join(1)
