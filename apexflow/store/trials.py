"""The runs of a trial in production, and what its reviews have counted so far."""

from pathlib import Path

from pydantic import Field

from apexflow.core.proof import Proof
from apexflow.core.stats.proof import Visit
from apexflow.core.values import Value
from apexflow.store.files import read_value, write_text
from apexflow.store.store import Store

# `record` hashes a key and a log does not, so one user would count twice. Recorded outcomes go first.
RUNS = """
    WITH served AS (
        SELECT id, epoch(timestamp) AS at_time, md5(coalesce("group", input_hash)) AS unit,
            "group" IS NULL AS is_keyless, release = $new AS is_new, outcome,
            source IS NOT DISTINCT FROM 'production' AS is_recorded
        FROM traces
        WHERE release IN ($new, $old)
            AND timestamp >= (SELECT min(timestamp) FROM traces WHERE release = $new)),
    runs AS (
        FROM served
        WHERE is_recorded OR NOT EXISTS (FROM served WHERE is_recorded AND outcome IS NOT NULL))"""
# Only while both releases ran: an exported file is deployed later, and one side's log may be ingested first.
# Of a key's runs, only the first of each kind can matter: scored, awaited, and overdue.
# Runs of the same moment are ordered by a hash, since their ids may follow the release.
VISITS = f"""{RUNS}
    SELECT at_time, unit, is_new, outcome FROM runs
    WHERE at_time <= (SELECT max(at_time) FROM runs WHERE is_new)
        AND at_time <= (SELECT max(at_time) FROM runs WHERE NOT is_new)
    QUALIFY row_number() OVER (
        PARTITION BY unit, outcome IS NULL, outcome IS NULL AND at_time > $overdue
        ORDER BY at_time, md5(id)) = 1
    ORDER BY at_time, unit"""


class Counted(Value):
    """By the bets on a gain and on harm. The order of the keys is that of the bets."""

    better: dict[str, tuple[bool, float]] = Field(default_factory=dict)
    worse: dict[str, tuple[bool, float]] = Field(default_factory=dict)


def visits(store: Store, proof: Proof, overdue: float) -> list[Visit]:
    with store.traces.opened() as connection:
        given = {"new": proof.release, "old": proof.against, "overdue": overdue}
        return connection.execute(VISITS, given).fetchall()


def is_keyless(store: Store, proof: Proof) -> bool:
    """Whether most of its outcomes came with no key."""
    with store.traces.opened() as connection:
        query = f"{RUNS} SELECT avg(is_keyless::INT) > 0.5 FROM runs WHERE outcome IS NOT NULL"
        [(most,)] = connection.execute(query, {"new": proof.release, "old": proof.against}).fetchall()
    return bool(most)


def read_counted(store: Store, proof: Proof) -> Counted:
    remedy = "Restore it from a backup, or remove it to count afresh."
    return read_value(_path(store, proof), Counted, remedy) or Counted()


def write_counted(store: Store, proof: Proof, counted: Counted) -> None:
    write_text(_path(store, proof), counted.model_dump_json())


def _path(store: Store, proof: Proof) -> Path:
    return store.folder / "trials" / f"{proof.release}.json"
