"""The cycle: from traces alone to a staged release."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.evidence import Evidence, Method
from apexflow.core.examples import Entries, Entry
from apexflow.core.model import Model
from apexflow.core.profile import Profile, added_marks, describe
from apexflow.core.progress import say, track
from apexflow.core.records import Origin, Release
from apexflow.core.settings import Settings, read_settings
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.slot import SLOTS, Slot, slot_name, slot_named
from apexflow.core.state import Events
from apexflow.core.texts import Texts
from apexflow.core.values import Value, digest
from apexflow.evaluation.drawing import has_own_tasks
from apexflow.evaluation.holdout import Holdout, sealed_note
from apexflow.evaluation.limit import within_max_cost
from apexflow.evaluation.loading import read_holdout
from apexflow.evaluation.meter import Meter, MeteredModel
from apexflow.loop.intake import tidy
from apexflow.loop.sealing import note_reading
from apexflow.loop.steps import Steps
from apexflow.models.models import Models
from apexflow.releases.baseline import live_profile, set_first, take_changes
from apexflow.releases.own_texts import read_own
from apexflow.releases.proving import try_staged
from apexflow.slots.examples.choosing import check_embedder
from apexflow.slots.failures.modes import FailureMode, failure_modes
from apexflow.slots.health import health_of
from apexflow.store.inbox import drain
from apexflow.store.selection import TracePool
from apexflow.store.store import Store


class Pin(Value):
    """What a cycle reads, fixed when it starts."""

    files: tuple[str, ...]
    base: Profile


class Draft(Value):
    slot: str
    profile: Profile | None
    """It holds only the slot's new value."""
    dropped: tuple[str, ...]


class CycleReport(Value):
    release: int
    method: Method
    traces: int
    failures: int
    rules: Entries
    principles: Entries
    changes: list[str]
    dropped: tuple[str, ...]
    health: float
    modes: tuple[FailureMode, ...] = ()
    on_trial: bool = False
    """Whether production is now its exam."""


@dataclass(frozen=True)
class Cycle:
    store: Store
    settings: Settings
    own: Texts
    method: Method
    holdout: Holdout
    writer: Model | None
    """None for as long as there is nothing new to ask it."""
    models: Models | None = None
    is_scheduled: bool = False

    @property
    def slots(self) -> list[str]:
        return [slot.name for slot in SLOTS if _takes_part(slot, self)]

    def draft_key(self, pin: Pin, slot: str) -> str:
        """It names the writer only by its settings, so that a draft is found with the writer out of reach."""
        return digest("draft", slot, pin, self.method, self.settings, sorted(self.holdout.hashes))

    def ready_for(self, pin: Pin) -> "Cycle":
        if self.writer or all(self.store.cache.find(self.draft_key(pin, slot), Draft) for slot in self.slots):
            return self
        assert self.models
        return replace(self, writer=self.models.writer())

    def pool(self, pin: Pin) -> TracePool:
        return TracePool(self.store.traces, pin.files, self.holdout.hashes, self.holdout.touches)


@contextmanager
def prepare_cycle(store: Store, method: Method, is_scheduled: bool = False) -> Iterator[Cycle]:
    """Checks the input, and reaches the writer if need be. It writes only what production has recorded."""
    settings = read_settings(store.workspace)
    own, holdout = read_own(store, settings), read_holdout(store, settings)
    check_embedder(store, settings)
    drain(store)
    _check_failures(TracePool(store.traces, store.traces.pin(), holdout.hashes, holdout.touches), method)
    with Models(settings) as models, within_max_cost(settings):
        cycle = Cycle(store, settings, own, method, holdout, None, models, is_scheduled)
        yield cycle.ready_for(_pin(cycle)[1])


def _check_failures(pool: TracePool, method: Method) -> None:
    if not pool.pinned:
        raise InputError("There are no traces to learn from. Add some with `apexflow ingest PATH`.")
    if pool.paper_failures() if method is Method.PAPER else pool.failures(1, 0):
        return
    if method is Method.PAPER:
        raise InputError(
            "There are no failures to learn from: the paper's method needs a `lesson` that holds error, "
            "fail, wrong or mistake. Leave out `--method paper` to let recorded outcomes decide."
        )
    raise InputError(
        "There are no failures to learn from, apart from any on validation and exam tasks. Ingest runs that "
        "failed, with `--map outcome=FIELD` if their outcome has another name."
    )


def run_cycle(cycle: Cycle, steps: Steps) -> CycleReport:
    pin = steps.run("pin traces", pin_traces, cycle)
    cycle = cycle.ready_for(pin)  # Traces may have come while the run waited for its turn.
    if not cycle.writer:
        say("Nothing new to learn from: these traces have been drafted from, so the writer is not asked.")
    drafts = steps.run_each(draft, {f"draft {slot}": (cycle, pin, slot) for slot in cycle.slots})
    steps.publish(report := steps.run("assemble", assemble, cycle, pin, drafts))
    return report


