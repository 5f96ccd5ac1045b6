"""What an importer is, and what it makes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from apexflow.core.errors import InputError
from apexflow.files.transcript import Fields

TASK_FIELDS = {"task", "input", "prompt", "question", "query", "request", "messages"}
"""A record that has one of these is a whole run, whatever else it resembles."""


class OddScoreError(InputError):
    """A score that cannot be tied to a run. Its message leaves out where the score is."""


class Rating(NamedTuple):
    name: str
    value: Any
    comment: Any = None


@dataclass(frozen=True)
class LoggedRun:
    columns: Fields
    """Columns of a trace, as logged. With no `task` there is no run, though there may be ratings of one."""
    ratings: Sequence[Rating] = ()
    metadata: Fields = field(default_factory=dict)
    """What --map can reach."""
    lacks: str | None = None
    """Why a run that did take place cannot be used."""
    usage: Fields = field(default_factory=dict)
    """The columns `model`, `input_tokens`, `output_tokens`, `cost` and `duration`, where they are known."""
    keyed: Fields | None = None
    """The columns that the run's keys are made of, if those are not `columns`."""
    group: Any = None
    """The conversation of which the run is one turn."""


@dataclass(frozen=True)
class Importer:
    """A run may be spread over many records. `split` and `join` may trust the shape of what they are given:
    a record that makes them raise is set aside.
    """

    name: str
    recognises: Callable[[Fields], object]
    split: Callable[[Fields], Iterable[tuple[Any, Any]]]
    """The pieces in a record, each with the id of its run. With None, a piece joins the run before it."""
    join: Callable[[list[Any]], LoggedRun]
    across_files: bool = False
    """True where ids are unique everywhere, and so one run's pieces may lie in several files."""
    starts: Callable[[Any], bool] | None = None
    """Where runs may share an id: whether a piece starts another run."""
