"""[loop], [sharing], [rings] and [production]."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from apexflow.core.policy import ReallocationPolicy
from apexflow.core.values import Section, added_later


def _from_the_hub(name: str) -> str:
    if name and not re.fullmatch(r"hf:\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?", name):
        raise ValueError('write it as "hf:OWNER/NAME", such as "hf:Xenova/all-MiniLM-L6-v2"')
    return name


class LoopSettings(Section):
    slots: tuple[str, ...] = Field(("topology", "examples", "harness", "principles"), min_length=1)
    """In the order first tried: those that need no writer come first, and of them the one that can mend the
    form of the replies without a longer prompt. Records copy this spelling, so `rules` keeps its first."""
    ticks: int = Field(3, ge=1)
    top_k: int = Field(2, ge=1)
    budget: int = Field(1500, ge=1)
    explore: int = Field(1, ge=0)
    floor: float = Field(0.5, ge=0)
    min_samples: int = Field(2, ge=1)
    grow: float = Field(0.5, ge=0)
    shrink: float = Field(0.5, ge=0, le=1)
    min_exam: Literal["flagged", "passed"] | None = None
    auto_release: bool = True
    seed: int = 0
    prompt_tokens: int = Field(2000, ge=50)
    embedder: Annotated[str, AfterValidator(_from_the_hub)] = added_later(default="")
    """The model by which the nearest examples are found. With none, they are found by their words."""
    max_minutes: float | None = Field(None, gt=0)
    """Of wall time for one run. The next run goes on from where it stopped."""
    max_cost: float | None = Field(None, gt=0)
    """Likewise, in the currency of the prices."""
    margin: float | None = Field(None, gt=0, le=50)
    """Points that a cheaper profile may lose."""

    @property
    def policy(self) -> ReallocationPolicy:
        return ReallocationPolicy(
            floor=self.floor, grow=self.grow, shrink=self.shrink, min_samples=self.min_samples
        )

    def under(self, policy: ReallocationPolicy) -> Self:
        return self.model_copy(update=policy.model_dump())


class SharingSettings(Section):
    sources: tuple[str, ...] = Field((), alias="from")
    """Workspaces, or exported releases."""


class CheckSettings(Section):
    tournament: bool = True
    red_team: bool = True
    chain: bool = True
    sample: int = Field(40, ge=10)


class ProductionSettings(Section):
    share: float = Field(1, gt=0, le=1)
    traces: int = Field(400, ge=20)
    prove: bool = False
    wait_hours: float = Field(24, ge=0)
    max_days: float = Field(30, gt=0)
    format: Literal[1, 2, 3] | None = None
    """The newest that production can read. None is the workspace's own."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_a_proof(cls, given: Any) -> Any:
        proves = isinstance(given, dict) and given.get("prove") is True
        return {"share": 0.5, "traces": 1000, **given} if proves else given

    @model_validator(mode="after")
    def _leaves_a_rest(self) -> Self:
        if self.prove and self.share == 1:
            raise ValueError("`prove` compares two releases side by side, so set `share` below 1")
        return self
