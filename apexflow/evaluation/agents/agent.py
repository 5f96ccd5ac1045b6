"""What the loop knows of an agent."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn, Protocol

from apexflow.core.errors import InputError
from apexflow.core.profile import Profile
from apexflow.core.render import Setup
from apexflow.core.task import Task
from apexflow.core.texts import Texts
from apexflow.core.tools import fields_of
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result


class RunFailed(Exception):
    """One run gave no result. That is a missing result, never a zero."""


def setup_for(profile: Profile, task: Task) -> Setup:
    """What any agent is given for one task."""
    setup = profile.setup
    if not (task.variables or task.tools):
        return setup
    try:
        texts = setup.texts.filled(task.variables, f"task {task.id!r}") if task.variables else setup.texts
    except InputError as error:  # An earlier release may hold a variable that the tasks have since lost.
        raise RunFailed(str(error)) from error
    own = {fields_of(tool).get("name"): tool for tool in texts.tools}
    offered = tuple(own.get(fields_of(tool).get("name"), tool) for tool in task.tools)
    return replace(setup, texts=replace(texts, tools=offered or texts.tools))


def check_variables(texts: Texts, tasks: Sequence[Task], format_version: int) -> None:
    """Before any run."""
    if texts.needs_values(format_version) or any(task.variables for task in tasks):
        for task in tasks:
            texts.check_values(task.variables, f"Task {task.id!r} of {task.domain}")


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
