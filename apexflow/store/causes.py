"""Why the writer says that runs failed, by the ids of their traces."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from pydantic import TypeAdapter

from apexflow.core.errors import InputError
from apexflow.store.files import make_folder, write_text


class Causes:
    def __init__(self, data: Path) -> None:
        self.path = data / "causes.json"

    def read(self) -> dict[str, str]:
        if not self.path.exists():
            return {}
        try:
            return TypeAdapter(dict[str, str]).validate_json(self.path.read_bytes())
        except ValueError as error:
            raise InputError(
                f"{self.path} is damaged. Restore it, or delete it to lose only the names of failure modes."
            ) from error

    def add(self, causes: Mapping[str, str], without: Collection[str] = ()) -> None:
        if causes or (without and self.path.exists()):
            from filelock import FileLock  # Readers in production do not pay for the import.

            make_folder(self.path.parent)
            with FileLock(self.path.with_name(".causes.lock")):
                kept = {
                    name: cause for name, cause in {**self.read(), **causes}.items() if name not in without
                }
                write_text(self.path, json.dumps(kept, sort_keys=True))
