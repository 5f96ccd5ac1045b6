"""Runs values on problems within a limit of calls, compares two of them, and examines an adopted one."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from apexflow.core.records import Check, Gain, Numbers, Status
from apexflow.core.redaction import redact
from apexflow.core.stats.exam import DEMOTE_LEVEL, by_luck
from apexflow.core.stats.pairs import Pair, too_many_missing
from apexflow.core.stats.screen import Tally
from apexflow.evaluation.domain import Split
from apexflow.tuning.problems import Bench, Effort, Problem
from apexflow.tuning.spec import Spec, is_number

SeededProblem = tuple[Problem, int]
"""A problem, and the seed that it is run with."""
ENOUGH_PROBLEMS = 8
"""With fewer, each seed's run is an observation, and what is shown holds for those problems alone."""


@dataclass
class Trials:
    spec: Spec
    limit: float = math.inf
    spent: float = 0
    error: str | None = None
    """Why the last missing result is missing."""
    _seen: dict[object, float | None] = field(default_factory=dict)

    @property
    def left(self) -> float:
        return self.limit - self.spent

    @property
    def cost(self) -> int:
        return math.ceil(round(self.spent, 6))

    def scores(self, value: Numbers, runs: Sequence[SeededProblem]) -> list[float | None]:
        """None is a missing result."""
        return [self._score(self.spec.within(value), *run) for run in runs]

    def compare(self, before: Numbers, after: Numbers, units: Sequence[Sequence[SeededProblem]]) -> Tally:
        means = [(_mean(self.scores(before, unit)), _mean(self.scores(after, unit))) for unit in units]
        # Rounded, so that the order of a sum makes no difference.
        leads = [None if old is None or new is None else round(new - old, 12) for old, new in means]
        widest = max([1.0, *(abs(lead) for lead in leads if lead)])
        tally = Tally()
        for lead, (old, new) in zip(leads, means, strict=True):
            tally.add(Pair(-widest, widest, old, new) if lead is None else Pair(lead, lead, old, new))
        return tally

    def _score(self, value: Numbers, problem: Problem, seed: int) -> float | None:
        key = (*value.values(), id(problem), seed)
        if key not in self._seen:
            self.spent += problem.calls
            self._seen[key] = self._run(value, problem, seed)
        return self._seen[key]

    def _run(self, value: Numbers, problem: Problem, seed: int) -> float | None:
        try:
            score = problem.fn(value, seed)
        except Exception as error:
            self.error = redact(f"{problem.name} raised {type(error).__name__}: {error}")[:300]
            return None
        if is_number(score):
            return float(score)
        self.error = redact(f"{problem.name} gave {score!r:.80}, not a finite number")
        return None


def runs_within(
    problems: Sequence[Problem], seeds: Sequence[int], calls: float, seed: int
) -> list[SeededProblem]:
    """As many as one value can run for `calls`. Every problem is taken before any is taken twice."""
    order = random.Random(seed).sample(list(problems), len(problems))
    runs = []
    for run in ((problem, each) for each in seeds for problem in order):
        calls -= run[0].calls
        if calls < -1e-9:
            break
        runs.append(run)
    return runs


def units_within(
    bench: Bench, problems: Sequence[Problem], seeds: Sequence[int], calls: float, seed: int
) -> list[list[SeededProblem]]:
    """The observations that a comparison of two values can make for `calls`."""
    runs = runs_within(problems, seeds, calls / 2, seed)
    if len(problems) < ENOUGH_PROBLEMS and not bench.replayed:
        return [[run] for run in runs]
    units: dict[int, list[SeededProblem]] = {}
    for run in runs:
        units.setdefault(id(run[0]), []).append(run)
    return list(units.values())


def gain_between(pairs: Sequence[Pair]) -> Gain | None:
    """Over the pairs with both results, with Student's interval: a problem's score is seldom pass or fail."""
    from scipy.special import stdtrit

    whole = [each for each in pairs if not each.missing]
    if len(whole) < 2:
        return None
    leads = [100 * each.best for each in whole]
    points = fmean(leads)
    half = stdtrit(len(leads) - 1, 0.975) * stdev(leads) / math.sqrt(len(leads))
    return Gain(
        points=round(points, 2),
        low=round(points - half, 2),
        high=round(points + half, 2),
        tasks=len(whole),
        before=round(fmean(each.before or 0 for each in whole), 4),
        after=round(fmean(each.after or 0 for each in whole), 4),
    )


def _mean(scores: Sequence[float | None]) -> float | None:
    return None if None in scores else fmean(score or 0 for score in scores)


FEWEST = 8
"""Observations. Fewer could hardly pass, and would use up a look."""


def examine_value(
    trials: Trials, benches: Sequence[Bench], proved: Numbers, value: Numbers, level: float, seed: int
) -> Check | None:
    """On problems that neither shaped nor validated it. None if there are too few, or too few calls.

    The sample is fixed before any of it is run, so Wilcoxon's signed-rank test holds. It assumes that,
    with no effect, a difference is as likely to fall either way.
    """
    seeds = Effort().seeds_of(Split.EXAM, seed)
    units = {b.name: units_within(b, b.exam, seeds, trials.left / len(benches), seed) for b in benches}
    if sum(map(len, units.values())) < FEWEST:
        return None
    each = {name: trials.compare(proved, value, own).pairs for name, own in units.items()}
    pairs = [pair for own in each.values() for pair in own]
    harmed = [name for name, own in each.items() if _p([-p.best for p in own]) <= DEMOTE_LEVEL / len(each)]
    if harmed or _p([-pair.best for pair in pairs]) <= DEMOTE_LEVEL:
        status = Status.DEMOTED
        reason = f"worse on {' and '.join(harmed or each)}"
    elif too_many_missing(pairs):
        status = Status.FLAGGED
        reason = f"more than a tenth of the results are missing: {trials.error}"
    elif _p([pair.worst for pair in pairs]) <= level:
        status, reason = Status.PASSED, "better"
    else:
        status, reason = Status.FLAGGED, "no gain was proved"
    gain = gain_between(pairs)
    reason += f", {gain.in_words(any(bench.replayed for bench in benches))}" if gain else ""
    return Check(name="exam", status=status, reason=f"{reason} ({by_luck(level)})", gain=gain)


def _p(leads: Sequence[float]) -> float:
    """The chance of leads this far above zero, if there is no effect."""
    from scipy.stats import wilcoxon

    differing = [lead for lead in leads if lead]
    return float(wilcoxon(differing, alternative="greater").pvalue) if len(differing) > 1 else 1.0
