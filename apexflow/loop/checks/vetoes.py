"""Consults the checks that can only veto. They go before the exam, so that no look is spent in vain."""

from collections.abc import Callable

from apexflow.core.errors import OutageError
from apexflow.core.records import Check, Plan, Status
from apexflow.core.redaction import redact
from apexflow.core.settings.loop import CheckSettings
from apexflow.core.values import derive_seed
from apexflow.loop.checks.audit import audit
from apexflow.loop.checks.chain import chain
from apexflow.loop.checks.gate import (
    CheckInput,
    CheckResult,
    Comparison,
    Consulted,
    Statuses,
    ask_caller,
    crashed,
)
from apexflow.loop.checks.red_team import read_text, red_team
from apexflow.loop.checks.tournament import tournament
from apexflow.loop.runner import Runner

VETOES = ("audit", "tournament", "red_team", "chain", "caller")
SHARE = 0.2
"""Of the calls that are left, for each of the three checks that run the agent. The exam has the rest."""


def consult(
    runner: Runner,
    settings: CheckSettings,
    seed: int,
    statuses: Statuses | None,
    plan: Plan,
    comparison: Comparison,
    name: str,
) -> Consulted:
    def work() -> Consulted:
        if name == "caller":
            return Consulted(checks=ask_caller(statuses, store.profile(comparison.working)))
        # The seed comes from the pair, so asking again about the same pair gives no second chance.
        return _run(
            runner, settings, derive_seed(seed, comparison.live, comparison.working), plan, comparison, name
        )

    # A value whose file was altered is left out of the working profile, and only the chain can say so.
    if comparison.working == comparison.live and not (comparison.adoptions and name == "chain"):
        return Consulted()
    store = runner.store
    return store.once(plan, name, Consulted, work)


def _run(
    runner: Runner, settings: CheckSettings, seed: int, plan: Plan, comparison: Comparison, name: str
) -> Consulted:
    checks: dict[str, Callable[[CheckInput], CheckResult | None] | None] = {
        "audit": audit,
        "tournament": tournament if settings.tournament else None,
        "red_team": red_team if settings.red_team else read_text,
        "chain": chain if settings.chain else None,
    }
    if not (check := checks[name]):
        return Consulted()
    label = name.replace("_", " ")
    domains = list(runner.domains_of(plan).values())
    with runner.evaluator(plan.tick, f"{plan.id} checks", label, int(SHARE * comparison.left)) as evaluator:
        try:
            result = check(CheckInput(runner.store, comparison, domains, evaluator, settings.sample, seed))
        except (OutageError, OSError):
            raise
        except Exception as error:
            result = CheckResult(Status.FLAGGED, crashed(error))
    runner.record(plan, name, evaluator.done)
    if result is None:
        return Consulted()
    reason, cost = redact(result.reason), evaluator.meter.spent
    return Consulted(
        checks=(Check(name=name, status=result.status, reason=reason, cost=cost, gain=result.gain),)
    )
