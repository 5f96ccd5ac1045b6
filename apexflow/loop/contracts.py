"""A release holds replies to the contracts that its domains had then. The domains may since have changed."""

from collections.abc import Iterator, Sequence

from apexflow.core.profile import Profile
from apexflow.core.values import clip
from apexflow.evaluation.contracts import ruled_out
from apexflow.evaluation.domain import Domain


def with_current_contracts(profile: Profile, domains: Sequence[Domain]) -> Profile:
    """A new label needs a wider contract and something that teaches it. Tried apart, neither would gain."""
    if not (outgrown := {domain.name: domain.contract for domain, _ in _outgrown(profile, domains)}):
        return profile
    graph = profile.setup.topology
    contracts = {name: each for name, each in (graph.contracts | outgrown).items() if each}
    return profile.with_value("topology", graph.model_copy(update={"contracts": contracts}))


def contract_notes(release: int, live: Profile, domains: Sequence[Domain]) -> Iterator[str]:
    for domain, answer in _outgrown(live, domains):
        yield (
            f"Release {release} holds the replies of {domain.name} to a form that rules out "
            f"{clip(answer, 60)!r}. The search allows that answer, and so will the next release."
        )
    if domains and (gone := live.setup.topology.contracts.keys() - {each.name for each in domains}):
        yield (
            f"Release {release} holds the replies of the domain {min(gone)} to a form, and there is no such "
            "domain now. If you renamed it, give it its old name: under another, the release is tested and "
            "served without that form."
        )


def _outgrown(profile: Profile, domains: Sequence[Domain]) -> Iterator[tuple[Domain, str]]:
    """Each with a training answer that only its present contract allows."""
    for domain in domains:
        held = profile.setup.topology.contracts.get(domain.name)
        if held and held != domain.contract and not held.tool_call:
            answers = (answer for _, answer in ruled_out(held, domain.train))
            allowed = (each for each in answers if not (domain.contract and domain.contract.breach(each)))
            if answer := next(allowed, None):
                yield domain, answer
