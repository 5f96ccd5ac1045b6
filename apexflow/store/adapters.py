"""`data/weights`: a folder for each adapter, named by its recipe."""

import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from apexflow.core.weights import Weights
from apexflow.store.files import AlteredError, read_value, write_text

ADAPTER, RECORD = "adapter_model.safetensors", "weights.json"


@dataclass(frozen=True)
class Adapters:
    folder: Path

    def __iter__(self) -> Iterator[Weights]:
        """Those whose training has finished."""
        return filter(None, (read_value(path, Weights) for path in sorted(self.folder.glob(f"*/{RECORD}"))))

    def add(self, weights: Weights) -> None:
        write_text(self.folder / weights.recipe / RECORD, weights.model_dump_json())

    def hash(self, recipe: str) -> str | None:
        if not (path := self.folder / recipe / ADAPTER).is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def checked(self, model: str) -> Weights:
        """For a model that has to be made again."""
        weights = next((each for each in self if each.model == model), None)
        if weights and self.hash(weights.recipe) == weights.sha256:
            return weights
        raise AlteredError(
            f"Ollama has no model {model}, and its adapter in {self.folder} is missing or was altered. "
            "Restore that folder from a backup, or roll back to a release that does not name the model."
        )

    def remove(self, weights: Weights) -> None:
        (self.folder / weights.recipe / RECORD).unlink()
        shutil.rmtree(self.folder / weights.recipe)

    def remove_unfinished(self) -> None:
        for folder in self.folder.glob("*/"):
            if not (folder / RECORD).exists():
                shutil.rmtree(folder)
