"""Chain: do the hashes from traces to candidates, evaluations and releases still match?"""

from collections.abc import Iterator

from apexflow.core.profile import Profile
from apexflow.core.records import Adoption, Status
from apexflow.core.slot import slot_named
from apexflow.core.values import digest
from apexflow.loop.checks.gate import CheckInput, CheckResult
from apexflow.store.evaluations import hash_of
from apexflow.store.files import AlteredError
from apexflow.store.store import Store


def chain(given: CheckInput) -> CheckResult:
    store = given.store
    if broken := [link for adoption in given.comparison.adoptions for link in broken_links(store, adoption)]:
        return CheckResult(Status.DEMOTED, "; ".join(broken[:3]))
    if path := store.first_altered():
        return CheckResult(Status.FLAGGED, f"{path.relative_to(store.workspace)} was altered: restore it")
    return CheckResult(Status.PASSED, "none of its stored evidence was altered")


def broken_links(store: Store, adoption: Adoption) -> Iterator[str]:
    try:
        store.profile(adoption.parent)
        candidate = store.profile(adoption.candidate)
    except AlteredError:
        yield f"the stored candidate of {adoption.attempt} is missing or was altered"
        return
    if adoption.provenance.traces not in (None, cited_hash(store, candidate, adoption.slot)):
        yield f"the traces behind {adoption.attempt} were altered or forgotten"
    if any(hash_of(store, name) != hashed for name, hashed in adoption.provenance.evaluations.items()):
        yield f"the evaluations of {adoption.attempt} are missing or were altered"


def cited_hash(store: Store, profile: Profile, slot: str) -> str:
    """Of the traces' text alone: a score that arrives later alters nothing."""
    traces = store.cited_traces(slot_named(slot).learned(profile.value(slot))).values()
    return digest([[trace.id, trace.task, trace.actions, trace.output] for trace in traces])
