"""A trained LoRA adapter, as a profile holds it. Its numbers are in a file."""

import re

from apexflow.core.examples import Imprint
from apexflow.core.values import Value

PREFIX = "apexflow-"


def is_tuned(model: str) -> bool:
    """Whether this is the name of a model that is made from an adapter."""
    return bool(re.fullmatch(PREFIX + r".+:[0-9a-f]{12}", model))


class Weights(Value):
    model: str
    """The merged model's name in Ollama."""
    base: str
    """As hf:OWNER/NAME."""
    revision: str
    """The commit of `base` that it was trained on, and is merged with."""
    setting: str
    """A hash of the base and of how it was trained."""
    recipe: str
    """A hash of that and of the lessons."""
    sha256: str
    """Of the adapter's file."""
    imprints: tuple[Imprint, ...]
