"""Trains with PyTorch, and serves through a real Ollama."""

import os
from importlib.util import find_spec

import pytest

from apexflow import Store, load, self_improve
from apexflow.core.settings import read_settings
from apexflow.core.settings.weights import WeightsSettings
from apexflow.evaluation.agents.tuned import tuned_models
from apexflow.models.lora.packing import TokenTurn, packs
from apexflow.models.models import Models
from apexflow.store.adapters import ADAPTER
from tests.world import toml, write_jsonl

pytestmark = [
    pytest.mark.real_model,
    pytest.mark.skipif(
        not (os.environ.get("APEXFLOW_TEST_MODEL") and find_spec("peft")),
        reason="set APEXFLOW_TEST_MODEL, and install the weights extra",
    ),
]
BASE = os.environ.get("APEXFLOW_TEST_MODEL")
TURNS = [TokenTurn([1, 2, 3, 4 + n], [20 - n, 21]) for n in range(8)]


@pytest.fixture
def random_model(tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    LlamaForCausalLM(LlamaConfig(vocab_size=22, initializer_range=0.5, **shape)).save_pretrained(
        tmp_path / "base"
    )
    return tmp_path / "base"


def test_chats_in_one_pack_get_the_logits_that_each_gets_alone(random_model):
    import torch

    from apexflow.models.lora.training import load, logits_of

    model, (pack,) = load(random_model).float(), packs(TURNS)
    chats = torch.tensor([[*turn.prompt, *turn.reply[:-1]] for turn in TURNS], device=model.device)
    assert torch.allclose(logits_of(model, pack), model(chats).logits[:, -2:].flatten(0, 1), atol=1e-4)


def test_training_that_is_cut_off_ends_with_the_same_adapter(random_model, tmp_path, monkeypatch):
    from apexflow.models.lora import training

    def train(name, stop_at=None):
        def on_step(done):
            steps.append(done)
            if done == stop_at:
                raise KeyboardInterrupt

        (folder := tmp_path / name).mkdir(exist_ok=True)
        training.train(
            random_model, [[turn] for turn in TURNS], WeightsSettings(epochs=4), 0, folder, on_step
        )
        return (folder / ADAPTER).read_bytes()

    monkeypatch.setattr(training, "MOST_ACTIVATIONS", 0)  # As for a large model.
    steps = []
    with pytest.raises(KeyboardInterrupt):
        train("cut", stop_at=2)
    assert train("cut") == train("whole")
    assert steps == [1, 2, 3, 4, 1, 2, 3, 4]


def test_an_adapter_is_trained_proved_and_served(tmp_path):
    from apexflow.models.lora.layout import Layout
    from apexflow.models.lora.merging import fetch_base

    kinds, animals = (
        ("red", "old", "big", "wet", "shy", "new", "odd"),
        ("cat", "dog", "hen", "fox", "owl", "elk", "bee"),
    )
    words = (f"{kind} {animal}" for kind in kinds for animal in animals)
    for split, count in {"train": 24, "validation": 8, "exam": 16}.items():
        rows = [{"id": f"{split}{n}", "input": next(words), "expected": "Zork"} for n in range(count)]
        write_jsonl(tmp_path / f"{split}.jsonl", rows)
    (tmp_path / "prompt.md").write_text("Reply.")
    settings = {
        "model": {"name": BASE, "context": 1024},
        "model.extra": {"num_thread": int(os.environ.get("OMP_NUM_THREADS", 2))},
        "agent": {"max_tokens": 4},
        "domains.main": {"tasks": ["train.jsonl", "validation.jsonl", "exam.jsonl"], "near_copies": False},
        "loop": {"slots": ["weights"], "ticks": 1, "budget": 200},
        "rings": {"red_team": False},
    }
    (tmp_path / "apexflow.toml").write_text(toml(settings))
    with Models(settings := read_settings(tmp_path)) as models:
        tuned = tuned_models(store := Store(tmp_path), settings, models, trains=True)
        try:
            assert self_improve(store).releases == [1]
            request, (weights,) = load(tmp_path).render("a tall giraffe"), store.adapters
            model = tuned.on(tuned.servers[0], request["model"])
            reply = model.chat(request["messages"], max_tokens=8)
            assert (reply.text, reply.complete) == ("Zork", True)

            layout = Layout(model, fetch_base(weights.base, weights.revision))
            call = {"function": {"name": "feed", "arguments": {"animal": "owl"}}}
            tools = [{"type": "function", "function": {"name": "feed", "parameters": {"type": "object"}}}]
            turn = layout.turn(
                [*request["messages"], {"role": "assistant", "content": "", "tool_calls": [call]}], tools
            )
            assert layout.tokenizer.decode(turn.reply) == (
                '<tool_call>\n{"name": "feed", "arguments": {"animal":"owl"}}\n</tool_call><|im_end|>'
            )
            # With room for a call. One that is cut off is asked for again, and its tokens count twice.
            offered = model.chat(request["messages"], max_tokens=100, tools=tools)
            assert len(turn.prompt) == offered.usage.input_tokens
        finally:
            for weights in list(store.adapters):
                tuned.remove(weights)
        assert not tuned.servers[0].has(request["model"])
