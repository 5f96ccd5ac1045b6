"""The models that the settings name. A server is found or started only when one is first asked for."""

from collections.abc import Mapping
from contextlib import ExitStack
from contextvars import ContextVar

from apexflow.core.errors import OutageError
from apexflow.core.model import Model, Wrapper
from apexflow.core.progress import say
from apexflow.core.settings import Settings
from apexflow.core.settings.agent import ModelSettings
from apexflow.core.spend import Price
from apexflow.core.weights import is_tuned
from apexflow.models.command import CommandModel
from apexflow.models.server import Ollama, open_ollama
from apexflow.models.spread import Spread

_opened: ContextVar[dict[str | None, Ollama]] = ContextVar("opened")


class Models(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def writer(self) -> Model:
        return self.model(None)

    def agent(self, *also: str | None) -> Model:
        """With the other `models` behind it, and those that are named here."""
        agent = self._settings.agent
        model = self._open(own := self._settings.model.or_else(agent.model))
        at_once = agent.concurrency
        if isinstance(model, Spread) and at_once < len(model.models):
            say(f"To keep all {len(model.models)} hosts at work, raise `concurrency` under [agent] to match.")
        choices = {name: own.or_else(name) for name in also if name and not is_tuned(name)}
        choices |= {str(each): self._settings.model.or_else(each) for each in agent.models}
        others = {n: priced(self._open(c), c.price) for n, c in choices.items() if n != own.name}
        first = priced(model, self._settings.agent_price)
        return Listed(first, {own.name: first, **others}) if choices else first

    def model(self, choice: str | ModelSettings | None) -> Model:
        """By name, by its own table, or else the one under [model]."""
        settings = self._settings.model.or_else(choice)
        return priced(self._open(settings), settings.price)

    def _open(self, settings: ModelSettings) -> Model:
        if settings.command:
            return CommandModel(settings, self._settings.workspace)
        if settings.url:
            from apexflow.models.endpoint import EndpointModel  # Its client is slow to import.

            return EndpointModel(settings)
        return (
            self._spread(settings)
            if settings.hosts[1:]
            else self._on(next(iter(settings.hosts), None), settings)
        )

    def _spread(self, settings: ModelSettings) -> Model:
        models: dict[str, Model] = {}
        for host in settings.hosts:
            try:
                models[host] = self._on(host, settings)
            except OutageError as error:
                if not models and host == settings.hosts[-1]:
                    raise
                say(f"One host is left out. {error}")
        return Spread(models)

    def _on(self, host: str | None, settings: ModelSettings) -> Model:
        return self.ollama(host).model(
            settings.name, context=settings.context, timeout=settings.timeout, options=settings.extra
        )

    def ollama(self, host: str | None) -> Ollama:
        """One `Models` inside another shares its server, so that one command starts one server."""
        if host in (opened := _opened.get({})):
            return opened[host]
        ollama = self.enter_context(open_ollama(host, say))
        self.callback(_opened.set, opened)
        _opened.set({**opened, host: ollama})
        return ollama


class Listed(Wrapper):
    def __init__(self, first: Model, others: Mapping[str, Model]) -> None:
        super().__init__(first)
        self.others = others

    def named(self, name: str | None) -> Model:
        return self.others.get(name or "") or super().named(name)


def priced(model: Model, price: Price | None) -> Model:
    if price is None:
        return model
    priced = Wrapper(model)
    priced.price = price
    return priced
