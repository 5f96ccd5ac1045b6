"""Consults the rings that can only veto. They go before the exam, so that no look is spent in vain."""

from collections.abc import Callable

from apexflow.core.errors import OutageError
from apexflow.core.records import Check, Plan, Status
from apexflow.core.redaction import redact
from apexflow.core.values import Value, derive_seed
from apexflow.loop.checks.audit import audit
from apexflow.loop.checks.chain import chain
from apexflow.loop.checks.check import CheckInput, CheckResult, Comparison
from apexflow.loop.checks.red_team import read_text, red_team
from apexflow.loop.checks.tournament import tournament
from apexflow.loop.run import Run

VETOES = ("audit", "tournament", "red_team", "chain", "caller")
SHARE = 0.2
"""Of the calls that are left, for each of the three rings that run the agent. The exam has the rest."""


class Consulted(Value):
    rings: tuple[Check, ...]
    """Empty for a ring that was not consulted. The caller may speak for several."""


def consult(run: Run, plan: Plan, comparison: Comparison, name: str) -> Consulted:
    # A held value whose file was altered is left out of the working profile, and only the chain can say so.
    if comparison.working == comparison.live and not (comparison.held and name == "chain"):
        return Consulted(rings=())
    if name == "caller":
        return run.once(plan, name, Consulted, lambda: Consulted(rings=_ask_caller(run, comparison)))
    return run.once(plan, name, Consulted, lambda: Consulted(rings=_hear(run, plan, comparison, name)))


def _hear(run: Run, plan: Plan, comparison: Comparison, name: str) -> tuple[Check, ...]:
    settings = run.settings.rings
    rings: dict[str, Callable[[CheckInput], CheckResult | None] | None] = {
        "audit": audit,
        "tournament": tournament if settings.tournament else None,
        "red_team": red_team if settings.red_team else read_text,
        "chain": chain if settings.chain else None,
    }
    if not (check := rings[name]):
        return ()
    # The seed comes from the pair, so asking again about the same pair gives no second chance.
    seed = derive_seed(run.settings.loop.seed, comparison.live, comparison.working)
    label = f"Tick {plan.tick}: {name.replace('_', ' ')}"
    with run.evaluator(f"{plan.id} rings", label, int(SHARE * comparison.left)) as evaluator:
        given = CheckInput(
            run.store, comparison, list(run.domains_of(plan).values()), evaluator, settings.sample, seed
        )
        try:
            result = check(given)
        except (OutageError, OSError):
            raise
        except Exception as error:
            result = CheckResult(Status.FLAGGED, _crashed(error))
    run.record(plan, name, evaluator.done)
    if result is None:
        return ()
    reason, cost = redact(result.reason), evaluator.meter.spent
    return (Check(name=name, status=result.status, reason=reason, cost=cost, gain=result.gain),)


def _ask_caller(run: Run, comparison: Comparison) -> tuple[Check, ...]:
    if run.statuses is None:
        return ()
    try:
        statuses = dict(run.statuses(run.store.profile(comparison.working)))
    except Exception as error:
        return (Check(name="caller", status=Status.FLAGGED, reason=_crashed(error)),)
    return tuple(
        Check(name=f"caller's {name}", status=str(status), reason="given by the caller")
        for name, status in statuses.items()
        if status is not None
    )


def _crashed(error: Exception) -> str:
    return redact(f"the ring crashed: {type(error).__name__}: {error}")[:300]
