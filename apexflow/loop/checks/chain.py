"""Chain: do the hashes from traces to candidates, evaluations and releases still match?"""

from collections.abc import Iterator

from apexflow.core.profile import Profile
from apexflow.core.records import Adoption, Status
from apexflow.core.trace import Trace
from apexflow.core.values import digest
from apexflow.loop.checks.check import CheckInput, CheckResult
from apexflow.slots.examples.choosing import TASK_SOURCE
from apexflow.store.evaluations import hash_of
from apexflow.store.store import AlteredError, Store


def chain(given: CheckInput) -> CheckResult:
    store = given.store
    if broken := [link for held in given.comparison.held for link in broken_links(store, held)]:
        return CheckResult(Status.DEMOTED, "; ".join(broken[:3]))
    if path := store.journal.first_altered():
        return CheckResult(Status.FLAGGED, f"{path.relative_to(store.workspace)} was altered: restore it")
    return CheckResult(Status.PASSED, "every hash matches")


def broken_links(store: Store, held: Adoption) -> Iterator[str]:
    try:
        store.profile(held.parent)
        candidate = store.profile(held.candidate)
    except AlteredError:
        yield f"the stored candidate of {held.attempt} is missing or was altered"
        return
    if held.provenance.traces not in (None, cited_hash(store, candidate, held.slot)):
        yield f"the traces behind {held.attempt} were altered or forgotten"
    if any(hash_of(store, name) != hashed for name, hashed in held.provenance.evaluations.items()):
        yield f"the evaluations of {held.attempt} are missing or were altered"


def cited_traces(store: Store, profile: Profile) -> dict[str, Trace]:
    ids = {source.trace for _, sources in profile.learned() for source in sources}
    logged = sorted(each for each in ids if not each.startswith(TASK_SOURCE))
    return {trace.id: trace for trace in store.traces.fetch(logged)} if logged else {}


def cited_hash(store: Store, profile: Profile, slot: str) -> str:
    """Of the traces' text alone: a score that arrives later alters nothing."""
    traces = cited_traces(store, Profile(prompt="").with_value(slot, profile.value(slot))).values()
    return digest([[trace.id, trace.task, trace.actions, trace.output] for trace in traces])
