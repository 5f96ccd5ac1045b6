"""Finished work, by its content: one small file for each call, so a killed run loses only those in flight."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from apexflow.store.calls import CallLog
from apexflow.store.files import write_text

Kept = TypeVar("Kept", bound=BaseModel)


@dataclass(frozen=True)
class Cache:
    folder: Path
    calls: CallLog | None = None
    """Where the model calls that fill it are recorded. That record outlives the cache."""

    def fetch(self, key: str, kind: type[Kept], make: Callable[[], Kept], payer: str) -> tuple[Kept, str]:
        """The value, made now if need be, and who paid for it."""
        path = self.folder / key[:2] / f"{key}.json"
        try:
            held = json.loads(path.read_bytes())
            return kind.model_validate(held["value"]), held["payer"]
        except (FileNotFoundError, ValueError):
            pass
        value = make()
        write_text(path, json.dumps({"payer": payer, "value": value.model_dump(mode="json")}), durable=False)
        return value, payer

    def remember(self, key: str, kind: type[Kept], make: Callable[[], Kept]) -> Kept:
        return self.fetch(key, kind, make, "")[0]
