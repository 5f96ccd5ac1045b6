"""LoRA adapters: training one, and serving it through Ollama. Only `training.py` imports PyTorch."""

import math

BATCH = 8
"""The tasks or traces in one step of training."""
SCALE = 2
"""LoRA's alpha over its rank."""


def steps_for(lessons: int, epochs: int) -> int:
    return math.ceil(lessons * epochs / BATCH)
