"""The loop from Python, with no Prefect server."""

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.evidence import Propose
from apexflow.core.policy import PolicyRound, ReallocationPolicy
from apexflow.core.records import Attempt, Status, StatusChange, Verdict
from apexflow.core.settings import parse
from apexflow.core.stats.gate import CHECKS, Admission, compose
from apexflow.loop.budget import Line, Portfolio, reallocate
from apexflow.loop.checks.gate import Statuses
from apexflow.loop.rank import next_budgets
from apexflow.loop.snapshot import Snapshot
from apexflow.loop.snapshot import snapshot as take_snapshot
from apexflow.loop.steps import Steps
from apexflow.loop.tick import run_ticks
from apexflow.loop.trail import RecursiveReport, SelfImproveReport
from apexflow.runtime.opening import SelfImproveConfig, loop_settings, open_run
from apexflow.store.store import Store
from apexflow.tuning.policy import evolve_policy, read_archive
from apexflow.tuning.problems import Effort
from apexflow.tuning.recursive import run_rounds

Workspace = Store | str | os.PathLike[str]
Policy = ReallocationPolicy | PolicyRound | Mapping[str, float]


def self_improve(
    store: Workspace,
    config: SelfImproveConfig | None = None,
    *,
    propose: Propose | None = None,
    statuses: Statuses | None = None,
) -> SelfImproveReport:
    """Runs `config.ticks` ticks. `propose` replaces the writer, and `statuses` adds checks that can veto."""
    with open_run(as_store(store), config, propose, statuses) as run:
        return run_ticks(run, run.planner.open_range(run.settings.loop.ticks), Steps())


def exam_archive(
    store: Workspace, config: SelfImproveConfig | None = None, *, statuses: Statuses | None = None
) -> SelfImproveReport:
    """Examines again all that was adopted and is not live, in a tick that searches for nothing."""
    with open_run(as_store(store), config, None, statuses, searches=False) as run:
        return run_ticks(run, run.planner.open_range(1, again=True), Steps())


def snapshot(store: Workspace) -> Snapshot:
    """Each slot's return, samples and statuses, each domain's leaderboard, and the archive's counts."""
    return take_snapshot(as_store(store))


def admit_record(record: Any = None, /, **statuses: object) -> Admission:
    """Composes checks' statuses into one verdict, as the gate does. It runs no check and stores nothing.

    `record` is an attempt, a row of the view `attempts`, or a dict of statuses.
    """
    return compose({**_statuses_in(record), **statuses})


def _statuses_in(record: Any) -> Mapping[str, object]:
    if isinstance(record, Attempt | StatusChange):
        record = {**dict(record), "stamp": record.stamp}
    elif hasattr(record, "_asdict"):  # A row from `itertuples`.
        record = record._asdict()
    if record is not None and (not hasattr(record, "keys") or hasattr(record, "columns")):
        raise InputError(
            f"`admit_record` was given a {type(record).__name__}. Give one of a tick's `attempts`, one row "
            "of the view `attempts`, or a dict of statuses."
        )
    fields = {} if record is None else dict(record)
    if len(fields.keys() & {"slot", "stamp", "verdict"}) < 2:  # No attempt, so each key names a check.
        return fields
    stamp, verdict = fields.get("stamp", "unknown"), fields.get("verdict")
    # No check has read an attempt that the screen turned down, and that must not pass as unexamined.
    return {name: fields.get(name) for name in CHECKS} | {
        "screen": None if verdict == Verdict.ADOPT else verdict,
        "stamp": stamp if isinstance(stamp, str) and stamp != Status.UNEXAMINED else None,
    }


def as_store(store: Workspace) -> Store:
    if not isinstance(store, Store | str | os.PathLike):
        raise InputError(f"Give a Store, or a workspace's folder, not {store!r:.80}.")
    return store if isinstance(store, Store) else Store(store)


def _policy(given: Policy | None, configured: ReallocationPolicy, where: str) -> ReallocationPolicy:
    """A round stands for the rule that it leaves in force, and a dict for the numbers that it changes."""
    given = given.policy if isinstance(given, PolicyRound) else given or configured
    numbers = {**configured.model_dump(), **given} if isinstance(given, Mapping) else given
    return parse(ReallocationPolicy, numbers, where)


def recursive_self_improve(
    store: Workspace,
    config: SelfImproveConfig | None = None,
    *,
    propose: Propose | None = None,
    policy_propose: Propose | None = None,
    outer_rounds: int = 2,
    policy_kwargs: Mapping[str, Any] | None = None,
    statuses: Statuses | None = None,
) -> RecursiveReport:
    """Each outer round runs `config.ticks` ticks, then searches the archive for a better rule to move the
    budget by. `policy_kwargs` may hold that search's `seeds`, `val_seeds` and `rounds`."""
    if outer_rounds < 1:
        raise InputError(f"`outer_rounds` is {outer_rounds}. Give 1 or more.")
    effort = parse(Effort, policy_kwargs or {}, "policy_kwargs")
    effort.check()
    with open_run(as_store(store), config, propose, statuses) as run:
        return run_rounds(run, outer_rounds, Steps(), effort, policy_propose)


def portfolio_report(
    source: Workspace | list[Mapping[str, Any]],
    config: SelfImproveConfig | None = None,
    *,
    min_budget: float | None = None,
    cap: float | None = None,
    policy: Policy | None = None,
    **numbers: float,
) -> Portfolio:
    """Each slot's next budget, from a workspace or from a list of lines. `policy` replaces the configured
    rule, and `numbers` any of its four. `min_budget` and `cap` are for lines. It stores nothing."""
    loop = loop_settings(None if isinstance(source, list | tuple) else as_store(source), config)
    rule = _policy(policy, loop.policy, "portfolio_report, `policy`")
    loop = loop.under(_policy(numbers, rule, "portfolio_report"))
    if isinstance(source, list | tuple):
        lines = [parse(Line, line, f"portfolio_report, line {n}") for n, line in enumerate(source, 1)]
        return reallocate(lines, loop.policy, min_budget, cap)
    store = as_store(source)
    last, before = [*(tick.budget_after for tick in islice(store.ticks(), 2)), {}, {}][:2]
    return next_budgets(snapshot(store).slots, list(last or loop.slots), before, loop)


def portfolio_evolve(
    store: Workspace,
    config: SelfImproveConfig | None = None,
    *,
    incumbent: Policy | None = None,
    propose: Propose | None = None,
    seeds: Sequence[int] | None = None,
    val_seeds: Sequence[int] | None = None,
    rounds: int = 4,
) -> PolicyRound:
    """Searches the archive for a rule that beats `incumbent`, by default the configured one. It stores
    nothing, calls no model, and rejects, with the reason, when it cannot search."""
    effort = parse(Effort, {"seeds": seeds, "val_seeds": val_seeds, "rounds": rounds}, "portfolio_evolve")
    effort.check()
    loop = loop_settings(store := as_store(store), config)
    loop = loop.under(_policy(incumbent, loop.policy, "portfolio_evolve, `incumbent`"))
    return evolve_policy(read_archive(store, loop), effort, propose)
