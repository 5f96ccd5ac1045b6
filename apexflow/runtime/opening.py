"""A run's settings as Python values, and opening a run from them and from apexflow.toml."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict, Field, SkipValidation, model_validator

from apexflow.core.errors import InputError
from apexflow.core.evidence import Propose
from apexflow.core.policy import PolicyRound, ReallocationPolicy
from apexflow.core.progress import say
from apexflow.core.settings import FILE, Settings, read_settings
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.slot import SLOTS, find_slot, needs_writer, slot_name
from apexflow.evaluation.agents.agent import NoAgent, check_variables
from apexflow.evaluation.agents.choose import AgentFunction, builtin_agent, outside_agent
from apexflow.evaluation.agents.function import function_name
from apexflow.evaluation.agents.tuned import tuned_models, with_weights
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.limit import within_max_cost
from apexflow.evaluation.loading import find_scorer, given_domains, read_domains
from apexflow.evaluation.scorers.agreement import ready_judges
from apexflow.evaluation.scorers.own import ScoreFunction
from apexflow.loop.budget import check_total
from apexflow.loop.checks.gate import Statuses
from apexflow.loop.run import Run
from apexflow.models.models import Models
from apexflow.releases.own_texts import read_own
from apexflow.slots.entries import ORIGIN_FORMAT
from apexflow.slots.examples.choosing import check_embedder
from apexflow.store.store import Store
from apexflow.tuning.problems import Bench, Effort, check_benches, given_bench, holds_problems
from apexflow.tuning.slots import NumberSlots, number_slots
from apexflow.tuning.spec import SEARCH_SPECS


class SelfImproveConfig(LoopSettings, Effort):
    """The keys of `[loop]`, and what Python can give in place of files. What is not set comes from
    the workspace's apexflow.toml, if it has one."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    domains: SkipValidation[Mapping[str, Sequence[Any]] | None] = None
    """By name: lists of tasks, or of problems, as (train, validation, exam). No exam, no pass."""
    specs: SkipValidation[Mapping[str, Any]] = Field(default_factory=dict)
    """A `Spec` for each slot of your own."""
    agent: AgentFunction | None = None
    prompt: str | None = None
    """The text itself."""
    scorer: str | ScoreFunction = "exact"
    """For `domains`."""
    reallocation: ReallocationPolicy | None = None
    """Replaces `floor`, `grow`, `shrink` and `min_samples`."""

    @model_validator(mode="before")
    @classmethod
    def _unpack(cls, given: Any) -> Any:
        """`config` holds further keys, and a policy round stands for the rule that it leaves in force."""
        if not isinstance(given, Mapping):
            return given
        keys = {**(given.get("config") or {}), **{key: given[key] for key in given if key != "config"}}
        if isinstance(found := keys.get("reallocation"), PolicyRound):
            keys["reallocation"] = found.policy
        return keys


def open_run(
    store: Store,
    config: SelfImproveConfig | None,
    propose: Propose | None,
    statuses: Statuses | None,
    *,
    searches: bool = True,
) -> AbstractContextManager[Run]:
    return store.in_turn(lambda: prepare_run(store, config, propose, statuses, searches=searches))


@contextmanager
def prepare_run(
    store: Store,
    config: SelfImproveConfig | None = None,
    propose: Propose | None = None,
    statuses: Statuses | None = None,
    *,
    searches: bool = True,
) -> Iterator[Run]:
    """Checks the input, and then reaches the models. It writes nothing, so take the turn after it."""
    config = _config(config)
    given = config.domains or {}
    benches = [given_bench(name, splits) for name, splits in given.items() if holds_problems(splits)]
    settings = _settings(store, config, needs_file=config.domains is None)
    domains = _domains(store, settings, config, benches)
    slots = _slots(settings, config, has_tasks=bool(domains))
    for slot in filter(None, map(find_slot, slots)):
        store.need_format(slot.since_format, settings.production.format, f"The slot `{slot.name}`")
    if settings.loop.margin:
        store.need_format(3, settings.production.format, "`margin` under [loop]")
    numbers = replace(
        _numbers(store, config, slots, benches, has_tasks=bool(domains)), propose=propose, statuses=statuses
    )
    widest = max([len(domains), *map(len, numbers.given.values())])
    check_total(settings.loop.budget, min(settings.loop.top_k, len(slots)), widest)
    if not domains:
        own = read_own(
            store, settings, config.prompt if (store.workspace / FILE).exists() else config.prompt or ""
        )
        yield Run(store, settings, own, (), slots, NoAgent(), numbers, None, propose, statuses)
        return
    if settings.sharing.sources:
        store.need_format(ORIGIN_FORMAT, settings.production.format, "`from` under [sharing]")
    own = read_own(store, settings, config.prompt)
    version = store.format_version(settings.production.format)
    check_variables(own, [task for domain in domains for task in domain.tasks], version)
    outside = outside_agent(store.workspace, settings, config.agent)
    searches = searches or bool((cut_off := store.state().plan) and cut_off.targets)
    searched = list(filter(None, map(find_slot, slots))) if searches else []
    for slot in searched:
        slot.check(settings)
    if searches and "slots" not in config.model_fields_set:
        _name_unlisted(settings, slots)
    check_embedder(store, settings)
    with Models(settings) as models, within_max_cost(settings):
        domains = ready_judges(store, settings, models, domains)
        tuned = tuned_models(store, settings, models, trains=any(slot.trains for slot in searched))
        agent = with_weights(outside or builtin_agent(models.agent(), settings, domains), tuned)
        writer = models.writer() if searches and propose is None and needs_writer(slots) else None
        yield Run(store, settings, own, domains, slots, agent, numbers, writer, propose, statuses, tuned)


