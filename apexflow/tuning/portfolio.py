"""The budgets of the next tick, and the search for a better rule to move them, from Python."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from apexflow.core.evidence import Propose
from apexflow.core.records import PolicyRound, ReallocationPolicy
from apexflow.core.settings import parse
from apexflow.loop.allot import next_budgets
from apexflow.loop.budget import Line, Portfolio, reallocate
from apexflow.loop.snapshot import snapshot
from apexflow.runtime.api import Workspace, as_store
from apexflow.runtime.opening import SelfImproveConfig, loop_settings
from apexflow.tuning.policy import evolve_policy, read_archive
from apexflow.tuning.problems import Effort


def portfolio_report(
    source: Workspace | list[Mapping[str, Any]],
    config: SelfImproveConfig | None = None,
    *,
    min_budget: float | None = None,
    cap: float | None = None,
    **policy: float,
) -> Portfolio:
    """Each slot's next budget, from a workspace or from a list of lines. `policy` replaces any of the four
    numbers, and `min_budget` and `cap` are for lines. It stores nothing."""
    loop = loop_settings(None if isinstance(source, list | tuple) else as_store(source), config)
    loop = loop.under(parse(ReallocationPolicy, loop.policy.model_dump() | policy, "portfolio_report"))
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
    incumbent: ReallocationPolicy | None = None,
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
    return evolve_policy(read_archive(store, loop.under(incumbent or loop.policy)), effort, propose)
