"""Audit: does an independent scorer contradict the gain?"""

from apexflow.core.records import Status
from apexflow.core.stats.pairs import eased, gain_of, pair, too_many_missing
from apexflow.core.stats.screen import contradicts
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.compare import missing_note, paired
from apexflow.evaluation.evaluator import Evaluation
from apexflow.loop.checks.gate import CheckInput, CheckResult


def audit(given: CheckInput) -> CheckResult | None:
    auditors = {domain.name: domain.audit for domain in given.domains if domain.audit}
    if not given.comparison.may_reach_production or not auditors:
        return None
    evaluator, (live, working) = given.evaluator, given.profiles
    evaluator.reserve(auditors.values())
    errors: list[str] = []

    def audited(each: Evaluation) -> float | None:
        try:
            return (
                evaluator.score(auditors[each.task.domain], each.task, each.result) if each.result else None
            )
        except RunFailed as error:
            errors.append(str(error))
            return None

    sample = given.unquoted(domain for domain in given.domains if domain.audit)
    audits = list(paired(evaluator, live, working, sample, given.seed, audited))
    if not audits or too_many_missing(audits):
        cause = errors[-1] if errors else missing_note(evaluator.done) or "no calls were left: raise `budget`"
        return CheckResult(Status.FLAGGED, f"the audit could not be made: {cause}")
    scores = {(each.profile, each.task.hash): each.score for each in evaluator.done}
    claims = [
        pair([scores[live.id, task.hash] for task in unit], [scores[working.id, task.hash] for task in unit])
        for unit in sample[: len(audits)]
    ]
    if contradicts(*(list(eased(each, given.comparison.margin)) for each in (claims, audits))):
        return CheckResult(
            Status.DEMOTED, f"the audit contradicts the scorer's {gain_of(claims)}", gain_of(audits)
        )
    return CheckResult(Status.PASSED, "the audit does not contradict the scorer", gain_of(audits))