def loop_settings(store: Store | None, config: SelfImproveConfig | None) -> LoopSettings:
    """For work that runs no task."""
    return _settings(store, _config(config), needs_file=False).loop


def _config(given: object) -> SelfImproveConfig:
    if given and not isinstance(given, SelfImproveConfig):
        raise InputError(f"`config` is {given!r:.80}. Give a SelfImproveConfig.")
    return given if isinstance(given, SelfImproveConfig) else SelfImproveConfig()


def _settings(store: Store | None, config: SelfImproveConfig, *, needs_file: bool) -> Settings:
    settings = Settings()
    if store and (needs_file or (store.workspace / FILE).exists()):
        settings = read_settings(store.workspace)
    given = {key: getattr(config, key) for key in config.model_fields_set & LoopSettings.model_fields.keys()}
    given |= config.reallocation.model_dump() if config.reallocation else {}
    agent = {"run": function_name(config.agent)} if config.agent else {}
    return settings.model_copy(
        update={
            "loop": settings.loop.model_copy(update=given),
            "agent": settings.agent.model_copy(update=agent),
        }
    )


def _domains(
    store: Store, settings: Settings, config: SelfImproveConfig, benches: Sequence[Bench]
) -> list[Domain]:
    if config.domains is None:
        return read_domains(store, settings)
    if not config.domains:
        raise InputError("`domains` is empty. Give at least one, as (train, validation, exam).")
    tasks = {
        name: each for name, each in config.domains.items() if name not in {bench.name for bench in benches}
    }
    return given_domains(
        store, tasks, find_scorer(store.workspace, config.scorer, timeout=settings.agent.timeout)
    )


def _numbers(
    store: Store,
    config: SelfImproveConfig,
    slots: Sequence[str],
    benches: Sequence[Bench],
    *,
    has_tasks: bool,
) -> NumberSlots:
    effort = Effort(seeds=config.seeds, val_seeds=config.val_seeds, rounds=config.rounds)
    effort.check()
    check_benches(benches)
    return number_slots(store, slots, config.specs, benches, effort, has_tasks)


def _name_unlisted(settings: Settings, slots: Sequence[str]) -> None:
    """`init` writes `slots`, so an owner who later sets up a slot may not know that it must be listed."""
    for slot in SLOTS:
        if slot.is_implied(settings) and slot.name not in slots:
            say(f'`{slot.name}` is set up but not tried. To try it, add "{slot.name}" to `slots`.')


def _slots(settings: Settings, config: SelfImproveConfig, *, has_tasks: bool) -> tuple[str, ...]:
    """Unless Python lists the slots, those in `specs` are added."""
    named = settings.loop.slots
    if "slots" not in config.model_fields_set:
        implied = [
            s.name for s in SLOTS if "slots" not in settings.loop.model_fields_set and s.is_implied(settings)
        ]
        named = (*implied, *named, *config.specs) if has_tasks else tuple(config.specs or SEARCH_SPECS)
    known = dict.fromkeys([*(slot.name for slot in SLOTS), *SEARCH_SPECS, *config.specs])
    if unknown := [slot for slot in named if slot_name(slot) not in known]:
        raise InputError(f"Unknown slot {unknown[0]!r} in `slots`. Use: {', '.join(known)}.")
    if not has_tasks and (idle := [slot for slot in named if find_slot(slot)]):
        raise InputError(
            f"{idle[0]!r} evolves on tasks, and `domains` holds only problems. Add tasks, or remove it."
        )
    distinct = {slot_name(slot): slot for slot in named}.values()
    why_not = {name: slot.why_unusable(settings) if (slot := find_slot(name)) else None for name in distinct}
    if all(why_not.values()):
        raise InputError(f"`{named[0]}` cannot be evolved, since {why_not[named[0]]}, or add another slot.")
    return tuple(slot for slot in distinct if not why_not[slot])
