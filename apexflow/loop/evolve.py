"""One attempt: watch the working profile on training tasks, race candidates, and screen the best."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from apexflow.core.changes import ENTRY_NAMES, describe, marks, starts_holding
from apexflow.core.evidence import Evidence
from apexflow.core.profile import Profile
from apexflow.core.records import Attempt, Plan, Provenance, Verdict
from apexflow.core.redaction import redact
from apexflow.core.stats.pairs import gain_of, too_many_missing
from apexflow.core.stats.screen import Tally, screen
from apexflow.core.task import Task
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.core.values import derive_seed, digest, input_hash
from apexflow.evaluation.compare import missing_note, paired, run_checked
from apexflow.evaluation.domain import Domain, units
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.meter import MeteredModel
from apexflow.loop.checks.chain import cited_hash
from apexflow.loop.propose import candidates
from apexflow.loop.race import Race, Selection, TaskSampler
from apexflow.loop.run import Run
from apexflow.loop.snapshot import WINDOW
from apexflow.store.selection import TracePool
from apexflow.tuning.attempt import evolve_numbers

WATCHED = 30
WATCH_SHARE, RACE_SHARE = 0.15, 0.35
LEAST_RACED = 8
"""On fewer tasks, a race picks its winner by luck."""
CALL_PRICE = 0.02
"""What each further call for a task must gain, in score."""
ENTRY_PRICE = 0.02
"""What retiring an entry may seem to lose."""
BARRED = "all that was proposed was demoted or rolled back before, or quotes a held-out task"


def evolve(run: Run, plan: Plan, slot: str, domain: str) -> Attempt:
    def work() -> Attempt:
        if slot in run.numbers.specs:
            return evolve_numbers(run, plan, slot, domain)
        budget = plan.calls_for(slot)
        with run.evaluator(f"{plan.id} evolve", f"Tick {plan.tick}: {slot} on {domain}", budget) as evaluator:
            found = Evolution(run, plan, slot, run.domains_of(plan)[domain], evaluator).attempt()
        evaluations = run.record(plan, f"evolve {slot}/{domain}", evaluator.done)
        cited = (
            cited_hash(run.store, run.store.profile(found["candidate"]), slot)
            if "candidate" in found
            else None
        )
        provenance = Provenance(evaluations=evaluations, traces=cited)
        cost, parent = evaluator.meter.spent, plan.start
        return Attempt(
            tick=plan.tick, slot=slot, domain=domain, cost=cost, parent=parent, provenance=provenance, **found
        )

    return run.once(plan, f"evolve {slot}/{domain}", Attempt, work)


def price(evaluator: Evaluator, parent: Profile, candidate: Profile) -> float:
    """What a candidate must gain to be worth it. One that only removes something may lose a little."""
    only_retires = not any(marks(parent, candidate, slot) for slot in ENTRY_NAMES) and (
        len(candidate.harness) + len(candidate.principles) < len(parent.harness) + len(parent.principles)
    )
    return CALL_PRICE * (evaluator.cost(candidate) - evaluator.cost(parent)) - ENTRY_PRICE * only_retires


def explain(tally: Tally, evaluator: Evaluator) -> str:
    if not tally.pairs:
        return "no calls were left to validate it"
    if too_many_missing(tally.pairs):
        return f"it waits: {missing_note(evaluator.done)}"
    if tally.verdict() is Verdict.ADOPT:
        return "simpler, and no worse on validation" if tally.price < 0 else "better on validation"
    if not tally.differing:
        return "it changed no score on validation"
    if tally.verdict() is Verdict.INCONCLUSIVE:
        return "too small a lead on validation to tell from chance"
    return "not worth its extra calls" if tally.price > 0 else "no better on validation"


@dataclass
class Evolution:
    run: Run
    plan: Plan
    slot: str
    domain: Domain
    evaluator: Evaluator

    def __post_init__(self) -> None:
        self.parent = self.run.store.profile(self.plan.start)
        # All of the tick's slots share their samples, so that the parent's runs are paid for once.
        self.train_seed = derive_seed(self.plan.seed, "train")
        self.screen_seed = derive_seed(self.plan.seed, "screen")
        self.seed = derive_seed(self.plan.seed, self.slot, self.domain.name)

    def attempt(self) -> dict[str, Any]:
        watched = self._watch()
        if not watched:
            return {"verdict": Verdict.INCONCLUSIVE, "reason": "its budget pays for no run of the agent"}
        if all(each.score == 1 for each in watched):
            reason = f"nothing to learn: all {len(watched)} training tasks that were run already pass"
            return {"verdict": Verdict.REJECT, "reason": reason, "nothing_failed": True}
        proposed = candidates(brief := self._brief(watched))
        if not (entrants := [each for each in proposed if self._is_allowed(each)]):
            return {"verdict": Verdict.REJECT, "reason": BARRED if proposed else _nothing_new(brief.dropped)}
        entrants = entrants[:1] if self._mends_form(entrants[0], watched) else self._affordable(entrants)
        best, search = self._race(entrants, watched)
        return self._screen(best) | {"search": search, "tried": self._new_texts(entrants)}

    def _watch(self) -> list[Evaluation]:
        """The parent on a sample of training tasks: a larger one, if it fails none of the first."""
        tasks = [task for unit in units(self.domain.train, self.train_seed) for task in unit]
        runs = self.evaluator.meter.limit / self.evaluator.cost(self.parent)
        first = min(WATCHED, max(int(WATCH_SHARE * runs), 1))
        done = run_checked(self.evaluator, self.parent, tasks[:first], self.train_seed)
        if all(each.score in (1, None) for each in done):
            done += run_checked(
                self.evaluator, self.parent, tasks[first : int(RACE_SHARE * runs)], self.train_seed
            )
        return [each for each in done if each.score is not None]

    def _brief(self, watched: Sequence[Evaluation]) -> Evidence:
        run, holdout = self.run, self.run.holdout
        traces = list(map(_as_trace, watched))
        run.store.traces.add(traces)
        fresh = self.slot not in run.store.journal.state().staged_tried
        return Evidence(
            slot=self.slot,
            domain=self.domain.name,
            parent=self.parent,
            train=[
                task for task in self.domain.train if not holdout.quoted_in(f"{task.text}\n{task.answer}")
            ],
            contracts={
                each.name: each.contract
                for each in run.domains
                if each.contract and (run.format_version > 1 or not each.contract.tool_call)
            },
            runs=[trace for trace in traces if not holdout.touches(trace)],
            pool=TracePool(
                run.store.traces, self.plan.pinned, holdout.hashes, holdout.touches, self.domain.name
            ),
            staged=holdout.clean(run.store.profile(self.plan.staged)) if self.plan.staged and fresh else None,
            rejected=self.plan.rejected,
            token_cap=run.settings.loop.prompt_tokens,
            format_version=run.format_version,
            seed=self.seed,
            writer=run.writer and MeteredModel(run.writer, self.evaluator.meter),
            propose=run.propose,
        )

    def _is_allowed(self, candidate: Profile) -> bool:
        barred = set(self.plan.barred) & set(marks(self.parent, candidate, self.slot))
        return not barred and self.run.holdout.clean(candidate).id == candidate.id

    def _mends_form(self, candidate: Profile, watched: Sequence[Evaluation]) -> bool:
        """Where most replies break the contract, holding them to it skips the race, if it is yet untried."""
        if not starts_holding(self.parent, candidate) or price(self.evaluator, self.parent, candidate) > 0:
            return False
        broken = sum(
            bool(contract.breach(each.result.output))
            for each in watched
            if each.result
            and (contract := candidate.topology.contracts_for(each.task.input).get(self.domain.name))
        )
        tried = (each.candidate for tick in islice(self.run.store.ticks(), WINDOW) for each in tick.attempts)
        return broken > len(watched) / 2 and candidate.id not in tried

    def _affordable(self, entrants: Sequence[Profile]) -> list[Profile]:
        """As many as the race can tell apart, and at least two. All but the first take turns by tick."""
        left, chosen = RACE_SHARE * self.evaluator.meter.limit, list[Profile]()
        rest = deque(entrants[1:])
        rest.rotate(1 - self.plan.tick)
        for each in (entrants[0], *rest):
            if (cost := LEAST_RACED * self.evaluator.cost(each)) <= left or len(chosen) < 2:
                left -= cost
                chosen.append(each)
        return sorted(chosen, key=entrants.index)

    def _race(self, entrants: Sequence[Profile], watched: Sequence[Evaluation]) -> tuple[Profile, str | None]:
        if len(entrants) == 1:
            return entrants[0], None
        meter, numbers = self.evaluator.meter, self.plan.numbers
        failed = [each for each in watched if (each.score or 0) < FAILURE_BELOW]
        sample = (
            watched
            if len(watched) <= WATCHED
            else list({e.task.id: e for e in (*failed, *watched)}.values())[:WATCHED]
        )
        kept_back = meter.left - int(RACE_SHARE * meter.limit)

        def observe(candidate: int, positions: Sequence[int]) -> list[float | None] | None:
            if meter.left - len(positions) * self.evaluator.cost(entrants[candidate]) < max(kept_back, 0):
                return None
            tasks: list[Task] = [sample[at].task for at in positions]
            return [each.score for each in self.evaluator.run(entrants[candidate], tasks, self.train_seed)]

        race = Race(
            [each.score or 0.0 for each in sample],
            [price(self.evaluator, self.parent, entrant) for entrant in entrants],
            Selection(**numbers.get("selection", {})),
            TaskSampler(**numbers.get("task_sampler", {})),
        )
        leaders = list(race.steps(observe))
        return entrants[leaders[-1] if leaders else 0], self.run.store.keep(race.record())

    def _screen(self, best: Profile) -> dict[str, Any]:
        sample = units(self.domain.validation, self.screen_seed)
        pairs = paired(self.evaluator, self.parent, best, sample, self.screen_seed)
        tally = screen(pairs, price(self.evaluator, self.parent, best))
        return {
            "verdict": tally.verdict(),
            "reason": explain(tally, self.evaluator),
            "gain": gain_of(tally.pairs),
            "candidate": self.run.store.keep(best),
            "changes": tuple(map(redact, describe(self.parent, best))),
            "marks": marks(self.parent, best, self.slot),
        }

    def _new_texts(self, entrants: Sequence[Profile]) -> tuple[str, ...]:
        if self.slot not in ENTRY_NAMES:
            return ()
        held = getattr(self.parent, self.slot)
        new = (entry for profile in entrants for entry in getattr(profile, self.slot) if entry not in held)
        return tuple(dict.fromkeys(redact(entry.text) for entry in new))


def _nothing_new(dropped: Sequence[str]) -> str:
    return " ".join(["nothing new was proposed.", *dropped[:2]]).rstrip(".")


def _as_trace(evaluation: Evaluation) -> Trace:
    task, result = evaluation.task, evaluation.result
    assert result
    texts = {
        "actions": result.actions,
        "lesson": "\n".join(filter(None, (result.lesson, result.feedback))),
        "output": result.output,
        "expected": task.answer,
    }
    redacted: dict[str, Any] = {name: redact(text) for name, text in texts.items() if text}
    return Trace(
        id=f"self-{digest(evaluation.profile, task.hash, result)[:12]}",
        task=redact(task.text),
        input_hash=input_hash(task.text),
        files=tuple(map(redact, result.files)),
        source="self",
        outcome=evaluation.score,
        task_id=task.id,
        domain=task.domain,
        **redacted,
    )
