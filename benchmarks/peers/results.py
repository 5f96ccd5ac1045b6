"""The table."""

from collections.abc import Sequence
from statistics import fmean

from apexflow.core.stats.pairs import gain_of, pair
from benchmarks.intervals import with_interval
from benchmarks.peers.trial import Trial

NAMES = {
    "start": "Starting prompt",
    "no-model": "No model",
    "working": "apexflow, best guess",
    "live": "apexflow, released",
    "defaults": "apexflow, defaults",
    "no-exam": "apexflow, no exam",
    "dspy": "DSPy",
    "gepa": "GEPA",
}
LEADERS = ("working", "defaults")
HEADER = "Set|System|Seeds|Test score|Our lead|Lead with defaults|Claimed|Changed|Calls|Tokens|For a row"


def table(trials: Sequence[Trial]) -> str:
    """A row is the mean over its seeds. What was changed is that of the first."""
    grouped: dict[tuple[str, str], list[Trial]] = {}
    for each in trials:
        grouped.setdefault((each.tasks, each.system), []).append(each)
    rows = [HEADER.split("|"), ["---"] * (HEADER.count("|") + 1)]
    for (name, system), seeds in grouped.items():
        scores = _by_row(seeds)
        claims = [each.claim for each in seeds if each.claim is not None]
        rows.append(
            [
                name,
                NAMES[system],
                str(len(seeds)),
                with_interval(fmean(scores), len(scores)),
                *("" if system == ours else _lead(grouped.get((name, ours)), seeds) for ours in LEADERS),
                f"{fmean(claims):+.0f}" if claims else "",
                seeds[0].change,
                f"{fmean(each.calls for each in seeds):,.0f}",
                f"{fmean(each.tokens for each in seeds):,.0f}",
                f"{fmean(each.tokens_for_a_row for each in seeds):,.0f}",
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _by_row(trials: Sequence[Trial]) -> list[float]:
    return list(map(fmean, zip(*(each.scores for each in trials), strict=True)))


def _lead(ours: Sequence[Trial] | None, theirs: Sequence[Trial]) -> str:
    if not ours:
        return ""
    gain = gain_of([pair([a], [b]) for a, b in zip(_by_row(theirs), _by_row(ours), strict=True)])
    return f"{gain.points:+z.0f} ({gain.low:+z.0f} to {gain.high:+z.0f})"
