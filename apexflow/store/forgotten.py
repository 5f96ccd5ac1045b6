"""Which traces and tasks were forgotten, so that nothing that was drawn from them is used again."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from apexflow.core.examples import Entry, Source, any_among
from apexflow.core.profile import Profile
from apexflow.core.values import Value, digest
from apexflow.store.files import read_value, write_text


class Hashes(Value):
    sources: list[str]


@dataclass(frozen=True)
class ForgottenSources:
    """Only hashes are kept."""

    path: Path

    def hashes(self) -> set[str]:
        return set(found.sources) if (found := read_value(self.path, Hashes)) else set()

    def add(self, sources: Iterable[Source]) -> None:
        if new := set(map(digest, sources)):
            write_text(self.path, Hashes(sources=sorted(self.hashes() | new)).model_dump_json())

    def taken_out_of(self, profile: Profile) -> Profile:
        """The profile less the weights and the examples that could repeat a forgotten trace."""
        if not (gone := self.hashes()):
            return profile
        lost = {p for p in profile.learned() if not isinstance(p, Entry) and any_among(p.sources, gone)}
        return profile.keeping(lambda part: part not in lost) if lost else profile
