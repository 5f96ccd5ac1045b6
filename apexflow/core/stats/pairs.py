"""Two profiles' results on the same tasks, and what they add up to."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from apexflow.core.records import Gain

Z95 = 1.96
MOST_MISSING = 0.1


class Pair(NamedTuple):
    """One independent unit. `worst` and `best` are the candidate's lead with missing results set against it,
    and for it. A claim of gain reads the first and a claim of harm the second."""

    worst: float
    best: float
    before: float | None
    after: float | None
    domain: str = ""
    unit: str = ""
    """Set where a unit can come several times."""
    parts: tuple[tuple[str, float], ...] = ()
    """For a unit with tasks in several domains: each of those, with `best` on its tasks."""

    @property
    def best_by_domain(self) -> tuple[tuple[str, float], ...]:
        return self.parts or ((self.domain, self.best),)

    @property
    def missing(self) -> bool:
        return self.before is None or self.after is None


def pair(
    before: Sequence[float | None], after: Sequence[float | None], domain: str = "", unit: str = ""
) -> Pair:
    (old, old_gaps), (new, new_gaps) = (
        (sum(filter(None, s)) / len(s), s.count(None) / len(s)) for s in (before, after)
    )
    lead = round(new - old, 12)
    return Pair(
        lead - old_gaps, lead + new_gaps, None if old_gaps else old, None if new_gaps else new, domain, unit
    )


def eased(pairs: Iterable[Pair], margin: float) -> Iterator[Pair]:
    """Turns a test of "better" into one of "loses less than `margin` points". Leads stay within [-1, 1],
    and the scores stay as they were."""
    by = margin / 100

    def ease(lead: float) -> float:
        return (lead + by) / (1 + by)

    for each in pairs:
        parts = tuple((domain, ease(best)) for domain, best in each.parts)
        yield each._replace(worst=ease(each.worst), best=ease(each.best), parts=parts)


def too_many_missing(pairs: Sequence[Pair]) -> bool:
    return sum(each.missing for each in pairs) > MOST_MISSING * len(pairs)


def gain_of(pairs: Sequence[Pair], standard_errors: float = Z95) -> Gain | None:
    """Over the units with both results, each once. The interval is Agresti and Min's adjusted Wald."""
    units: dict[object, list[tuple[float, float]]] = {}
    for at, each in enumerate(pairs):
        if each.before is not None and each.after is not None:
            units.setdefault(each.unit or at, []).append((each.before, each.after))
    whole = [(fmean([old for old, _ in runs]), fmean([new for _, new in runs])) for runs in units.values()]
    if not whole:
        return None
    leads = [after - before for before, after in whole]
    size = len(leads) + 2
    centre = sum(leads) / size
    half = standard_errors * math.sqrt(((sum(lead**2 for lead in leads) + 1) / size - centre**2) / size)
    points = fmean(leads)
    return Gain(
        points=round(100 * points, 2),
        low=round(100 * min(max(centre - half, -1), points), 2),
        high=round(100 * max(min(centre + half, 1), points), 2),
        tasks=len(leads),
        before=round(fmean(before for before, _ in whole), 4),
        after=round(fmean(after for _, after in whole), 4),
    )


def score_interval(mean: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval. For graded scores, which vary less than passes and fails, it is cautious."""
    pull = Z95**2 / count
    centre = (mean + pull / 2) / (1 + pull)
    half = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return round(max(centre - half, 0), 4), round(min(centre + half, 1), 4)
