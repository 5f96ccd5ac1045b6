"""Whether one profile is better or worse than another, on tasks that were all fixed before any was run.

The verdict is that of the 95% interval of the gain, as the owner sees it. One domain alone can show
harm, under a level that is small enough to leave the whole near 5%.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from statistics import NormalDist

from scipy.special import stdtrit

from apexflow.core.records import Gain
from apexflow.core.stats.pairs import Pair, gain_of
from apexflow.core.stats.screen import Tally

DOMAIN_LEVEL = 0.005
"""One-sided, and shared by all domains."""


class Difference(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"


def careful_gain(pairs: Sequence[Pair]) -> Gain | None:
    """With Student's quantile. The normal one calls equals different in over 7% of runs on 14 tasks."""
    return gain_of(pairs, float(stdtrit(max(len(pairs) - 1, 1), 0.975)))


def difference(pairs: Sequence[Pair]) -> Difference:
    """A missing result counts against whichever claim is made."""
    least = careful_gain([each._replace(before=0.0, after=each.worst) for each in pairs])
    most = careful_gain([each._replace(before=0.0, after=each.best) for each in pairs])
    if (most and most.high < 0) or harmed_domains(pairs):
        return Difference.WORSE
    return Difference.BETTER if least and least.low > 0 else Difference.UNCLEAR


def harmed_domains(pairs: Sequence[Pair]) -> list[str]:
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    for each in pairs:
        for domain, best in each.best_by_domain:
            tallies[domain].add(each._replace(best=best))
    if len(tallies) < 2:
        return []
    bar = NormalDist().inv_cdf(DOMAIN_LEVEL / len(tallies))
    return sorted(domain for domain, tally in tallies.items() if tally.best <= bar)
