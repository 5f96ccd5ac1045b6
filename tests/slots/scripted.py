"""A writer that gives prepared replies, and traces to show it."""

import json

from apexflow.core.evidence import Evidence
from apexflow.core.model import Model, Reply, chat_tokens
from apexflow.core.profile import Profile
from apexflow.core.slot import slot_named
from apexflow.core.trace import Trace
from apexflow.core.values import input_hash


class Writer(Model):
    """Gives its replies in turn, then repeats the last. Like a real model, it refuses what cannot fit."""

    name = digest = "scripted"

    def __init__(self, *replies, context=4096):
        self.replies = [
            reply if isinstance(reply, Reply) else Reply(text=json.dumps(reply)) for reply in replies
        ]
        self.context = context
        self.prompts = []
        self.schemas = []

    def answer(self, request):
        messages, max_tokens, schema, *_ = request
        assert schema
        self.schemas.append(schema)
        assert chat_tokens(messages) + max_tokens <= self.context
        self.prompts.append("\n".join(message["content"] for message in messages))
        return self.replies[min(len(self.prompts), len(self.replies)) - 1]


def trace(name, task=None, **fields):
    task = task or f"task {name}"
    return Trace(id=str(name), task=task, input_hash=input_hash(task), **fields)


def rules(*texts):
    return {"rules": [{"pattern": "It went badly", "cause": "Haste.", "rule": text} for text in texts]}


def texts(entries):
    return [entry.text for entry in entries]


def cited(entry):
    return [source.trace for source in entry.sources]


class Pool:
    """Stored traces, in the order given."""

    def __init__(self, traces):
        self.failed = [each for each in traces if each.outcome == 0]
        self.passed = [each for each in traces if each.outcome != 0]

    def failures(self, limit, seed):
        return self.failed[:limit]

    def successes(self, limit, seed):
        return self.passed[:limit]

    def answered(self, limit, seed):
        return self.passed[:limit]

    def good_runs(self, failed):
        return []

    def paper_failures(self):
        return self.failed

    def paper_successes(self):
        return self.passed


def drafted(slot, writer, traces, *, parent=None, token_cap=2000, **more):
    """The slot's value after a cycle on these traces, and why anything was dropped."""
    evidence = Evidence(slot, parent or Profile(prompt=""), Pool(traces), writer, token_cap, 0, **more)
    return slot_named(slot).draft(evidence), evidence.dropped


def question_of(request):
    """The text of a request to Ollama."""
    return "\n".join(message["content"] for message in request["messages"])
