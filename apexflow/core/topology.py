"""The agent's workflow graph. It is a list of stages, so that every value can be run."""

from enum import StrEnum
from typing import Any, Self

from pydantic import Field, JsonValue, model_validator

from apexflow.core.contract import Contract
from apexflow.core.examples import Examples
from apexflow.core.values import Value


class Node(StrEnum):
    INTAKE = "intake"
    DISPATCH = "dispatch"
    RESEARCH = "research"
    PLAN = "plan"
    CODE = "code"
    REVIEW = "review"
    VERIFY = "verify"
    SUMMARIZE = "summarize"


CHECKS = (Node.REVIEW, Node.VERIFY)
FREE = (Node.RESEARCH, Node.VERIFY)
"""The nodes that call no model."""


class LoopBack(Value):
    """When the check `source` fails, go back to `target`, at most `limit` times."""

    source: Node
    target: Node = Node.CODE
    limit: int = Field(1, ge=1, le=3)


class Topology(Value):
    stages: tuple[tuple[Node, ...], ...] = ((Node.CODE,),)
    """Nodes of one stage are parallel: each sees only what earlier stages made."""
    loops: tuple[LoopBack, ...] = ()
    contracts: dict[str, Contract] = Field(default_factory=dict)
    """By domain. A `verify` that can loop back checks the output against it; any other holds it to it."""
    cases: Examples = Field(default_factory=Examples)
    """What `research` retrieves from."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if Node.CODE not in self.nodes or not all(self.stages):
            raise ValueError("a graph needs a `code` node, and no empty stage")
        for loop in self.loops:
            if loop.source not in CHECKS or self.stage_of(loop.target) >= self.stage_of(loop.source):
                raise ValueError("a loop-back goes from `review` or `verify` to an earlier stage")
        return self

    @property
    def nodes(self) -> list[Node]:
        return [node for stage in self.stages for node in stage]

    def stage_of(self, node: Node) -> int:
        return [at for at, stage in enumerate(self.stages) for _ in stage][self.nodes.index(node)]

    @property
    def holds_output(self) -> bool:
        return Node.VERIFY in self.nodes and all(loop.source is not Node.VERIFY for loop in self.loops)

    def contracts_for(self, given: JsonValue) -> dict[str, Contract]:
        return {name: fitted for name, each in self.contracts.items() if (fitted := each.for_input(given))}

    def for_agent(self, given: JsonValue) -> dict[str, Any]:
        return self.model_copy(update={"contracts": self.contracts_for(given)}).outline()

    def outline(self) -> dict[str, Any]:
        """What an agent that follows the graph is told of it."""
        return self.model_dump(mode="json", include={"stages", "loops", "contracts"})

    def __str__(self) -> str:
        path = " → ".join(" | ".join(stage) for stage in self.stages)
        notes = [f"a failed {loop.source} goes back to {loop.target}" for loop in self.loops]
        if self.holds_output and self.contracts:
            notes.append("output held to the contract")
        return f"{path} ({'; '.join(notes)})" if notes else path
