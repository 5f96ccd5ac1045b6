"""What every table of apexflow.toml has in common."""

from pydantic import ConfigDict

from apexflow.core.values import Value


class Section(Value):
    model_config = ConfigDict(allow_inf_nan=False)
