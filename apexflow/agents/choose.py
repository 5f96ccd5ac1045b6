"""The agent that the settings name."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from apexflow.agents.agent import Agent
from apexflow.agents.builtin import BuiltinAgent
from apexflow.agents.function import FunctionAgent, find_function
from apexflow.domains.domain import Domain
from apexflow.models.model import Model, count_tokens
from apexflow.settings import Settings

AgentFunction = Callable[[dict[str, Any]], Any]


def outside_agent(workspace: Path, settings: Settings, given: AgentFunction | None = None) -> Agent | None:
    """None if the built-in agent is meant."""
    function = given or (find_function(workspace, settings.agent.run) if settings.agent.run else None)
    return FunctionAgent(function, settings.agent.version, settings.agent.timeout) if function else None


def builtin_agent(model: Model, settings: Settings, domains: Sequence[Domain]) -> Agent:
    lengths = {
        domain.name: 2 * max(count_tokens(task.answer or "") for task in domain.train) + 8
        for domain in domains
        if domain.scorer.name == "exact" and domain.contract and domain.contract.choices
    }
    return BuiltinAgent(model, settings.agent.max_tokens, settings.agent.temperature, lengths)
