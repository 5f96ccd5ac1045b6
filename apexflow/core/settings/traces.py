"""[traces]."""

from typing import Self

from pydantic import model_validator

from apexflow.core.values import Section


class TraceSettings(Section):
    outcome: str | None = None
    """The field or score that is the outcome, in the logs that have it."""
    scale: tuple[float, float] = (0, 1)
    """The worst score, and the best."""
    pass_at: float | None = None
    """With this, a score is a plain success if it is this good or better, and a plain failure if not."""

    @model_validator(mode="after")
    def _is_a_scale(self) -> Self:
        if self.scale[0] == self.scale[1]:
            raise ValueError("`scale` needs two different numbers: the worst score, and the best")
        if self.pass_at is not None and not min(self.scale) <= self.pass_at <= max(self.scale):
            raise ValueError("`pass_at` must lie on the `scale`")
        return self
