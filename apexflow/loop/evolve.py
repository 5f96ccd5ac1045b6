"""One attempt: watch the working profile on training tasks, race candidates, and screen the best."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from typing import Any

from apexflow.core.evidence import Evidence
from apexflow.core.profile import Profile, carry, marks, starts_holding
from apexflow.core.records import Attempt, Plan, Provenance, Verdict
from apexflow.core.redaction import redact
from apexflow.core.slot import find_slot, slot_name, slot_named
from apexflow.core.stats.pairs import gain_of, pair
from apexflow.core.stats.screen import Tally, screen
from apexflow.core.values import derive_seed
from apexflow.evaluation.compare import in_passes, missing_note, run_checked
from apexflow.evaluation.domain import Domain, units, without_copies
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.meter import Purpose
from apexflow.evaluation.run_traces import as_trace
from apexflow.loop.checks.chain import cited_hash
from apexflow.loop.entrants import LEAST_RACED, RACE_SHARE, WATCHED, affordable, race_sample, run_race
from apexflow.loop.proposing import Proposer, candidates, why_nothing
from apexflow.loop.runner import Runner
from apexflow.loop.sealing import note_reading
from apexflow.loop.snapshot import WINDOW
from apexflow.loop.tuner import Tuner
from apexflow.loop.verdict import NoCandidate, Search, attempt, changes_of, explain
from apexflow.loop.worth import at_price, costs, price
from apexflow.store.diagnoses import note_diagnosis

WATCH_SHARE, SCREEN_SHARE = 0.15, 0.3
"""Of an attempt's calls. A second try is made only with what it leaves for the screen."""
LESSON_SHARE = 0.25
"""For each slot that teaches another model."""
BARRED = "each candidate was found harmful or rolled back before, or quotes a held-out task"
UNPRICED = "; `margin` does not apply, since its cost is unknown: give `models` prices, or return `cost`"


def evolve(runner: Runner, proposer: Proposer, tuner: Tuner, plan: Plan, slot: str, domain: str) -> Attempt:
    def work() -> Attempt:
        if slot in tuner.slots:
            runner.check_time()
            return attempt(tuner.search(plan, slot, domain), plan.tick, slot, domain)
        label = f"{slot_name(slot)} on {domain}"
        with runner.evaluator(plan.tick, f"{plan.id} evolve", label, plan.calls_for(slot)) as evaluator:
            evaluator.meter.purpose = Purpose(plan.tick, f"{slot}/{domain}")
            search = Evolution(proposer, plan, slot, runner.domains_of(plan), domain, evaluator)
            found = attempt(search, plan.tick, slot, domain)
        provenance = Provenance(
            evaluations=runner.record(plan, stage, evaluator.done),
            traces=found.candidate and cited_hash(store, store.profile(found.candidate), slot),
        )
        return found.model_copy(update={"provenance": provenance})

    store, stage = runner.store, f"evolve {slot}/{domain}"
    return store.once(plan, stage, Attempt, work)


