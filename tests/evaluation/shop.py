"""A bicycle shop's logged conversations, and a workspace that draws steps from them."""

import json
import random

from apexflow import Store
from apexflow.core.settings import read_settings
from apexflow.evaluation.loading import read_domains, read_holdout
from tests.world import write_jsonl

POLICY = "You are the assistant of a bicycle shop. " + "Look an order up before you speak of it. " * 40
GREETING = "Hello there, I was hoping that you could help me with something today."
WELCOME = "Of course, I am glad to help. What can I do for you today?"


def tool(name, about="Does it."):
    schema = {"type": "object", "properties": {"order": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": about, "parameters": schema}}


def said(role, text):
    return {"role": role, "content": text}


def called(name, arguments, result, id="x"):
    made = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


def chat(scenario, trial=0, prompt=POLICY):
    """Each trial is in other words, and all share their first three turns."""
    draw, order = random.Random(f"{scenario} {trial}"), f"ORD{7919 * scenario + 10007}"
    words = " ".join("".join(draw.choices("abcdefghijklmnop", k=6)) for _ in range(9))
    return [
        said("system", prompt),
        said("user", GREETING),
        said("assistant", WELCOME),
        said("user", f"{words} {order}"),
        *called("find_order", {"order": order}, "shipped", id=f"id-{draw.random()}"),
        said("assistant", f"Your order {order} has been shipped, and will be with you soon."),
        said("user", "Thank you very much, that is all that I needed today."),
    ]


def log(scenarios=60, named=True):
    """Two good trials of each scenario, and a failed one."""
    return [
        {"id": f"run-{n}-{trial}", "messages": chat(n, trial), "outcome": int(trial < 2)}
        | ({"task_id": f"s{n}"} if named else {})
        for n in range(scenarios)
        for trial in range(3)
    ]


class Shop:
    def __init__(self, folder, apexflow):
        self.folder, self.store = folder, Store(folder)
        self.run = lambda *arguments: apexflow(folder, *arguments)
        self.run("init")

    def take(self, records):
        return self.run("ingest", write_jsonl(self.folder / "log.jsonl", records))

    def draw(self, *options):
        self.drawn = self.run("tasks", "--from-traces", "--steps", "--json", *options).json
        return [*map(json.loads, (self.folder / self.drawn["file"]).read_text().splitlines())]

    def domain(self):
        return read_domains(self.store, read_settings(self.folder))[0]

    def holdout(self):
        return read_holdout(self.store, read_settings(self.folder))
