"""Compares the live release with its predecessor on production's outcomes, and rolls it back if worse."""

import math
from datetime import UTC, datetime

from apexflow.core.progress import say
from apexflow.core.records import Cause, Move
from apexflow.core.settings.loop import ProductionSettings
from apexflow.core.state import Events
from apexflow.core.stats.exam import TrialResult, judge
from apexflow.core.stats.pairs import gain_of
from apexflow.releases.history import histories, lineage
from apexflow.releases.moves import rolling_back
from apexflow.store.store import Store
from apexflow.store.traces import TURNS
from apexflow.store.trials import KEY

# Runs that are not independent count once for each release: those of one input, and the turns of one chat.
# Two keys are put on their sides apart, so each counts, even if both ask the same.
OUTCOMES = f"""
    WITH served AS NOT MATERIALIZED (
        SELECT * REPLACE ({KEY} AS "group") FROM traces WHERE release IN ($new, $old) AND timestamp >= (
            SELECT min(timestamp) FROM traces WHERE release = $new AND epoch(timestamp) >= $since)),
    inputs AS (
        SELECT id, release, outcome, timestamp,
            coalesce(
                "group" || [m.content FOR m IN {TURNS} IF m.role = 'user'][1], concat("group", input_hash)
            ) AS chat
        FROM served
        WHERE outcome IS NOT NULL AND timestamp < (
            SELECT coalesce(min(timestamp), 'infinity') FROM served
            WHERE outcome IS NULL AND epoch(timestamp) > $overdue)
        QUALIFY row_number() OVER (PARTITION BY release, "group", input_hash ORDER BY timestamp, id) = 1),
    runs AS (
        SELECT min(id) AS id, release, avg(outcome) AS outcome, min(timestamp) AS timestamp
        FROM inputs GROUP BY release, chat)
    SELECT release = $new, outcome FROM runs
    WHERE timestamp <= (SELECT min(last) FROM (SELECT max(timestamp) AS last FROM runs GROUP BY release))
    ORDER BY timestamp, id"""


def watch(
    store: Store, live: Move, horizon: int, overdue: float = math.inf
) -> tuple[int, TrialResult] | None:
    """The predecessor, and how the live release compares with it. None when nothing is being watched.

    The comparison ends at the first run since the time `overdue` that lacks its outcome.
    """
    if live.cause not in (Cause.PASSED, Cause.APPROVED) and not live.trial:
        return None
    old = live.trial.release if live.trial else lineage(store)[-2]
    # The owner has seen the runs of an earlier turn, and has put the release live all the same.
    since = live.time.timestamp() if histories(store)[live.release].moves[1:] else -math.inf
    with store.traces.opened() as connection:
        given = {"new": live.release, "old": old, "since": since, "overdue": overdue}
        outcomes = connection.execute(OUTCOMES, given).fetchall()
    return old, judge(outcomes, horizon, store.release(live.release).margin)


def review(store: Store, production: ProductionSettings) -> Move | None:
    """Rolls the live release back if it is shown worse. With enough pairs of runs, ends its trial."""
    if store.state().live is None:
        return None
    with store.writing() as state:
        if not (live := state.live) or not (watched := watch(store, live, production.traces)):
            return None
        old, finding = watched
        if not finding.pairs:
            return None
        evidence = f"release {old} in production, {_figure(finding)}"
        if finding.worse:
            events = rolling_back(store, old, f"worse than {evidence}")
            news = f"Release {live.release} is rolled back: it was worse than {evidence}."
        elif live.trial and len(finding.pairs) == production.traces and _is_settled(store, live, production):
            margin = store.release(live.release).margin
            reason = f"not shown to be {f'{margin:g} points ' if margin else ''}worse than {evidence}"
            promoted = {"cause": Cause.PROMOTED, "time": datetime.now(UTC), "trial": None, "reason": reason}
            events = Events(move=live.model_copy(update=promoted))
            news = f"Release {live.release} now takes all of the traffic: it was {reason}."
        else:
            return None
        store.commit(events)
    say(news)
    return events.move


def progress(store: Store, live: Move, production: ProductionSettings) -> str:
    """How far a trial has come."""
    _, finding = watch(store, live, production.traces) or (0, TrialResult(False, []))
    if not finding.pairs:
        return "No run of the trial has been paired with one of the other release yet."
    waits = len(finding.pairs) == production.traces and not _is_settled(store, live, production)
    rest = "It waits for the outcomes of earlier runs, up to `wait_hours`" if waits else ""
    return f"So far the trial gives {_figure(finding)}. {rest or f'It ends at {production.traces:,} pairs'}."


def _is_settled(store: Store, live: Move, production: ProductionSettings) -> bool:
    """Otherwise a release could take all of the traffic because its failures are reported late."""
    overdue = datetime.now(UTC).timestamp() - 3600 * production.wait_hours
    watched = watch(store, live, production.traces, overdue)
    return bool(watched and len(watched[1].pairs) == production.traces)


def _figure(finding: TrialResult) -> str:
    gain = gain_of(finding.pairs)
    assert gain
    return gain.on("pairs of runs")
