"""The agent and the writer of a task set."""

import tomllib
from pathlib import Path

from apexflow.core.settings import Settings
from apexflow.models.models import Models

MODELS = Path(__file__).with_name("models.toml")


def models_for(name: str, file: Path) -> Models:
    """What the file has under [sets.NAME] takes the place of its other tables."""
    tables = tomllib.loads(file.read_text())
    own = tables.pop("sets", {}).get(name, {})
    return Models(Settings.model_validate(tables | own))
