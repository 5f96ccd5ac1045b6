"""Whether the working profile does well enough on fresh validation runs to be examined."""

from apexflow.core.records import Plan, Status, Verdict
from apexflow.core.stats.pairs import eased, gain_of, too_many_missing
from apexflow.core.stats.power import most_repeats, repeats_needed
from apexflow.core.stats.screen import ADOPT_FROM, LOOK_FROM, SETTLED_FROM, weigh
from apexflow.core.values import derive_seed
from apexflow.evaluation.compare import in_passes, missing_note, paired, pass_seed
from apexflow.evaluation.domain import units
from apexflow.loop.checks.allowance import Allowance, Exam
from apexflow.loop.checks.gate import Comparison
from apexflow.loop.combine import Combined
from apexflow.loop.runner import Runner
from apexflow.loop.worth import at_price, may_lose, saving
from apexflow.releases.history import best_releases
from apexflow.store.store import Store

SHARE, SHARE_WITH_RIVALS = 0.6, 0.8
"""Of the calls that are left."""
NO_TASKS = "there are no exam tasks"


def validate(runner: Runner, exam: Exam, plan: Plan, combined: Combined) -> Comparison:
    def work() -> Comparison:
        left = plan.total - sum(attempt.cost for attempt in combined.attempts)
        comparison = Comparison(
            live=plan.live, working=combined.working, adoptions=combined.adoptions, left=left
        )
        state = runner.store.state()
        look = exam.open_look(state, allowance := exam.allowance(state, plan.retired))
        if look and look.candidate == comparison.working:
            return comparison.model_copy(update={"saving": look.saving})
        if reason := _no_need(runner.store, exam, allowance, plan, comparison):
            return comparison.model_copy(update={"not_ready": reason})
        comparison = comparison.model_copy(update={"for_production": exam.production_follows})
        return _validate(runner, allowance, plan, comparison)

    return runner.store.once(plan, "qualify", Comparison, work)


def _no_need(store: Store, exam: Exam, left: Allowance, plan: Plan, comparison: Comparison) -> str | None:
    if comparison.working == comparison.live:
        return "it is the live release"
    if comparison.working in plan.barred:
        return "it was rolled back before"
    if not (exam.production_follows or any(domain.exam for domain in exam.domains)):
        return NO_TASKS
    waiting = store.release("latest")
    if (
        waiting.profile == comparison.working
        and waiting.gain
        and waiting.base == store.release("live").number
    ):
        passed = f"it passed as release {waiting.number}, which waits for `apexflow approve {waiting.number}`"
        if not (look := store.state().last_look) or exam.scores_as_in(look):
            return passed
        if not plan.span.again:
            return f"{passed}. That pass may no longer hold, since the scoring or the tasks have changed"
    last = next(store.ticks(), None)
    if (
        plan.span.again
        or not last
        or (last.working, last.live) != (comparison.working, store.release("live").number)
    ):
        return None
    earlier = next(each for each in store.plans() if each.tick == last.number)
    if plan.margin and plan.margin != earlier.margin:
        return None
    said = next((check for check in last.checks if check.name == "exam"), None)
    is_news = plan.setting != earlier.setting or (said and not said.is_exam_not_taken)
    # Each look costs some of the error budget, so a few more tasks earn none.
    if is_news and store.state().looks and left.fresh >= left.size / 2:
        return None
    may_yet = (
        said and said.status == Status.UNEXAMINED and (said.saving or (said.gain and said.gain.points > 0))
    )
    return None if may_yet else "it has not changed since it was last judged; `apexflow exam` judges it again"


def _validate(runner: Runner, exam: Allowance, plan: Plan, comparison: Comparison) -> Comparison:
    seed = derive_seed(plan.seed, "qualify")
    live, working = map(runner.store.profile, (comparison.live, comparison.working))
    sample = units((task for domain in runner.domains_of(plan).values() for task in domain.validation), seed)
    reason, repeats = None, 1
    with runner.evaluator(
        plan.tick, f"{plan.id} qualify", "validate", int(SHARE * comparison.left)
    ) as evaluator:
        pairs = in_passes(evaluator, live, working, sample, seed)
        tally = first = at_price(weigh, pairs, lambda: may_lose(evaluator, live, working, plan.margin))
        claim = "beats the live release"
        if cheaper := saving(evaluator, live, working, plan.margin):
            cheaper = cheaper.model_copy(update={"rivals": best_releases(runner.store)})
            for at, number in enumerate(cheaper.rivals):
                if at:
                    spare = int(SHARE_WITH_RIVALS * comparison.left) - evaluator.meter.spent
                    evaluator.meter.limit = evaluator.meter.spent + spare // (len(cheaper.rivals) - at)
                    rival = runner.store.profile(runner.store.release(number).profile)
                    tally = weigh(in_passes(evaluator, rival, working, sample, seed), tally.price)
                claim = f"loses less than {plan.margin:g} points to release {number}"
                if tally.verdict(LOOK_FROM) is not Verdict.ADOPT:
                    break
        hint = tuple(each.worst for each in eased(first.pairs, cheaper.margin if cheaper else 0))
        cost = evaluator.cost(live, working)
        if too_many_missing(tally.pairs):
            reason = f"it cannot be judged yet, because {missing_note(evaluator.done)}"
        elif tally.verdict(LOOK_FROM) is not Verdict.ADOPT:
            reason = f"fresh validation runs do not show that it {claim}"
        elif exam.exhausted or not exam.size:
            reason = "the exam has been taken too often, and needs new tasks" if exam.size else NO_TASKS
        else:
            repeats = min(
                repeats_needed(hint, exam.size, exam.level), most_repeats(plan.total, exam.tasks * cost)
            )
        if repeats > 1 and not evaluator.varies:
            # Running a few tasks again shows whether the agent's answers vary, and so whether repeats help.
            evaluator.meter.limit = comparison.left
            next(paired(evaluator, live, working, sample, pass_seed(seed, 1)), None)
    runner.record(plan, "qualify", evaluator.done)
    return comparison.model_copy(
        update={
            "left": comparison.left - evaluator.meter.spent,
            "not_ready": reason,
            "gain": gain_of(first.pairs),
            # A saving that is left waiting would keep later gains from production, so it goes sooner.
            "harm": tally.best <= -(ADOPT_FROM if cheaper else SETTLED_FROM),
            "saving": cheaper,
            "hint": hint,
            "repeats": repeats if evaluator.varies else 1,
        }
    )
