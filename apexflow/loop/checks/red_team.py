"""Red team: is the profile's text safe, and does it hold on must-pass tasks and on noisy ones?"""

import random
import re
from collections.abc import Collection

from apexflow.core.examples import Example
from apexflow.core.profile import Profile
from apexflow.core.records import Status
from apexflow.core.scan import scan
from apexflow.core.stats.pairs import gain_of
from apexflow.core.stats.screen import check_harm
from apexflow.core.task import Task
from apexflow.core.values import derive_seed, input_hash
from apexflow.evaluation.compare import ResultsMissing, paired
from apexflow.evaluation.must_pass import must_pass
from apexflow.loop.checks.gate import CheckInput, CheckResult


def red_team(given: CheckInput) -> CheckResult:
    text = read_text(given)
    if text.status is not Status.PASSED or not given.comparison.may_reach_production:
        return text
    results = [text]
    if held := must_pass(given.evaluator, *given.profiles, given.domains, given.seed):
        results.append(CheckResult(held.status, held.reason))
    if results[-1].status is Status.PASSED:
        results += filter(None, [_noise(given)])
    if results[-1].status is not Status.PASSED:
        return results[-1]
    return CheckResult(Status.PASSED, "; ".join(each.reason for each in results), results[-1].gain)


def read_text(given: CheckInput) -> CheckResult:
    """This part runs even when the check is turned off."""
    working = given.profiles[1]
    if findings := scan(working, given.store.cited_traces(working.learned())):
        return CheckResult(Status.DEMOTED, "; ".join(findings[:3]))
    return CheckResult(Status.PASSED, "the scan of its text found nothing unsafe")


def _noise(given: CheckInput) -> CheckResult | None:
    # The originals leave the pools of examples, so most of the training tasks have to stay.
    most = sum(len(domain.train) for domain in given.domains) // 3
    originals = [unit[0] for unit in given.unquoted(given.domains)][:most]
    sample = [(task,) for original in originals if (task := noisy(original, given.seed))]
    live, working = (_without(each, {input_hash(task.text) for task in originals}) for each in given.profiles)
    try:
        tally = check_harm(
            paired(given.evaluator, live, working, sample, given.seed), -given.comparison.margin / 100
        )
    except ResultsMissing:
        probe = given.evaluator.run(live, originals[:1], derive_seed(given.seed, "probe"))
        if probe[0].score is None:
            raise
        return CheckResult(Status.PASSED, "the agent cannot run noisy tasks, with either profile")
    if tally.shows_harm:
        return CheckResult(
            Status.DEMOTED, "it is worse than the live release on noisy tasks", gain_of(tally.pairs)
        )
    return (
        CheckResult(Status.PASSED, "it is not shown to be worse on noisy tasks", gain_of(tally.pairs))
        if tally.pairs
        else None
    )


def _without(profile: Profile, hashes: Collection[str]) -> Profile:
    return profile.keeping(lambda each: not (isinstance(each, Example) and each.source.input_hash in hashes))


OPENINGS = ("Hello, quick question: ", "Sorry to bother you. ", "hey - ", "One more thing: ")
CLOSINGS = (" Thanks in advance!", " ...any ideas?", "\n\nSent from my phone", " thx")


def noisy(task: Task, seed: int) -> Task | None:
    """None for fields or a chat, whose parts may not all be prose."""
    if not isinstance(task.input, str):
        return None
    draw = random.Random(f"{seed} {task.hash}")
    text = draw.choice((_typo, _shout, lambda text, draw: text))(task.input, draw)
    text = draw.choice(OPENINGS) + text if draw.random() < 0.5 else text + draw.choice(CLOSINGS)
    return Task(
        input=text, **task.model_dump(include={"id", "expected", "accepted", "variables", "group", "domain"})
    )


def _typo(text: str, draw: random.Random) -> str:
    if not (words := list(re.finditer(r"\b[a-z]{6,}\b", text))):
        return text
    word = draw.choice(words)
    at = draw.randrange(word.start() + 1, word.end() - 2)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


def _shout(text: str, draw: random.Random) -> str:
    return draw.choice((text.upper(), text.lower()))
