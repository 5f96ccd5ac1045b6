"""Evolves one slot of numbers: a climb on training problems, then a screen on other problems and seeds."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from apexflow.core.evidence import Propose, ProposeRequest
from apexflow.core.records import Gain, Numbers, Verdict
from apexflow.core.settings import parse
from apexflow.core.stats.screen import LOOK_FROM, Tally
from apexflow.core.values import Value, derive_seed, digest
from apexflow.evaluation.domain import Split
from apexflow.loop.verdict import NoCandidate, Search, attempt
from apexflow.tuning.problems import Bench, Effort, check_benches, given_bench
from apexflow.tuning.spec import PROPOSALS, as_spec
from apexflow.tuning.trials import SeededProblem, Trials, gain_between, runs_within, units_within

CLIMB_SHARE = 0.5
FEWEST_RUNS = 2


class Found(Value):
    verdict: Verdict
    reason: str
    value: dict[str, float | int]
    """What to use from now on: the candidate if it was adopted, and otherwise the start."""
    candidate: dict[str, float | int] | None = None
    gain: Gain | None = None
    """On the validation problems."""
    cost: int = 0


def meta_run(
    problems: Sequence[Any],
    val_problems: Sequence[Any],
    *,
    slot: str = "selection",
    spec: Any = None,
    propose: Propose | None = None,
    initial_state: Mapping[str, float] | None = None,
    seeds: Sequence[int] | None = None,
    val_seeds: Sequence[int] | None = None,
    rounds: int = 4,
    budget: int | None = None,
    seed: int = 0,
) -> Found:
    """Evolves a slot's value on `problems`, and validates it on `val_problems`. It stores nothing."""
    effort = parse(Effort, {"seeds": seeds, "val_seeds": val_seeds, "rounds": rounds}, "meta_run")
    effort.check()
    check_benches([bench := given_bench(slot, (problems, val_problems))])
    spec = as_spec(slot, spec)
    start = spec.read(slot, initial_state or {}, spec.start)
    trials = Trials(spec, math.inf if budget is None else budget)
    return Climb(slot, bench, start, trials, effort, seed, propose).found()


def mark(slot: str, value: Numbers) -> str:
    """By this a value is known if it is proposed again."""
    return digest(slot, {name: float(number) for name, number in value.items()})


@dataclass(frozen=True)
class Climb(Search[Numbers]):
    slot: str
    bench: Bench
    start: Numbers
    trials: Trials
    effort: Effort
    seed: int
    propose: Propose | None = None
    others: Sequence[Bench] = ()
    """The slot's other domains, which a candidate may not harm."""
    barred: Collection[str] = ()
    harm_from = LOOK_FROM

    def found(self) -> Found:
        made = attempt(self, 0, self.slot, self.bench.name)
        candidate = made.numbers and self.trials.spec.within(made.numbers)
        value = candidate if candidate and made.verdict is Verdict.ADOPT else self.start
        return Found(
            verdict=made.verdict,
            reason=made.reason,
            value=value,
            candidate=candidate,
            gain=made.gain,
            cost=made.cost,
        )

    def best(self) -> Numbers:
        runs = self._training_runs()
        scores = self.trials.scores(self.start, runs)
        if not (runs := [run for run, score in zip(runs, scores, strict=True) if score is not None]):
            raise NoCandidate(
                Verdict.INCONCLUSIVE, self.trials.error or "its budget is too small to try any value"
            )
        best, tried = self._climb(self.start, runs)
        if best != self.start:
            return best
        reason = f"none of {tried} proposals was better in training" if tried else "nothing new was proposed"
        raise NoCandidate(Verdict.REJECT, f"{reason} ({self.trials.error})" if self.trials.error else reason)

    def compare(self, candidate: Numbers) -> Tally:
        return self._compare(self.start, candidate, self.bench, 1 + len(self.others))

    def elsewhere(self, candidate: Numbers) -> Iterator[tuple[str, Tally]]:
        for at, other in enumerate(self.others):
            yield other.name, self._compare(self.start, candidate, other, len(self.others) - at)

    def why_missing(self) -> str:
        return f"more than a tenth of the results are missing: {self.trials.error}"

    def describe(self, candidate: Numbers, tally: Tally) -> dict[str, Any]:
        moved = [(name, self.start[name], new) for name, new in candidate.items() if new != self.start[name]]
        return {
            "gain": gain_between(tally.pairs),
            "changes": tuple(f"{self.slot}: {name} from {old:.3g} to {new:.3g}" for name, old, new in moved),
            "marks": (mark(self.slot, candidate),),
            "numbers": candidate,
        }

    def facts(self) -> dict[str, Any]:
        return {"cost": self.trials.cost, "estimate": self.bench.replayed}

    def _training_runs(self) -> list[SeededProblem]:
        """A sample small enough for every round's proposals to be run on all of it."""
        seeds = self.effort.seeds_of(Split.TRAIN, self.seed)
        calls = CLIMB_SHARE * self.trials.limit
        proposals = PROPOSALS * self.effort.rounds * self.trials.spec.population
        ample = runs_within(self.bench.train, seeds, calls / (1 + proposals), self.seed)
        least = runs_within(self.bench.train, seeds, calls / 2, self.seed)[:FEWEST_RUNS]
        return max(ample, least, key=len)

    def _climb(self, start: Numbers, runs: Sequence[SeededProblem]) -> tuple[Numbers, int]:
        scored = [(start, self._mean(start, runs))]
        calls = sum(problem.calls for problem, _ in runs)
        for number in range(self.effort.rounds):
            for value in self._proposals(scored, number):
                is_new = (
                    all(value != seen for seen, _ in scored) and mark(self.slot, value) not in self.barred
                )
                if is_new and self.trials.spent + calls <= CLIMB_SHARE * self.trials.limit:
                    scored.append((value, self._mean(value, runs)))
        return _ranked(scored)[0], len(scored) - 1

    def _proposals(self, scored: Sequence[tuple[Numbers, float]], number: int) -> list[Numbers]:
        parents = _ranked(scored)[: self.trials.spec.population]
        first = number * self.trials.spec.population
        return [
            child
            for at, parent in enumerate(parents, first)
            for child in self._children(parent, derive_seed(self.seed, at), scored)
        ]

    def _children(self, parent: Numbers, seed: int, scored: Sequence[tuple[Numbers, float]]) -> list[Numbers]:
        spec = self.trials.spec
        request = ProposeRequest(
            self.slot,
            self.bench.name,
            spec.within(parent),
            seed,
            bounds={name: (low, high) for name, (_, low, high) in spec.numbers.items()},
            tried=[(spec.within(value), score) for value, score in scored],
        )
        given = (spec.propose or self.propose or spec.nearby)(request)
        values = given if isinstance(given, list | tuple) else [] if given is None else [given]
        return [spec.read(self.slot, value, parent) for value in values]

    def _mean(self, value: Numbers, runs: Sequence[SeededProblem]) -> float:
        scores = self.trials.scores(value, runs)
        return round(fmean(-math.inf if score is None else score for score in scores), 12)

    def _compare(self, start: Numbers, candidate: Numbers, bench: Bench, sharers: int) -> Tally:
        seeds = self.effort.seeds_of(Split.VALIDATION, self.seed)
        calls = self.trials.left / sharers
        units = units_within(bench, bench.validation, seeds, calls, self.seed)
        return self.trials.compare(start, candidate, units)


def _ranked(scored: Sequence[tuple[Numbers, float]]) -> list[Numbers]:
    """The best first, and the earliest of equals, so that a tie changes nothing."""
    return [value for value, _ in sorted(scored, key=lambda each: -each[1])]
