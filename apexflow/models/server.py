"""Finds or starts an Ollama server, and hands out its models."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from apexflow.core.errors import InputError, OutageError
from apexflow.core.settings.agent import LOCAL_CONTEXT
from apexflow.core.values import digest
from apexflow.models.client import FAILURES, Client, cause, connect, shown
from apexflow.models.hub import import_model
from apexflow.models.install import cache_folder, install_ollama
from apexflow.models.ollama import OllamaModel
from apexflow.models.programs import free_port, run_server

DEFAULT_HOST = "http://127.0.0.1:11434"
LOOKUP_SECONDS, START_SECONDS = 30, 60
REFUSES_OVERFLOW_SINCE = (0, 13)
SETTINGS = {
    "OLLAMA_NO_CLOUD": "1",
    "OLLAMA_KEEP_ALIVE": "1h",
    # Pruning at start would delete the files that another run is importing into the same folder.
    "OLLAMA_NOPRUNE": "1",
}


@dataclass(frozen=True)
class Ollama:
    host: str
    say: Callable[[str], None]
    pull_command: str = "ollama pull"
    """What the user types to add a model to this server's store."""
    most_context: int = 32_768
    """Unless the owner sets more. Context costs memory, and on a CPU it costs minutes."""

    def model(
        self, name: str, *, context: int | None, timeout: float, options: Mapping[str, Any] | None = None
    ) -> OllamaModel:
        """`name` is an Ollama model that is already pulled, or hf:OWNER/NAME."""
        if name.startswith("hf:"):
            name = import_model(self.host, name.removeprefix("hf:"), self.say)
        with _reach(self.host) as client:
            weights = self._find(name, client.digests())
            traits = client.traits(name)
            usual = min(context or LOCAL_CONTEXT, traits.context or context or LOCAL_CONTEXT)
            think = traits.least_thinking
            return OllamaModel(
                host=self.host,
                name=name,
                digest=digest(weights or name, usual, *filter(None, (think, options))),
                context=usual if context else min(traits.context or usual, self.most_context),
                usual_context=usual,
                timeout=timeout,
                server_refuses_overflow=client.version() >= REFUSES_OVERFLOW_SINCE,
                think=think,
                options=options,
            )

    def has(self, name: str) -> bool:
        with _reach(self.host) as client:
            return name in client.digests()

    def _find(self, name: str, digests: dict[str, str]) -> str:
        for listed, weights in digests.items():
            if listed.lower() in (name.lower(), f"{name.lower()}:latest"):
                return weights
        raise InputError(
            f"Ollama at {shown(self.host)} has no model {name}. "
            f"It has: {', '.join(sorted(digests)) or 'none'}. "
            f"Run `{self.pull_command} {name}`, or name another model. "
            "A name like hf:OWNER/NAME is fetched from Hugging Face."
        )


@contextmanager
def open_ollama(host: str | None, say: Callable[[str], None]) -> Iterator[Ollama]:
    """The server at `host`; with none, the user's running one, or else one started and stopped here."""
    if host:
        with _reach(host) as client:
            client.digests()
        yield Ollama(host, say)
    elif answers(running := usual_host()):
        yield Ollama(running, say)
    else:
        with _start(say) as started:
            say(f"No Ollama answers at {shown(running)}, so one was started for this run at {started.host}")
            yield started


@contextmanager
def _start(say: Callable[[str], None]) -> Iterator[Ollama]:
    if users_own := shutil.which("ollama"):
        program = Path(users_own)
        settings = {}
        pull = "ollama serve & sleep 3; ollama pull"
    else:
        program = install_ollama(say)
        store = os.environ.get("OLLAMA_MODELS") or str(cache_folder() / "models")
        # This is the CPU build, which reads a prompt more slowly with flash attention.
        settings = {"OLLAMA_MODELS": store, "OLLAMA_FLASH_ATTENTION": "0"}
        typed = shlex.quote(str(program))
        pull = f"OLLAMA_MODELS={shlex.quote(store)} {typed} serve & sleep 3; {typed} pull"
        if sys.platform == "darwin" or shutil.which("nvidia-smi") or shutil.which("rocm-smi"):
            say("This is Ollama's CPU build. To be sure of your GPU, install https://ollama.com/download")
    host, log = f"http://127.0.0.1:{free_port()}", cache_folder() / "ollama.log"
    # The user's own OLLAMA_ variables win over our settings.
    environment = {**SETTINGS, **settings, **os.environ, "OLLAMA_HOST": host}
    failure = (
        f"`{program} serve` did not start. Read {log} for the cause, "
        "or set `host` under [model] to a running Ollama."
    )
    command, ready = [str(program), "serve"], partial(answers, host)
    with run_server(command, environment, log, ready=ready, seconds=START_SECONDS, failure=failure):
        yield Ollama(host, say, pull) if users_own else Ollama(host, say, pull, LOCAL_CONTEXT)


def usual_host() -> str:
    return os.environ.get("OLLAMA_HOST") or DEFAULT_HOST


def answers(host: str) -> bool:
    try:
        connect(host, 5).digests()
    except FAILURES:
        return False
    return True


@contextmanager
def _reach(host: str) -> Iterator[Client]:
    try:
        client = connect(host, LOOKUP_SECONDS)
    except (ValueError, httpx.InvalidURL) as error:
        raise InputError(f"{shown(host)} is not an address. Write `host` like {DEFAULT_HOST}.") from error
    try:
        yield client
    except InputError:
        raise
    except FAILURES as error:
        raise OutageError(
            f"Ollama at {shown(host)} cannot be used: {cause(error)}. Start it with `ollama serve`, "
            "correct `host` under [model], or remove `host` to have a server started for you."
        ) from error
