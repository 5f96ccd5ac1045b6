"""Tournament: does the working profile lose to an earlier release?"""

from apexflow.core.records import Origin, Release, Status
from apexflow.core.stats.pairs import gain_of
from apexflow.core.stats.screen import check_harm
from apexflow.evaluation.compare import paired
from apexflow.loop.checks.gate import CheckInput, CheckResult, in_turns
from apexflow.releases.history import ReleaseStatus, histories

RIVALS = 3


def tournament(given: CheckInput) -> CheckResult | None:
    comparison, evaluator = given.comparison, given.evaluator
    if comparison.harm:
        loses = "more than the margin" if comparison.saving else "to the live release"
        return CheckResult(Status.DEMOTED, f"it loses {loses} on validation", comparison.gain)
    if not comparison.may_reach_production or not (rivals := _rivals(given)):
        return None
    sample = in_turns((domain.validation for domain in given.domains), given.seed)[: given.sample]
    met, releases = [], given.store.releases()
    for rival in rivals:
        profiles = given.store.profile(rival.profile), given.profiles[1]
        # What a release since has been allowed to lose is not held against its successors.
        margin = max([comparison.margin, *(each.margin for each in releases[rival.number + 1 :])])
        tally = check_harm(paired(evaluator, *profiles, sample, given.seed), -margin / 100)
        if tally.shows_harm:
            return CheckResult(Status.DEMOTED, f"it loses to release {rival.number}", gain_of(tally.pairs))
        met += [str(rival.number)] if tally.pairs else []
    if not met:
        return CheckResult(
            Status.FLAGGED, "no calls were left to compare it with an earlier release: raise `budget`"
        )
    return CheckResult(Status.PASSED, f"it does not lose to release {' or '.join(met)}")


def _rivals(given: CheckInput) -> list[Release]:
    """The latest sound releases, back to the present baseline: older ones had another prompt or agent."""
    rivals: dict[str, Release] = {}
    for each in reversed(histories(given.store)):
        sound = each.status not in (ReleaseStatus.UNEXAMINED, ReleaseStatus.ROLLED_BACK)
        if sound and each.release.profile not in (given.comparison.live, given.comparison.working):
            rivals.setdefault(each.release.profile, each.release)
        if each.release.origin is Origin.BASELINE and each.moves:
            break
    return list(rivals.values())[:RIVALS]
