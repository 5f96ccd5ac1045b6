"""The models that the settings name. A server is found or started only when one is first asked for."""

from contextlib import ExitStack
from functools import cached_property

from apexflow.models.model import Model
from apexflow.models.server import Ollama, open_ollama
from apexflow.progress import say
from apexflow.settings import Settings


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
        return self.enter_context(open_ollama(self._settings.model.host, say))