@dataclass
class Evolution(Search[Profile]):
    proposer: Proposer
    plan: Plan
    slot: str
    domains: Mapping[str, Domain]
    name: str
    evaluator: Evaluator
    search: str | None = None
    tried: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.store, self.domain = self.proposer.store, self.domains[self.name]
        self.parent = self.store.profile(self.plan.start)
        # All of the tick's slots share their samples, so that the parent's runs are paid for once.
        self.train_seed = derive_seed(self.plan.seed, "train")
        self.screen_seed = derive_seed(self.plan.seed, "screen")

    def best(self) -> Profile:
        if not (watched := self._watch()):
            raise NoCandidate(
                Verdict.INCONCLUSIVE, "its share of `budget` is too small for one run of the agent"
            )
        slot = slot_named(self.slot)
        is_trained = slot.trains and self.parent.value(self.slot) != slot.default
        if all(each.score == 1 for each in watched) and not is_trained:
            best = self._cheaper(watched)
        else:
            best = self._best_shared(watched) or self._better(watched)
        return best if best.setup.model == self.parent.setup.model else self._taught(best, watched)

    def _cheaper(self, watched: Sequence[Evaluation]) -> Profile:
        """Where nothing fails, the writer has nothing to say, and only a saving is left to find."""
        if self.plan.margin:
            for each in candidates(replace(self._evidence(watched), writer=None, propose=lambda _: ())):
                found = costs(self.evaluator, self.parent, each)
                if (not found or found.ratio() < 1) and self._is_allowed(each):
                    return each
        reason = f"nothing to learn: all {len(watched)} training tasks that were run already pass"
        raise NoCandidate(Verdict.REJECT, reason, nothing_failed=True)

    def _taught(self, pupil: Profile, watched: Sequence[Evaluation]) -> Profile:
        """Another model learns from its own failures, on training tasks, before it is judged."""
        meter = self.evaluator.meter
        passed = {each.task.id: each.score or 0 for each in watched}
        tasks = [each.task for each in race_sample(watched)][: meter.left // 4 // self.evaluator.cost(pupil)]
        runs = [each for each in self.evaluator.run(pupil, tasks, self.train_seed) if each.score is not None]
        teachers = [slot for slot in map(find_slot, self.proposer.slots) if slot and slot.teaches]
        for slot in sorted(teachers, key=lambda slot: slot.uses_writer):
            if all((each.score or 0) >= passed[each.task.id] for each in runs):
                break
            calls = min(LESSON_SHARE * meter.limit, meter.left - SCREEN_SHARE * meter.limit)
            evaluator = replace(self.evaluator, meter=meter.part(int(calls)))
            if evaluator.meter.left < LEAST_RACED * evaluator.cost(pupil):
                break
            lesson = replace(self, slot=slot.name, evaluator=evaluator)
            lesson.parent = pupil
            with suppress(NoCandidate):
                taught = lesson._better(runs)
                tasks = [each.task for each in runs][: max(evaluator.meter.left, 0) // evaluator.cost(taught)]
                again = evaluator.run(taught, tasks, self.train_seed)
                pairs = (pair([old.score], [new.score]) for old, new in zip(runs, again, strict=False))
                if Tally.of(pairs, price(evaluator, pupil, taught)).verdict() is Verdict.ADOPT:
                    pupil = taught
                    runs = [each for each in again if each.score is not None]
        return pupil

    def _better(self, watched: Sequence[Evaluation]) -> Profile:
        proposed = candidates(evidence := self._evidence(watched))
        asks_writer = slot_named(self.slot).uses_writer and not evidence.propose
        if asks_writer and evidence.dropped and not any(each.ids_beyond(self.parent) for each in proposed):
            proposed = candidates(evidence)  # The question now says why all of the first answer was dropped.
        self.store.causes.add(evidence.causes)
        if evidence.diagnoses:
            note_diagnosis(self.store.cache, self.plan.tick, self.slot, self.name, evidence.diagnoses[-1])
        removals = (each for each in self._recent() if not each.marks)
        in_vain = {each.candidate for each in removals if each.verdict is not Verdict.ADOPT}
        proposed = [each for each in proposed if each.id not in in_vain]
        if not (entrants := [each for each in proposed if self._is_allowed(each)]):
            raise NoCandidate(Verdict.REJECT, BARRED if proposed else why_nothing(evidence, watched))
        goes_alone = not slot_named(self.slot).races or self._mends_form(entrants[0], watched)
        entrants = entrants[:1] if goes_alone else affordable(self.evaluator, entrants, self.plan.tick)
        best, _ = self._race(entrants, watched)
        if asks_writer and best.ids_beyond(self.parent):
            best = self._second_try(evidence, best, watched)
            written = best.ids_beyond(self.parent, evidence.staged)
            replaced = self.parent.ids_beyond(best)
            note_reading(self.store, self.proposer.holdout, written, evidence.shown, replaced)
        known = self.parent.entries()
        added = [redact(entry.shown) for key, entry in best.entries().items() if key not in known]
        self.tried = () if added[1:] else tuple(added)  # One of several may yet help alone.
        if evidence.propose:  # A caller is told of all that it offered, so that it moves on.
            new = (entry for each in entrants for key, entry in each.entries().items() if key not in known)
            self.tried = tuple(dict.fromkeys(redact(entry.shown) for entry in new))
        return best

    def _best_shared(self, watched: Sequence[Evaluation]) -> Profile | None:
        """Entries from elsewhere race one by one, and then the winner races all that gained, together."""
        entries = self.plan.shared.get(self.slot)
        offered = candidates(replace(self._evidence(watched), shared=entries)) if entries else []
        if not (entrants := [each for each in offered if self._is_allowed(each)]):
            return None
        best, gained = self._race(entrants, watched)
        together = reduce(lambda top, each: carry(self.slot, self.parent, each, top), gained, best)
        together = slot_named(self.slot).fit(self.parent, together.value(self.slot), self.proposer.token_cap)
        return best if together.id == best.id else self._race([best, together], watched)[0]

    def _second_try(self, evidence: Evidence, first: Profile, watched: Sequence[Evaluation]) -> Profile:
        """The writer sees what its best candidate fixed and broke, and revises it. The better one goes on."""
        evaluator, holdout = self.evaluator, self.proposer.holdout
        spare = evaluator.meter.left - int(SCREEN_SHARE * evaluator.meter.limit) - 1
        sample = race_sample(watched)[: max(spare, 0) // evaluator.cost(first, first)]
        if len(sample) < min(LEAST_RACED, len(watched)):
            return first
        tasks = [each.task for each in sample]
        done = [each for each in evaluator.run(first, tasks, self.train_seed) if each.score is not None]
        if all(each.score == 1 for each in done):
            return first
        runs = [trace for trace in map(as_trace, done) if not holdout.touches(trace)]
        self.store.traces.add(runs)
        before = {each.task.id: each.score or 0.0 for each in sample}
        revised = candidates(replace(evidence, parent=first, runs=runs, before=before, staged=None))
        second = next((each for each in revised if self._is_allowed(each)), None)
        if second is None or second.value_id(self.slot) == self.parent.value_id(self.slot):
            return first
        again = evaluator.run(second, [each.task for each in done], self.train_seed)
        return (
            second
            if sum(each.score or 0 for each in again) > sum(each.score or 0 for each in done)
            else first
        )

    def compare(self, candidate: Profile) -> Tally:
        sample = units(self.domain.validation, self.screen_seed)
        pairs = in_passes(self.evaluator, self.parent, candidate, sample, self.screen_seed)
        # A model that still waits for its proof has the margin, and another loss on top would sink both.
        live = self.store.profile(self.plan.live) if self.plan.margin else self.parent
        margin = self.plan.margin * (self.parent.setup.model == live.setup.model)
        return at_price(screen, pairs, lambda: price(self.evaluator, self.parent, candidate, margin))

    def why_missing(self) -> str:
        return missing_note(self.evaluator.done)

    def facts(self) -> dict[str, Any]:
        return {"cost": self.evaluator.meter.spent, "parent": self.plan.start}

    def describe(self, candidate: Profile, tally: Tally) -> dict[str, Any]:
        unpriced = self.plan.margin and not costs(self.evaluator, self.parent, candidate)
        return {
            "reason": explain(tally, self.why_missing()) + UNPRICED * bool(unpriced and tally.pairs),
            "gain": gain_of(tally.pairs),
            "candidate": self.store.keep(candidate),
            **changes_of(self.parent, candidate),
            "search": self.search,
            "tried": self.tried,
        }

    def _watch(self) -> list[Evaluation]:
        """The parent on a sample of training tasks: a larger one, if it fails none of the first."""
        tasks = [task for unit in units(without_copies(self.domain.train), self.train_seed) for task in unit]
        runs = self.evaluator.meter.limit / self.evaluator.cost(self.parent)
        first = min(WATCHED, max(int(WATCH_SHARE * runs), 1))
        done = run_checked(self.evaluator, self.parent, tasks[:first], self.train_seed)
        if all(each.score in (1, None) for each in done) and not slot_named(self.slot).trains:
            done += run_checked(
                self.evaluator, self.parent, tasks[first : int(RACE_SHARE * runs)], self.train_seed
            )
        return [each for each in done if each.score is not None]

    def _evidence(self, watched: Sequence[Evaluation]) -> Evidence:
        return self.proposer.evidence(
            self.plan, self.slot, self.domains, self.name, self.evaluator, self.parent, watched
        )

    def _is_allowed(self, candidate: Profile) -> bool:
        barred = set(self.plan.barred) & set(marks(self.parent, candidate, self.slot))
        return not barred and self.proposer.holdout.clean(candidate).id == candidate.id

    def _mends_form(self, candidate: Profile, watched: Sequence[Evaluation]) -> bool:
        """Where most replies break the contract, holding them to it skips the race, if it is yet untried."""
        if not starts_holding(self.parent, candidate) or price(self.evaluator, self.parent, candidate) > 0:
            return False
        broken = sum(
            bool(contract.breach(each.result.output))
            for each in watched
            if each.result
            and (contract := candidate.setup.topology.contracts_for(each.task.input).get(self.domain.name))
        )
        return broken > len(watched) / 2 and candidate.id not in (each.candidate for each in self._recent())

    def _recent(self) -> Iterator[Attempt]:
        return (each for tick in islice(self.store.ticks(), WINDOW) for each in tick.attempts)

    def _race(
        self, entrants: Sequence[Profile], watched: Sequence[Evaluation]
    ) -> tuple[Profile, list[Profile]]:
        """The winner, and all that led the parent."""
        if len(entrants) == 1:
            return entrants[0], []
        race, winner = run_race(self.evaluator, self.plan, self.parent, entrants, watched, self.train_seed)
        self.search = self.store.keep(race.record())
        return winner, [each for at, each in enumerate(entrants) if race.lead(at) > 0]
