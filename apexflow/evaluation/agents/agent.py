"""What the loop knows of an agent."""

from typing import NoReturn, Protocol

from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result


class RunFailed(Exception):
    """One run gave no result. That is a missing result, never a zero."""


class Agent(Protocol):
    def most_calls(self, profile: Profile) -> int:
        """The most that one run can cost."""

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result: ...


class NoAgent:
    """For a run that has no task to give an agent."""

    def most_calls(self, *_: object) -> int:
        return 1

    def run(self, *_: object) -> NoReturn:
        raise RunFailed("this run has no agent")
