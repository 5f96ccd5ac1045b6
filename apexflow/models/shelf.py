"""The models that the settings name. A server is found or started only when one is first asked for."""

from contextlib import ExitStack
from contextvars import ContextVar
from functools import cached_property

from apexflow.models.model import Model
from apexflow.models.server import Ollama, open_ollama
from apexflow.progress import say
from apexflow.settings import Settings

_opened: ContextVar[dict[str | None, Ollama]] = ContextVar("opened")


class Shelf(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def writer(self) -> Model:
        return self._model(self._settings.model.name)

    def agent(self) -> Model:
        return self._model(self._settings.agent.model or self._settings.model.name)

    def _model(self, name: str) -> Model:
        settings = self._settings.model
        return self._ollama.model(name, context=settings.context, timeout=settings.timeout)

    @cached_property
    def _ollama(self) -> Ollama:
        """A shelf inside another shares its server, so that one command starts one server."""
        host, opened = self._settings.model.host, _opened.get({})
        if host in opened:
            return opened[host]
        ollama = self.enter_context(open_ollama(host, say))
        self.callback(_opened.set, opened)
        _opened.set({**opened, host: ollama})
        return ollama
