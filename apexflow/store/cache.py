"""Finished work, by its content: one small file for each call, so a killed run loses only those in flight."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from apexflow.store.calls import CallLog
from apexflow.store.files import write_text

Kept = TypeVar("Kept", bound=BaseModel)
BLOCK = 4096
"""A file takes up whole blocks of this many bytes."""


@dataclass(frozen=True)
class Cache:
    folder: Path
    calls: CallLog | None = None
    """Where the model calls that fill it are recorded. That record outlives the cache."""

    def fetch(self, key: str, kind: type[Kept], make: Callable[[], Kept], payer: str) -> tuple[Kept, str]:
        """The value, made now if need be, and who paid for it."""
        if found := self.find(key, kind):
            return found
        value = make()
        text = json.dumps({"payer": payer, "value": value.model_dump(mode="json")})
        write_text(self.path(key), text, durable=False)
        return value, payer

    def find(self, key: str, kind: type[Kept]) -> tuple[Kept, str] | None:
        try:
            held = json.loads((path := self.path(key)).read_bytes())
            with suppress(OSError):
                os.utime(path)
            return kind.model_validate(held["value"]), held["payer"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def remember(self, key: str, kind: type[Kept], make: Callable[[], Kept]) -> Kept:
        return self.fetch(key, kind, make, "")[0]

    def trim(self, limit: int) -> None:
        """To `limit` bytes of disk. What has gone unused for longest goes first."""
        files = []
        for folder in self.folder.glob("??/"):
            for entry in os.scandir(folder):
                with suppress(FileNotFoundError):
                    facts = entry.stat()
                    files.append((facts.st_mtime_ns, -(-facts.st_size // BLOCK) * BLOCK, entry.path))
        for _, size, path in sorted(files, reverse=True):
            if (limit := limit - size) < 0:
                Path(path).unlink(missing_ok=True)

    def path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.json"
