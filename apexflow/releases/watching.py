"""Compares the live release with its predecessor on production's outcomes, and rolls it back if worse."""

from datetime import UTC, datetime

from apexflow.core.progress import say
from apexflow.core.records import Cause, Move
from apexflow.core.state import Events
from apexflow.core.stats.exam import TrialResult, judge
from apexflow.core.stats.pairs import gain_of
from apexflow.releases.history import lineage
from apexflow.releases.moves import rolling_back
from apexflow.store.store import Store
from apexflow.store.traces import TURNS

# Runs that are not independent count once for each release: those of one input, and the turns of one chat.
# Two keys are put on their sides apart, so each counts, even if both ask the same.
OUTCOMES = f"""
    WITH inputs AS (
        SELECT id, release, outcome, timestamp,
            coalesce(
                "group" || [m.content FOR m IN {TURNS} IF m.role = 'user'][1], concat("group", input_hash)
            ) AS chat
        FROM traces
        WHERE release IN ($new, $old) AND outcome IS NOT NULL
            AND timestamp >= (SELECT min(timestamp) FROM traces WHERE release = $new)
        QUALIFY row_number() OVER (PARTITION BY release, "group", input_hash ORDER BY timestamp, id) = 1),
    runs AS (
        SELECT min(id) AS id, release, avg(outcome) AS outcome, min(timestamp) AS timestamp
        FROM inputs GROUP BY release, chat)
    SELECT release = $new, outcome FROM runs
    WHERE timestamp <= (SELECT min(last) FROM (SELECT max(timestamp) AS last FROM runs GROUP BY release))
    ORDER BY timestamp, id"""


def watch(store: Store, live: Move, horizon: int) -> tuple[int, TrialResult] | None:
    """The predecessor, and how the live release compares with it. None when nothing is being watched."""
    if live.cause not in (Cause.PASSED, Cause.APPROVED) and not live.trial:
        return None
    old = live.trial.release if live.trial else lineage(store)[-2]
    with store.traces.opened() as connection:
        outcomes = connection.execute(OUTCOMES, {"new": live.release, "old": old}).fetchall()
    return old, judge(outcomes, horizon, store.release(live.release).margin)


def review(store: Store, horizon: int) -> Move | None:
    """Rolls the live release back if it is shown worse. After `horizon` pairs of runs, ends its trial."""
    if store.state().live is None:
        return None
    with store.writing() as state:
        if not state.live or not (watched := watch(store, state.live, horizon)):
            return None
        old, finding = watched
        evidence = f"release {old} in production, {gain_of(finding.pairs)}"
        if finding.worse:
            events = rolling_back(store, old, f"worse than {evidence}")
            news = f"Release {state.live.release} is rolled back: it was worse than {evidence}."
        elif len(finding.pairs) == horizon and state.live.trial:
            reason = f"no worse than {evidence}"
            promoted = {"cause": Cause.PROMOTED, "time": datetime.now(UTC), "trial": None, "reason": reason}
            events = Events(move=state.live.model_copy(update=promoted))
            news = f"Release {state.live.release} now takes all of the traffic: it was {reason}."
        else:
            return None
        store.commit(events)
    say(news)
    return events.move
