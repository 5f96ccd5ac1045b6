"""How a tick begins: one commit fixes all that it will do."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from apexflow.core.errors import InputError
from apexflow.core.profile import carry
from apexflow.core.progress import say
from apexflow.core.records import Adoption, Move, Numbers, Plan, Status, Target, TickRange, Verdict
from apexflow.core.scan import hidden_in
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.state import Events, State
from apexflow.core.values import Value, count, derive_seed, digest
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.outdated import corrected_examples
from apexflow.loop.checks.allowance import Exam
from apexflow.loop.contracts import contract_notes, with_current_contracts
from apexflow.loop.entrants import room_in_race
from apexflow.loop.owners_changes import spent_on_changes
from apexflow.loop.rank import allot, why_chosen
from apexflow.loop.sealing import adds_unfit, fit_for_exam, fit_to_tell
from apexflow.loop.sharing import Offers, Sharing
from apexflow.loop.snapshot import WINDOW, Recent, Snapshot, recent
from apexflow.loop.tuner import Tuner
from apexflow.store.files import AlteredError
from apexflow.store.store import Store

REMEMBERED = 12
"""Rejected entries that the writer is told of."""
ADMITTED = {None: set(Status), "flagged": {Status.FLAGGED, Status.PASSED}, "passed": {Status.PASSED}}
"""By `min_exam`: the statuses of the values that a tick starts from."""


class Stop(Value):
    """Why no tick is taken."""

    reason: str
    at_limit: bool = False
    """Whether it is for lack of time or money, so that the next run goes on from here."""


NOTHING_ADOPTED = Stop(reason="Every adopted change is already live, so there is nothing to examine.")
NO_SEARCHES = Stop(
    reason="`slots` lists only slots that tune the search, and there are too few new searches to tune it on. "
    "Add a slot that changes the agent, such as `rules`."
)
READ_HELD_OUT = (
    "cannot be tried: the writer had read runs that are now validation or exam tasks. "
    "It writes new ones from the other runs."
)
TOO_NEW = (
    "What is live or adopted needs a newer format than `format` under [production] allows. "
    "Upgrade production's readers, and remove that key."
)


@dataclass(frozen=True)
class Planner:
    store: Store
    loop: LoopSettings
    slots: Sequence[str]
    holdout: Holdout
    exam: Exam
    tuner: Tuner
    setting: str
    """A hash of the prompt, the agent, the tasks and the settings."""
    format_version: int
    sharing: Sharing

    def open_range(self, ticks: int, again: bool = False) -> TickRange:
        """The ticks of a like run that was cut off, or else new ones after any open tick."""
        state = self.store.state()
        if (span := state.span) and (len(span.numbers), span.again, span.outer) == (ticks, again, 0):
            say(f"Going on with the run that was cut off, at tick {state.ticks + 1}.")
            return span
        if is_open := self._is_open(state):
            say(
                f"Tick {state.ticks + 1} was cut off. It is finished first, so that its calls are not lost, "
                "and does not count towards what you asked for."
            )
        return TickRange(first=state.ticks + 1, last=state.ticks + ticks + is_open, again=again)

    def rank(self, evidence: Snapshot, span: TickRange, number: int) -> Plan | Stop:
        """Chooses the tick's targets, and commits its plan."""
        with self.store.writing() as state:
            if number <= state.ticks:
                return next(plan for plan in self.store.plans() if plan.tick == number)
            if state.plan and self._is_open(state):
                return state.plan
            plan = self._plan(state, evidence, span, number)
            if isinstance(plan, Plan):
                self.store.commit(Events(plan=plan), self.format_version)
            elif state.span:  # So that the next run is a new one, and not the rest of this.
                self.store.commit(Events(stopped=plan.reason))
        return plan

    def news(self, state: State) -> str:
        """A hash of all that there is to learn from. Our own runs on training tasks are no news."""
        allowed = [self.format_version] if self.format_version > 1 else []
        return digest(self.setting, state.staged, state.barred, [self.store.traces.count_logged()], *allowed)

    def _drop_unfit(self, state: State) -> list[str]:
        """Returns what the owner is told of it."""
        assert state.live
        live = state.live.profile
        fit = tuple(each for each in state.adoptions if not adds_unfit(self.store, self.holdout, each, live))
        if not (lost := len(state.adoptions) - len(fit)):
            return []
        self.store.commit(Events(adoptions=fit))
        return [f"Of the adopted changes, {lost} {READ_HELD_OUT}"]

    def _plan(self, state: State, evidence: Snapshot, span: TickRange, number: int) -> Plan | Stop:
        assert state.live
        left = self.exam.allowance(state, retired := self.exam.renewed(state))
        look = self.exam.open_look(state, left)
        if left.exhausted and not look and not self.exam.production_follows:
            return Stop(reason=left.advice)
        notes = [] if look else self._drop_unfit(state)
        held = self.store.state().adoptions
        admitted = ADMITTED[None if span.again else self.loop.min_exam]
        if look:
            adoptions = [each for each in state.adoptions if each.attempt in look.attempts]
            start = look.candidate
        elif self.exam.domains:
            adoptions = [each for each in held if each.status in admitted - {Status.DEMOTED}]
            start = self._working_profile(state.live.profile, adoptions)
        else:
            adoptions, start = [], state.live.profile
        if (working := self.store.profile(start)).format_version > self.format_version:
            raise InputError(TOO_NEW)
        tuned = (
            each for slot in self.tuner.slots if slot in state.tuned for each in state.tuned[slot].values
        )
        if span.again and not adoptions and all(each.status is Status.PASSED for each in tuned):
            return Stop(reason=notes[0]) if notes else NOTHING_ADOPTED
        numbers = self.tuner.in_use(state.tuned, admitted)
        offers = Offers() if look or span.again else self.sharing.waiting(state)
        targets = () if look or span.again else self._targets(evidence, state, number, numbers, offers)
        if not (targets or look or span.again):
            return NO_SEARCHES
        seen = recent(self.store)
        return Plan(
            tick=number,
            span=span,
            setting=self.setting,
            news=self.news(state),
            moves=state.moves,
            live=state.live.profile,
            start=start,
            adoptions=tuple(adoptions),
            targets=targets,
            total=self.loop.budget - spent_on_changes(self.store, number),
            seed=derive_seed(self.loop.seed, number),
            pinned=self.store.traces.pin(),
            staged=state.staged,
            retired=retired,
            barred=(*state.barred, *seen.demoted_marks),
            rejected=self._rejected(seen, number),
            margin=self.loop.margin or 0,
            numbers=numbers,
            shared={
                each.slot: tuple(entries[: room_in_race(each.budget // len(each.domains), working)])
                for each in targets
                if (entries := offers.entries.get(each.slot))
            },
            notes=(
                *notes,
                *(() if look else self._given_up()),
                *self._unfit_live(state.live),
                *self._unfit_draft(state),
                *offers.notes,
            ),
        )

    def _given_up(self) -> Iterator[str]:
        """The last tick promised that this one would finish its exam."""
        last = next(self.store.ticks(), None)
        for check in last.checks if last else ():
            if (check.name, check.status) == ("exam", Status.UNEXAMINED) and not check.is_exam_not_taken:
                yield (
                    "The exam that the last tick began cannot go on, since its tasks, the scoring, the agent "
                    "or a release has changed. That use of it is spent."
                )

    def _rejected(self, seen: Recent, number: int) -> tuple[str, ...]:
        """What was inconclusive may be tried again once the agent, the tasks or the settings have changed.
        So may what was rejected, once the agent or its texts have."""
        since = self.store.state().first_tick
        plans = takewhile(lambda plan: plan.tick >= number - WINDOW, self.store.plans())
        alike = {plan.tick for plan in plans if plan.setting == self.setting}
        lost = (
            each
            for each in fit_to_tell(self.store, self.holdout, seen.attempts)
            if (each.verdict is Verdict.REJECT and each.tick >= since)
            or (each.verdict is Verdict.INCONCLUSIVE and each.tick in alike)
        )
        return tuple(dict.fromkeys(text for each in lost for text in each.tried))[-REMEMBERED:]

    def _is_open(self, state: State) -> bool:
        if not (plan := state.plan) or self.store.holds_forgotten(plan.start):
            return False
        return (plan.setting, plan.moves) == (self.setting, state.moves)

    def _unfit_live(self, live: Move) -> Iterator[str]:
        whole, fit = map(self.store.profile, (live.profile, self._working_profile(live.profile, ())))
        if (model := whole.setup.model) and fit.setup.model != model:
            yield (
                f"Release {live.release} is live with {model}, which was trained on what is now forgotten, "
                "or is a validation or exam task. Ticks go on without those weights, and may never beat "
                "them. Run `apexflow rollback N` with a release that lacks them."
            )
        kept = self.store.forgotten.taken_out_of(whole)
        if gone := len(whole.all_examples()) - len(kept.all_examples()):
            yield (
                f"Release {live.release} is live with {count(gone, 'example')} from forgotten traces. "
                "The next release will lack them. To stop serving them now, run `apexflow rollback N`."
            )
        if wrong := len(corrected_examples(whole, self.exam.domains)):
            yield (
                f"Release {live.release} is live with {count(wrong, 'example')} whose answer you have since "
                "changed in your tasks. The next release will lack them. To stop serving them now, run "
                "`apexflow rollback N`."
            )
        yield from contract_notes(live.release, whole, self.exam.domains)
        if lost := len(whole.entries()) - len(fit.entries()):
            yield (
                f"The search goes on without {lost} of the entries of release {live.release}, since they "
                "rest on what is now a validation or exam task, or fail the scan. They stay live, so the "
                "next release has to make up for them."
            )

    def _unfit_draft(self, state: State) -> list[str]:
        if not (state.staged and state.live) or state.staged_tried:
            return []
        staged = self.store.profile(state.staged)
        fit = fit_for_exam(self.store, self.holdout, staged, state.live.profile)
        if not (lost := len(staged.entries()) - len(fit.entries())):
            return []
        return [f"Of the staged release's entries, {lost} {READ_HELD_OUT}"]

    def _working_profile(self, live: str, adoptions: Sequence[Adoption]) -> str:
        """The live profile, with the adopted changes applied."""
        profile = self.store.profile(live)
        for each in adoptions:
            with suppress(AlteredError):  # It is left out here, and the chain check reports it.
                profile = carry(
                    each.slot, self.store.profile(each.parent), self.store.profile(each.candidate), profile
                )
        # What an earlier version let go live would have the scan demote every change that is made to it.
        own, corrected = profile.own.whole, corrected_examples(profile, self.exam.domains)
        profile = self.store.forgotten.taken_out_of(
            profile.keeping(lambda part: not (hidden_in(part, own) or part in corrected))
        )
        profile = with_current_contracts(profile, self.exam.domains)
        return self.store.keep(fit_for_exam(self.store, self.holdout, profile, live))

    def _targets(
        self, evidence: Snapshot, state: State, number: int, numbers: dict[str, Numbers], offers: Offers
    ) -> tuple[Target, ...]:
        loop, names = self.loop, [domain.name for domain in self.exam.domains]
        domains = {s: self.tuner.domains(s, numbers) if s in self.tuner.slots else names for s in self.slots}
        ready = [slot for slot in self.slots if domains[slot]]
        widest = max(map(len, domains.values()))
        calls = allot(evidence, ready, state.budgets, loop, number - 1, widest, offers.entries)
        why = {slot: why_chosen(evidence, slot, loop.floor, loop.min_samples) for slot in calls}
        why |= dict.fromkeys(offers.entries, "entries shared from another workspace are waiting to be tried")
        return tuple(Target(slot=s, why=why[s], budget=calls[s], domains=tuple(domains[s])) for s in calls)
