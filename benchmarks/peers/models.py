"""The agent and the writer of the comparison."""

import tomllib
from pathlib import Path

from apexflow.core.settings import Settings
from apexflow.models.models import Models

MODELS = Path(__file__).with_name("models.toml")


def models_in(file: Path) -> Models:
    return Models(Settings.model_validate(tomllib.loads(file.read_text())))
