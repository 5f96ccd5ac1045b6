"""How the demo ends."""

import shlex

import pandas as pd

from apexflow.core.stats.pairs import gain_of, pair
from apexflow.evaluation.evaluator import Evaluation
from apexflow.loop.cycle import CycleReport
from apexflow.loop.trail import SelfImproveReport
from apexflow.releases.measure import Score
from apexflow.report.cycle import cycle_page
from apexflow.report.page import Bullets, Code, Heading, Page, Table
from apexflow.report.summary import summary_page
from apexflow.report.ticks import tick_page
from apexflow.slots.health import health_of
from apexflow.store.store import Store

Measured = tuple[Score, list[Evaluation]]
NEXT = """\
cd {folder}
apexflow log        # each release, with its evidence
apexflow improve    # more ticks, on top of these
apexflow init DIR   # a workspace for your own agent"""


def demo_page(
    store: Store, staged: CycleReport, report: SelfImproveReport, before: Measured, after: Measured
) -> Page:
    scores = [
        {"": name, "release": score.release, "score": str(score), "H": f"{_health(store, score):.3f}"}
        for name, (score, _) in (("before", before), ("after", after))
    ]
    gain = gain_of([pair([old.score], [new.score]) for old, new in zip(before[1], after[1], strict=True)])
    return [
        *summary_page(store),
        Heading("On untouched tasks"),
        Table(pd.DataFrame(scores)),
        Bullets([f"The gain is {gain}.", "H counts a profile's parts, and says nothing of success."]),
        *cycle_page(staged),
        *(block for tick in report.ticks for block in tick_page(tick)),
        Heading("What to try next"),
        Code(NEXT.format(folder=shlex.quote(str(store.workspace)))),
    ]


def _health(store: Store, score: Score) -> float:
    return health_of(store.profile(store.release(score.release).profile))
