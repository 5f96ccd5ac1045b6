"""A workspace whose simulated agent is a file, so that any process can run it. It logs each call,
and waits for as long as there is a file named `hold`."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from apexflow import Store
from tests.fake_ollama import FakeOllama
from tests.slots.scripted import rules
from tests.world import PROMPT, make_tasks, toml, write_jsonl

AGENT = """
import hashlib, json, os, random, time
from pathlib import Path

HERE = Path(__file__).parent


def answer(request):
    call = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:16]
    log = os.open(HERE / "calls.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(log, f"{call} {os.getpid()}\\n".encode())
    os.close(log)
    while (HERE / "hold").exists():
        time.sleep(0.05)
    time.sleep(float((HERE / "delay").read_text() or 0))
    chance = 0.2 + GAIN * ("GOOD" in request["system_prompt"])
    luck = random.Random(f"{request['seed']} {request['system_prompt']}").random()
    return {"output": "right" if luck < chance else "wrong", "lesson": "Read the whole question."}
"""
COMMAND = [str(Path(sys.executable).with_name("apexflow"))]


class Writer(FakeOllama):
    """Writes `rules` and `principles`. While `fault(request)` returns something, that is the reply."""

    def __init__(self):
        super().__init__(reply=self._write)
        self.rules, self.principles = ["Always be GOOD."], ["When a question is long, read it twice."]
        self.fault = lambda request: None

    @property
    def settings(self):
        return {"host": self.host, "name": "writer"}

    def _write(self, request):
        if "format" not in request:  # The built-in agent.
            chance = 0.2 + 0.6 * ("GOOD" in request["messages"][0]["content"])
            right = random.Random(json.dumps(request["messages"])).random() < chance
            return self.fault(request) or ("right" if right else "wrong")
        wanted = rules(*self.rules) if asks_for_rules(request) else {"principles": self.principles}
        return self.fault(request) or json.dumps(wanted)


def asks_for_rules(request):
    return "rules" in request.get("format", {}).get("properties", ())


class Workplace:
    def __init__(self, folder, writer, *, tasks=200, gain=0.6, **sections):
        self.folder, self.store = folder, Store(folder)
        self.settings = {
            "model": writer.settings,
            "agent": {"run": "simulated:answer"},
            "domains.support": {"tasks": "tasks.jsonl"},
            "loop": {"slots": ["rules", "principles"], "ticks": 1, "budget": 500},
            "rings": {"sample": 10},
        }
        folder.mkdir(parents=True)
        (folder / "prompt.md").write_text(PROMPT)
        (folder / "simulated.py").write_text(f"GAIN = {gain}{AGENT}")
        (folder / "calls.log").touch()
        write_jsonl(folder / "tasks.jsonl", make_tasks(tasks))
        self.slow(0)
        self.set(**sections)

    def set(self, **sections):
        for section, keys in sections.items():
            self.settings.setdefault(section, {}).update(keys)
        (self.folder / "apexflow.toml").write_text(toml(self.settings))

    def slow(self, seconds):
        (self.folder / "delay").write_text(str(seconds))

    @property
    def calls(self):
        return (self.folder / "calls.log").read_text().split()[::2]

    @property
    def callers(self):
        return set(map(int, (self.folder / "calls.log").read_text().split()[1::2]))

    def start(self, *arguments, env=None, **options):
        """A command, in a process group of its own as under a shell, with none of this process's Prefect."""
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env={**clean_environment(self.folder.parent), **(env or {})},
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=600)
        assert process.returncode == 0, err
        return out

    def record(self):
        """All that was decided, without the times, and without the spending, which counts failed calls."""
        spending = {"cost": True, "spent": True, "attempts": {"__all__": {"spent"}}}
        return {
            "ticks": [tick.model_dump(mode="json", exclude=spending) for tick in self.store.ticks()],
            "releases": [release.model_dump(mode="json") for release in self.store.releases()],
            "looks": [commit.events.look for commit in self.store.journal if commit.events.look],
            "live": self.store.release("live").number,
        }


def clean_environment(folder):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return {**kept, "PREFECT_HOME": str(folder / "prefect-home"), "DO_NOT_TRACK": "1"}


def until(condition, seconds=300):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.1)
    return found
