"""The owner's program as the agent: a request on standard input, and a reply on standard output."""

import json
from dataclasses import dataclass
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.agents.children import marking
from apexflow.evaluation.agents.outside import Busy, OutsideAgent, Request
from apexflow.models.programs import CannotStart, TooLong, TooSlow, run_program

TRY_LATER = 75
"""EX_TEMPFAIL, of sysexits.h."""


@dataclass(frozen=True)
class CommandAgent(OutsideAgent):
    command: tuple[str, ...]
    workspace: Path
    version: str
    timeout: float

    @property
    def identity(self) -> tuple[str, ...]:
        return self.command

    def call(self, request: Request) -> object:
        try:
            with marking():  # For a child that leaves the command's process group.
                ended = run_program(self.command, json.dumps(request) + "\n", self.workspace, self.timeout)
        except CannotStart as error:
            raise InputError(
                f'{error} Correct `command` under [agent]; it is a list such as ["node", "agent.js"].'
            ) from error
        except TooSlow:
            raise self.too_slow() from None
        except TooLong:
            raise self.too_long() from None
        if ended.status:
            said = self.excerpt(ended.err.strip() or ended.out) or "it wrote nothing"
            cause = f"the agent {ended.how}: {said}"
            raise Busy(cause) if ended.status == TRY_LATER else RunFailed(cause)
        return self.read_reply(ended.out, ended.out.strip().rpartition("\n")[2])
