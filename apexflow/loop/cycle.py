"""The cycle: from traces alone to a staged release. Each function is a step of `flows/cycle.py`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from apexflow.core.changes import add_entries, describe
from apexflow.core.errors import InputError
from apexflow.core.examples import Examples
from apexflow.core.model import Model
from apexflow.core.profile import Entries, Profile
from apexflow.core.progress import track
from apexflow.core.records import Origin, Release
from apexflow.core.render import added_tokens
from apexflow.core.settings import Settings, read_prompt, read_settings
from apexflow.core.state import Events
from apexflow.core.topology import Topology
from apexflow.core.trace import Trace
from apexflow.core.values import Value, digest
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.loading import read_holdout
from apexflow.evaluation.meter import Meter, MeteredModel
from apexflow.models.models import Models
from apexflow.releases.baseline import live_profile, set_baseline
from apexflow.slots.examples.choosing import NEAREST, POOL, gather
from apexflow.slots.failures.modes import FailureMode, failure_modes
from apexflow.slots.health import health_of
from apexflow.slots.topology.graphs import equip, evolve_structure
from apexflow.slots.writing import principles
from apexflow.slots.writing import rules as harness
from apexflow.slots.writing.filter import Proposal
from apexflow.slots.writing.method import Method
from apexflow.store.inbox import drain
from apexflow.store.selection import TracePool
from apexflow.store.store import Store

FAILURES, SUCCESSES = 200, 100
RULE_CALLS, PRINCIPLE_CALLS = 3, 2


class Pin(Value):
    """What a cycle reads, fixed when it starts."""

    files: tuple[str, ...]
    base: Profile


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


@dataclass(frozen=True)
class Cycle:
    store: Store
    settings: Settings
    prompt: str
    method: Method
    holdout: Holdout
    writer: Model

    def pool(self, pin: Pin) -> TracePool:
        return TracePool(self.store.traces, pin.files, self.holdout.hashes, self.holdout.touches)

    @contextmanager
    def writing(self, label: str, calls: int) -> Iterator[Model]:
        with track(label, calls) as advance:
            yield MeteredModel(self.writer, Meter(self.store.cache, "cycle", calls, advance))


@contextmanager
def prepare_cycle(store: Store, method: Method) -> Iterator[Cycle]:
    """Checks the input and reaches the writer. It writes nothing but what production has recorded."""
    settings = read_settings(store.workspace)
    prompt, holdout = read_prompt(store.workspace, settings), read_holdout(store.workspace, settings)
    drain(store)
    _check_failures(TracePool(store.traces, store.traces.pin(), holdout.hashes, holdout.touches), method)
    with Models(settings) as models:
        yield Cycle(store, settings, prompt, method, holdout, models.writer())


def _check_failures(pool: TracePool, method: Method) -> None:
    if not pool.pinned:
        raise InputError("There are no traces to learn from. Add some with `apexflow ingest PATH`.")
    if _failures(pool, method, 1, 0):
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


def _failures(pool: TracePool, method: Method, most: int, seed: int) -> list[Trace]:
    return pool.paper_failures() if method is Method.PAPER else pool.failures(most, seed)


def pin_traces(cycle: Cycle) -> Pin:
    base = cycle.holdout.clean(live_profile(cycle.store, cycle.prompt, cycle.settings.agent_name))
    return Pin(files=cycle.store.traces.pin(), base=base)


def mine_rules(cycle: Cycle, pin: Pin) -> Proposal:
    pool, seed = cycle.pool(pin), cycle.settings.loop.seed
    failures = _failures(pool, cycle.method, FAILURES, seed)
    good_runs = [] if cycle.method is Method.PAPER else pool.good_runs(failures)
    with cycle.writing("L1: rules from failures", RULE_CALLS) as writer:
        return harness.propose_rules(
            failures, good_runs, writer, prompt=cycle.prompt, held=pin.base.harness,
            method=cycle.method, seed=seed, max_calls=RULE_CALLS,
        )  # fmt: skip


def distil_principles(cycle: Cycle, pin: Pin) -> Proposal:
    pool, seed = cycle.pool(pin), cycle.settings.loop.seed
    successes = pool.paper_successes() if cycle.method is Method.PAPER else pool.successes(SUCCESSES, seed)
    with cycle.writing("L2: principles from successes", PRINCIPLE_CALLS) as writer:
        return principles.propose_principles(
            successes, writer, prompt=cycle.prompt, held=pin.base.principles,
            method=cycle.method, seed=seed, max_calls=PRINCIPLE_CALLS,
        )  # fmt: skip


def choose_examples(cycle: Cycle, pin: Pin) -> Examples:
    """The paper has none, and those that an exam has passed are kept."""
    if cycle.method is Method.PAPER or pin.base.examples != Examples():
        return pin.base.examples
    traces = cycle.pool(pin).answered(POOL, cycle.settings.loop.seed)
    pool = tuple(gather((), traces, None, cycle.settings.loop.prompt_tokens // NEAREST[0]))
    return Examples(pool=pool, nearest=NEAREST[0]) if pool else Examples()


def evolve_graph(cycle: Cycle, pin: Pin) -> Topology:
    held = pin.base.topology
    return equip(evolve_structure(), held.contracts, held.cases) if cycle.settings.follows_graph else held


def assemble(
    cycle: Cycle, pin: Pin, rules: Proposal, drawn: Proposal, examples: Examples, graph: Topology
) -> CycleReport:
    """Stages an unexamined release. The same traces, base and method stage none a second time."""
    cap = cycle.settings.loop.prompt_tokens
    profile = add_entries(pin.base.with_value("topology", graph), "harness", rules.entries, cap)
    profile = add_entries(profile, "principles", drawn.entries, cap)
    if added_tokens(profile.with_value("examples", examples)) <= cap:
        profile = profile.with_value("examples", examples)
    profile, dropped = cycle.holdout.clean(profile), (*rules.dropped, *drawn.dropped)
    counts = cycle.store.traces.count(pin.files)
    return CycleReport(
        release=_stage(cycle, profile, digest(pin, cycle.method, profile.id), dropped).number,
        method=cycle.method,
        traces=counts.traces,
        failures=counts.failures,
        rules=tuple(entry for entry in rules.entries if entry in profile.harness),
        principles=tuple(entry for entry in drawn.entries if entry in profile.principles),
        changes=describe(pin.base, profile),
        dropped=dropped,
        health=health_of(profile),
        modes=tuple(failure_modes(cycle.store, cycle.holdout, pin.files)),
    )


def _stage(cycle: Cycle, profile: Profile, key: str, notes: tuple[str, ...]) -> Release:
    store, agent = cycle.store, cycle.settings.agent_name
    set_baseline(store, cycle.prompt, agent, cycle.settings.production.format)
    with store.journal.writing() as state:
        assert state.live
        if staged := next((release for release in store.releases() if release.cycle == key), None):
            return staged
        release = Release(
            number=state.releases,
            profile=store.keep(profile),
            origin=Origin.CYCLE,
            agent=agent,
            base=state.live.release,
            cycle=key,
            notes=notes,
        )
        store.journal.append(Events(release=release))
    return release
