"""`weights` beside `examples`, each alone, on CLINC banking with a real model.

    APEXFLOW_SHARED=... python -m benchmarks.weights FOLDER [--slot NAME]... [--threads N]

The workspace gets 600 of the published training rows, and splits them as it does any file. The untouched
tasks are published test rows. Run it again to go on after an interruption; the times are then too low.
"""

import json
import os
import random
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import tomlkit
import typer

from apexflow import Store, load, self_improve
from apexflow.core.progress import listen
from apexflow.core.settings import read_settings
from apexflow.evaluation.agents.tuned import tuned_models
from apexflow.evaluation.evaluator import Evaluation
from apexflow.models.models import Models
from apexflow.releases.measure import measure

LABELLED = 600
TINY = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


class Printer:
    def say(self, text: str) -> None:
        print(time.strftime("%H:%M:%S"), text, flush=True)

    def track(self, label: str, total: int | None) -> Any:
        self.say(label)
        return nullcontext(lambda amount: None)


def workspace(folder: Path, slot: str, model: str, untouched: int, threads: int | None) -> Store:
    path = Path(os.environ["APEXFLOW_SHARED"]) / "data/tasks/clinc150/banking.jsonl"
    rows = list(map(json.loads, path.read_text().splitlines()))
    folder.mkdir(parents=True, exist_ok=True)
    for name, part, count in (("tasks", "train", LABELLED), ("untouched", "test", untouched)):
        chosen = random.Random(0).sample([row for row in rows if row["id"].startswith(part)], count)
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in chosen))
    labels = ", ".join(sorted({row["expected"] for row in rows}))
    prompt = f"Classify the bank customer's message as one of: {labels}.\nReply with the label only."
    (folder / "prompt.md").write_text(prompt)
    settings = {
        "model": {"name": model, "context": 2048, "extra": {"num_thread": threads} if threads else {}},
        "agent": {"max_tokens": 16},
        "loop": {"slots": [slot], "ticks": 1},
    }
    (folder / "apexflow.toml").write_text(tomlkit.dumps(settings))
    return Store(folder)


def processor_seconds() -> float:
    """With those of an Ollama that was started here, once it has stopped."""
    return sum(os.times()[:4])


def improved(store: Store) -> dict[str, Any]:
    began, used = time.perf_counter(), processor_seconds()
    self_improve(store)
    return {"seconds": round(time.perf_counter() - began), "processor": round(processor_seconds() - used)}


def measured(store: Store) -> dict[str, Any]:
    (tick,), (score, done) = store.ticks(), measure(store, store.workspace / "untouched.jsonl")
    found = {
        "release": tick.release,
        "exam": next(f"{each.reason}: {each.gain}" for each in tick.checks if each.name == "exam"),
        "calls": tick.cost,
        "untouched": str(score),
        "tokens_a_request": round(fmean(each.spent.tokens or 0 for each in done), 1),
        "seconds_a_request": round(fmean(each.spent.seconds or 0 for each in done), 3),
    }
    print(found, flush=True)
    return found | (agreement(store, done) if tick.release and list(store.adapters) else {})


def agreement(store: Store, done: list[Evaluation]) -> dict[str, Any]:
    """How often PyTorch, with the adapter unmerged and at full precision, would write what Ollama wrote."""
    import torch
    from peft import PeftModel

    from apexflow.models.lora import training
    from apexflow.models.lora.layout import Layout
    from apexflow.models.lora.merging import fetch_base
    from apexflow.models.lora.packing import packs

    (weights,), live = store.adapters, load(store.workspace)
    base = fetch_base(weights.base, weights.revision)
    with Models(settings := read_settings(store.workspace)) as models:
        tuned = tuned_models(store, settings, models)
        layout = Layout(tuned.on(tuned.servers[0], weights.model), base)
        turns = [
            layout.turn(
                [
                    *live.render(each.task.input)["messages"],
                    {"role": "assistant", "content": each.result.output},
                ],
                (),
            )
            for each in done
        ]
    model = PeftModel.from_pretrained(training.load(base), store.adapters.folder / weights.recipe)
    with torch.no_grad():
        batches = (pack for at in range(0, len(turns), 16) for pack in packs(turns[at : at + 16]))
        written = iter(
            [token for pack in batches for token in training.logits_of(model, pack).argmax(-1).tolist()]
        )
    same = sum([next(written) for _ in turn.reply] == turn.reply for turn in turns)
    return {"trained_on": len(weights.imprints), "agrees": f"{same} of {len(turns)}"}


def main(
    folder: Path,
    slots: Annotated[list[str] | None, typer.Option("--slot")] = None,
    model: str = TINY,
    untouched: Annotated[int, typer.Option(max=450)] = 300,
    threads: Annotated[int | None, typer.Option(help="For Ollama. PyTorch follows OMP_NUM_THREADS.")] = None,
) -> None:
    for slot in slots or ("weights", "examples"):
        store = workspace(folder / slot, slot, model, untouched, threads)
        for work in (improved, measured):
            if not (path := folder / f"{slot}-{work.__name__}.json").exists():
                with listen(Printer()):
                    path.write_text(json.dumps(work(store), indent=2))
            print(slot, path.read_text(), flush=True)


if __name__ == "__main__":
    typer.run(main)
