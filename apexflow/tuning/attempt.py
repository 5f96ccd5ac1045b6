"""A tick's attempt on a slot of numbers."""

from collections.abc import Sequence

from apexflow.core.records import Attempt, Numbers, Plan
from apexflow.core.values import derive_seed
from apexflow.loop.run import Run
from apexflow.tuning.problems import Bench
from apexflow.tuning.search import Climb, Found, mark
from apexflow.tuning.trials import Trials


def evolve_numbers(run: Run, plan: Plan, slot: str, domain: str) -> Attempt:
    run.check_time()
    climb, start = climb_of(run, plan, slot, domain, plan.calls_for(slot)), plan.numbers[slot]
    found = climb.attempt(start)
    return Attempt(
        tick=plan.tick,
        slot=slot,
        domain=domain,
        verdict=found.verdict,
        reason=found.reason,
        cost=found.cost,
        gain=found.gain,
        changes=changes(slot, start, found),
        marks=(mark(slot, found.candidate),) if found.candidate else (),
        numbers=found.candidate,
        estimate=climb.bench.replayed,
    )


def climb_of(run: Run, plan: Plan, slot: str, domain: str, calls: float) -> Climb:
    benches: Sequence[Bench] = run.numbers.benches(run.store, slot, plan.numbers)
    return Climb(
        slot,
        next(bench for bench in benches if bench.name == domain),
        Trials(run.numbers.specs[slot], calls),
        run.numbers.effort,
        derive_seed(plan.seed, slot, domain),
        run.propose,
        others=[bench for bench in benches if bench.name != domain],
        barred=plan.barred,
    )


def changes(slot: str, start: Numbers, found: Found) -> tuple[str, ...]:
    moved = [(name, new) for name, new in (found.candidate or {}).items() if new != start[name]]
    return tuple(f"{slot}: {name} from {start[name]:.3g} to {new:.3g}" for name, new in moved)
