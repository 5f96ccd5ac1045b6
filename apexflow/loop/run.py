"""An opened run. Only `tick.py` takes it whole: each step gets the parts that it needs."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from apexflow.core.evidence import Propose
from apexflow.core.model import Model
from apexflow.core.policy import ReallocationPolicy
from apexflow.core.profile import Profile
from apexflow.core.settings import Settings
from apexflow.core.texts import Texts
from apexflow.core.values import digest
from apexflow.evaluation.agents.agent import Agent
from apexflow.evaluation.agents.tuned import TunedModels
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.holdout import Holdout
from apexflow.loop.checks.allowance import Exam
from apexflow.loop.checks.gate import Statuses
from apexflow.loop.plan import Planner
from apexflow.loop.proposing import Proposer
from apexflow.loop.runner import Runner
from apexflow.loop.sharing import Sharing
from apexflow.loop.tuner import Tuner
from apexflow.slots.weights.teaching import Teaching
from apexflow.store.store import Store


@dataclass
class Run:
    store: Store
    settings: Settings
    own: Texts
    domains: Sequence[Domain]
    slots: tuple[str, ...]
    agent: Agent
    tuner: Tuner
    writer: Model | None = None
    """None when no slot needs one."""
    propose: Propose | None = None
    statuses: Statuses | None = None
    tuned: TunedModels | None = None
    """None when the workspace has no weights, and trains none."""
    began: float = field(default_factory=time.time)

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout([domain.for_holdout for domain in self.domains])

    @cached_property
    def setting(self) -> str:
        """A tick that was cut off goes on only while this is the same."""
        tasks = [
            [
                domain.name,
                domain.scorer.name,
                domain.contract,
                domain.audit and domain.audit.name,
                [digest(task) for task in domain.must_pass],
                [[digest(task) for task in split] for _, split in domain.splits()],
            ]
            for domain in self.domains
        ]
        settings = self.settings
        agent = settings.agent.model_dump(include={"max_tokens", "temperature"})
        loop = settings.loop.model_dump(exclude={"ticks", "max_minutes", "max_cost", "margin"})
        own = self.own.prompt if self.own.is_prompt_alone else Profile.bare(self.own)
        return digest(
            own, settings.agent_name, agent, settings.model.name, tasks, self.slots, loop,
            settings.rings, self.tuner.setting, *self._choices,
        )  # fmt: skip

    @property
    def _choices(self) -> list[object]:
        """Nothing unless they are set, so that the hashes of a tick that an earlier version began hold."""
        weights = self.settings.weights.model_dump(exclude_defaults=True)
        return list(filter(None, (self.settings.loop.margin, self.settings.agent.model_names, weights)))

    @property
    def format_version(self) -> int:
        """Nothing is proposed that production could not read."""
        return self.store.format_version(self.settings.production.format)

    @property
    def runner(self) -> Runner:
        deadline = self.began + 60 * (self.settings.loop.max_minutes or math.inf)
        return Runner(self.store, self.agent, self.domains, self.settings.agent.concurrency, deadline)

    @cached_property
    def exam(self) -> Exam:
        settings = self.settings
        sampling = (settings.agent.model_dump(include={"max_tokens", "temperature"}), *self._choices)
        model = settings.model.or_else(settings.agent.model)
        served = None if settings.agent.outside else model.model_dump(include={"url", "extra"})
        return Exam(
            self.store, self.domains, settings.agent_name, settings.production.prove, sampling, served
        )

    @property
    def planner(self) -> Planner:
        sharing = Sharing(self.store, self.settings.sharing.sources, self.slots, self.holdout)
        return Planner(
            self.store, self.settings.loop, self.slots, self.holdout, self.exam, self.tuner,
            self.setting, self.format_version, sharing,
        )  # fmt: skip

    @property
    def proposer(self) -> Proposer:
        return Proposer(
            self.store, self.holdout, self.writer, self.propose, self.settings.loop.prompt_tokens,
            self.format_version, self.slots, self.settings.agent.model_names, self.settings.loop.embedder,
            partial(Teaching, self.store, self.settings, self.tuned, self.holdout) if self.tuned else None,
        )  # fmt: skip

    def under(self, policy: ReallocationPolicy) -> "Run":
        return replace(
            self, settings=self.settings.model_copy(update={"loop": self.settings.loop.under(policy)})
        )
