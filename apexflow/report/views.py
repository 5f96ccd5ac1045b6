"""The record as SQL views. Their columns are public: one may be added, but never changed."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from apexflow.core.errors import InputError
from apexflow.core.records import Gain
from apexflow.core.spend import AMOUNTS, Spend
from apexflow.releases.history import histories, measured, readable_profile
from apexflow.releases.serving import model_of
from apexflow.report.requests import PerRequest, per_request
from apexflow.slots.failures.modes import failure_modes
from apexflow.slots.health import health_of, health_parts
from apexflow.store.aside import AsideFile, SetAside
from apexflow.store.duck import connect, keep_files, literal
from apexflow.store.evaluations import evaluation_rows
from apexflow.store.store import Store

if TYPE_CHECKING:
    import pandas as pd

Rows = Iterator[tuple[Any, ...]]
TEXT, COUNT, REAL, TEXTS = pa.string(), pa.int64(), pa.float64(), pa.list_(pa.string())
GAIN = {"gain": REAL, "low": REAL, "high": REAL, "tasks": COUNT}
ENTRY = {"release": COUNT, "live": pa.bool_(), "id": TEXT, "text": TEXT, "cause": TEXT, "traces": TEXTS}
SPEND = {"calls": COUNT, **dict(zip(AMOUNTS, (COUNT, COUNT, REAL, REAL), strict=True)), "unpriced": COUNT}
COLUMNS = {
    "ticks": {"tick": COUNT, "gate": TEXT, "release": COUNT, "live": COUNT, **SPEND},
    "attempts": {
        **{"tick": COUNT, "slot": TEXT, "domain": TEXT, "verdict": TEXT, "stamp": TEXT, **GAIN},
        **{"cost": COUNT, "reason": TEXT, "changes": TEXTS, "parent": TEXT, "candidate": TEXT, **SPEND},
    },
    "releases": {
        **{"number": COUNT, "status": TEXT, "live": pa.bool_(), "time": pa.timestamp("us", tz="UTC")},
        **{"base": COUNT, "tick": COUNT, **GAIN, "profile": TEXT, "margin": REAL},
    },
    "release_costs": {
        **{"release": COUNT, "live": pa.bool_(), "model": TEXT, "added_tokens": COUNT},
        **dict.fromkeys(AMOUNTS, REAL),
    },
    "health": {
        **{"release": COUNT, "live": pa.bool_(), "score": REAL, "measured": REAL},
        **{"rules": COUNT, "principles": COUNT, "topology": REAL},
    },
    "apex_harness": ENTRY,
    "apex_principles": ENTRY,
    "failure_modes": {
        **{"name": TEXT, "size": COUNT, "trend": TEXT, "inferred": COUNT, "estimated": pa.bool_()},
        **{"examples": TEXTS, "traces": TEXTS},
    },
    "set_aside": dict.fromkeys(SetAside._fields, TEXT),
}
CALLS = {
    **{"time": "TIMESTAMPTZ", **dict.fromkeys(("stage", "role", "model", "ending"), "VARCHAR")},
    **dict.fromkeys(("input_tokens", "output_tokens", "reasoning_tokens"), "BIGINT"),
    **{"seconds": "DOUBLE", "estimated": "BOOLEAN", "money": "DOUBLE"},
    **{"tick": "BIGINT", "attempt": "VARCHAR", "profile": "VARCHAR"},
}
VIEWS = ("traces", "evaluations", "calls", *COLUMNS)


class QueryStore(Store):
    """The public `Store`."""

    def sql(self, query: str) -> "pd.DataFrame":
        """One SELECT over the views."""
        frame: pd.DataFrame = query_rows(self, query).to_pandas()
        return frame


def query_rows(store: Store, query: str) -> pa.Table:
    with suppress(InputError):  # Only a query that needs a damaged journal fails.
        store = store.so_far()
    with connect() as connection:
        try:
            kinds = [statement.type for statement in connection.extract_statements(query)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise InputError(f"Give one SELECT. The views, which are read-only, are: {', '.join(VIEWS)}.")
            for view in VIEWS:
                # Only the views that may be meant are built, so one damaged file spoils no other query.
                if view in query.lower() or query.lower().lstrip().startswith("show"):
                    _attach(connection, store, view)
            return connection.sql(query).to_arrow_table()
        except duckdb.Error as error:
            problem = str(error).splitlines()[0]
            raise InputError(f"{problem} The views are: {', '.join(VIEWS)}. Try DESCRIBE on one.") from error


def _attach(connection: duckdb.DuckDBPyConnection, store: Store, view: str) -> None:
    if view == "traces":
        store.traces.attach(connection)
    elif view == "evaluations":
        evaluation_rows(store, connection).create_view(view)
    elif view == "calls":
        _calls(connection, store).create_view(view)
    else:
        records = [dict(zip(COLUMNS[view], row, strict=True)) for row in _rows(store, view)]
        connection.register(view, pa.Table.from_pylist(records, pa.schema(COLUMNS[view])))


def _calls(connection: duckdb.DuckDBPyConnection, store: Store) -> duckdb.DuckDBPyRelation:
    keep_files(connection, store.calls.folder)
    if not (paths := [*map(literal, store.calls.files())]):
        empty = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in CALLS.items())
        return connection.sql(f"SELECT {empty} LIMIT 0")
    # A line that was cut short is read as a row of nulls.
    lines = connection.read_json(
        paths, columns=CALLS, format="newline_delimited", ignore_errors=True, hive_partitioning=False
    )
    return lines.filter('"time" IS NOT NULL')


def _rows(store: Store, view: str) -> Rows:
    if view.startswith("apex_"):
        return _entries(store, view.removeprefix("apex_"))
    if view == "set_aside":
        return iter(AsideFile(store.folder))
    readers = {"attempts": _attempts, "releases": _releases, "health": _health, "failure_modes": _modes}
    return (readers | {"ticks": _ticks, "release_costs": _release_costs})[view](store)


def _spend(spend: Spend | None) -> list[Any]:
    return [spend and getattr(spend, name) for name in SPEND]


def _ticks(store: Store) -> Rows:
    for tick in list(store.ticks())[::-1]:
        bill = store.bills.read(tick.number)
        yield tick.number, tick.gate, tick.release, tick.live, *_spend(bill.total if bill else None)


def _modes(store: Store) -> Rows:
    for m in failure_modes(store):
        examples = [each.task for each in m.examples], m.traces or [each.trace for each in m.examples]
        yield m.name, m.size, m.trend, m.inferred, m.estimated, *examples


def _gain(gain: Gain | None) -> tuple[Any, ...]:
    return (gain.points, gain.low, gain.high, gain.tasks) if gain else (None,) * len(GAIN)


def _attempts(store: Store) -> Rows:
    events = list(store.events())[::-1]
    statuses = {change.attempt: change.status for each in events for change in each.statuses}
    for a in (attempt for each in events for attempt in each.attempts):
        outcome = (a.verdict, statuses.get(a.id), *_gain(a.gain), a.cost, a.reason)
        spent = _spend(bill.attempts.get(a.key) if (bill := store.bills.read(a.tick)) else None)
        yield a.tick, a.slot, a.domain, *outcome, a.changes, a.parent, a.candidate, *spent


def _releases(store: Store) -> Rows:
    for each in histories(store):
        r = each.release
        yield (
            r.number,
            each.status,
            each.live,
            each.time,
            r.base,
            r.tick,
            *_gain(r.gain),
            r.profile,
            r.margin or None,
        )


def _release_costs(store: Store) -> Rows:
    means = per_request(store)
    for number, each in enumerate(histories(store)):
        if profile := readable_profile(store, each):
            amounts = dict(means.get(profile.id, PerRequest())).values()
            yield number, each.live, model_of(store, profile, each.release), profile.added_tokens, *amounts


def _health(store: Store) -> Rows:
    for number, each in enumerate(all_of := histories(store)):
        if profile := readable_profile(store, each):
            yield number, each.live, health_of(profile), measured(all_of, number), *health_parts(profile)
        else:
            yield number, each.live, None, measured(all_of, number), None, None, None


def _entries(store: Store, slot: str) -> Rows:
    for number, each in enumerate(histories(store)):
        for entry in profile.value(slot) if (profile := readable_profile(store, each)) else ():
            yield number, each.live, entry.id, entry.text, entry.cause, [s.trace for s in entry.sources]
