"""The owner's own changes: an edit of their texts, or a new version of the agent.

Neither needs proof of a gain, so the exam is not touched. They are only tested for harm.
"""

from collections.abc import Sequence
from itertools import takewhile

from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.records import Check, Origin, Release, Status
from apexflow.core.settings import Settings
from apexflow.core.state import State
from apexflow.core.stats.difference import harmed_domains
from apexflow.core.stats.pairs import Pair, gain_of, too_many_missing
from apexflow.core.stats.screen import look_for_harm
from apexflow.core.texts import Texts
from apexflow.core.values import derive_seed
from apexflow.evaluation.compare import in_passes, missing_note
from apexflow.evaluation.domain import units
from apexflow.evaluation.must_pass import must_pass
from apexflow.loop.runner import Runner
from apexflow.releases.baseline import take_changes
from apexflow.store.store import Store

SHARE = 0.25
"""Of the tick's calls. The search keeps its half."""


def try_changes(runner: Runner, settings: Settings, own: Texts, tick: int) -> State:
    def test(name: str, before: Profile, after: Profile) -> Check:
        seed = derive_seed(settings.loop.seed, name, before.id, after.id)
        calls = int(SHARE * settings.loop.budget) - spent_on_changes(store, tick)
        if name == "agent" and own != after.own:
            calls //= 2  # The edit is tested next.
        tasks = [task for domain in runner.domains for task in (*domain.validation, *domain.train)]
        with runner.evaluator(tick, f"{tick} {name} {seed}", f"your {name}", calls) as evaluator:
            broken = must_pass(evaluator, before, after, runner.domains, seed)
            pairs = in_passes(evaluator, before, after, units(tasks, seed), seed)
            tally = look_for_harm(pairs, (domain.name for domain in runner.domains))
        if tally.shows_harm:
            status, reason = Status.DEMOTED, "it is worse"
        elif harmed := harmed_domains(tally.pairs):
            status, reason = (
                Status.DEMOTED,
                f"it is worse in {' and '.join(harmed)} (the figure is for all domains)",
            )
        elif broken and broken.status is not Status.PASSED:
            status, reason = broken.status, broken.reason
        elif not tally.pairs or too_many_missing(tally.pairs):
            status = Status.FLAGGED
            reason = missing_note(evaluator.done) or "no calls were left to test it"
        elif _agent_seems_down(store, tally.pairs):
            status = Status.FLAGGED
            reason = "every run on both sides scored 0, so your agent may have been down"
        else:
            status, reason = Status.PASSED, "it is not shown to be worse"
        return Check(
            name=name, status=status, reason=reason, cost=evaluator.meter.spent, gain=gain_of(tally.pairs)
        )

    store = runner.store
    # A run on problems alone knows neither the prompt nor the agent, so it leaves the live release be.
    if runner.domains or store.state().live is None:
        for note in take_changes(store, settings, own, test, tick):
            say(note)
    return store.state()


def _agent_seems_down(store: Store, pairs: Sequence[Pair]) -> bool:
    """An agent that catches its model's error answers with an apology, and so is level with itself."""
    all_failed = not any(each.before or each.after for each in pairs)
    return all_failed and any(each.gain and each.gain.after for each in store.releases())


def spent_on_changes(store: Store, tick: int) -> int:
    return sum(check.cost for release in _made_in(store, tick) for check in release.checks)


def notes_on_changes(store: Store, tick: int) -> list[str]:
    return [note for release in _made_in(store, tick) for note in release.notes]


def _made_in(store: Store, tick: int) -> list[Release]:
    since = takewhile(lambda events: not events.tick, store.events())
    made = (events.release for events in since if events.release)
    return [each for each in made if each.origin is Origin.BASELINE and each.tick == tick][::-1]
