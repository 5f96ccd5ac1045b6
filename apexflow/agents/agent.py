"""What the loop knows of an agent."""

from typing import Protocol

from apexflow.agents.meter import Meter
from apexflow.agents.result import Result
from apexflow.domains.task import Task
from apexflow.profiles.profile import Profile


class RunFailed(Exception):
    """One run gave no result. That is a missing result, never a zero."""


class Agent(Protocol):
    def most_calls(self, profile: Profile) -> int:
        """The most that one run can cost."""

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result: ...
