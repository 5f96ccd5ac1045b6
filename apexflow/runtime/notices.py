"""What an owner is told in Prefect: events read from the journal, and the line that ends a run."""

from collections.abc import Iterator
from pathlib import Path

from apexflow.core.records import Cause, Move, Origin, Release, Status
from apexflow.core.state import State
from apexflow.core.values import Value, count
from apexflow.ingest.ingest import Ingested
from apexflow.loop.cycle import CycleReport
from apexflow.loop.trail import SelfImproveReport
from apexflow.releases.proving import how_it_ended
from apexflow.report.requests import spending
from apexflow.report.summary import is_live
from apexflow.runtime.home import home
from apexflow.store.files import write_text
from apexflow.store.journal import Commit
from apexflow.store.store import Store

HOW = {
    Cause.PASSED: "it passed the exam",
    Cause.APPROVED: "it was approved by hand",
    Cause.PROMOTED: "it was not shown to be worse in production",
    Cause.BASELINE: "the prompt or the agent has changed",
}
HARMS_AGENT = "what was learned does harm with your changed agent, so this is the prompt alone"


class Notice(Value):
    event: str
    release: int
    message: str
    """Our own words and numbers only: an automation may paste it into an email or a chat."""


def unannounced(store: Store) -> list[Commit]:
    told = _cursor(store).read_text() if _cursor(store).exists() else "0"
    first = int(told) + 1 if told.isdecimal() else 1
    return list(store.commits(first))


def has_news(store: Store) -> bool:
    return any(notice for commit in unannounced(store) for notice in notices(commit))


def mark_announced(store: Store, commit: Commit) -> None:
    write_text(_cursor(store), str(commit.number))


def notices(commit: Commit) -> Iterator[Notice]:
    release = commit.events.release
    move = commit.events.move
    tick = commit.events.tick
    if release and not move:
        message = f"Release {release.number} {_evidence(release)}, and waits for approval."
        yield Notice(event="apexflow.release.staged", release=release.number, message=message)
    if (proof := commit.events.proof) and not move:
        begun = f"Release {proof.release} is on trial in production, with {proof.share:.0%} of the traffic."
        message = how_it_ended(proof) if proof.status else begun
        yield Notice(event="apexflow.release.trial", release=proof.release, message=message)
    if move and move.cause is Cause.ROLLBACK:
        for number in move.rolled_back:
            message = f"Release {number} is rolled back, and release {move.release} is live ({move.reason})."
            yield Notice(event="apexflow.release.rolled-back", release=number, message=message)
    if move and move.cause in HOW and commit.state.moves > 1:  # The first move changes nothing in production.
        how = HARMS_AGENT if release and _found_harm(release) else HOW[move.cause]
        message = f"{is_live(move)}: {move.reason if proof else how}.{_warning(move)}"
        yield Notice(event="apexflow.release.live", release=move.release, message=message)
    if tick and any(each.status is Status.DEMOTED for each in commit.events.statuses):
        message = f"Release {tick.live} stays live. Tick {tick.number} dropped what was adopted, as harmful."
        yield Notice(event="apexflow.profile.demoted", release=tick.live, message=message)


def _evidence(release: Release) -> str:
    if release.origin is Origin.BASELINE:
        gain = next((f" at {check.gain}" for check in release.checks if check.gain), "")
        if _found_harm(release):
            return f"holds your edit, which failed its test{gain}"
        return "holds your edit" + (f", tested{gain}" if gain else "")
    if saving := release.saving:
        return f"{saving}, is proved to lose less than {saving.margin:g} points"
    unproved = "is not proved" if release.adoptions else "has had no exam"
    return f"passed the exam by {release.gain}" if release.gain else unproved


def _found_harm(release: Release) -> bool:
    return release.origin is Origin.BASELINE and any(c.status == Status.DEMOTED for c in release.checks)


def since_then(commit: Commit, latest: Commit) -> str:
    """Events that are sent together can arrive in any order."""
    live = latest.state.live
    is_overtaken = commit.state.moves < latest.state.moves
    return f" Since then, release {live.release} has gone live." if live and is_overtaken else ""


def failure(flow: str, state: State) -> Notice:
    """Not the error's words, which may quote a trace."""
    message = f"A run of {flow} has failed. Its page in Prefect says why."
    return Notice(
        event="apexflow.run.failed", release=state.live.release if state.live else 0, message=message
    )


def _warning(move: Move) -> str:
    return f" Warning: {move.reason}." if move.cause is Cause.APPROVED and move.reason else ""


def _cursor(store: Store) -> Path:
    return home(store) / "announced"


NOTHING_NEW = "Nothing new to learn from: no trace, task or setting has changed since the last run."


def conclusion(result: object, before: State, after: State) -> tuple[bool, str | None]:
    """Whether the run found nothing to do, and what came of it."""
    match result:
        case SelfImproveReport(ticks=[], out_of_time=False):
            return True, result.stopped
        case SelfImproveReport():
            spent = f"{count(len(result.ticks), 'tick')}, {spending(result.cost, result.spent)}."
            if after.plan:
                spent = (f"{spent} " if result.ticks else "") + f"Tick {after.plan.tick} is unfinished."
            if before.plan and before.plan.tick in (tick.number for tick in result.ticks):
                spent += f" Tick {before.plan.tick} had been cut off, and was finished first."
            return (
                False,
                f"{_released(result, before.live, after.live)} {spent} {result.stopped or ''}".strip(),
            )
        case Ingested(read=0, updated=0, from_inbox=0, refused=()):
            return True, "There are no new logs."
        case Ingested():
            read = result.read + result.from_inbox
            added = result.added + result.from_inbox
            aside = f" {count(result.set_aside, 'row')} could not be read." if result.set_aside else ""
            updated = f" Updated {count(result.updated, 'trace')}." if result.updated else ""
            left = f" {count(len(result.refused), 'file')} could not be read yet." if result.refused else ""
            return False, f"Read {count(read, 'run')}, and added {added:,}.{updated}{aside}{left}"
        case CycleReport() if result.release < before.releases:
            return (
                True,
                f"Nothing new is staged: the same traces have already given release {result.release}.",
            )
        case CycleReport():
            stays = f"Release {after.live.release} stays live. " if after.live else ""
            what = "is on trial in production" if result.on_trial else "is staged, with no exam yet"
            return False, f"{stays}Release {result.release} {what}."
        case Move():
            return False, f"{is_live(result)}.{_warning(result)}"
    return False, None


def _released(report: SelfImproveReport, before: Move | None, live: Move | None) -> str:
    stays = f"Release {report.live} {'is now' if before and before.release != report.live else 'stays'} live."
    if not report.releases:
        staged = (
            "Nothing was released"
            if report.staged is None
            else f"Release {report.staged} is staged with no proof"
        )
        return f"{stays} {staged}."
    latest = report.releases[-1]
    if live and live.release == latest:
        return f"{is_live(live)}."
    if live and latest in live.rolled_back:
        return f"Release {latest} was rolled back."
    return f"{stays} Release {latest} passed the exam, and waits for approval."
