"""The one line that a finished run shows in the UI."""

from apexflow.core.records import Move
from apexflow.core.state import State
from apexflow.ingest.ingest import Ingested
from apexflow.loop.cycle import CycleReport
from apexflow.loop.trail import SelfImproveReport
from apexflow.report.page import count
from apexflow.runtime.notices import is_live

NOTHING_NEW = "Nothing new to learn from: no trace, task or setting has changed since the last run."


def conclusion(result: object, before: State, after: State) -> tuple[bool, str | None]:
    """Whether the run found nothing to do, and what came of it."""
    match result:
        case SelfImproveReport(ticks=[], out_of_time=False):
            return True, result.stopped
        case SelfImproveReport():
            spent = f"{count(len(result.ticks), 'tick')}, {count(result.cost, 'call')}."
            return False, f"{spent} {_released(result, after.live)} {result.stopped or ''}".strip()
        case Ingested(read=0, updated=0, from_inbox=0):
            return True, "There are no new logs."
        case Ingested():
            read, added = result.read + result.from_inbox, result.added + result.from_inbox
            aside = f" {count(result.set_aside, 'row')} could not be read." if result.set_aside else ""
            return False, f"Read {count(read, 'run')}, and added {added:,}.{aside}"
        case CycleReport() if result.release < before.releases:
            return (
                True,
                f"Nothing new is staged: the same traces have already given release {result.release}.",
            )
        case CycleReport():
            return False, f"Release {result.release} is staged, with no exam yet."
        case Move():
            return False, f"{is_live(result)}."
    return False, None


def _released(report: SelfImproveReport, live: Move | None) -> str:
    if not report.releases:
        return f"No release; release {report.live} stays live."
    latest = report.releases[-1]
    if live and live.release == latest:
        return f"{is_live(live)}."
    if live and latest in live.rolled_back:
        return f"Release {latest} was rolled back."
    return f"Release {latest} waits for approval."
