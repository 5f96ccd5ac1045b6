"""The ways in which the agent fails: each with its size, its trend and examples."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import pyarrow as pa

from apexflow.core.trace import Trace
from apexflow.core.values import Value, clip
from apexflow.evaluation.holdout import Holdout
from apexflow.slots.failures.grouping import group_modes
from apexflow.slots.failures.naming import name_modes
from apexflow.store.selection import FAILED
from apexflow.store.store import Store

SAMPLE = 1000
EXAMPLES, EXAMPLE_BYTES = 3, 160
TREND_LEVEL = 0.05

# Forms take turns, so that a flood of one hides no other. A quarter of the sample goes by size, so that no
# large form is missed. A weight undoes both, to give true sizes.
SAMPLED = f"""
    WITH failed AS (
        SELECT id, form, timestamp > (SELECT median(timestamp) FROM traces) AS later
        FROM latest ANTI JOIN sealed USING (input_hash) WHERE {FAILED}),
    forms AS (
        SELECT form, count(*) AS runs, runs * $most // (4 * sum(runs) OVER ()) AS ahead
        FROM failed GROUP BY form),
    drawn AS (FROM forms ORDER BY ahead DESC, md5_number_lower(form::VARCHAR) LIMIT $most),
    sample AS (
        FROM failed JOIN drawn USING (form)
        ORDER BY row_number() OVER (PARTITION BY form ORDER BY md5_number_lower(id)) - ahead,
            md5_number_lower(id)
        LIMIT $most),
    small AS (
        SELECT sum(runs) / sum(runs) FILTER (form IN (SELECT form FROM sample)) AS scale
        FROM forms WHERE ahead = 0)
    SELECT id, later, runs / count(*) OVER (PARTITION BY form) * if(ahead > 0, 1, scale)
    FROM sample, small ORDER BY id"""
LATER_SHARE = "SELECT avg((timestamp > (SELECT median(timestamp) FROM traces))::INT) FROM traces"


class Trend(StrEnum):
    """How the mode's rate in the later half of all runs compares with that in the earlier half."""

    RISING = "rising"
    FALLING = "falling"
    STEADY = "steady"
    UNKNOWN = "unknown"


class Sighting(Value):
    trace: str
    task: str

    def __str__(self) -> str:
        return f"{self.trace}: {self.task}"


class FailureMode(Value):
    name: str
    size: int
    trend: Trend
    examples: tuple[Sighting, ...]
    traces: tuple[str, ...] = ()
    """All of them, where the name is a cause that the writer found. Others are named by their symptoms."""
    inferred: int = 0
    """How many of `size` have no recorded outcome."""
    estimated: bool = False
    """Whether `size` is scaled up from a sample."""


class Draw(NamedTuple):
    later: bool | None
    weight: float


def failure_modes(
    store: Store, holdout: Holdout | None = None, pinned: Sequence[str] | None = None
) -> list[FailureMode]:
    """Causes first, and then the mode with the most distinct inputs. Sealed traces are left out."""
    pinned = store.traces.pin() if pinned is None else pinned
    with store.traces.opened(pinned) as connection:
        hashes = pa.array([*(holdout.hashes if holdout else ())], pa.string())
        connection.register("sealed", pa.table({"input_hash": hashes}))
        draws = {
            name: Draw(*rest) for name, *rest in connection.execute(SAMPLED, {"most": SAMPLE}).fetchall()
        }
        causes = store.causes.read()
        draws = dict.fromkeys(causes, Draw(None, 1)) | draws
        [(later_share,)] = connection.execute(LATER_SHARE).fetchall()
    traces = [
        each for each in store.traces.fetch([*draws], pinned) if not (holdout and holdout.touches(each))
    ]
    named: dict[str, list[Trace]] = {}
    for trace in (trace for trace in traces if trace.id in causes):
        named.setdefault(causes[trace.id], []).append(trace)
    modes = group_modes([trace for trace in traces if trace.id not in causes], at_least=1, seed=0)
    for name, mode in zip(name_modes(modes), modes, strict=True):
        named.setdefault(name, []).extend(mode)
    ranked = sorted(
        named.items(), key=lambda each: (each[1][0].id not in causes, -len({t.input_hash for t in each[1]}))
    )
    return [_describe(name, mode, draws, later_share, mode[0].id in causes) for name, mode in ranked]


def _describe(
    name: str, mode: Sequence[Trace], draws: dict[str, Draw], later_share: float | None, diagnosed: bool
) -> FailureMode:
    drawn = [draws[trace.id] for trace in mode]
    by_task: dict[str, str] = {}
    for trace in mode:
        by_task.setdefault(clip(trace.task, EXAMPLE_BYTES), trace.id)
    return FailureMode(
        name=name,
        size=round(sum(draw.weight for draw in drawn)),
        trend=_trend([draw for draw in drawn if draw.later is not None], later_share),
        examples=tuple(Sighting(trace=trace, task=task) for task, trace in by_task.items())[:EXAMPLES],
        traces=tuple(trace.id for trace in mode) if diagnosed else (),
        inferred=round(sum(draws[trace.id].weight for trace in mode if trace.outcome is None)),
        estimated=any(draw.weight != 1 for draw in drawn),
    )


def _trend(dated: Sequence[Draw], later_share: float | None) -> Trend:
    """A two-sided binomial test on Kish's effective sample size. It takes runs to be independent."""
    from scipy.stats import binomtest  # Slow to import.

    if not dated or not later_share:
        return Trend.UNKNOWN
    total = sum(draw.weight for draw in dated)
    share = sum(draw.weight for draw in dated if draw.later) / total
    size = max(round(total**2 / sum(draw.weight**2 for draw in dated)), 1)
    if binomtest(round(share * size), size, later_share).pvalue > TREND_LEVEL:
        return Trend.STEADY
    return Trend.RISING if share > later_share else Trend.FALLING
