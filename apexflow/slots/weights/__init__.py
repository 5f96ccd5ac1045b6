"""L4: a LoRA adapter, trained on good runs and served as a model of its own."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

from apexflow.core.errors import InputError
from apexflow.core.evidence import Evidence
from apexflow.core.examples import Imprint, Learned
from apexflow.core.render import Setup
from apexflow.core.settings import Settings
from apexflow.core.slot import Slot
from apexflow.core.weights import Weights

PACKAGES = ("torch", "transformers", "peft")


class WeightsSlot(Slot[Weights | None]):
    name = "weights"
    place = 60
    kind = Weights | None
    default = None
    since_format = 3
    trains = True

    def apply(self, value: Weights | None, setup: Setup) -> Setup:
        return replace(setup, model=value.model) if value else setup

    def propose(self, evidence: Evidence) -> list[Weights | None]:
        trained = evidence.train_weights and evidence.train_weights(evidence)
        return [trained] if trained else []

    def learned(self, value: Weights | None) -> tuple[Imprint, ...]:
        return value.imprints if value else ()

    def keeping(self, value: Weights | None, wanted: Callable[[Learned], bool]) -> Weights | None:
        """Nothing can be taken out of weights, so they go whole."""
        return value if all(map(wanted, self.learned(value))) else None

    def describe(self, old: Weights | None, new: Weights | None) -> list[str]:
        if not new:
            return [f"- weights: {old.model}"] if old else []
        trained = f"{new.base}, trained on {len(new.imprints):,} tasks and traces"
        return [f"{'~' if old else '+'} weights: {new.model}, which is {trained}"]

    def allowed(self, value: Weights | None, settings: Settings) -> Weights | None:
        return value if value and (base := settings.weights_base) and base.name == value.base else None

    def is_implied(self, settings: Settings) -> bool:
        return "weights" in settings.model_fields_set

    def check(self, settings: Settings) -> None:
        if not settings.weights_base:
            raise InputError(
                "The slot `weights` trains a model from Hugging Face, with no quantisation in its name. "
                'Give one as base = "hf:OWNER/NAME" under [weights].'
            )
        if missing := [name for name in PACKAGES if not find_spec(name)]:
            raise InputError(
                f"The slot `weights` needs {missing[0]}, which comes with the weights extra. "
                'Run `pip install ".[weights]"` in apexflow\'s folder, or remove the slot.'
            )


SLOT = WeightsSlot()