def pin_traces(cycle: Cycle) -> Pin:
    tidy(cycle.store, cycle.settings)
    if note := sealed_note(cycle.store.traces, cycle.holdout):
        say(note)
    key, pin = _pin(cycle)
    cycle.store.cache.remember(key, Pin, lambda: pin)
    return pin


def _pin(cycle: Cycle) -> tuple[str, Pin]:
    """With its key in the cache. On a schedule, a pin holds while only the ticks' own runs are new, or else
    a cycle and a tick would keep each other busy for ever."""
    store, holdout = cycle.store, cycle.holdout
    base = store.forgotten.taken_out_of(live_profile(store, cycle.own))
    base = holdout.clean(base, store.cited_traces(base.learned()))
    key = digest("pin", [*store.traces.count_logged()], base, cycle.settings, sorted(holdout.hashes))
    last = cycle.is_scheduled and store.cache.find(key, Pin)
    return key, last[0] if last else Pin(files=store.traces.pin(), base=base)


def draft(cycle: Cycle, pin: Pin, slot: str) -> Draft:
    return cycle.store.cache.remember(cycle.draft_key(pin, slot), Draft, lambda: _draft(cycle, pin, slot))


def _draft(cycle: Cycle, pin: Pin, slot: str) -> Draft:
    assert cycle.writer
    loop = cycle.settings.loop
    with track(f"Drafting {slot}", None) as advance:
        writer = MeteredModel(cycle.writer, Meter(cycle.store.cache, "cycle", sys.maxsize, advance))
        evidence = Evidence(
            slot,
            pin.base,
            cycle.pool(pin),
            writer,
            loop.prompt_tokens,
            loop.seed,
            cycle.method,
            loop.embedder,
            format_version=cycle.store.format_version(cycle.settings.production.format),
        )
        value = slot_named(slot).draft(evidence)
    cycle.store.causes.add(evidence.causes)
    profile = None if value is None else Profile(prompt="").with_value(slot, value)
    written = profile.ids_beyond(pin.base) if profile else set()
    note_reading(cycle.store, cycle.holdout, written, evidence.shown)
    return Draft(slot=slot, profile=profile, dropped=tuple(evidence.dropped))


def assemble(cycle: Cycle, pin: Pin, drafts: Sequence[Draft]) -> CycleReport:
    """Stages an unexamined release. The same traces, base and method stage none a second time."""
    profile, cap = pin.base, cycle.settings.loop.prompt_tokens
    # One part that was rolled back would keep every later draft from its trial.
    barred = set(cycle.store.state().barred if cycle.settings.production.prove else ())
    for each in drafts:
        if each.profile:
            value = each.profile.keeping(lambda e: not (isinstance(e, Entry) and e.id in barred)).value(
                each.slot
            )
            fitted = slot_named(each.slot).fit(profile, value, cap)
            profile = profile if barred & set(added_marks(profile, fitted)) else fitted
    profile = cycle.holdout.clean(profile)
    dropped = tuple(dict.fromkeys(line for each in drafts for line in each.dropped))
    counts = cycle.store.traces.count(pin.files)
    new = profile.keeping(lambda e: e not in pin.base.entries().values())
    release = _stage(cycle, profile, digest(pin, cycle.method, profile.id), dropped).number
    try_staged(cycle.store, cycle.settings)
    proof = cycle.store.state().open_proof
    return CycleReport(
        release=release,
        on_trial=bool(proof and proof.release == release),
        method=cycle.method,
        traces=counts.traces,
        failures=counts.failures,
        rules=new.rules,
        principles=new.principles,
        changes=describe(pin.base, profile),
        dropped=dropped,
        health=health_of(profile),
        modes=tuple(failure_modes(cycle.store, cycle.holdout, pin.files)),
    )


def _stage(cycle: Cycle, profile: Profile, key: str, notes: tuple[str, ...]) -> Release:
    store, agent = cycle.store, cycle.settings.agent_name
    set_first(store, cycle.settings, cycle.own)
    # Where there are tasks, or have been, the owner's changes wait for the next tick, which tests them.
    if not (store.state().ticks or has_own_tasks(store.workspace, cycle.settings)):
        for note in take_changes(store, cycle.settings, cycle.own, None):
            say(note)
    with store.writing() as state:
        assert state.live
        if staged := next((release for release in store.releases() if release.cycle == key), None):
            return staged
        release = Release(
            number=state.releases,
            profile=store.keep(profile),
            origin=Origin.CYCLE,
            agent=agent,
            model=cycle.settings.agent.listed_model,
            base=state.live.release,
            cycle=key,
            notes=notes,
        )
        store.commit(Events(release=release))
    return release


def _takes_part(slot: Slot[Any], cycle: Cycle) -> bool:
    """The default slots always do. Any other has to be listed, in a workspace whose format has it."""
    listed = cycle.settings.loop.slots if cycle.method is Method.DEFAULT else ()
    is_wanted = slot.name in map(slot_name, (*LoopSettings().slots, *listed))
    version = cycle.store.format_version(cycle.settings.production.format)
    return is_wanted and slot.since_format <= version and not slot.why_unusable(cycle.settings)
