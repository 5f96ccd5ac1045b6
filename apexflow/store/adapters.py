"""`data/weights`: a folder for each adapter, named by its recipe."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from apexflow.core.examples import Entry, Source
from apexflow.core.profile import Profile
from apexflow.core.values import Value, digest
from apexflow.core.weights import Weights
from apexflow.store.files import AlteredError, read_value, write_text

ADAPTER, RECORD, FORGOTTEN = "adapter_model.safetensors", "weights.json", "forgotten.json"


class Hashes(Value):
    sources: list[str]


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

    def forget(self, sources: Iterable[Source]) -> None:
        """Only hashes are kept. A checkpoint does not say what went into it, so every one goes."""
        self.remove_unfinished()
        if new := set(map(digest, sources)):
            write_text(
                self.folder / FORGOTTEN, Hashes(sources=sorted(self.forgotten() | new)).model_dump_json()
            )

    def forgotten(self) -> set[str]:
        return set(found.sources) if (found := read_value(self.folder / FORGOTTEN, Hashes)) else set()

    def without_forgotten(self, profile: Profile) -> Profile:
        """Less the weights and the examples that could repeat a forgotten trace."""
        if not (gone := self.forgotten()):
            return profile
        lost = {
            part
            for part in profile.learned()
            if not isinstance(part, Entry) and not gone.isdisjoint(map(digest, part.sources))
        }
        return profile.keeping(lambda part: part not in lost) if lost else profile
