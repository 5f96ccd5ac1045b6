"""How each slot's budget follows its measured return."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum

from pydantic import ConfigDict

from apexflow.core.errors import InputError
from apexflow.core.policy import ReallocationPolicy as ReallocationPolicy
from apexflow.core.values import Value, count

LEAST_CALLS = 60
"""For one slot on one domain."""
DEFAULT_MINIMUM = 0.05


class Line(Value):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    budget: float
    cost: float
    mean_return: float
    samples: int
    diminishing: bool = False


class Action(StrEnum):
    GROW = "grow"
    SHRINK = "shrink"
    HOLD_FEW_SAMPLES = "hold_few_samples"
    HOLD_NO_COST = "hold_no_cost"


class Portfolio(Value):
    total_before: float
    budgets: dict[str, float]
    actions: dict[str, Action]


def reallocate(
    lines: Sequence[Line],
    policy: ReallocationPolicy,
    min_budget: float | None = None,
    cap: float | None = None,
) -> Portfolio:
    actions = {line.name: _action(line, policy) for line in lines}
    budgets = {line.name: line.budget for line in lines}
    for name, budget in budgets.items():
        if actions[name] is Action.GROW:
            budgets[name] = min(budget * (1 + policy.grow), math.inf if cap is None else cap)
        elif actions[name] is Action.SHRINK:
            least = DEFAULT_MINIMUM * budget if min_budget is None else min(min_budget, budget)
            budgets[name] = max(budget * (1 - policy.shrink), least)
    return Portfolio(total_before=sum(line.budget for line in lines), budgets=budgets, actions=actions)


def _action(line: Line, policy: ReallocationPolicy) -> Action:
    if line.samples < policy.min_samples:
        return Action.HOLD_FEW_SAMPLES
    if line.cost <= 0:
        return Action.HOLD_NO_COST
    return Action.SHRINK if line.diminishing or line.mean_return / line.cost < policy.floor else Action.GROW


def check_total(total: int, targets: int, domains: int) -> None:
    if total < (needed := 2 * LEAST_CALLS * targets * domains):
        raise InputError(
            f"A budget of {total} calls is too small for {count(targets, 'slot')} on "
            f"{count(domains, 'domain')}: each needs {LEAST_CALLS} calls, and the checks as many again. "
            f"Set `budget` under [loop] to at least {needed}, or lower `top_k`."
        )


def scale(budgets: Mapping[str, float], total: int, domains: int) -> dict[str, int]:
    """The targets' calls: half of the tick's total, in proportion, and none below the useful least."""
    least, calls = LEAST_CALLS * domains, total // 2
    weights = {slot: max(budget, 1e-9) for slot, budget in budgets.items()}
    shares: dict[str, int] = {}
    for slot in sorted(weights, key=weights.__getitem__):
        rest = sum(weight for name, weight in weights.items() if name not in shares)
        shares[slot] = max(least, int((calls - sum(shares.values())) * (weights[slot] / rest)))
    return {slot: shares[slot] for slot in budgets}
