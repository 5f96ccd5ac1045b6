"""A run's settings as Python values, and opening a run from them and from apexflow.toml."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import ConfigDict, SkipValidation

from apexflow.agents.choose import AgentFunction, builtin_agent, outside_agent
from apexflow.agents.function import function_name
from apexflow.domains.domain import Domain, check_isolation
from apexflow.domains.loading import ScoreFunction, find_scorer, given_domain, read_domain
from apexflow.errors import InputError
from apexflow.loop.brief import Propose
from apexflow.loop.budget import ReallocationPolicy, check_total
from apexflow.loop.run import Run, Statuses
from apexflow.models.shelf import Shelf
from apexflow.profiles.changes import ENTRY_NAMES
from apexflow.profiles.profile import AGENT_SLOTS
from apexflow.settings import FILE, Settings, read_prompt, read_settings
from apexflow.settings.loop import LoopSettings
from apexflow.store.store import Store


class SelfImproveConfig(LoopSettings):
    """The keys of `[loop]`, and what Python can give in place of files. What is not set comes from
    the workspace's apexflow.toml, if it has one."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    domains: SkipValidation[Mapping[str, Sequence[Sequence[Any]]] | None] = None
    """By name: lists of tasks as (train, validation, exam). Without an exam nothing is released."""
    agent: AgentFunction | None = None
    prompt: str | None = None
    """The text itself."""
    scorer: str | ScoreFunction = "exact"
    """For `domains`."""
    reallocation: ReallocationPolicy | None = None
    """Replaces `floor`, `grow`, `shrink` and `min_samples`."""


@contextmanager
def open_run(
    store: Store,
    config: SelfImproveConfig | None = None,
    propose: Propose | None = None,
    statuses: Statuses | None = None,
    *,
    searches: bool = True,
) -> Iterator[Run]:
    """Takes the workspace's turn, once the run is known to be able to start."""
    with prepare_run(store, config, propose, statuses, searches=searches) as run, store.one_run():
        yield run


@contextmanager
def prepare_run(
    store: Store,
    config: SelfImproveConfig | None = None,
    propose: Propose | None = None,
    statuses: Statuses | None = None,
    *,
    searches: bool = True,
) -> Iterator[Run]:
    """Checks the input, and then reaches the models. It writes nothing."""
    config = config or SelfImproveConfig()
    settings = _settings(store, config)
    prompt = read_prompt(store.workspace, settings) if config.prompt is None else config.prompt
    domains = _domains(store, settings, config)
    outside = outside_agent(store.workspace, settings, config.agent)
    slots = _slots(settings)
    check_total(settings.loop.budget, min(settings.loop.top_k, len(slots)), len(domains))
    searches = searches or bool((cut_off := store.journal.state().plan) and cut_off.targets)
    with Shelf(settings) as shelf:
        agent = outside or builtin_agent(shelf.agent(), settings, domains)
        writer = shelf.writer() if searches and propose is None and ENTRY_NAMES.keys() & set(slots) else None
        yield Run(store, settings, prompt, domains, slots, agent, writer, propose, statuses)


def _settings(store: Store, config: SelfImproveConfig) -> Settings:
    from_file = config.domains is None or (store.workspace / FILE).exists()
    settings = read_settings(store.workspace) if from_file else Settings()
    given = {key: getattr(config, key) for key in config.model_fields_set & LoopSettings.model_fields.keys()}
    given |= config.reallocation.model_dump() if config.reallocation else {}
    agent = {"run": function_name(config.agent)} if config.agent else {}
    return settings.model_copy(
        update={
            "loop": settings.loop.model_copy(update=given),
            "agent": settings.agent.model_copy(update=agent),
        }
    )


def _domains(store: Store, settings: Settings, config: SelfImproveConfig) -> list[Domain]:
    if config.domains is None:
        domains = [
            read_domain(store.workspace, name, each) for name, each in settings.domain_settings.items()
        ]
    else:
        scorer = find_scorer(store.workspace, config.scorer)
        domains = [given_domain(name, splits, scorer) for name, splits in config.domains.items()]
    if not domains:
        raise InputError("`domains` is empty. Give at least one, as (train, validation, exam).")
    check_isolation(domains)
    return domains


def _slots(settings: Settings) -> tuple[str, ...]:
    if unknown := [slot for slot in settings.loop.slots if slot not in AGENT_SLOTS]:
        raise InputError(f"Unknown slot {unknown[0]!r} in `slots`. Use: {', '.join(AGENT_SLOTS)}.")
    slots = tuple(
        slot for slot in dict.fromkeys(settings.loop.slots) if settings.follows_graph or slot != "topology"
    )
    if not slots:
        raise InputError(
            "`topology` is the only slot, and your agent does not say that it follows a graph. "
            "Add another slot, or set `follows_graph = true` under [agent]."
        )
    return slots
