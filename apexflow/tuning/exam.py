"""The exam of an adopted value of numbers, on problems that neither shaped it nor validated it.

The sample is fixed before any of it is run, so Wilcoxon's signed-rank test holds. It assumes that, with no
effect, a difference is as likely to fall either way.
"""

from collections.abc import Sequence

from apexflow.core.records import Check, Numbers, Status
from apexflow.core.stats.exam import DEMOTE_LEVEL
from apexflow.core.stats.pairs import too_many_missing
from apexflow.evaluation.domain import Split
from apexflow.tuning.problems import Bench, Effort
from apexflow.tuning.trials import Trials, gain_between, units_within

FEWEST = 8
"""Observations. Fewer could hardly pass, and would use up a look."""


def examine_value(
    trials: Trials, benches: Sequence[Bench], proved: Numbers, value: Numbers, level: float, seed: int
) -> Check | None:
    """None if there are too few problems, or too few calls, for a look."""
    seeds = Effort().seeds_of(Split.EXAM, seed)
    units = {b.name: units_within(b, b.exam, seeds, trials.left / len(benches), seed) for b in benches}
    if sum(map(len, units.values())) < FEWEST:
        return None
    each = {name: trials.compare(proved, value, own).pairs for name, own in units.items()}
    pairs = [pair for own in each.values() for pair in own]
    harmed = [name for name, own in each.items() if _p([-p.best for p in own]) <= DEMOTE_LEVEL / len(each)]
    if harmed or _p([-pair.best for pair in pairs]) <= DEMOTE_LEVEL:
        status, reason = Status.DEMOTED, f"worse on {' and '.join(harmed or each)}"
    elif too_many_missing(pairs):
        status, reason = Status.FLAGGED, f"more than a tenth of the results are missing: {trials.error}"
    elif _p([pair.worst for pair in pairs]) <= level:
        status, reason = Status.PASSED, "better"
    else:
        status, reason = Status.FLAGGED, "no gain was proved"
    gain = gain_between(pairs)
    reason += f", {gain.in_words(any(bench.replayed for bench in benches))}" if gain else ""
    return Check(name="exam", status=status, reason=f"{reason} (held to {level:.2g})", gain=gain)


def _p(leads: Sequence[float]) -> float:
    """The chance of leads this far above zero, if there is no effect."""
    from scipy.stats import wilcoxon

    differing = [lead for lead in leads if lead]
    return float(wilcoxon(differing, alternative="greater").pvalue) if len(differing) > 1 else 1.0
