"""Trains a LoRA adapter with PEFT. Weights are read from safetensors alone, and no model's code is run."""

import gc
import math
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import LoraConfig, get_peft_model
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.core.settings.weights import WeightsSettings
from apexflow.models.lora import BATCH, SCALE, steps_for
from apexflow.models.lora.packing import Pack, TokenTurn, packs

RATE_BY_WIDTH = 0.6
"""Divided by the model's hidden size: 0.001 for SmolLM2-135M, and 0.00015 for a model of 8B."""
WARM_UP = 0.1
CHECKPOINT, CHECKPOINT_SECONDS = "checkpoint.safetensors", 30
MOST_ACTIVATIONS = 30_000_000
"""Tokens by width by layers, which is some 4 GB. Beyond it they are worked out twice instead of kept."""


def train(
    base: Path,
    lessons: Sequence[Sequence[TokenTurn]],
    settings: WeightsSettings,
    seed: int,
    folder: Path,
    on_step: Callable[[int], None],
) -> None:
    """Writes the adapter to `folder`, going on from any checkpoint there. `on_step` is told how many steps
    are done, and may raise to stop the work."""
    try:
        Training(base, lessons, settings, seed, folder / CHECKPOINT).run(on_step)
    except torch.OutOfMemoryError as error:
        raise InputError(
            "Training ran out of memory. Lower `max_tokens` under [weights], or choose a smaller `base`."
        ) from error
    finally:
        gc.collect()
        torch.cuda.empty_cache()  # Ollama needs the GPU next.
    (folder / CHECKPOINT).unlink(missing_ok=True)


def load(base: Path) -> Any:
    """On a GPU, if there is one."""
    transformers.logging.disable_progress_bar()
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    is_half = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        base,
        dtype=torch.bfloat16 if is_half else torch.float32,
        attn_implementation="sdpa",
        use_safetensors=True,
        trust_remote_code=False,
    )
    return model.to(device)


def logits_of(model: Any, pack: Pack) -> torch.Tensor:
    """At the places of the replies alone: over a whole prompt they would take more memory than the model."""
    mask = torch.from_numpy(pack.mask()).to(model.device)
    logits: torch.Tensor = model(
        input_ids=torch.tensor([pack.tokens], device=model.device),
        attention_mask=mask[None, None],
        position_ids=mask.sum(1)[None] - 1,
        logits_to_keep=torch.tensor(pack.places, device=model.device),
        use_cache=False,
    ).logits
    return logits[0].float()


class Training:
    def __init__(
        self,
        base: Path,
        lessons: Sequence[Sequence[TokenTurn]],
        settings: WeightsSettings,
        seed: int,
        path: Path,
    ) -> None:
        self.path, self.done, self.steps = path, 0, steps_for(len(lessons), settings.epochs)
        draw = random.Random(seed)
        self.order = [each for _ in range(settings.epochs) for each in draw.sample(lessons, len(lessons))]
        model = load(base)
        self.size = model.config.hidden_size * model.config.num_hidden_layers
        self.rate = settings.learning_rate or RATE_BY_WIDTH / model.config.hidden_size
        torch.manual_seed(seed)
        lora = LoraConfig(
            r=settings.rank,
            lora_alpha=SCALE * settings.rank,
            target_modules="all-linear",
            task_type="CAUSAL_LM",
        )
        self.model: Any = get_peft_model(model, lora).train()
        self.parameters = [each for each in self.model.parameters() if each.requires_grad]
        self.optimizer = torch.optim.AdamW(self.parameters, self.rate, weight_decay=0)

    def run(self, on_step: Callable[[int], None]) -> None:
        self._resume()
        saved = time.monotonic()
        while self.done < self.steps:
            loss = self._step()
            try:
                on_step(self.done)
            except BaseException:
                self._save()
                raise
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save()
                saved = time.monotonic()
            if 10 * self.done // self.steps > 10 * (self.done - 1) // self.steps:
                say(f"Training ({self.model.device}): step {self.done} of {self.steps}, loss {loss:.3f}")
        self.model.save_pretrained(self.path.parent, save_embedding_layers=False)

    def _step(self) -> float:
        batch = [turn for lesson in self.order[self.done * BATCH :][:BATCH] for turn in lesson]
        tokens, loss = sum(len(turn.reply) for turn in batch), 0.0
        for pack in packs(batch):
            if len(pack.tokens) * self.size > MOST_ACTIVATIONS and not self.model.is_gradient_checkpointing:
                self.model.gradient_checkpointing_enable({"use_reentrant": False})
            targets = torch.tensor(pack.targets, device=self.model.device)
            part = torch.nn.functional.cross_entropy(logits_of(self.model, pack), targets, reduction="sum")
            torch.autograd.backward(part / tokens)
            loss += part.item() / tokens
        if not math.isfinite(loss):
            raise InputError("Training diverged. Lower `learning_rate` under [weights].")
        rising = (self.done + 1) / WARM_UP
        falling = (self.steps - self.done) / (1 - WARM_UP)
        self.optimizer.param_groups[0]["lr"] = self.rate * min(rising, falling, self.steps) / self.steps
        torch.nn.utils.clip_grad_norm_(self.parameters, 1)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.done += 1
        return loss

    def _save(self) -> None:
        tensors = {
            f"{at}.{name}": value.detach()
            for at, each in enumerate(self.parameters)
            for name, value in {"value": each, **self.optimizer.state[each]}.items()
        }
        save_file(tensors, draft := self.path.with_suffix(".draft"))
        draft.replace(self.path)

    def _resume(self) -> None:
        try:
            tensors = load_file(self.path)
        except (FileNotFoundError, SafetensorError):  # A loss of power can leave half of one.
            return
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in tensors.items():
            at, _, name = key.partition(".")
            state.setdefault(int(at), {})[name] = value
        for number, each in enumerate(self.parameters):
            each.data.copy_(state[number].pop("value"))
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.done = int(state[0]["step"])
        say(f"Going on with the training that was cut off, after step {self.done} of {self.steps}.")
