"""Tournament: does the working profile lose to an earlier release?"""

from apexflow.core.records import Origin, Release, Stamp
from apexflow.core.stats.pairs import gain_of
from apexflow.core.stats.screen import check_harm
from apexflow.evaluation.compare import paired
from apexflow.loop.checks.check import Hearing, Ruling, in_turns
from apexflow.releases.history import Status, histories

RIVALS = 3


def tournament(hearing: Hearing) -> Ruling | None:
    case, evaluator = hearing.case, hearing.evaluator
    if case.harm:
        return Ruling(Stamp.DEMOTED, "it loses to the live release on validation", case.gain)
    if case.not_ready or not (rivals := _rivals(hearing)):
        return None
    sample = in_turns((domain.validation for domain in hearing.domains), hearing.seed)[: hearing.sample]
    met = []
    for rival in rivals:
        profiles = hearing.store.profile(rival.profile), hearing.profiles[1]
        tally = check_harm(paired(evaluator, *profiles, sample, hearing.seed))
        if tally.shows_harm:
            return Ruling(Stamp.DEMOTED, f"it loses to release {rival.number}", gain_of(tally.pairs))
        met += [str(rival.number)] if tally.pairs else []
    if not met:
        return Ruling(Stamp.FLAGGED, "no calls were left to meet an earlier release: raise `budget`")
    return Ruling(Stamp.PASSED, f"it does not lose to release {' or '.join(met)}")


def _rivals(hearing: Hearing) -> list[Release]:
    """The latest sound releases, back to the present baseline: older ones had another prompt or agent."""
    rivals: dict[str, Release] = {}
    for each in reversed(histories(hearing.store)):
        sound = each.status not in (Status.UNEXAMINED, Status.ROLLED_BACK)
        if sound and each.release.profile not in (hearing.case.live, hearing.case.working):
            rivals.setdefault(each.release.profile, each.release)
        if each.release.origin is Origin.BASELINE:
            break
    return list(rivals.values())[:RIVALS]
