"""H, the paper's health score. It counts what a profile holds, so it is shown beside a measured score."""

from apexflow.core.profile import Profile
from apexflow.slots.topology.graphs import structural_score


def health_score(rules: int, principles: int, topology_score: float) -> float:
    return round(min(0.30, 0.10 * rules) + min(0.40, 0.07 * principles) + 0.30 * topology_score, 6)


def health_parts(profile: Profile) -> tuple[int, int, float]:
    return len(profile.rules), len(profile.principles), structural_score(profile.setup.topology)


def health_of(profile: Profile) -> float:
    return health_score(*health_parts(profile))
