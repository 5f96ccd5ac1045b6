"""What the checks are asked to judge, and the samples that they judge it on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from apexflow.core.profile import Profile
from apexflow.core.records import Adoptions, Gain, Record, Status
from apexflow.core.task import Task
from apexflow.core.values import input_hash
from apexflow.evaluation.domain import Domain, Unit, units
from apexflow.evaluation.evaluator import Evaluator
from apexflow.store.store import Store


class Comparison(Record):
    """The working profile against the live one, after a tick's winners were applied."""

    live: str
    working: str
    adoptions: Adoptions
    left: int
    """The tick's calls that are not spent yet."""
    not_ready: str | None = None
    """Why no look is to be taken. Checks that cost calls then rest too."""
    gain: Gain | None = None
    """On fresh validation runs."""
    harm: bool = False
    hint: tuple[float, ...] = ()


@dataclass(frozen=True)
class CheckInput:
    store: Store
    comparison: Comparison
    domains: Sequence[Domain]
    evaluator: Evaluator
    sample: int
    seed: int

    @property
    def profiles(self) -> tuple[Profile, Profile]:
        return self.store.profile(self.comparison.live), self.store.profile(self.comparison.working)

    def unquoted(self, domains: Iterable[Domain]) -> list[Unit]:
        """Training tasks that neither profile shows as a fixed example. A pool never shows a task its own."""
        quoted = {
            each.source.input_hash for profile in self.profiles for each in profile.setup.examples.fixed
        }
        tasks = ([task for task in domain.train if input_hash(task.text) not in quoted] for domain in domains)
        return in_turns(tasks, self.seed)[: self.sample]


@dataclass(frozen=True)
class CheckResult:
    status: Status
    reason: str
    gain: Gain | None = None


def in_turns(domains: Iterable[Sequence[Task]], seed: int) -> list[Unit]:
    """A unit of each domain in turn, so that a small sample leaves none out."""
    return [unit for unit in chain(*zip_longest(*(units(tasks, seed) for tasks in domains))) if unit]
