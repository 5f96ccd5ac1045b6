"""What each call to a model took. It holds no text, and no decision reads it."""

import os
import socket
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from apexflow.core.values import Value, digest


class Role(StrEnum):
    WRITER = "writer"
    AGENT = "agent"
    JUDGE = "judge"


class Ending(StrEnum):
    ANSWERED = "answered"
    CUT_OFF = "cut off"
    NO_ANSWER = "no answer"
    FAILED = "failed"


class Call(Value):
    time: datetime
    stage: str
    role: Role
    model: str
    ending: Ending
    input_tokens: int
    output_tokens: int
    reasoning_tokens: int
    seconds: float
    estimated: bool


@dataclass(frozen=True)
class CallLog:
    """JSON lines, in a file for each day and machine: appending is atomic only within one machine."""

    folder: Path

    def add(self, call: Call) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{call.time:%Y-%m-%d}-{digest(socket.gethostname())[:8]}.jsonl"
        file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            # The line break comes first, so that a line that was cut short spoils no other.
            os.write(file, b"\n" + call.model_dump_json().encode())
        finally:
            os.close(file)

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.jsonl"))
