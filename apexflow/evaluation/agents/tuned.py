"""Runs an agent on a model that was made from one of the workspace's adapters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from apexflow.core.model import Model
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.settings import Settings
from apexflow.core.settings.agent import ModelSettings
from apexflow.core.task import Task
from apexflow.core.values import digest
from apexflow.core.weights import PREFIX, Weights, is_tuned
from apexflow.evaluation.agents.agent import Agent
from apexflow.evaluation.agents.builtin import BuiltinAgent
from apexflow.evaluation.agents.outside import OutsideAgent
from apexflow.evaluation.meter import Meter, alone
from apexflow.evaluation.result import Result
from apexflow.models.models import Models, priced
from apexflow.models.ollama import OllamaModel
from apexflow.models.server import Ollama, usual_host
from apexflow.models.spread import Spread
from apexflow.store.adapters import ADAPTER, Adapters
from apexflow.store.store import Store


@dataclass(frozen=True)
class TunedModels:
    """Holds no connection, so that it can be pickled."""

    adapters: Adapters
    base: ModelSettings
    servers: Sequence[Ollama]
    _served: dict[str, Model] = field(default_factory=dict)

    def name_for(self, base: str, sha256: str) -> str:
        """The workspace's path is part of it, so that no two workspaces make, or remove, the same model."""
        short = base.rpartition("/")[2].lower()[:60]
        return f"{PREFIX}{short}:{digest(str(self.adapters.folder), sha256)[:12]}"

    def model(self, name: str) -> Model:
        """It is made from its adapter wherever Ollama lacks it."""
        with alone(name):
            if name not in self._served:
                self._make(name)
                models = {server.host: self.on(server, name) for server in self.servers}
                model = Spread(models) if self.servers[1:] else models[self.servers[0].host]
                self._served[name] = priced(model, self.base.price)
        return self._served[name]

    def on(self, server: Ollama, name: str) -> OllamaModel:
        return server.model(
            name, context=self.base.context, timeout=self.base.timeout, options=self.base.extra
        )

    @contextmanager
    def untrained(self, base: Path) -> Iterator[OllamaModel]:
        """The base, added just as a trained model will be, so that it lays out a chat in the same way."""
        from apexflow.models.lora.merging import add_merged, reaching, remove_model

        server, name = self.servers[0], self.name_for("untrained", "")
        add_merged([server.host], name, base, None)
        try:
            with reaching(server.host, "lay out a chat"):
                yield self.on(server, name)
        finally:
            remove_model(server.host, name)

    def remove(self, weights: Weights) -> None:
        """A workspace that was copied or moved leaves the models of the original in Ollama."""
        from apexflow.models.lora.merging import remove_model

        if weights.model == self.name_for(weights.base, weights.sha256):
            for server in self.servers:
                remove_model(server.host, weights.model)
        self.adapters.remove(weights)
        self._served.pop(weights.model, None)

    def _make(self, name: str) -> None:
        from apexflow.models.lora.merging import add_merged, fetch_base

        if hosts := [server.host for server in self.servers if not server.has(name)]:
            weights = self.adapters.checked(name)
            say(f"Making {name} in Ollama, from {weights.base} and its adapter.")
            adapter = self.adapters.folder / weights.recipe / ADAPTER
            add_merged(hosts, name, fetch_base(weights.base, weights.revision), adapter)


def tuned_models(
    store: Store, settings: Settings, models: Models, *, trains: bool = False
) -> TunedModels | None:
    """None, and no server is looked for, where there is no adapter and none will be trained."""
    if not (base := settings.weights_base) or not (trains or store.adapters.folder.exists()):
        return None
    # The owner's own agent could not find a server that was started here, on a port of its own.
    hosts = base.hosts or (usual_host() if settings.agent.outside else None,)
    return TunedModels(store.adapters, base, list(map(models.ollama, hosts)))


def with_weights(agent: Agent, tuned: TunedModels | None) -> Agent:
    return TunedAgent(agent, tuned) if tuned else agent


@dataclass(frozen=True)
class TunedAgent:
    agent: Agent
    tuned: TunedModels

    def most_calls(self, profile: Profile) -> int:
        return self.agent.most_calls(profile)

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result:
        agent, name = self.agent, profile.setup.model
        if name and is_tuned(name):
            model = self.tuned.model(name)
            if isinstance(agent, BuiltinAgent):
                agent = replace(agent, model=model)
            elif isinstance(agent, OutsideAgent):
                agent = agent.on(name, {name: model.price})
        return agent.run(profile, task, seed, meter)
