"""A simulated agent in a real workspace. A rule works by the word that it holds.

world = World(tmp_path, effects={"GOOD": 0.4})
report = self_improve(world.store, world.config(), propose=offering("Always be GOOD."))
"""

import json
import random
import sys
import types
import uuid
from contextlib import nullcontext

from apexflow import SelfImproveConfig, Store
from apexflow.core.settings import Settings
from apexflow.core.texts import Texts
from apexflow.evaluation.domain import split_of
from apexflow.evaluation.loading import read_domains
from apexflow.evaluation.task_file import to_task
from apexflow.releases.baseline import take_changes

PROMPT = "You answer questions about {{ product }}.\n"


def make_tasks(count, name="main", start=0):
    return [
        {"id": f"{name}-{n}", "input": f"question about {name} number {n}, please", "expected": "right"}
        for n in range(start, start + count)
    ]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def offering(*texts):
    """A proposer that offers the first of these that is neither held nor was rejected."""

    def propose(request):
        return [text for text in texts if text not in (*request.value, *request.rejected)][:1]

    return propose


def toml(settings):
    lines = []
    for section, keys in settings.items():
        lines += [f"[{section}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    return "\n".join(lines) + "\n"


class Said(list):
    """For `listen`: the lines that a run says."""

    say = list.append

    def track(self, label, total):
        return nullcontext(lambda calls: None)


class World:
    """`chance(request)` is the agent's chance of being right. Replace it, or `answer`, to plant more."""

    def __init__(self, folder, *, effects=None, base=0.3, tasks=400, domains=("main",), **sections):
        self.folder, self.store = folder, Store(folder)
        self.effects, self.base, self.requests = effects or {}, base, []
        self.tasks = {name: make_tasks(tasks, name) for name in domains}
        self.module = types.ModuleType(f"simulated_{uuid.uuid4().hex}")
        sys.modules[self.module.__name__] = self.module
        self.settings = {
            "agent": {"run": self.expose(self.agent)},
            **{f"domains.{name}": {"tasks": f"{name}.jsonl"} for name in domains},
            "loop": {"slots": ["rules"], "ticks": 1},
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "prompt.md").write_text(PROMPT)
        for name, rows in self.tasks.items():
            write_jsonl(folder / f"{name}.jsonl", rows)
        self.set(**sections)

    def set(self, **sections):
        """`main={...}` sets keys of [domains.main]."""
        for section, keys in sections.items():
            self.settings.setdefault(f"domains.{section}" if section in self.tasks else section, {}).update(
                keys
            )
        (self.folder / "apexflow.toml").write_text(toml(self.settings))

    def expose(self, function):
        """The "module:name" by which apexflow.toml can name the function."""
        setattr(self.module, function.__name__, function)
        return f"{self.module.__name__}:{function.__name__}"

    def agent(self, request):
        self.requests.append(request)
        return self.answer(request)

    def answer(self, request):
        luck = random.Random(f"{request['seed']} {request['system_prompt']}").random()
        return {"output": "right" if luck < self.chance(request) else "wrong"}

    def chance(self, request):
        return self.base + sum(
            gain for word, gain in self.effects.items() if word in request["system_prompt"]
        )

    def split(self, request):
        domain, _, number = request["task"]["id"].partition("-")
        return split_of(to_task(make_tasks(1, domain, int(number))[0], "", domain)).value

    def in_split(self, name):
        return [task for rows in self.tasks.values() for task in rows if self.split({"task": task}) == name]

    def config(self, **keys):
        return SelfImproveConfig(**keys)

    def rows(self, query):
        return self.store.sql(query).to_dict("records")

    @property
    def live(self):
        return self.store.profile(self.store.release("live").profile)

    @property
    def live_rules(self):
        return [entry.text for entry in self.live.rules]


def read_domain(workspace, name, given):
    (domain,) = read_domains(Store(workspace), Settings(domains={name: given}))
    return domain


def set_baseline(store, prompt, agent="agent"):
    """As a cycle does in a workspace with no tasks."""
    return list(take_changes(store, Settings(agent={"version": agent}), Texts(prompt), None))
