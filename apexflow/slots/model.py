"""The model that the agent runs on, among those that the owner lists."""

from collections.abc import Callable
from dataclasses import replace

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Learned
from apexflow.core.render import Setup
from apexflow.core.settings import Settings
from apexflow.core.slot import Slot


class ModelSlot(Slot[str | None]):
    """None is the first of `models`, whichever that is."""

    name, place, kind, default, since_format = "model", 50, str | None, None, 3
    races = False  # A race would go to the best model, and never to the cheapest.

    def apply(self, value: str | None, setup: Setup) -> Setup:
        return replace(setup, model=value) if value else setup

    def propose(self, evidence: Evidence) -> list[str | None]:
        """The least tried of late come first."""
        current = evidence.parent.value(self.name)
        if evidence.parent.setup.model != current:  # Another slot names the model, so a choice would be idle.
            return []

        def tries(name: str | None) -> int:
            return sum(self.describe(current, name)[0] in line for line in evidence.history)

        return sorted((name for name in (*evidence.models[1:], None) if name != current), key=tries)

    def learned(self, value: str | None) -> tuple[()]:
        return ()

    def keeping(self, value: str | None, wanted: Callable[[Learned], bool]) -> str | None:
        return value

    def describe(self, old: str | None, new: str | None) -> list[str]:
        first = "your first model"
        return [f"~ model: {new or first}, in place of {old or first}"]

    def allowed(self, value: str | None, settings: Settings) -> str | None:
        return value if value in settings.agent.model_names[1:] else None

    def is_implied(self, settings: Settings) -> bool:
        return not self.why_unusable(settings)

    def why_unusable(self, settings: Settings) -> str | None:
        if settings.agent.models[1:]:
            return None
        return "there is nothing to choose from. List two or more `models` under [agent]"


SLOT = ModelSlot()
