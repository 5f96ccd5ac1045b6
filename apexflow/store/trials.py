"""The runs of a trial in production, and what its reviews have counted so far."""

from pathlib import Path

from pydantic import Field

from apexflow.core.proof import Proof
from apexflow.core.stats.proof import Visit
from apexflow.core.values import Value
from apexflow.store.files import read_value, write_text
from apexflow.store.store import Store

# A user must count once, whether their runs are recorded or logged. So a log's key is hashed as `render`
# hashes one, unless the log already holds that hash.
HASHED = """left(sha256('["key", ' || to_json("group") || ']'), 24)"""
KEY = f"""CASE
    WHEN source = 'production' OR "group" IN (SELECT "group" FROM traces WHERE source = 'production')
    THEN "group" ELSE {HASHED} END"""
SERVED = """traces WHERE release IN ($new, $old)
    AND timestamp >= (SELECT min(timestamp) FROM traces WHERE release = $new)"""
# Only while both releases ran: an exported file is deployed later, and one side's log may be ingested first.
# Of a key's runs, only the first of each kind can matter: scored, awaited, and overdue.
# Runs of the same moment are ordered by a hash, since their ids may follow the release.
# A key keeps the form in which it was first counted, whichever version did so.
VISITS = f"""
    WITH counted AS (SELECT unnest($counted::VARCHAR[])),
    runs AS (
        SELECT id, epoch(timestamp) AS at_time, release = $new AS is_new, outcome,
            CASE WHEN md5("group") IN (FROM counted) THEN md5("group")
                WHEN md5({HASHED}) IN (FROM counted) THEN md5({HASHED})
                ELSE md5(coalesce({KEY}, input_hash)) END AS unit
        FROM {SERVED})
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


def visits(store: Store, proof: Proof, overdue: float, counted: Counted) -> list[Visit]:
    with store.traces.opened() as connection:
        keys = [*counted.better, *counted.worse]
        given = {"new": proof.release, "old": proof.against, "overdue": overdue, "counted": keys}
        return connection.execute(VISITS, given).fetchall()


def is_keyless(store: Store, proof: Proof) -> bool:
    """Whether most of its outcomes came with no key."""
    with store.traces.opened() as connection:
        query = f'SELECT count("group") < count(*) / 2 FROM {SERVED} AND outcome IS NOT NULL'
        [(most,)] = connection.execute(query, {"new": proof.release, "old": proof.against}).fetchall()
    return bool(most)


def read_counted(store: Store, proof: Proof) -> Counted:
    remedy = "Restore it from a backup, or remove it to count afresh."
    return read_value(_path(store, proof), Counted, remedy) or Counted()


def write_counted(store: Store, proof: Proof, counted: Counted) -> None:
    write_text(_path(store, proof), counted.model_dump_json())


def _path(store: Store, proof: Proof) -> Path:
    return store.folder / "trials" / f"{proof.release}.json"
