"""The agent that the settings name."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from apexflow.core.model import Model, count_tokens
from apexflow.core.settings import Settings
from apexflow.evaluation.agents.agent import Agent
from apexflow.evaluation.agents.builtin import BuiltinAgent
from apexflow.evaluation.agents.command import CommandAgent
from apexflow.evaluation.agents.function import FunctionAgent, find_function
from apexflow.evaluation.agents.outside import OutsideAgent
from apexflow.evaluation.agents.url import UrlAgent
from apexflow.evaluation.domain import Domain

AgentFunction = Callable[[dict[str, Any]], Any]


def outside_agent(workspace: Path, settings: Settings, given: AgentFunction | None = None) -> Agent | None:
    """None if the built-in agent is meant."""
    agent = _outside(workspace, settings, given)
    return agent and agent.on(settings.agent.listed_model, settings.agent_prices)


def _outside(workspace: Path, settings: Settings, given: AgentFunction | None) -> OutsideAgent | None:
    agent = settings.agent
    if function := given or (find_function(workspace, agent.run, agent.timeout) if agent.run else None):
        return FunctionAgent(function, agent.version, agent.timeout, None if given else agent.run)
    if agent.command:
        return CommandAgent(agent.command, workspace, agent.version, agent.timeout)
    if not agent.url:
        return None
    served = UrlAgent(agent.url, agent.headers, agent.version, agent.timeout)
    served.filled_headers()  # A variable that is not set is refused before any work starts.
    return served


def builtin_agent(model: Model, settings: Settings, domains: Sequence[Domain]) -> Agent:
    lengths = {
        domain.name: 2 * max(map(count_tokens, domain.contract.choices)) + 8
        for domain in domains
        if domain.scorer.name == "exact" and domain.contract and domain.contract.choices
    }
    return BuiltinAgent(model, settings.agent.max_tokens, settings.agent.temperature, lengths)
